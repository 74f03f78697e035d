// The flame graph. Its frames are buttons, so that they work by keyboard and with a screen reader.

/** @typedef {{name: Name, depth: number, from: number, time: number, inner: number, parent?: Frame, children: Frame[]}} Frame */

/** @param {Data} data */
function showFlame(data) {
  const rowHeight = 24;
  const box = element('#flame', HTMLDivElement);
  const readout = element('#frame', HTMLParagraphElement);
  /** @type {Frame[]} */
  const path = [];
  for (const [depth, name, time] of data.flame) {
    const parent = path[depth - 1];
    const from = parent ? parent.from + parent.inner : 0;
    path[depth] = { name: parent ? data.names[name] : ['all samples', '', 'host'], depth, from, time, inner: 0, parent, children: [] };
    if (!parent) continue;
    parent.children.push(path[depth]);
    parent.inner += time;
  }
  const root = path[0];
  let boxWidth = 0;
  /** @type {Map<Frame, HTMLButtonElement>} */
  const buttons = new Map();

  /** @param {Frame} frame */
  function describe(frame) {
    const share = (100 * frame.time / root.time).toFixed(1);
    const parts = frame === root ? '' : `, ${share}% of all samples, ${duration(frame.time - frame.inner)} of it in the function itself`;
    readout.textContent = `${fullName(frame.name) || 'no name'}\n${duration(frame.time)}${parts}`;
  }

  /**
   * @param {Frame} frame
   * @param {string} key
   */
  function neighbour(frame, key) {
    const row = [...buttons.keys()].filter((other) => other.depth === frame.depth);
    const at = row.indexOf(frame);
    return { ArrowUp: frame.parent, ArrowDown: frame.children.find((child) => buttons.has(child)), ArrowLeft: row[at - 1], ArrowRight: row[at + 1] }[key];
  }

  /**
   * Adds the frame and those that it calls, as far as they are wide enough to see within the chosen one.
   * @param {Frame} frame
   * @param {Frame} chosen
   */
  function add(frame, chosen) {
    const left = Math.max(frame.from - chosen.from, 0) / chosen.time;
    const width = Math.min(frame.from + frame.time - chosen.from, chosen.time) / chosen.time - left;
    if (width < 0.002) return;
    const button = document.createElement('button');
    button.textContent = shortName(frame.name) || 'no name';
    button.className = `${frame.name[2]}${width * boxWidth < 36 ? ' narrow' : ''}`;
    button.tabIndex = frame === chosen ? 0 : -1;
    button.style.cssText = `top:${frame.depth * rowHeight}px;left:${100 * left}%;width:${100 * width}%`;
    button.onclick = () => zoom(frame).focus();
    button.onfocus = button.onpointerenter = () => describe(frame);
    button.onkeydown = (event) => {
      if (event.key === 'Escape') zoom(root).focus();
      if (!event.key.startsWith('Arrow')) return;
      event.preventDefault();
      buttons.get(neighbour(frame, event.key) ?? frame)?.focus();
    };
    buttons.set(frame, button);
    for (const child of frame.children) add(child, chosen);
  }

  /** @param {Frame} chosen */
  function zoom(chosen) {
    buttons.clear();
    boxWidth = box.clientWidth;
    add(root, chosen);
    box.replaceChildren(...buttons.values());
    box.style.height = `${rowHeight * (1 + Math.max(...[...buttons.keys()].map((frame) => frame.depth)))}px`;
    describe(chosen);
    return buttons.get(chosen) ?? box;
  }

  zoom(root);
}

