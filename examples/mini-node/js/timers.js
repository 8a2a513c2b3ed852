// Node's timer objects, around tidewheel's handles.

import { checkCallback } from './errors.js';
import native from './native.js';

const MAX_DELAY_MILLIS = 2 ** 31 - 1;

/**
 * The timers that have been used as numbers, by which they can then be cleared.
 * @type {Map<number, Timeout>}
 */
const numbered = new Map();
let lastNumber = 0;

class Timeout {
  #job;
  #handle;
  #referenced = true;
  #cleared = false;
  #number = 0;

  /**
   * @param {Function} callback
   * @param {number} delay
   * @param {unknown[]} args
   * @param {boolean} repeats
   */
  constructor(callback, delay, args, repeats) {
    checkCallback(callback);
    // Node's rule, and the reason why its "zero" timeout races with an immediate.
    const millis = delay >= 1 && delay <= MAX_DELAY_MILLIS ? Math.trunc(delay) : 1;
    this.#job = { callback, args, millis, repeats };
    this.#handle = this.#start();
  }

  #start() {
    const { callback, args, millis, repeats } = this.#job;
    const run = () => {
      if (!repeats) numbered.delete(this.#number);
      callback.apply(this, args);
    };
    return native.startTimer(run, millis, repeats);
  }

  /** Starts the delay again, even if the timer has fired. */
  refresh() {
    if (this.#cleared) return this;
    native.cancelTimer(this.#handle);
    this.#handle = this.#start();
    if (this.#number) numbered.set(this.#number, this);
    return this.#referenced ? this : this.unref();
  }

  close() {
    this.#cleared = true;
    numbered.delete(this.#number);
    native.cancelTimer(this.#handle);
    return this;
  }

  ref() {
    native.refTimer(this.#handle, (this.#referenced = true));
    return this;
  }

  unref() {
    native.refTimer(this.#handle, (this.#referenced = false));
    return this;
  }

  hasRef() {
    return this.#referenced;
  }

  [Symbol.toPrimitive]() {
    if (!this.#number) numbered.set((this.#number = ++lastNumber), this);
    return this.#number;
  }
}

class Immediate {
  #handle;
  #referenced = true;

  /**
   * @param {Function} callback
   * @param {unknown[]} args
   */
  constructor(callback, args) {
    checkCallback(callback);
    this.#handle = native.startImmediate(() => callback.apply(this, args));
  }

  close() {
    native.cancelImmediate(this.#handle);
  }

  ref() {
    native.refImmediate(this.#handle, (this.#referenced = true));
    return this;
  }

  unref() {
    native.refImmediate(this.#handle, (this.#referenced = false));
    return this;
  }

  hasRef() {
    return this.#referenced;
  }
}

/** @type {(callback: Function, delay?: unknown, ...args: unknown[]) => Timeout} */
export const setTimeout = (callback, delay, ...args) => new Timeout(callback, Number(delay), args, false);

/** @type {typeof setTimeout} */
export const setInterval = (callback, delay, ...args) => new Timeout(callback, Number(delay), args, true);

/** @type {(callback: Function, ...args: unknown[]) => Immediate} */
export const setImmediate = (callback, ...args) => new Immediate(callback, args);

/** @param {unknown} timer */
export function clearTimeout(timer) {
  (timer instanceof Timeout ? timer : numbered.get(Number(timer)))?.close();
}

export { clearTimeout as clearInterval };

/** @param {unknown} immediate */
export function clearImmediate(immediate) {
  if (immediate instanceof Immediate) immediate.close();
}
