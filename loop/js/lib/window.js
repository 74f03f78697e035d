// The events of a browser's global object. The host calls the listeners one by
// one, because a checkpoint may follow each.
(function () {
  'use strict';
  /** @typedef {{listener: any, once: boolean}} Entry */
  /** @type {Map<string, Set<Entry>>} */
  const lists = new Map();
  const find = (/** @type {string} */ type, /** @type {unknown} */ listener) =>
    [...lists.get(type) || []].find(entry => entry.listener === listener);

  class Event {
    /** @param {string} type */
    constructor(type) {
      this.type = type;
      this.cancelable = type !== 'rejectionhandled';
      this.defaultPrevented = false;
    }
    preventDefault() { this.defaultPrevented = this.cancelable; }
    stopPropagation() {}
    stopImmediatePropagation() { stopped.add(this); }
  }
  /** @type {WeakSet<Event>} */
  const stopped = new WeakSet();

  /**
   * Returns the event, and a function that gives each call of a listener in turn.
   * @template {object} T
   * @param {string} type @param {T} fields @param {(event: Event & T, handler: Function) => void} callHandler
   */
  function prepare(type, fields, callHandler) {
    const event = Object.assign(new Event(type), fields);
    const list = lists.get(type) || new Set();
    const calls = [...list].map(entry => () => {
      if (!list.has(entry)) return;
      if (entry.once) list.delete(entry);
      if (typeof entry.listener === 'function') entry.listener.call(globalThis, event); else entry.listener.handleEvent(event);
    });
    const handler = Reflect.get(globalThis, 'on' + type);
    if (typeof handler === 'function') calls.unshift(() => callHandler(event, handler));
    return {
      more: () => calls.length > 0 && !stopped.has(event),
      next: () => calls.shift()?.(),
      prevented: () => event.defaultPrevented,
    };
  }

  return {
    /** @param {string} type @param {unknown} listener @param {{once?: boolean}} [options] */
    addEventListener(type, listener, options) {
      if (!listener || find(type, listener)) return;
      lists.set(type, (lists.get(type) || new Set()).add({ listener, once: Boolean(options?.once) }));
    },
    /** @param {string} type @param {unknown} listener */
    removeEventListener(type, listener) {
      const entry = find(type, listener);
      if (entry) lists.get(type)?.delete(entry);
    },
    /** @param {unknown} error @param {string} message @param {string} filename @param {number} lineno @param {number} colno */
    errorEvent: (error, message, filename, lineno, colno) =>
      prepare('error', { error, message, filename, lineno, colno }, (event, handler) => {
        if (handler.call(globalThis, message, filename, lineno, colno, error) === true) event.preventDefault();
      }),
    /** @param {string} type @param {unknown} promise @param {unknown} reason */
    rejectionEvent: (type, promise, reason) =>
      prepare(type, { promise, reason }, (event, handler) => {
        if (handler.call(globalThis, event) === false) event.preventDefault();
      }),
  };
})
