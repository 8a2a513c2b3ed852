// `http`: the server. Parsing, framing, keep-alive and timeouts are all tidewheel's.

import { checkData } from './buffer.js';
import { codedError } from './errors.js';
import { EventEmitter, LISTS } from './events.js';
import native from './native.js';
import { Socket } from './net.js';
import { BaseServer, callable } from './server.js';
import { Readable } from './stream.js';

/** @typedef {import('./native.js').Handle<'exchange'>} Exchange */
/** @typedef {string | number | string[]} Value */

const NOT_IN_A_NAME = /[^\w!#$%&'*+.^`|~-]|^$/;
const NOT_IN_A_VALUE = /[^\t\x20-\x7e\x80-\xff]/;

/** Request fields that mean nothing as a list, so that only the first counts. */
const SINGLE = /^(authorization|content-length|content-type|host|referer|user-agent)$/;

/** Throws unless the field is fit to send. @type {(name: string, value: string) => void} */
export function checkField(name, value) {
  if (NOT_IN_A_NAME.test(name)) {
    throw codedError(
      'ERR_INVALID_HTTP_TOKEN',
      `Header name must be a valid HTTP token ["${name}"]`,
      TypeError,
    );
  }
  if (NOT_IN_A_VALUE.test(value)) {
    throw codedError('ERR_INVALID_CHAR', `Invalid character in header content ["${name}"]`, TypeError);
  }
}

class IncomingMessage extends Readable {
  #exchange;
  /** @type {Record<string, any> | undefined} */
  #headers;
  #watched = false;

  /**
   * @param {Exchange} exchange
   * @param {string} method
   * @param {string} url
   * @param {Socket} socket
   */
  constructor(exchange, method, url, socket) {
    super();
    this.#exchange = exchange;
    this.method = method;
    this.url = url;
    this.socket = socket;
  }

  get httpVersion() {
    return native.requestVersion(this.#exchange).slice('HTTP/'.length);
  }

  get rawHeaders() {
    return native.requestHeaders(this.#exchange);
  }

  get headers() {
    if (this.#headers) return this.#headers;
    const [headers, raw] = [new Map(), this.rawHeaders];
    for (let index = 0; index < raw.length; index += 2) {
      const [name, value] = [raw[index].toLowerCase(), raw[index + 1]];
      const earlier = headers.get(name);
      if (name === 'set-cookie') headers.set(name, [...(earlier ?? []), value]);
      else if (earlier === undefined) headers.set(name, value);
      else if (!SINGLE.test(name)) headers.set(name, earlier + (name === 'cookie' ? '; ' : ', ') + value);
    }
    return (this.#headers = Object.fromEntries(headers));
  }

  destroy() {
    this.socket.destroy();
    return this;
  }

  /** @param {boolean} wanted */
  _read(wanted) {
    if (this.#watched) return native.readRequest(this.#exchange, wanted);
    this.#watched = true;
    if (native.watchRequest(this.#exchange, this)) return;
    this._onEnd();
    this._onClose();
  }

  /** A client that leaves is an error only to a script that asks. @param {Error} [error] */
  _onClose(error) {
    if (error) this._discard();
    super._onClose(
      error && this.listenerCount('error') > 0 ? codedError('ECONNRESET', 'aborted') : undefined,
    );
  }

  /** A body that nobody has asked for ends with the response. @param {Error} [error] */
  _onResponseClose(error) {
    if (this.#watched) return;
    if (error) this._onClose(error);
    else this.resume();
  }
}

class ServerResponse extends EventEmitter {
  #exchange;
  /** The fields, as they cross to Rust. @type {import('./native.js').Fields} */
  #fields = [];
  #headHasCrossed = false;
  statusCode = 200;
  headersSent = false;
  writableEnded = false;

  /**
   * @param {Exchange} exchange
   * @param {IncomingMessage} request
   */
  constructor(exchange, request) {
    super();
    this.#exchange = exchange;
    this.req = request;
  }

  get socket() {
    return this.req.socket;
  }

  /** @type {(name: string, value: Value) => this} */
  setHeader(name, value) {
    if (this.headersSent || this.#fields.length > 0) this.removeHeader(name);
    this.#addField(name, value);
    return this;
  }

  /** @param {string} name */
  getHeader(name) {
    const values = this.#fields.filter((_, index) => index % 2 === 1 && this.#isNamed(index - 1, name));
    return values.length > 1 ? values : values[0];
  }

  /** @param {string} name */
  hasHeader(name) {
    return this.getHeader(name) !== undefined;
  }

  /** @param {string} name */
  removeHeader(name) {
    this.#checkHeadIsOpen();
    for (let index = this.#fields.length - 2; index >= 0; index -= 2) {
      if (this.#isNamed(index, name)) this.#fields.splice(index, 2);
    }
  }

  /** @type {(status: number, reason?: any, headers?: any) => this} */
  writeHead(status, reason, headers) {
    this.#checkHeadIsOpen();
    if (typeof reason !== 'string') headers ??= reason;
    if (Array.isArray(headers)) {
      const flat = Array.isArray(headers[0]) ? headers.flat() : headers;
      for (let index = 0; index < flat.length; index += 2) this.#addField(flat[index], flat[index + 1]);
    } else {
      for (const name in headers) this.setHeader(name, headers[name]);
    }
    this.statusCode = status;
    this.headersSent = true;
    return this;
  }

  flushHeaders() {
    if (!this.#headHasCrossed) this.#send('', false);
  }

  /** @type {(data: unknown, ...rest: unknown[]) => boolean} */
  write(data, ...rest) {
    const [bytes, callback] = [checkData(data, rest[0]), rest.at(-1)];
    const error = this.writableEnded
      ? codedError('ERR_STREAM_WRITE_AFTER_END', 'write after end')
      : undefined;
    if (typeof callback === 'function') native.nextTick(() => callback(error));
    if (error) native.nextTick(() => this.socket.destroyed || this.emit('error', error));
    return !error && this.#send(bytes, false);
  }

  /** @type {(data?: any, encoding?: any, callback?: any) => this} */
  end(data, encoding, callback) {
    if (typeof data === 'function') return this.end(undefined, undefined, data);
    if (typeof encoding === 'function') return this.end(data, undefined, encoding);
    if (this.writableEnded) return this;
    this.#send(checkData(data ?? '', encoding), true);
    this.writableEnded = true;
    return callback ? this.once('finish', callback) : this;
  }

  destroy() {
    this.socket.destroy();
    return this;
  }

  _onDrain() {
    this.emit('drain');
  }

  /** The client has ended its side before any answer. Node hangs up, once the body has been handed over. */
  _onEnd() {
    native.startImmediate(() => this.#headHasCrossed || this.destroy());
  }

  /** @param {Error} [error] */
  _onClose(error) {
    if (!error) this.emit('finish');
    this.emit('close');
    this.req._onResponseClose(error);
  }

  /** @type {(data: import('./native.js').Data, last: boolean) => boolean} */
  #send(data, last) {
    const status = this.statusCode | 0;
    if (status < 200 || status > 999) {
      throw codedError('ERR_HTTP_INVALID_STATUS_CODE', `Invalid status code: ${this.statusCode}`, RangeError);
    }
    const head = this.#headHasCrossed ? undefined : this.#fields;
    this.#headHasCrossed = this.headersSent = true;
    return native.respond(this.#exchange, status, head, data, last);
  }

  /** @type {(name: string, value: Value) => void} */
  #addField(name, value) {
    if (Array.isArray(value)) return value.forEach((each) => this.#addField(name, each));
    if (value === undefined)
      throw codedError('ERR_HTTP_INVALID_HEADER_VALUE', `No value for header "${name}"`, TypeError);
    checkField(name, `${value}`);
    this.#fields.push(`${name}`, `${value}`);
  }

  /** @type {(index: number, name: string) => boolean} */
  #isNamed(index, name) {
    const candidate = this.#fields[index];
    return candidate.length === name.length && candidate.toLowerCase() === name.toLowerCase();
  }

  #checkHeadIsOpen() {
    if (this.headersSent)
      throw codedError('ERR_HTTP_HEADERS_SENT', 'Cannot set headers after they are sent to the client');
  }
}

class Server extends BaseServer {
  /** @param {any[]} args The last may be a `request` listener. */
  constructor(...args) {
    super(() => {
      const [handle, httpHandle] = native.createHttpServer(
        // A client's reset is the server's business, so the script need not listen for errors.
        (socket) => this.emit('connection', new Socket(socket, false).on('error', ignore)),
        this.#serve.bind(this),
      );
      return { handle, close: (closed) => native.closeHttpServer(httpHandle, closed) };
    });
    if (typeof args.at(-1) === 'function') this.on('request', args.at(-1));
  }

  /** @type {(exchange: Exchange, method: string, url: string, socket: Socket) => void} */
  #serve(exchange, method, url, socket) {
    const request = new IncomingMessage(exchange, method, url, socket);
    const response = new ServerResponse(exchange, request);
    try {
      this.emit('request', request, response);
    } finally {
      // Watching also keeps the response alive, so one that is never ended waits, as in Node.
      if (!response.writableEnded || LISTS in response || LISTS in request)
        native.watchResponse(exchange, response);
    }
  }
}

function ignore() {}

export const http = {
  createServer: (/** @type {any[]} */ ...args) => new Server(...args),
  IncomingMessage,
  Server: callable(Server),
  ServerResponse,
};
