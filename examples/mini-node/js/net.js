// `net`: TCP sockets and servers.

import { checkData } from './buffer.js';
import { codedError } from './errors.js';
import native from './native.js';
import { addressArguments, BaseServer, callable, describeAddress } from './server.js';
import { Readable } from './stream.js';

export class Socket extends Readable {
  #handle;
  #peer;
  /** What `destroy` was given. @type {Error | undefined} */
  #error;
  /** Called with an error if the socket closes before its bytes are sent. @type {Set<Function>} */
  #unflushed = new Set();
  allowHalfOpen = false;
  connecting = false;
  destroyed = false;
  writableEnded = false;

  /**
   * @param {import('./native.js').Handle<'socket'>} handle
   * @param {boolean} reads False for a connection that the HTTP server reads.
   */
  constructor(handle, reads) {
    super();
    if (reads === undefined)
      throw new TypeError('In mini-node, a socket comes from net.connect() or from a server');
    this.#handle = handle;
    this.#peer = native.peerAddress(handle);
    if (reads) this._read = native.readSocket.bind(native, handle);
    native.watchSocket(handle, this, reads);
  }

  get remoteAddress() {
    return this.#peer?.[0];
  }

  get remotePort() {
    return this.#peer?.[1];
  }

  get localPort() {
    return native.localAddress(this.#handle)?.[1];
  }

  get writable() {
    return !this.writableEnded && !this.destroyed;
  }

  address() {
    const address = native.localAddress(this.#handle);
    return address ? describeAddress(address) : {};
  }

  /** @type {(data: unknown, ...rest: unknown[]) => boolean} */
  write(data, ...rest) {
    const [bytes, callback] = [checkData(data, rest[0]), rest.at(-1)];
    if (this.writable) {
      const hasRoom = native.write(this.#handle, bytes);
      if (typeof callback === 'function') this.#whenFlushed(callback);
      return hasRoom;
    }
    const code = this.destroyed
      ? 'ERR_STREAM_DESTROYED'
      : this.readableEnded
        ? 'EPIPE'
        : 'ERR_STREAM_WRITE_AFTER_END';
    const error = codedError(code, 'write after end');
    if (typeof callback === 'function') native.nextTick(() => callback(error));
    this.destroy(error);
    return false;
  }

  /** @param {any[]} args */
  end(...args) {
    if (typeof args.at(-1) === 'function') this.once('finish', args.pop());
    if (args[0] !== undefined && args[0] !== null) this.write(args[0], args[1]);
    if (this.writable) {
      this.writableEnded = true;
      this.#whenFlushed((/** @type {unknown} */ error) => error || this.emit('finish'));
      native.end(this.#handle);
    }
    return this;
  }

  /** @param {Error} [error] */
  destroy(error) {
    if (this.destroyed) return this;
    this.destroyed = true;
    this.#error = error;
    this._discard();
    native.destroy(this.#handle);
    return this;
  }

  /** @type {(millis: number, callback?: Function) => this} */
  setTimeout(millis, callback) {
    native.setIdleTimeout(this.#handle, Math.ceil(millis));
    return callback ? this.once('timeout', callback) : this;
  }

  /** Small writes are never delayed. */
  setNoDelay() {
    return this;
  }

  ref() {
    native.refSocket(this.#handle, true);
    return this;
  }

  unref() {
    native.refSocket(this.#handle, false);
    return this;
  }

  /** @type {Readable['emit']} */
  emit(name, ...args) {
    // On the next tick, so that the listeners can still write.
    if (name === 'end' && !this.allowHalfOpen) native.nextTick(() => this.end());
    return super.emit(name, ...args);
  }

  _onConnect() {
    this.connecting = false;
    this.#peer = native.peerAddress(this.#handle);
    this.emit('connect');
    this.emit('ready');
  }

  _onEnd() {
    this.unref(); // Nothing more can arrive, so it is no reason to keep running.
    super._onEnd();
  }

  _onDrain() {
    this.emit('drain');
  }

  _onTimeout() {
    this.emit('timeout');
  }

  /** @param {Error} [error] */
  _onClose(error = this.#error) {
    this.destroyed = true;
    this.connecting = false;
    for (const callback of this.#unflushed)
      callback(error ?? codedError('ERR_STREAM_DESTROYED', 'The socket has closed'));
    super._onClose(error);
  }

  /** @param {Function} callback */
  #whenFlushed(callback) {
    const own = callback.bind(this);
    this.#unflushed.add(own);
    native.onFlushed(this.#handle, () => this.#unflushed.delete(own) && own());
  }
}

class Server extends BaseServer {
  /** @param {any[]} args `options` and a `connection` listener, of which either may be left out. */
  constructor(...args) {
    const allowHalfOpen = Boolean(args[0]?.allowHalfOpen);
    super(() => {
      const handle = native.createServer((socket) => {
        this.emit('connection', Object.assign(new Socket(socket, true), { allowHalfOpen }));
      });
      return { handle, close: (closed) => native.closeServer(handle, closed) };
    });
    if (typeof args.at(-1) === 'function') this.on('connection', args.at(-1));
  }
}

/** @param {any[]} args */
function connect(...args) {
  const { port, host = 'localhost', callback, allowHalfOpen = false } = addressArguments(args);
  const socket = Object.assign(new Socket(native.connect(host, port), true), {
    connecting: true,
    allowHalfOpen,
  });
  return callback ? socket.once('connect', callback) : socket;
}

export const net = {
  connect,
  createConnection: connect,
  createServer: (/** @type {any[]} */ ...args) => new Server(...args),
  Server: callable(Server),
  Socket,
};
