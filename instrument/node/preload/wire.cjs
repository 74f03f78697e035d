// The memory that a loop shares with the watchdog thread, and the records in it.
// wire.go reads the same records.
'use strict';

/** A record is 16 doubles. A negative TYPE is the length of the JSON that follows it, padded to whole records. */
const SLOTS = 16, RECORD = SLOTS * 8, RING = 1 << 13;
const Turn = /** @type {const} */ ({
  TYPE: 0, NUMBER: 1, SOURCE: 2, SITE: 3, START: 4, DRAIN: 5, LAST: 6, JOBS: 7, TICKS: 8,
  LONGEST: 9, DUE: 10, DELAY: 11, CPU_WAIT: 12, OVERHEAD: 13, IDLED: 14, NOW: 15,
});
const Type = /** @type {const} */ ({ CLOSED: 0, RESTING: 1, RUNNING: 2 });
const Source = /** @type {const} */ ({ STARTUP: 0, TIMER: 1, INTERVAL: 2, IMMEDIATE: 3, IO: 4, EVENT: 5, OURS: 6 });
/** A loop's words. BEAT changes at each of the watchdog's rounds, and so serves as a very cheap clock. */
const Word = /** @type {const} */ ({ HEAD: 0, TAIL: 1, DEPTH: 2, BEAT: 3, ASKED: 4, MISSED: 5, ENDED: 6 });
/** The process's words. */
const Shared = /** @type {const} */ ({ STATE: 0, ASLEEP: 1, BELL: 2, INSPECTOR: 3 });
const State = /** @type {const} */ ({ STARTING: 0, ON: 1, OFF: 2 });
/** Names the probe on `process`, the data that workers inherit, and the channel to the watchdog. */
const KEY = 'looptrace.node';
/** In a turn with more jobs than this, a sample that misses the program's code is taken again. */
const MANY_JOBS = 100;

// Taken now, because tests replace them with fake clocks.
const { hrtime } = process, { stringify } = JSON;

/** Milliseconds on the monotonic clock, the same in every thread. */
function clock() {
  const time = hrtime();
  return time[0] * 1e3 + time[1] / 1e6;
}

/** What ASKED holds while a probe is on its way: the time, never 0. @param {number} now */
const askStamp = now => now | 1;

/** @param {SharedArrayBuffer} memory */
function views(memory = new SharedArrayBuffer((2 + RING) * RECORD)) {
  return {
    memory,
    words: new Int32Array(memory, 0, SLOTS),
    turn: new Float64Array(memory, RECORD, SLOTS),
    ring: new Float64Array(memory, 2 * RECORD),
  };
}

/** @param {object} message */
function encode(message) {
  const text = stringify(message), length = Buffer.byteLength(text);
  const records = new Float64Array(Math.ceil((8 + length) / RECORD) * SLOTS);
  records[Turn.TYPE] = -length;
  Buffer.from(records.buffer, 8).write(text);
  return records;
}

/** Wakes the watchdog. @param {Int32Array} shared */
function ringBell(shared) {
  shared[Shared.ASLEEP] = 0;
  Atomics.store(shared, Shared.BELL, 1);
  Atomics.notify(shared, Shared.BELL);
}

module.exports = { SLOTS, RECORD, RING, KEY, MANY_JOBS, Turn, Type, Source, Word, Shared, State, clock, askStamp, views, encode, ringBell };
