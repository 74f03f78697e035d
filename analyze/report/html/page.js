// Reads the data and starts the page. html.go joins timeline.js, flame.js and this file into one script.

/**
 * What data.go writes. Times are nanoseconds from the start of the recording.
 * @typedef {[fn: string, position: string, owner: string]} Name
 * @typedef {{name: string, about: string, start: number, end: number, turns: number[][], bins: number[][], binsStart: number}} LaneData
 * @typedef {{lane: number, start: number, end: number}} Mark
 * @typedef {{threshold: number, binLength: number, lanes: LaneData[], marks: Mark[], names: Name[], flame: number[][]}} Data
 */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
function element(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * Writes nanoseconds with three digits, or with as many as tell times that are a step apart.
 * @param {number} ns
 * @param {number} [step]
 */
function duration(ns, step) {
  const [unit, name] = ns >= 1e9 ? [1e9, 's'] : ns >= 1e6 || ns === 0 ? [1e6, 'ms'] : [1e3, 'µs'];
  const decimals = step ? Math.ceil(-Math.log10(step / unit) - 1e-9) : 2 - Math.floor(Math.log10(ns / unit || 100));
  return `${(ns / unit).toLocaleString('en', { maximumFractionDigits: Math.min(Math.max(decimals, 0), 9) })} ${name}`;
}

/** @param {Name} name */
function fullName([fn, position]) {
  return fn && position ? `${fn} (${position})` : fn || position;
}

/** @param {Name} name */
function shortName([fn, position]) {
  return fn || position.replace(/.*[/\\]/, '');
}

/**
 * @param {Data} data
 * @returns {Lane[]}
 */
function decodeLanes(data) {
  return data.lanes.map((lane, index) => {
    let start = 0;
    const turns = lane.turns.map(([gap, length, drain, wait, excused, jobs, task, name, source, state]) => {
      start += gap;
      return { start, end: start + length, drain, wait, excused, jobs, task, name: data.names[name], source: data.names[source][0], state };
    });
    start = lane.binsStart;
    const bins = lane.bins.map(([gap, callback, drain, tasks]) => {
      start += gap * data.binLength;
      return { start, callback: callback / 1000, drain: drain / 1000, tasks };
    });
    const flags = data.marks.some((mark) => mark.lane === index) ? FLAGS : 0;
    return { data: lane, index, turns, bins, waits: turns.some((turn) => turn.wait >= LATE), flags, top: 0 };
  });
}

/** @param {Turn} turn */
function describeTurn(turn) {
  const length = turn.end - turn.start;
  if (turn.state === PAUSED) return `The whole process stood still\n${duration(length)}, at ${duration(turn.start)}`;
  const who = [fullName(turn.name), turn.source].filter(Boolean).join(', ');
  if (turn.state === NEVER_RAN) return `${who || 'A task'}\nOverdue by ${duration(turn.wait)} when the recording ended, and never ran`;
  const parts = [`callback ${duration(length - turn.drain)}`];
  if (turn.drain > 0) parts.push(`drain ${duration(turn.drain)}${turn.jobs ? ` for ${turn.jobs.toLocaleString('en')} job${turn.jobs > 1 ? 's' : ''}` : ''}`);
  if (turn.excused * 100 > length) parts.push(`${duration(turn.excused)} not the script's doing`);
  if (turn.wait > 0) parts.push(`ran ${duration(turn.wait)} after it was due`);
  return `Turn ${turn.task.toLocaleString('en')}${who && ': '}${who}\n${duration(length)}${turn.state === UNFINISHED ? ' and never ended' : ''}: ${parts.join(', ')}`;
}

function start() {
  /** @type {Data} */
  const data = JSON.parse(element('#data', HTMLScriptElement).text);
  const cards = [...document.querySelectorAll('details')];
  /** @param {number} index */
  const choose = (index) => {
    cards.forEach((card, i) => card.classList.toggle('chosen', i === index));
    cards[index].open = true;
    timeline?.showFinding(index);
  };
  const errors = cards.map((card) => card.classList.contains('error'));
  const timeline = data.lanes.length === 0 ? undefined : new Timeline(data, errors, (index) => {
    choose(index);
    cards[index].scrollIntoView({ block: 'nearest' });
  });
  cards.forEach((card, i) => {
    card.querySelector('summary')?.addEventListener('click', (event) => {
      // A second click on the chosen finding closes it.
      if (card.open && card.classList.contains('chosen')) return;
      event.preventDefault();
      choose(i);
    });
    card.querySelector('.show')?.addEventListener('click', () => {
      choose(i);
      timeline?.canvas.focus();
    });
  });
  if (data.flame.length > 0) showFlame(data);

  const dark = matchMedia('(prefers-color-scheme: dark)');
  dark.addEventListener('change', () => timeline?.restyle());
  element('#theme', HTMLButtonElement).addEventListener('click', () => {
    const { dataset } = document.documentElement;
    dataset.theme = (dataset.theme ? dataset.theme === 'dark' : dark.matches) ? 'light' : 'dark';
    timeline?.restyle();
  });
}

start();
