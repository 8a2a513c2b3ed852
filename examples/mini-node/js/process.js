// `process`, and the ways in which a program ends.

import { checkData } from './buffer.js';
import { checkCallback, rejections } from './errors.js';
import { EventEmitter } from './events.js';
import { inspect } from './inspect.js';
import native from './native.js';

/** The signals that have the same number on every Unix. */
const SIGNALS = new Map(Object.entries({ SIGHUP: 1, SIGINT: 2, SIGQUIT: 3, SIGTERM: 15 }));

/** @param {boolean} isError */
const output = (isError) => ({
  /** @type {(data: unknown, ...rest: unknown[]) => boolean} */
  write(data, ...rest) {
    native.print(isError, checkData(data, rest[0]));
    const callback = rest.at(-1);
    if (typeof callback === 'function') process.nextTick(callback);
    return true;
  },
});

export const process = Object.assign(new EventEmitter(), {
  pid: native.pid(),
  env: native.env(),
  argv: /** @type {string[]} */ ([]),
  exitCode: /** @type {number | undefined} */ (undefined),
  stdout: output(false),
  stderr: output(true),

  /** @type {(callback: Function, ...args: unknown[]) => void} */
  nextTick(callback, ...args) {
    checkCallback(callback);
    native.nextTick(() => callback(...args));
  },

  /** @type {(code?: number) => never} */
  exit(code) {
    process.exitCode = code ?? process.exitCode;
    main.isPending = false;
    return native.exit(finish());
  },
});

/** @type {Map<string, import('./native.js').Handle<'signal'>>} */
const caughtSignals = new Map();

process.on('newListener', (/** @type {string} */ event) => {
  const number = SIGNALS.get(event);
  if (number && !caughtSignals.has(event)) {
    caughtSignals.set(
      event,
      native.onSignal(number, () => process.emit(event, event, number)),
    );
  }
});

process.on('removeListener', (/** @type {string} */ event) => {
  const listener = caughtSignals.get(event);
  if (listener && process.listenerCount(event) === 0 && caughtSignals.delete(event))
    native.offSignal(listener);
});

/** Whether the main module has yet to get past its last `await`. */
export const main = { isPending: false };
let isExiting = false;

/** Raises `exit`, and returns the process's status. */
export function finish() {
  if (!isExiting) {
    isExiting = true;
    if (main.isPending) process.exitCode ??= 13;
    process.emit('exit', process.exitCode ?? 0);
  }
  return Number(process.exitCode ?? 0) | 0;
}

/** @param {unknown} error */
export function uncaught(error) {
  if (process.emit('uncaughtException', error)) return;
  native.print(true, `Uncaught ${inspect(error)}\n`);
  process.exit(1);
}

/** @type {(promise: Promise<unknown>, reason: unknown, handled: boolean) => void} */
export function trackRejection(promise, reason, handled) {
  if (handled) rejections.delete(promise);
  else rejections.set(promise, reason);
}

export function reportRejections() {
  for (const [promise, reason] of [...rejections]) {
    if (rejections.delete(promise) && !process.emit('unhandledRejection', reason, promise)) uncaught(reason);
  }
}
