// The timeline: a lane for each loop on one canvas, with the turns above and the waits below.
'use strict';

/**
 * @typedef {{start: number, end: number, drain: number, wait: number, excused: number, jobs: number,
 *   task: number, name: Name, source: string, state: number}} Turn
 * @typedef {{start: number, callback: number, drain: number, tasks: number}} Bin
 * @typedef {{data: LaneData, index: number, turns: Turn[], bins: Bin[], waits: boolean, flags: number, top: number}} Lane
 * @typedef {{left: number, top: number, right: number, bottom: number, turn?: Turn, finding?: number}} Target
 */

const [UNFINISHED, NEVER_RAN, PAUSED] = [1, 2, 3];
const MAX_LANES = 4;
// A shorter wait than this many nanoseconds is not drawn.
const LATE = 2e6;
// Heights in pixels.
const [AXIS, TITLE, FLAGS, WAIT_ROW, WAIT_ROWS] = [22, 22, 22, 19, 3];
const COLORS = /** @type {const} */ (['panel', 'sunk', 'rule', 'ink', 'soft', 'callback', 'drain', 'stripe', 'wait', 'error', 'warning']);

class Timeline {
  canvas = element('canvas', HTMLCanvasElement);
  pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext('2d'));
  readout = element('#turn', HTMLParagraphElement);
  picker = element('#lane', HTMLSelectElement);
  colors = /** @type {Record<typeof COLORS[number], string>} */ ({});
  /** @type {CanvasPattern | string} */
  stripes = '';
  /** What the pointer can hit, the topmost last. @type {Target[]} */
  targets = [];
  /** @type {Turn | undefined} */
  turn;
  finding = -1;
  width = 1;
  from = 0;
  to = 1;

  /**
   * @param {Data} data
   * @param {boolean[]} errors which findings are errors
   * @param {(finding: number) => void} onChoose
   */
  constructor(data, errors, onChoose) {
    this.data = data;
    this.errors = errors;
    this.lanes = decodeLanes(data);
    this.shown = this.lanes.slice(0, MAX_LANES);
    this.lane = this.lanes[0];
    this.track = this.lanes.length > 1 ? 36 : 72;
    this.end = Math.max(...data.lanes.map((lane) => lane.end), 1000);
    this.picker.hidden = this.lanes.length <= MAX_LANES;
    this.picker.append(...data.lanes.map((lane, i) => new Option(`${i + 1} of ${data.lanes.length}: ${lane.name}`)));
    this.picker.onchange = () => this.showLane(this.picker.selectedIndex);
    element('#zoom-in', HTMLButtonElement).onclick = () => this.zoom(1 / 2);
    element('#zoom-out', HTMLButtonElement).onclick = () => this.zoom(2);
    element('#zoom-all', HTMLButtonElement).onclick = () => this.view(-Infinity, Infinity);
    this.canvas.onkeydown = (event) => this.press(event);
    this.followPointer(onChoose);
    this.restyle();
    this.select(undefined);
    this.view(-Infinity, Infinity);
    new ResizeObserver(() => this.canvas.clientWidth !== this.width && requestAnimationFrame(() => this.draw())).observe(this.canvas);
  }

  /** Reads the theme's colours, which a canvas cannot take from CSS by itself. */
  restyle() {
    for (const name of COLORS) {
      this.canvas.style.color = `var(--${name})`;
      this.colors[name] = getComputedStyle(this.canvas).color;
    }
    const tile = new OffscreenCanvas(8, 8);
    const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext('2d'));
    pen.fillStyle = this.colors.drain;
    pen.fillRect(0, 0, 8, 8);
    pen.strokeStyle = this.colors.stripe;
    pen.lineWidth = 2;
    pen.stroke(new Path2D('M-2 2 2-2M0 8 8 0M6 10 10 6'));
    this.stripes = this.pen.createPattern(tile, 'repeat') ?? this.colors.drain;
    this.draw();
  }

  /** @param {number} time */
  x(time) {
    return (time - this.from) / (this.to - this.from) * this.width;
  }

  /**
   * Shows a stretch of time, kept within the recording.
   * @param {number} from
   * @param {number} to
   */
  view(from, to) {
    const margin = Math.min(to - from, this.end) * 0.02;
    const length = Math.min(Math.max(to - from, 1000), this.end + 2 * margin);
    this.from = Math.min(Math.max(from, -margin), this.end + margin - length);
    this.to = this.from + length;
    element('#range', HTMLSpanElement).textContent = `${duration(Math.max(this.from, 0), length / 100)} to ${duration(Math.min(this.to, this.end), length / 100)}`;
    this.draw();
  }

  /**
   * @param {number} factor
   * @param {number} [x] the pixel that stays in place; by default the chosen turn's, or the middle
   */
  zoom(factor, x) {
    const chosen = this.turn ? this.x((this.turn.start + this.turn.end) / 2) : -1;
    const share = (x ?? (chosen >= 0 && chosen <= this.width ? chosen : this.width / 2)) / this.width;
    const length = Math.max((this.to - this.from) * factor, 1000);
    const from = this.from + share * (this.to - this.from - length);
    this.view(from, from + length);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const shift = pixels / this.width * (this.to - this.from);
    this.view(this.from + shift, this.to + shift);
  }

  /** @param {Turn | undefined} turn */
  select(turn) {
    this.turn = turn;
    this.readout.textContent = turn ? describeTurn(turn) : 'Point at a turn to read it\nTurns too short to draw are summed, and their height is the share of time that the loop was busy.';
  }

  /** @param {number} index */
  showLane(index) {
    this.lane = this.lanes[Math.min(Math.max(index, 0), this.lanes.length - 1)];
    this.picker.selectedIndex = this.lane.index;
    if (!this.shown.includes(this.lane)) this.shown[this.shown.length - 1] = this.lane;
    this.draw();
  }

  /** @param {number} index */
  showFinding(index) {
    const mark = this.data.marks[index];
    if (mark.lane < 0) return;
    this.finding = index;
    this.showLane(mark.lane);
    const turn = this.lane.turns.find((t) => t.start <= mark.start && mark.end <= t.end && t.state < NEVER_RAN);
    this.select(turn);
    const from = turn ? turn.start - turn.wait : mark.start;
    const to = turn ? turn.end : mark.end;
    const margin = Math.max((to - from) * 0.3, 1e5);
    this.view(from - margin, to + margin);
  }

  /**
   * Chooses the next or the previous turn, and brings it into view.
   * @param {number} direction
   */
  step(direction) {
    const { turns } = this.lane;
    const at = this.turn ? turns.indexOf(this.turn) : -1;
    const turn = at < 0 ? turns.find((t) => t.end >= this.from) : turns[at + direction];
    if (!turn) return;
    this.select(turn);
    const length = this.to - this.from;
    const from = turn.end < this.from || turn.start > this.to ? turn.start - length / 2 : this.from;
    this.view(from, from + length);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      '+': () => this.zoom(1 / 2), '=': () => this.zoom(1 / 2), '-': () => this.zoom(2), 0: () => this.view(-Infinity, Infinity),
      ArrowLeft: () => this.pan(-this.width / 5), ArrowRight: () => this.pan(this.width / 5),
      ArrowUp: () => this.showLane(this.lane.index - 1), ArrowDown: () => this.showLane(this.lane.index + 1),
      n: () => this.step(1), p: () => this.step(-1),
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /** @param {(finding: number) => void} onChoose */
  followPointer(onChoose) {
    const { canvas } = this;
    let [last, dragged] = [0, 0];
    /** @param {MouseEvent} event */
    const hit = ({ offsetX: x, offsetY: y }) => this.targets.findLast((t) => t.left - 2 <= x && x <= t.right + 2 && t.top <= y && y <= t.bottom);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [last, dragged] = [event.clientX, 0];
    };
    canvas.onpointermove = (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) {
        this.pan(last - event.clientX);
        [last, dragged] = [event.clientX, dragged + Math.abs(last - event.clientX)];
        return;
      }
      const target = hit(event);
      canvas.style.cursor = target ? 'pointer' : '';
      if (target?.turn) this.readout.textContent = describeTurn(target.turn);
      else this.describeBin(event.offsetX, event.offsetY);
    };
    canvas.onpointerleave = () => this.select(this.turn);
    canvas.onclick = (event) => {
      if (dragged > 3) return;
      const target = hit(event);
      if (target?.finding !== undefined) return onChoose(target.finding);
      this.select(target?.turn);
      this.showLane((this.shown.findLast((lane) => lane.top <= event.offsetY) ?? this.lane).index);
    };
    canvas.ondblclick = (event) => this.zoom(1 / 4, event.offsetX);
    // A plain wheel scrolls the page, unless the timeline has the focus.
    canvas.addEventListener('wheel', (event) => {
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else if (event.ctrlKey || event.metaKey || document.activeElement === canvas) this.zoom(2 ** Math.max(-0.5, Math.min(event.deltaY / 60, 0.5)), event.offsetX);
      else return;
      event.preventDefault();
    }, { passive: false });
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describeBin(x, y) {
    const length = this.data.binLength;
    const bin = this.shown.findLast((lane) => lane.top <= y)?.bins.find((b) => this.x(b.start + length) > x);
    if (!bin || this.x(bin.start) > x) return this.select(this.turn);
    this.readout.textContent = `About ${bin.tasks.toLocaleString('en')} short turns, summed\n${Math.round(100 * (bin.callback + bin.drain))}% of the ${duration(length)} from ${duration(Math.max(bin.start, 0), length)}`;
  }

  draw() {
    const { canvas, pen, colors } = this;
    let height = AXIS;
    for (const lane of this.shown) {
      lane.top = height;
      height += TITLE + lane.flags + this.track + (lane.waits ? WAIT_ROW * (this.lanes.length > 1 ? 1 : WAIT_ROWS) : 0) + 6;
    }
    this.width = canvas.clientWidth;
    canvas.style.height = `${height}px`;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = 'middle';
    this.targets = [];
    this.drawAxis();
    for (const lane of this.shown) {
      const top = lane.top + TITLE + lane.flags;
      const pointer = this.shown.length > 1 && lane === this.lane ? '▸ ' : '';
      const used = this.label(pointer + lane.data.name, 0, this.width * 0.65, lane.top + TITLE / 2 + 2, colors.ink);
      this.label(lane.data.about, used + 10, this.width, lane.top + TITLE / 2 + 2, colors.soft);
      this.box(this.x(lane.data.start), this.x(lane.data.end), top, this.track, colors.sunk);
      this.drawTurns(lane, top);
      this.drawWaits(lane, top + this.track);
      this.drawFlags(lane, top);
    }
  }

  /**
   * @param {number} left
   * @param {number} right
   * @param {number} top
   * @param {number} height
   * @param {string | CanvasPattern} fill
   */
  box(left, right, top, height, fill) {
    this.pen.fillStyle = fill;
    left = Math.max(left, -1);
    this.pen.fillRect(left, top, Math.max(Math.min(right, this.width + 1) - left, 0), height);
  }

  /**
   * Writes as much of the text as fits, and returns its width.
   * @param {string} text
   * @param {number} left
   * @param {number} right
   * @param {number} middle
   * @param {string} color
   */
  label(text, left, right, middle, color) {
    left = Math.max(left, left < 0 ? 6 : 0);
    const room = Math.min(right, this.width) - left;
    if (room < 28) return 0;
    const { width } = this.pen.measureText(text);
    if (width > room) text = `${text.slice(0, Math.max(text.length * room / width - 2, 0))}…`;
    this.pen.fillStyle = color;
    this.pen.fillText(text, left, middle, room);
    return Math.min(width, room);
  }

  drawAxis() {
    const rough = (this.to - this.from) / Math.max(this.width / 90, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((n) => n * power >= rough) ?? 10);
    const first = Math.max(Math.ceil(this.from / step), 0);
    this.box(0, this.width, AXIS - 3, 1, this.colors.rule);
    for (let i = 0; i < 50 && (first + i) * step < this.to; i++) {
      const x = Math.round(this.x((first + i) * step));
      if (x > this.width - 50) break;
      this.box(x, x + 1, 3, AXIS - 6, this.colors.rule);
      this.label(duration((first + i) * step, step), x + 5, Infinity, 9, this.colors.soft);
    }
  }

  /**
   * Draws the turns that are wide enough as blocks, and sums the rest by pixel.
   * @param {Lane} lane
   * @param {number} top
   */
  drawTurns(lane, top) {
    const { colors, track, width } = this;
    const [callbacks, drains] = [new Float32Array(width + 1), new Float32Array(width + 1)];
    /** @type {(left: number, right: number, callback: number, drain: number) => void} */
    const sum = (left, right, callback, drain) => {
      for (let x = Math.max(Math.floor(left), 0); x < Math.min(right, width); x++) {
        const covered = Math.min(right, x + 1) - Math.max(left, x);
        callbacks[x] += covered * callback;
        drains[x] += covered * drain;
      }
    };
    for (const bin of lane.bins) sum(this.x(bin.start), this.x(bin.start + this.data.binLength), bin.callback || 1e-4, bin.drain);
    const blocks = [];
    for (const turn of lane.turns) {
      if (turn.end < this.from || turn.start > this.to || turn.state === NEVER_RAN) continue;
      const [left, right, length] = [this.x(turn.start), this.x(turn.end), turn.end - turn.start];
      this.targets.push({ left, right, top, bottom: top + track, turn });
      if (right - left >= 2 || length >= this.data.threshold || turn === this.turn) blocks.push(turn);
      else sum(left, Math.max(right, left + 1e-6), 1 - turn.drain / (length || 1), turn.drain / (length || 1));
    }
    for (let x = 0; x < width; x++) {
      const busy = callbacks[x] + drains[x];
      if (busy === 0) continue;
      const height = Math.max(Math.min(busy, 1) * track, 3);
      this.box(x, x + 1, top + track - height, height, colors.drain);
      this.box(x, x + 1, top + track - height * callbacks[x] / busy, height * callbacks[x] / busy, colors.callback);
    }
    for (const turn of blocks) this.drawBlock(turn, top);
    if (this.turn && blocks.includes(this.turn)) {
      const left = Math.max(this.x(this.turn.start), -4);
      this.pen.strokeStyle = colors.ink;
      this.pen.lineWidth = 2;
      this.pen.strokeRect(left - 1, top - 1, Math.max(Math.min(this.x(this.turn.end), width + 4) - left, 2) + 2, track + 2);
    }
  }

  /**
   * @param {Turn} turn
   * @param {number} top
   */
  drawBlock(turn, top) {
    const { colors, track } = this;
    const [left, length] = [this.x(turn.start), turn.end - turn.start];
    const wide = Math.max(this.x(turn.end) - left, 2);
    const right = left + (wide > 5 ? wide - 1 : wide);
    const split = right - (right - left) * turn.drain / (length || 1);
    if (wide > 30) this.box(left - 1, right + 1, top, track, colors.panel);
    this.box(left, split, top, track, turn.state === PAUSED ? colors.soft : colors.callback);
    this.box(split, right, top, track, this.stripes);
    if (wide > 8) this.targets.push({ left: left + 2, right: right - 2, top, bottom: top + track, turn });
    else if (length >= this.data.threshold) this.targets.push({ left, right, top, bottom: top + track, turn });
    // The label goes on the larger part that is in view.
    const onDrain = Math.min(right, this.width) - split > split - Math.max(left, 0);
    const [from, to, ink] = onDrain ? [split + 6, right - 3, '#171c26'] : [left + 6, split - 3, colors.panel];
    const name = turn.state === PAUSED ? 'paused' : shortName(turn.name) || turn.source;
    const jobs = onDrain && turn.jobs > 1 ? `, ${turn.jobs.toLocaleString('en')} jobs` : '';
    this.label(name, from, to, top + track / 2 - 8, ink);
    this.label(duration(length) + jobs + (turn.state === UNFINISHED ? ', never ended' : ''), from, to, top + track / 2 + 8, ink);
  }

  /**
   * Draws the longest waits that fit, each from when its task was due to when it ran.
   * @param {Lane} lane
   * @param {number} top
   */
  drawWaits(lane, top) {
    const { pen, colors } = this;
    const least = Math.min(Math.max(LATE, (this.to - this.from) / this.width * 4), this.data.threshold);
    const late = lane.turns.filter((t) => t.wait >= least && t.start > this.from && t.start - t.wait < this.to);
    late.sort((a, b) => Number(b === this.turn) - Number(a === this.turn) || b.wait - a.wait);
    /** @type {Target[][]} */
    const rows = Array.from({ length: this.lanes.length > 1 ? 1 : WAIT_ROWS }, () => []);
    for (const turn of late.slice(0, 500)) {
      const [left, right] = [this.x(turn.start - turn.wait), this.x(turn.start)];
      const row = rows.findIndex((taken) => taken.every((t) => t.right + 6 < left || right + 6 < t.left));
      if (row < 0) continue;
      const y = top + (row + 1) * WAIT_ROW - 2;
      const target = { left, right, top: y - WAIT_ROW + 3, bottom: y + 3, turn };
      rows[row].push(target);
      this.targets.push(target);
      this.box(left, right, y - 1, 2, colors.wait);
      if (turn.state !== NEVER_RAN) this.box(right - 1, right + 1, top + 1, y - top, colors.wait);
      pen.beginPath();
      pen.arc(Math.max(left, -9), y, 3, 0, 2 * Math.PI);
      pen.fill();
      const outcome = turn.state === NEVER_RAN ? 'late, never ran' : 'late';
      if (right - left > 70) this.label(`${shortName(turn.name) || turn.source} ${duration(turn.wait)} ${outcome}`, left + 7, right - 4, y - 8, colors.wait);
    }
  }

  /**
   * Draws each finding's number above its turn. Where they crowd, the worse one stays.
   * @param {Lane} lane
   * @param {number} bottom
   */
  drawFlags(lane, bottom) {
    const { pen, colors } = this;
    const { marks } = this.data;
    /** @type {Target[]} */
    const placed = [];
    for (const finding of new Set([this.finding, ...marks.keys()])) {
      const mark = marks[finding];
      if (mark?.lane !== lane.index || mark.end < this.from || mark.start > this.to) continue;
      const [from, to] = [Math.max(this.x(mark.start), 0), Math.min(this.x(mark.end), this.width)];
      const color = this.errors[finding] ? colors.error : colors.warning;
      this.box(from, Math.max(to, from + 2), bottom - 5, 3, color);
      const text = String(finding + 1);
      const wide = 10 + 7 * text.length;
      const middle = Math.min(Math.max((from + to - wide) / 2, 0), this.width - wide);
      const left = [middle, middle + wide + 1].find((x) => placed.every((t) => t.right < x || x + wide < t.left));
      if (left === undefined) continue;
      placed.push({ left, right: left + wide, top: bottom - FLAGS, bottom: bottom - 3, finding });
      pen.beginPath();
      pen.roundRect(left, bottom - FLAGS + 1, wide, 17, [8, 8, 0, 0]);
      pen.fill();
      pen.fillStyle = colors.panel;
      pen.fillText(text, left + 5, bottom - FLAGS + 11);
    }
    this.targets.push(...placed);
  }
}

