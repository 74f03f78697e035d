// Cuts one loop's time into turns. All of this runs on the loop, for every callback and job.
'use strict';
const { openSync, readSync } = require('node:fs');
const { nodeTiming } = require('node:perf_hooks').performance;
const { SLOTS, RING, Turn, Source, Word, Shared, State, clock, views, encode, ringBell } = require('./wire.cjs');

const { NUMBER, SOURCE, SITE, START, DRAIN, LAST, JOBS, TICKS, LONGEST, CPU_WAIT, OVERHEAD, IDLED } = Turn;
const { HEAD, TAIL, DEPTH, BEAT } = Word;
/** A turn's first jobs are each timed. Later ones are timed in groups, or when the watchdog's beat has changed. */
const TIMED_JOBS = 32, GROUP_MASK = 31;
const CPU_WAIT_EVERY_MS = 2, FULL_RING_LIMIT_MS = 10_000;

const { memory, words, turn, ring } = views();
/** @type {Int32Array} */
let shared;
let number = 0, beat = 0, idleAtStart = 0, writing = false;
let schedstat = -1, cpuWait = 0, cpuWaitAt = 0;
const schedstatText = Buffer.alloc(80);

/** Returns how long this thread has waited for a CPU since the last call. Only Linux tells. @param {number} now */
function takeCPUWait(now) {
  if (schedstat < 0 || now - cpuWaitAt < CPU_WAIT_EVERY_MS) return 0;
  const before = cpuWait;
  cpuWaitAt = now;
  try {
    cpuWait = Number(schedstatText.toString('latin1', 0, readSync(schedstat, schedstatText, 0, 80, 0)).split(' ')[1]) / 1e6;
  } catch {
    schedstat = -1;
  }
  return cpuWait - before || 0;
}

/** Appends records to the ring. It waits for room, and returns how long. @param {Float64Array} records */
function write(records) {
  const head = words[HEAD], count = records.length / SLOTS;
  let waited = 0;
  for (let tail, since; ((head - (tail = words[TAIL])) | 0) + count > RING; waited = clock() - since) {
    since ??= clock();
    if (waited > FULL_RING_LIMIT_MS) shared[Shared.STATE] = State.OFF;
    if (shared[Shared.STATE] === State.OFF) return waited;
    ringBell(shared);
    Atomics.wait(words, TAIL, tail, 50);
  }
  for (let i = 0, at = head * SLOTS; i < records.length; i++) ring[(at + i) & (RING * SLOTS - 1)] = records[i];
  Atomics.store(words, HEAD, (head + count) | 0);
  if ((head & (RING / 2 - 1)) === RING / 2 - 1) ringBell(shared);
  return waited;
}

/** @param {object} message */
function send(message) {
  const records = encode(message), nested = writing;
  writing = true;
  try {
    turn[OVERHEAD] += write(records);
  } finally {
    writing = nested;
  }
}

/** Ends the open turn at its last sign of life, and returns the time spent waiting to write it. */
function close() {
  if (turn[NUMBER] === 0) return 0;
  const waited = write(turn);
  turn[NUMBER] = 0;
  return waited;
}

/**
 * Opens a turn. Node has no hook at the end of a checkpoint, so this also ends the one before.
 * @param {number} source @param {number} site @param {number} now
 */
function begin(source, site, now) {
  writing = true;
  const idle = nodeTiming.idleTime, waited = close();
  takeCPUWait(now);
  for (let i = JOBS; i < SLOTS; i++) turn[i] = 0;
  turn[SOURCE] = source;
  turn[SITE] = site;
  turn[START] = turn[LAST] = now;
  turn[DRAIN] = 0;
  turn[OVERHEAD] = waited;
  turn[IDLED] = idle - idleAtStart;
  turn[NUMBER] = ++number;
  idleAtStart = idle;
  writing = false;
  if (shared[Shared.ASLEEP]) ringBell(shared);
}

/** How long the loop has slept since the open turn began. Any sleep means that the turn is over. */
const slept = () => nodeTiming.idleTime - idleAtStart;

/**
 * Notes a sign of life, and returns the time since the last. Jobs can also run with no callback
 * before them, as when V8 settles a promise: those get a turn of their own.
 */
function mark() {
  const now = clock();
  beat = words[BEAT];
  if (turn[NUMBER] === 0 || now - turn[LAST] > 1 && slept() > 0) {
    const running = words[DEPTH] > 0 && turn[JOBS] > 0 ? 1 : 0;
    turn[JOBS] -= running;
    begin(Source.EVENT, 0, running ? Math.min(now, turn[LAST] + slept()) : now);
    turn[JOBS] = running;
    turn[DRAIN] = turn[START];
  }
  const gap = now - turn[LAST];
  turn[LAST] = now;
  turn[CPU_WAIT] += takeCPUWait(now);
  return gap;
}

function beginJob() {
  if (beat !== words[BEAT] && words[DEPTH] === 0) mark();
  words[DEPTH]++;
  turn[JOBS]++;
}

function beginTick() {
  beginJob();
  turn[TICKS]++;
}

function endJob() {
  if (words[DEPTH] !== 1) {
    if (words[DEPTH] > 1) words[DEPTH]--;
    return;
  }
  const jobs = turn[JOBS];
  if (jobs <= TIMED_JOBS || (jobs & GROUP_MASK) === 0 || beat !== words[BEAT]) {
    const length = mark();
    if (length > turn[LONGEST]) turn[LONGEST] = length;
  }
  words[DEPTH] = 0;
}

function endCallback() {
  mark();
  turn[DRAIN] = turn[LAST];
  words[DEPTH] = 0;
}

/** Opens the start-up turn, and reports whether waits for a CPU can be seen. @param {Int32Array} process */
function start(process) {
  shared = process;
  try {
    schedstat = openSync('/proc/thread-self/schedstat', 'r');
  } catch {
    // Not Linux.
  }
  begin(Source.STARTUP, 0, clock());
  words[DEPTH] = 1;
  return schedstat >= 0;
}

module.exports = {
  memory, words, turn, start, send, begin, close, mark, slept, takeCPUWait,
  beginJob, beginTick, endJob, endCallback, isWriting: () => writing,
};
