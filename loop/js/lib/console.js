// The console's methods that do more than print their arguments.
(/** @param {{log(...args: unknown[]): void, error(...args: unknown[]): void, indent(steps: number): void,
 *    inspect(v: unknown, options?: object): string, format(...args: unknown[]): string, now(): number}} host */ function (host) {
  'use strict';
  /** @type {Map<string, number>} */
  const counts = new Map();
  /** @type {Map<string, number>} */
  const started = new Map();

  /** @param {unknown[]} label */
  function group(...label) {
    if (label.length) host.log(...label);
    host.indent(1);
  }

  /** @param {unknown[]} more */
  function timeLog(label = 'default', ...more) {
    const start = started.get(label);
    if (start === undefined) return host.error(`Warning: No such label '${label}'`);
    const ms = host.now() - start;
    host.log('%s: %s', label, ms < 1000 ? +ms.toFixed(3) + 'ms' : (ms / 1000).toFixed(3) + 's', ...more);
  }

  /** @param {any} data @param {string[]} [only] */
  function table(data, only) {
    if (Object(data) !== data) return host.log(data);
    const entries = Object.entries(data);
    const isRow = (/** @type {unknown} */ v) => Object(v) === v;
    const cell = (/** @type {unknown} */ v) => host.inspect(v, { depth: 0 }).replace(/\n\s*/g, ' ');
    const keys = only || [...new Set(entries.flatMap(([, v]) => isRow(v) ? Object.keys(v) : []))];
    const values = entries.some(([, v]) => !isRow(v)) ? ['Values'] : [];
    const rows = [['(index)', ...keys, ...values], ...entries.map(([index, v]) =>
      [index, ...keys.map(k => isRow(v) && k in v ? cell(v[k]) : ''), ...values.map(() => isRow(v) ? '' : cell(v))])];
    const widths = rows[0].map((_, c) => rows.reduce((w, row) => Math.max(w, row[c].length), 0));
    const rule = (/** @type {string} */ marks) => marks[0] + widths.map(w => '─'.repeat(w + 2)).join(marks[1]) + marks[2];
    const lines = rows.map(row => `│ ${row.map((text, c) => text.padEnd(widths[c])).join(' │ ')} │`);
    host.log([rule('┌┬┐'), lines[0], rule('├┼┤'), ...lines.slice(1), rule('└┴┘')].join('\n'));
  }

  return {
    group, groupCollapsed: group, timeLog, table,
    groupEnd() { host.indent(-1); },
    /** @param {unknown} v @param {object} [options] */
    dir(v, options) { host.log(host.inspect(v, options)); },
    /** @param {unknown} ok @param {unknown[]} args */
    assert(ok, ...args) {
      if (!ok) host.error(args.length ? `Assertion failed: ${args[0]}` : 'Assertion failed', ...args.slice(1));
    },
    /** @param {unknown[]} args */
    trace(...args) {
      const frames = host.inspect(new Error()).split('\n').slice(1);
      host.error([args.length ? `Trace: ${host.format(...args)}` : 'Trace', ...frames].join('\n'));
    },
    count(label = 'default') {
      counts.set(label, (counts.get(label) || 0) + 1);
      host.log(`${label}: ${counts.get(label)}`);
    },
    countReset(label = 'default') { counts.delete(label); },
    time(label = 'default') { if (!started.has(label)) started.set(label, host.now()); },
    timeEnd(label = 'default') {
      timeLog(label);
      started.delete(label);
    },
  };
})
