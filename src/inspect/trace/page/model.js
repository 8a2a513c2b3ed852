// Turns the list of events into spans for the timeline, steps, and the history of each queue.

/**
 * @typedef {{id?: number, at?: string, queue?: string, name?: string, wait_ms?: number,
 *   limit_ms?: number | null, virtual_ms?: number, first_line?: number, lines?: string[], from?: number, sent?: number,
 *   scheduled_by?: {id: number, at: string, tid: number}}} Details
 * @typedef {{ph: string, ts: number, tid: number, cat?: string, name?: string, args?: Details}} TraceEvent
 * @typedef {object} Span
 * @property {string} kind turn, phase, sleep or callback
 * @property {string} name
 * @property {Details} details
 * @property {number} start in microseconds
 * @property {number} end
 * @property {number} left on the timeline, where waits may be shortened
 * @property {number} right
 * @property {number} inner the time that the spans inside it took
 * @property {number} loop the number of its track
 * @property {number} depth
 * @property {number} step its own, or the first inside it
 * @property {string} phase
 * @property {Waiter | undefined} waiter how it waited, if it did
 * @property {boolean} finished
 * @property {boolean} panicked
 * @property {Span | undefined} parent
 * @typedef {{name: string, details: Details, due: number, from: number, until: number}} Waiter
 *   It is in its queue from step `from`, and gone after step `until`.
 * @typedef {{rows: Span[][], steps: Span[], byId: Map<number | undefined, Span>, waiters: Waiter[],
 *   marks: {time: number, x: number}[], width: number, time: number}} Loop
 *   Between two marks, time passes evenly along the timeline.
 */

const QUEUES = ['timers', 'pending', 'poll', 'check', 'close', 'ticks', 'microtasks', 'end of phase'];

/** @type {Record<string, string>} */
const COLOURS = {
  turn: '#cdd3dc', sleep: '#a9b4c2', script: '#d9cfc0', timers: '#f5c161', pending: '#f2a488',
  prepare: '#c9d97e', poll: '#86bdf2', check: '#8fd6a8', close: '#d3a9e8', ticks: '#f59fb8',
  microtasks: '#7fdad6', 'end of phase': '#b9bfe8', panic: '#ff6b61',
};

/** A shortened sleep, main script or pause between turns is drawn as this many microseconds. */
const SHORTENED = 200;

/** @param {string} text @returns {TraceEvent[]} */
function readEvents(text) {
  // A program that was killed during a write leaves half a line in place of the closing bracket.
  return JSON.parse(text.slice(0, text.lastIndexOf('\n')).replace(/,$/, '') + ']');
}

/** @param {TraceEvent[]} events of one loop @param {number} end when the trace was last written
 * @param {boolean} shorten @returns {Loop} */
function buildLoop(events, end, shorten) {
  /** @type {Loop} */
  const loop = { rows: [], steps: [], byId: new Map(), waiters: [], marks: [], width: 0, time: 0 };
  /** @type {Span[]} */
  const open = [];
  /** @type {Map<number | undefined, Waiter>} */
  const waiting = new Map();
  let [time, x] = [events[0].ts, 0];
  loop.marks.push({ time, x });

  /** Moves on to the time of the next span's start or end. @param {number} next */
  function advanceTo(next) {
    const innermost = open.at(-1);
    const isWait = !innermost || innermost.kind === 'sleep' || innermost.name === 'script';
    const isCut = shorten && isWait && next - time > SHORTENED;
    if (isCut) loop.marks.push({ time, x }, { time: next, x: x + SHORTENED });
    [time, x] = [next, x + (isCut ? SHORTENED : next - time)];
  }

  /** @param {Span} span @param {boolean} finished */
  function close(span, finished) {
    Object.assign(span, { end: time, right: x, finished });
    if (span.parent) span.parent.inner += span.end - span.start;
    // It stays in its queue, as the running row, while the listeners that it calls run.
    if (span.waiter) span.waiter.until = loop.steps.length - 1;
  }

  for (const { ph, ts, tid, cat: kind = '', name = '', args: details = {} } of events) {
    const parent = open.at(-1);
    const step = loop.steps.length;
    const waiter = waiting.get(details.id);
    waiting.delete(details.id);
    if (ph === 'B') {
      advanceTo(ts);
      // The main script belongs to no turn, but lines up with the other phases.
      const depth = parent ? parent.depth + 1 : Number(kind !== 'turn');
      const phase = kind === 'phase' ? name : (parent?.phase ?? '');
      /** @type {Span} */
      const span = { kind, name, details, start: ts, end: ts, left: x, right: x, inner: 0, loop: tid, depth,
        step, phase, waiter, finished: false, panicked: false, parent };
      (loop.rows[depth] ??= []).push(span);
      open.push(span);
      if (kind === 'callback') loop.byId.set(details.id, span);
      if (kind === 'callback' || kind === 'sleep') loop.steps.push(span);
    } else if (ph === 'E' && parent) {
      advanceTo(ts);
      close(parent, true);
      open.pop();
    } else if (kind === 'queued') {
      const due = clockAt(details, ts) + 1000 * (details.wait_ms ?? 0);
      const queued = { name, details, due, from: step, until: Infinity };
      loop.waiters.push(queued);
      waiting.set(details.id, queued);
    } else if (kind === 'cancelled' && waiter) {
      waiter.until = step - 1;
    } else if (kind === 'panic' && parent) {
      parent.panicked = true;
    }
  }

  if (open.length > 0) advanceTo(end);
  open.reverse().forEach((span) => close(span, false));
  loop.marks.push({ time, x });
  return Object.assign(loop, { width: x, time: time - events[0].ts });
}

/** What the timers' clock reads at an event, in microseconds.
 * @param {Details} details @param {number} realTime @returns {number} */
function clockAt(details, realTime) {
  return details.virtual_ms === undefined ? realTime : details.virtual_ms * 1000;
}

/** Converts a place on the timeline to a time, or the other way.
 * @param {Loop} loop @param {'time' | 'x'} from @param {number} value @returns {number} */
function convert({ marks }, from, value) {
  const to = from === 'x' ? 'time' : 'x';
  const next = Math.max(1, Math.min(firstWhere(marks, (mark) => mark[from] > value), marks.length - 1));
  const [before, after] = [marks[next - 1], marks[next]];
  const share = (value - before[from]) / (after[from] - before[from] || 1);
  return before[to] + share * (after[to] - before[to]);
}

/** The first position at which `test` holds, in a list where it then holds to the end.
 * @template T @param {T[]} list @param {(item: T) => boolean} test @returns {number} */
function firstWhere(list, test) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(list[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The time that a span took, without that of the listeners which it called.
 * @param {Span} span @returns {number} */
function ownTime(span) {
  return span.end - span.start - span.inner;
}

/** @param {Span} span @returns {string} */
function colourOf(span) {
  if (span.panicked) return COLOURS.panic;
  return COLOURS[span.kind] ?? COLOURS[span.waiter?.details.queue ?? ''] ?? COLOURS[span.phase];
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
  /** @type {[number, string][]} */
  const units = [[3600e6, 'h'], [60e6, 'min'], [1e6, 's'], [1e3, 'ms']];
  const [scale, unit] = units.find(([size]) => micros >= size * 0.9995) ?? [1, 'µs'];
  return `${Number((micros / scale).toPrecision(3))}\u00a0${unit}`;
}
