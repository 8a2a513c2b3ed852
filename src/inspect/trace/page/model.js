// Turns the list of events into spans for the timeline, steps, and the history of each queue.

/**
 * @typedef {{id?: number, at?: string, queue?: string, name?: string, wait_ms?: number,
 *   limit_ms?: number | null, scheduled_by?: {id: number, at: string}}} Details
 * @typedef {{ph: string, ts: number, tid: number, cat?: string, name?: string, args?: Details}} TraceEvent
 * @typedef {object} Span
 * @property {string} kind turn, phase, sleep or callback
 * @property {string} name
 * @property {Details} details
 * @property {number} start in microseconds
 * @property {number} end
 * @property {number} left on the timeline, where sleeps may be shortened
 * @property {number} right
 * @property {number} depth
 * @property {number} step its own, or the first inside it
 * @property {string} phase
 * @property {string} queue where it waited, if it did
 * @property {boolean} finished
 * @property {Span | undefined} parent
 * @typedef {{name: string, details: Details, due: number, from: number, until: number}} Waiter
 *   It is in its queue from step `from`, and gone after step `until`.
 * @typedef {{rows: Span[][], steps: Span[], byId: Map<number | undefined, Span>, waiters: Waiter[],
 *   width: number}} Loop
 */

const QUEUES = ['timers', 'pending', 'poll', 'check', 'close', 'ticks', 'microtasks', 'end of phase'];

/** @type {Record<string, string>} */
const COLOURS = {
  turn: '#cdd3dc', sleep: '#a9b4c2', script: '#d9cfc0', timers: '#f5c161', pending: '#f2a488',
  prepare: '#c9d97e', poll: '#86bdf2', check: '#8fd6a8', close: '#d3a9e8', ticks: '#f59fb8',
  microtasks: '#7fdad6', 'end of phase': '#b9bfe8',
};

/** A shortened sleep is drawn as this many microseconds. */
const SHORT_SLEEP = 200;

/** @param {string} text @returns {TraceEvent[]} */
function readEvents(text) {
  // A program that was killed during a write leaves half a line in place of the closing bracket.
  return JSON.parse(text.slice(0, text.lastIndexOf('\n')).replace(/,$/, '') + ']');
}

/** @param {TraceEvent[]} events of one loop @param {number} end when the trace was last written
 * @param {boolean} shortenSleeps @returns {Loop} */
function buildLoop(events, end, shortenSleeps) {
  /** @type {Loop} */
  const loop = { rows: [], steps: [], byId: new Map(), waiters: [], width: 0 };
  /** @type {Span[]} */
  const open = [];
  /** @type {Map<number | undefined, Waiter>} */
  const waiting = new Map();
  let skipped = events[0].ts;

  for (const { ph, ts, cat: kind = '', name = '', args: details = {} } of events) {
    const parent = open.at(-1);
    const step = loop.steps.length;
    const waiter = waiting.get(details.id);
    if (waiter) {
      waiter.until = kind === 'cancelled' ? step - 1 : step;
      waiting.delete(details.id);
    }
    if (ph === 'B') {
      // The main script belongs to no turn, but lines up with the other phases.
      const depth = parent ? parent.depth + 1 : Number(kind !== 'turn');
      const phase = kind === 'phase' ? name : (parent?.phase ?? '');
      /** @type {Span} */
      const span = { kind, name, details, start: ts, end: ts, left: ts - skipped, right: 0, depth, step,
        phase, queue: waiter?.details.queue ?? '', finished: false, parent };
      (loop.rows[depth] ??= []).push(span);
      open.push(span);
      if (kind === 'callback') loop.byId.set(details.id, span);
      if (kind === 'callback' || kind === 'sleep') loop.steps.push(span);
    } else if (ph === 'E' && parent) {
      if (parent.kind === 'sleep' && shortenSleeps) skipped += Math.max(0, ts - parent.start - SHORT_SLEEP);
      Object.assign(parent, { end: ts, right: ts - skipped, finished: true });
      open.pop();
    } else if (kind === 'queued') {
      const queued = { name, details, due: ts + 1000 * (details.wait_ms ?? 0), from: step, until: Infinity };
      loop.waiters.push(queued);
      waiting.set(details.id, queued);
    }
    loop.width = ts - skipped;
  }

  const isShortened = shortenSleeps && open.at(-1)?.kind === 'sleep';
  if (open.length > 0) loop.width = Math.max(loop.width + SHORT_SLEEP, isShortened ? 0 : end - skipped);
  for (const span of open) Object.assign(span, { end, right: loop.width });
  return loop;
}

/** What is in each queue as a step begins, in the order it will run.
 * @param {Loop} loop @param {number} step @returns {Record<string, Waiter[]>} */
function waitingAt(loop, step) {
  /** @type {Record<string, Waiter[]>} */
  const queues = Object.fromEntries(QUEUES.map((name) => [name, []]));
  for (const waiter of loop.waiters) {
    if (waiter.from > step) break;
    if (waiter.until >= step) queues[waiter.details.queue ?? '']?.push(waiter);
  }
  queues.timers.sort((one, other) => one.due - other.due);
  return queues;
}

/** @param {number} micros @returns {string} */
function duration(micros) {
  const [scale, unit] = micros >= 999_500 ? [1e6, 's'] : micros >= 999.5 ? [1e3, 'ms'] : [1, 'µs'];
  return `${Number((micros / scale).toPrecision(3))}\u00a0${unit}`;
}
