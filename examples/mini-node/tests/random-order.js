// Nests ticks, microtasks, immediates and timers at random, and prints the order in which they run.
// Usage: random-order.js SEED. It is both a CommonJS script and an ES module.
//
// Node leaves two things to the clock: whether a timer or an immediate comes first, and the order
// of timers with different delays. So a timer and an immediate are pending together only where the
// phases decide between them, and timers that are pending together have one delay.

let state = Number(process.argv[2]) * 7919 + 1;
const below = (limit) => (state = (state * 48271) % 2147483647) % limit;

const [timers, immediates] = [new Map(), new Map()];
const MAX_CALLBACKS = 600;
let made = 0;
let delay = 0;
let inTimerCallback = false;
/** The timers that the last timer's callback set. Unlike those of its ticks, they wait a turn. */
const deferred = new Set();
/** The immediates up to this number run before the next timers phase. */
let batchEnd = 0;

const mayQueueImmediate = () => [...timers.keys()].every((id) => deferred.has(id));
const mayQueueTimer = () => inTimerCallback || [...immediates.keys()].every((id) => id <= batchEnd);

function runTimer(id, run) {
  clearInterval(timers.get(id));
  timers.delete(id);
  deferred.clear();
  inTimerCallback = true;
  run();
  inTimerCallback = false;
}

function runImmediate(id, run) {
  immediates.delete(id);
  deferred.clear();
  if (id > batchEnd) batchEnd = made;
  run();
}

function clearOne(pending, clear) {
  const id = [...pending.keys()][below(pending.size + 4)];
  clear(pending.get(id));
  pending.delete(id);
}

const SOON = {
  tick: (run) => process.nextTick(run),
  microtask: (run) => queueMicrotask(run),
  then: (run) => Promise.resolve().then(run),
  caught: (run) => Promise.reject().catch(run),
  adopted: (run) => new Promise((resolve) => resolve(Promise.resolve())).then(run),
  async awaited(run) {
    await (async () => await null)();
    run();
  },
};

const LATER = {
  immediate(run, id) {
    if (mayQueueImmediate()) immediates.set(id, setImmediate(runImmediate, id, run));
  },
  timeout: (run, id) => queueTimer(setTimeout, run, id),
  interval: (run, id) => queueTimer(setInterval, run, id),
  clear: () => (below(2) ? clearOne(timers, clearTimeout) : clearOne(immediates, clearImmediate)),
};

const CHOICES = [...Object.keys(SOON), ...Object.keys(LATER), 'tick', 'immediate', 'immediate'];

function queueTimer(set, run, id) {
  if (!mayQueueTimer()) return;
  if (timers.size === 0) delay = below(3);
  if (inTimerCallback) deferred.add(id);
  timers.set(id, set(runTimer, delay, id, run));
}

/** How many ticks and microtasks are waiting. */
let waiting = 0;

function spawn(count) {
  for (; count > 0 && made < MAX_CALLBACKS; count--) {
    const [id, kind] = [++made, CHOICES[below(CHOICES.length)]];
    const weight = kind in SOON ? 1 : 0;
    waiting += weight;
    (SOON[kind] ?? LATER[kind])(() => {
      waiting -= weight;
      console.log(kind, id);
      spawn(below(3));
    }, id);
  }
  // A family that has died out is replaced, so that the queues often run empty.
  if (waiting + timers.size + immediates.size === 0 && made < MAX_CALLBACKS) spawn(2 + below(5));
}

spawn(8);
console.log('main');
