// What TCP and HTTP servers share: listening, and closing.

import { codedError } from './errors.js';
import { EventEmitter } from './events.js';
import native from './native.js';

/** @typedef {{ handle: import('./native.js').Handle<'server'>, close(closed: () => void): void }} Opened */

/** @param {import('./native.js').Address} address */
export function describeAddress([address, port]) {
  return { address, family: address.includes(':') ? 'IPv6' : 'IPv4', port };
}

/**
 * Reads `port, host, callback` or `options, callback`, of which any may be left out.
 * @type {(args: any[]) => { port: number, host?: string, callback?: Function, allowHalfOpen?: boolean }}
 */
export function addressArguments(args) {
  const callback = typeof args.at(-1) === 'function' ? args.pop() : undefined;
  const options = args[0] && typeof args[0] === 'object' ? args[0] : { port: args[0], host: args[1] };
  const port = Number(options.port ?? 0);
  if (options.path || !Number.isInteger(port) || port < 0 || port > 65535) {
    const message = `The port must be a number from 0 to 65535, not ${options.path ?? options.port}`;
    throw codedError('ERR_SOCKET_BAD_PORT', message, RangeError);
  }
  return {
    ...options,
    port,
    host: (typeof options.host === 'string' && options.host) || undefined,
    callback,
  };
}

/** Node's servers can be made without `new`. @type {<C extends new (...args: any[]) => object>(Class: C) => C} */
export const callable = (Class) => new Proxy(Class, { apply: (_, __, args) => new Class(...args) });

export class BaseServer extends EventEmitter {
  #open;
  /** @type {Opened | undefined} */
  #opened;
  /** @type {import('./native.js').Address | undefined} */
  #address;
  #referenced = true;

  /** @param {() => Opened} open Makes a tidewheel server, which cannot listen again once closed. */
  constructor(open) {
    super();
    this.#open = open;
  }

  get listening() {
    return this.#opened !== undefined;
  }

  address() {
    return this.#address ? describeAddress(this.#address) : null;
  }

  /** @param {any[]} args */
  listen(...args) {
    if (this.#opened) throw codedError('ERR_SERVER_ALREADY_LISTEN', 'The server is listening already');
    const { port, host, callback } = addressArguments(args);
    if (callback) this.once('listening', callback);
    const opened = this.#open();
    let failure;
    // Every interface is `::`, on a machine that has IPv6.
    for (const address of host ? [host] : ['::', '0.0.0.0']) {
      try {
        this.#address = native.listen(opened.handle, address, port);
      } catch (error) {
        failure = Object.assign(/** @type {Error} */ (error), { syscall: 'listen', address, port });
        continue;
      }
      this.#opened = opened;
      native.nextTick(() => this.#opened === opened && this.emit('listening'));
      return this.#referenced ? this : this.unref();
    }
    opened.close(() => {});
    native.nextTick(this.emit.bind(this, 'error', failure));
    return this;
  }

  /** @param {Function} [callback] */
  close(callback) {
    const opened = this.#opened;
    this.#opened = this.#address = undefined;
    const error = () => codedError('ERR_SERVER_NOT_RUNNING', 'Server is not running.');
    if (callback) this.once('close', () => (opened ? callback() : callback(error())));
    const closed = () => void this.emit('close');
    if (opened) opened.close(closed);
    else native.nextTick(closed);
    return this;
  }

  ref() {
    return this.#setReferenced(true);
  }

  unref() {
    return this.#setReferenced(false);
  }

  /** @param {boolean} referenced */
  #setReferenced(referenced) {
    this.#referenced = referenced;
    if (this.#opened) native.refServer(this.#opened.handle, referenced);
    return this;
  }
}
