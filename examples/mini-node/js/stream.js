// The reading half of a socket or a request.
//
// Until a script listens for data, what arrives is kept, and past a limit the source is paused.
// `end` waits behind the data, and `close` behind `end`.

import { Buffer, encodingNamed } from './buffer.js';
import { EventEmitter } from './events.js';
import native from './native.js';

const MAX_WAITING_BYTES = 64 * 1024;

/** @typedef {EventEmitter & { write(data: unknown): boolean, end(): unknown }} Writable */

/** What is kept for a stream that is being read. Most requests never are, and so have none. */
class Reading {
  /** @type {Buffer[]} */
  waiting = [];
  waitingBytes = 0;
  /** Null until the script says either way. @type {boolean | null} */
  flowing = null;
  /** @type {import('./buffer.js').Encoding | undefined} */
  encoding;
  /** The start of a character whose end is yet to come. */
  unfinished = new Buffer(0);
  sourceEnded = false;
  sourceClosed = false;
  ended = false;
  closed = false;
}

export class Readable extends EventEmitter {
  /** @type {Reading | undefined} */
  #reading;

  get #state() {
    return (this.#reading ??= new Reading());
  }

  /** Asks the source for more, or to wait. @type {(wanted: boolean) => void} */
  _read() {}

  get readableEnded() {
    return this.#state.ended;
  }

  get readableFlowing() {
    return this.#state.flowing;
  }

  /** @type {(name: string | symbol, listener: Function) => this} */
  on(name, listener) {
    super.on(name, listener);
    return name === 'data' && this.#state.flowing === null ? this.resume() : this;
  }

  pause() {
    this.#state.flowing = false;
    return this;
  }

  resume() {
    if (!this.#state.flowing) native.nextTick(() => this.#flow());
    this.#state.flowing = true;
    return this;
  }

  /** @param {string} [name] */
  setEncoding(name) {
    this.#state.encoding = encodingNamed(name);
    return this;
  }

  /** @type {<W extends Writable>(destination: W, options?: { end?: boolean }) => W} */
  pipe(destination, { end = true } = {}) {
    const write = (/** @type {unknown} */ chunk) => destination.write(chunk) === false && this.pause();
    const finish = () => end && destination.end?.();
    this.on('data', write).once('end', finish).resume();
    // `process.stdout` has no events, and never asks for a pause.
    destination.on?.('drain', () => this.resume());
    destination.once?.('close', () => this.off('data', write).off('end', finish).pause());
    return destination;
  }

  async *[Symbol.asyncIterator]() {
    const state = this.#state;
    const chunks = /** @type {unknown[]} */ ([]);
    let failure;
    let wake = () => {};
    this.on('data', (/** @type {unknown} */ chunk) => (chunks.push(chunk), this.pause(), wake()));
    this.on('error', (/** @type {unknown} */ error) => (failure = error));
    this.on('end', () => wake()).on('close', () => wake());
    for (;;) {
      while (chunks.length > 0) yield chunks.shift();
      if (failure) throw failure;
      if (state.ended || state.closed) return;
      this.resume();
      await new Promise((resolve) => (wake = () => resolve(undefined)));
    }
  }

  /** @param {ArrayBuffer} bytes */
  _onData(bytes) {
    this.#state.waiting.push(new Buffer(bytes));
    this.#state.waitingBytes += bytes.byteLength;
    this.#flow();
  }

  _onEnd() {
    this.#state.sourceEnded = true;
    this.#flow();
  }

  /** @param {Error} [error] */
  _onClose(error) {
    const state = this.#state;
    state.sourceClosed = true;
    if (error) this._discard();
    if (error && !state.closed) this.emit('error', error);
    if (!state.closed && (state.ended || !state.sourceEnded)) this.#close(Boolean(error));
  }

  /** Forgets what has not been delivered, the end included. */
  _discard() {
    Object.assign(this.#state, { waiting: [], waitingBytes: 0, sourceEnded: false });
  }

  #flow() {
    const state = this.#state;
    while (state.flowing && state.waiting.length > 0) {
      const chunk = /** @type {Buffer} */ (state.waiting.shift());
      state.waitingBytes -= chunk.length;
      if (state.encoding) this.#emitText(state.encoding, chunk, false);
      else this.emit('data', chunk);
    }
    if (!state.sourceEnded) return this._read(state.waitingBytes < MAX_WAITING_BYTES);
    if (state.waiting.length > 0 || state.ended || state.flowing === false) return;
    if (state.encoding) this.#emitText(state.encoding, new Buffer(0), true);
    state.ended = true;
    this.emit('end');
    if (state.sourceClosed) this.#close(false);
  }

  /** @type {(encoding: import('./buffer.js').Encoding, chunk: Buffer, isLast: boolean) => void} */
  #emitText(encoding, chunk, isLast) {
    const state = this.#state;
    const bytes = state.unfinished.length > 0 ? Buffer.concat([state.unfinished, chunk]) : chunk;
    const whole = bytes.length - (isLast ? 0 : (encoding.unfinished?.(bytes) ?? 0));
    state.unfinished = Buffer.from(bytes.subarray(whole));
    if (whole > 0) this.emit('data', encoding.decode(bytes.subarray(0, whole)));
  }

  /** @param {boolean} hadError */
  #close(hadError) {
    this.#state.closed = true;
    this.emit('close', hadError);
  }
}
