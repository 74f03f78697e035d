// Prints values as Node's util.inspect and util.format do.
(/** @param {{promiseState(v: unknown): [state: number, result: unknown]}} host */ function (host) {
  'use strict';
  const lineWidth = 80, maxItems = 100;
  // Listing an array's other keys lists its indexes too, which for a long one would be a long task.
  const maxKeyedLength = 10000;
  const notPromise = 0, pending = 1, rejected = 3;
  const TypedArray = Object.getPrototypeOf(Int8Array);
  /** @type {Record<string, string>} */
  const escapes = { '\n': '\\n', '\t': '\\t', '\r': '\\r', '\b': '\\b', '\f': '\\f', '\\': '\\\\' };

  /**
   * @typedef {object} Walk
   * @property {number} maxDepth
   * @property {object[]} path the objects being printed, outermost first
   * @property {object[]} cycles those that were met again
   * @property {number} indent
   * @property {number} lastDepth the depth of the object that was opened last
   *
   * @typedef {object} Shape
   * @property {string} head what precedes the brackets, or stands alone if `bare` and there are no entries
   * @property {boolean} [bare]
   * @property {boolean} [list] square brackets, and indexes are not keys
   * @property {() => string[]} [items]
   */

  /** @param {string} s */
  function quote(s) {
    const mark = ["'", '"', '`'].find(m => !s.includes(m) && !(m === '`' && s.includes('${'))) || "'";
    const text = s.replace(/[\x00-\x1f\x7f-\x9f\\]/g,
      c => escapes[c] || '\\x' + c.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0'));
    return mark + text.split(mark).join('\\' + mark) + mark;
  }

  /** @param {unknown} v */
  function primitive(v) {
    if (typeof v === 'string') return quote(v);
    if (typeof v === 'bigint') return v + 'n';
    return Object.is(v, -0) ? '-0' : String(v);
  }

  /** @param {number} n @param {string} noun */
  const count = (n, noun) => `${n} ${noun}${n === 1 ? '' : 's'}`;

  /** @param {object} v @returns {string | null} */
  function className(v) {
    for (let o = v; o; o = Object.getPrototypeOf(o)) {
      const made = Object.getOwnPropertyDescriptor(o, 'constructor')?.value;
      if (typeof made === 'function' && made.name && made.prototype && v instanceof made) return made.name;
    }
    return null;
  }

  /** As in Node. Endless recursion leaves thousands of frames. */
  const maxFrames = 10;

  /** Engines differ in whether a stack starts with the message. @param {Error} e @param {string | null} name */
  function errorText(e, name) {
    let title = String(e.name);
    if (name && name.endsWith('Error') && !title.includes(name)) title = name.includes(title) ? name : `${name} [${title}]`;
    if (e.message) title += ': ' + e.message;
    const frames = String(e.stack ?? '').replace(String(e.message), '').split('\n', 10 * maxFrames)
      .filter(line => /^\s+at /.test(line) && !/looptrace:|\(native\)$|at native$/.test(line))
      .slice(0, maxFrames)
      .map(line => '\n    ' + line.trim().replace(/(:\d+)\(\d+\)/, '$1'));
    return frames.length ? title + frames.join('') : `[${title}]`;
  }

  /** @param {Function} f @param {string | null} name */
  function functionText(f, name) {
    if (!/^class[\s{]/.test(Function.prototype.toString.call(f))) {
      return `[${name || 'Function'}${f.name ? ': ' + f.name : ' (anonymous)'}]`;
    }
    const parent = Object.getPrototypeOf(f)?.name;
    return `[class ${f.name || '(anonymous)'}${parent ? ' extends ' + parent : ''}]`;
  }

  /** @param {ArrayLike<unknown>} list @param {(v: unknown) => string} show */
  function elements(list, show) {
    const out = [];
    /** @type {number[] | undefined} */
    let present;
    let i = 0;
    while (i < list.length && out.length < maxItems) {
      if (i in list) {
        out.push(show(list[i++]));
        continue;
      }
      present ??= Object.keys(list).map(Number);
      const next = present.find(k => k > i) ?? list.length;
      out.push(`<${count(next - i, 'empty item')}>`);
      i = next;
    }
    if (i < list.length) out.push(`... ${count(list.length - i, 'more item')}`);
    return out;
  }

  /** Copies only the members that will be shown. @param {Set<unknown> | Map<unknown, unknown>} collection */
  function firstOf(collection) {
    /** @type {Record<number, unknown> & {length: number}} */
    const list = { length: collection.size };
    let n = 0;
    for (const member of collection) {
      list[n] = member;
      if (++n === maxItems) break;
    }
    return list;
  }

  /** @param {any} v @param {string | null} name @param {(v: unknown) => string} show @returns {Shape} */
  function shapeOf(v, name, show) {
    const tag = v[Symbol.toStringTag];
    const title = (size = '') => (name === null ? `[Object: null prototype]` : name + size) +
      (typeof tag === 'string' && tag && tag !== name ? ` [${tag}]` : '');
    if (Array.isArray(v) || v instanceof TypedArray) {
      return { head: name === 'Array' ? '' : title(`(${v.length})`), list: true, items: () => elements(v, show) };
    }
    if (Object.prototype.toString.call(v) === '[object Arguments]') return { head: '[Arguments]' };
    if (v instanceof Set) return { head: title(`(${v.size})`), items: () => elements(firstOf(v), show) };
    if (v instanceof Map) {
      const pair = (/** @type {any} */ p) => `${show(p[0])} => ${show(p[1])}`;
      return { head: title(`(${v.size})`), items: () => elements(firstOf(v), pair) };
    }
    if (v instanceof WeakMap || v instanceof WeakSet) return { head: title(), items: () => ['<items unknown>'] };
    if (typeof v === 'function') return { head: functionText(v, name), bare: true };
    if (v instanceof Error) return { head: errorText(v, name), bare: true };
    if (v instanceof RegExp) return { head: String(v), bare: true };
    if (v instanceof Date) return { head: isNaN(+v) ? 'Invalid Date' : v.toISOString(), bare: true };
    if ([Number, String, Boolean, Symbol, BigInt].some(box => v instanceof box)) {
      return { head: `[${name}: ${primitive(v.valueOf())}]`, bare: true };
    }
    const [state, result] = host.promiseState(v);
    if (state === notPromise) return { head: title() === 'Object' ? '' : title() };
    return { head: title(), items: () => [state === pending ? '<pending>' : (state === rejected ? '<rejected> ' : '') + show(result)] };
  }

  /** @param {any} v @param {Shape} shape @returns {(string | symbol)[]} */
  function keysOf(v, shape) {
    /** @type {(string | symbol)[]} */
    let keys = shape.list && v.length > maxKeyedLength ? [] : Object.keys(v);
    if (shape.list || v instanceof String) keys = keys.filter(k => !/^(0|[1-9]\d*)$/.test(String(k)));
    if (v instanceof Error) {
      keys = keys.filter(k => !(['name', 'message', 'stack'].includes(String(k)) && shape.head.includes(Reflect.get(v, k))));
      keys.push(...['cause', 'errors'].filter(k => Object.getOwnPropertyDescriptor(v, k)?.enumerable === false));
    }
    return keys.concat(Object.getOwnPropertySymbols(v).filter(s => Object.prototype.propertyIsEnumerable.call(v, s)));
  }

  /** @param {object} v @param {string | symbol} key @param {(v: unknown) => string} show */
  function property(v, key, show) {
    const d = Object.getOwnPropertyDescriptor(v, key) || {};
    const access = [d.get && 'Getter', d.set && 'Setter'].filter(Boolean).join('/');
    const label = typeof key === 'symbol' || !d.enumerable ? `[${String(key)}]` : /^[a-zA-Z_]\w*$/.test(key) ? key : quote(key);
    return `${label}: ${access ? `[${access}]` : show(d.value)}`;
  }

  /** Sets many short items in columns. @param {string[]} items @param {any} list @param {number} indent */
  function columns(items, list, indent) {
    const cells = items.slice(0, maxItems);
    const total = cells.reduce((sum, c) => sum + c.length + 2, 0);
    const widest = Math.max(...cells.map(c => c.length)) + 2;
    if (widest * 3 + indent >= lineWidth || !(total / widest > 5 || widest <= 8)) return items;
    // A character is about 2.5 times as high as wide, and the block should come out square.
    const typical = Math.max(widest - 3 - Math.sqrt(widest - total / items.length), 1);
    const n = Math.min(Math.round(Math.sqrt(2.5 * typical * cells.length) / typical), Math.floor((lineWidth - indent) / widest), 12);
    if (n <= 1) return items;
    const widths = Array.from({ length: n }, (_, c) => Math.max(...cells.filter((_, i) => i % n === c).map(s => s.length)));
    const numeric = items.every((_, i) => typeof list[i] === 'number' || typeof list[i] === 'bigint');
    const rows = [];
    for (let i = 0; i < cells.length; i += n) {
      rows.push(cells.slice(i, i + n).map((cell, c, row) => {
        if (c === row.length - 1) return numeric ? cell.padStart(widths[c]) : cell;
        return numeric ? cell.padStart(widths[c]) + ', ' : (cell + ', ').padEnd(widths[c] + 2);
      }).join(''));
    }
    return rows.concat(items.slice(maxItems));
  }

  /** @param {any} v @param {Walk} walk @param {number} depth @returns {string} */
  function value(v, walk, depth) {
    const margin = '\n' + ' '.repeat(walk.indent);
    if (typeof v === 'string' && v.length > 16 && v.length > lineWidth - walk.indent - 4) {
      return (v.match(/[^\n]*\n|[^\n]+/g) || []).map(quote).join(' +' + margin + '  ');
    }
    if (Object(v) !== v) return primitive(v);
    const custom = v[Symbol.for('nodejs.util.inspect.custom')];
    if (typeof custom === 'function') {
      const made = custom.call(v, walk.maxDepth - depth, { stylize: String }, inspect);
      if (made !== v) return typeof made === 'string' ? made.split('\n').join(margin) : value(made, walk, depth);
    }
    if (walk.path.includes(v)) {
      if (!walk.cycles.includes(v)) walk.cycles.push(v);
      return `[Circular *${walk.cycles.indexOf(v) + 1}]`;
    }
    const show = (/** @type {unknown} */ inner) => {
      walk.indent += 2;
      const text = value(inner, walk, depth + 1);
      walk.indent -= 2;
      return text;
    };
    const name = className(v);
    /** @type {Shape} */
    let shape;
    try {
      shape = shapeOf(v, name, show);
    } catch { // It inherits from a built-in class, and is not one.
      shape = { head: name || '' };
    }
    const keys = keysOf(v, shape);
    let head = shape.head.split('\n').join(margin);
    const [open, close] = shape.list ? '[]' : '{}';
    if (keys.length === 0 && (!shape.items || (shape.list ? v.length : v.size) === 0)) {
      return shape.bare ? head : (head && head + ' ') + open + close;
    }
    if (depth > walk.maxDepth) return name === null ? shape.head : `[${name}]`;

    walk.path.push(v);
    walk.lastDepth = depth;
    const entries = (shape.items ? shape.items() : []).concat(keys.map(k => property(v, k, show)));
    walk.path.pop();
    if (walk.cycles.includes(v)) head = `<ref *${walk.cycles.indexOf(v) + 1}> ${head}`.trimEnd();

    const start = (head && head + ' ') + open;
    const rows = shape.list && entries.length > 6 && keys.length === 0 ? columns(entries, v, walk.indent) : entries;
    const width = rows.reduce((sum, r) => sum + r.length + 2, walk.indent + start.length + 10 - (shape.bare ? 1 : 0));
    const oneLine = `${start} ${rows.join(', ')} ${close}`;
    if (rows === entries && walk.lastDepth - depth < 3 && width <= lineWidth && !oneLine.includes('\n')) return oneLine;
    return `${start}${margin}  ${rows.join(`,${margin}  `)}${margin}${close}`;
  }

  /** @param {unknown} v @param {{depth?: number | null}} [options] */
  function inspect(v, { depth = 2 } = {}) {
    return value(v, { maxDepth: depth ?? Infinity, path: [], cycles: [], indent: 0, lastDepth: 0 }, 0);
  }

  /** @param {(v: any) => number} convert @returns {(v: unknown) => string} */
  const numeric = convert => v => primitive(typeof v === 'bigint' ? v : typeof v === 'symbol' ? NaN : convert(v));

  /** @type {Record<string, (v: any) => string>} */
  const verbs = {
    s(v) {
      if (typeof v === 'string') return v;
      if (Object(v) !== v) return primitive(v);
      const own = typeof v.toString === 'function' && !Function.prototype.toString.call(v.toString).includes('[native code]');
      return own || typeof v === 'function' ? String(v) : inspect(v, { depth: 0 });
    },
    d: numeric(Number),
    i: numeric(parseInt),
    f: numeric(parseFloat),
    j(v) {
      try {
        return String(JSON.stringify(v));
      } catch {
        return '[Circular]';
      }
    },
    o: v => inspect(v, { depth: 4 }),
    O: v => inspect(v),
    c: () => '',
  };

  /** @param {unknown[]} args */
  function format(...args) {
    let used = 1;
    if (typeof args[0] === 'string' && args.length > 1) {
      const first = args[0].replace(/%([%sdifjoOc])/g,
        (all, verb) => verb === '%' ? verb : used < args.length ? verbs[verb](args[used++]) : all);
      args.splice(0, used, first);
    }
    return args.map(v => typeof v === 'string' ? v : inspect(v)).join(' ');
  }

  return { inspect, format };
})
