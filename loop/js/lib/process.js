// The listeners of Node's process object.
(/** @param {{process: object}} host */ function (host) {
  'use strict';
  const { process } = host;
  /** Lists are replaced, never changed, so that emit sees them as they were when it began.
   * @type {Map<unknown, {listener: Function, once: boolean}[]>} */
  const lists = new Map();
  const listOf = (/** @type {unknown} */ name) => lists.get(name) || [];

  /** @param {boolean} once @returns {(name: unknown, listener: unknown) => object} */
  const adder = once => (name, listener) => {
    if (typeof listener !== 'function') throw new TypeError('The "listener" argument must be of type function');
    lists.set(name, [...listOf(name), { listener, once }]);
    return process;
  };

  /** @param {unknown} name @param {unknown} listener */
  function off(name, listener) {
    const last = listOf(name).filter(entry => entry.listener === listener).pop();
    lists.set(name, listOf(name).filter(entry => entry !== last));
    return process;
  }

  return {
    on: adder(false), addListener: adder(false), once: adder(true), off, removeListener: off,
    /** @param {unknown} [name] */
    removeAllListeners(name) {
      if (name === undefined) lists.clear(); else lists.delete(name);
      return process;
    },
    listenerCount: (/** @type {unknown} */ name) => listOf(name).length,
    /** @param {unknown} name @param {unknown[]} args */
    emit(name, ...args) {
      const list = listOf(name);
      for (const entry of list) {
        if (entry.once) lists.set(name, listOf(name).filter(other => other !== entry));
        entry.listener.apply(process, args);
      }
      return list.length > 0;
    },
  };
})
