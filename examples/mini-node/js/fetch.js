// `fetch`, over tidewheel's client, which pools connections, follows redirects and undoes compression.

import { Buffer } from './buffer.js';
import { checkField } from './http.js';
import native from './native.js';

export class Headers {
  /** @type {Map<string, string>} */
  #fields = new Map();

  /** @param {any} fields An object, or pairs of names and values. */
  constructor(fields = {}) {
    for (const [name, value] of Symbol.iterator in fields ? fields : Object.entries(fields))
      this.append(name, value);
  }

  /** @type {(name: string, value: unknown) => void} */
  append(name, value) {
    this.set(name, this.has(name) ? `${this.get(name)}, ${value}` : value);
  }

  /** @type {(name: string, value: unknown) => void} */
  set(name, value) {
    const text = `${value}`.replace(/^[\t\r\n ]+|[\t\r\n ]+$/g, '');
    checkField(name, text);
    this.#fields.set(name.toLowerCase(), text);
  }

  /** @param {string} name */
  get(name) {
    return this.#fields.get(name.toLowerCase()) ?? null;
  }

  /** @param {string} name */
  has(name) {
    return this.#fields.has(name.toLowerCase());
  }

  /** @param {(value: string, name: string) => void} visit */
  forEach(visit) {
    for (const [name, value] of this) visit(value, name);
  }

  entries() {
    return [...this.#fields].sort(([one], [other]) => (one < other ? -1 : 1)).values();
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  [Symbol.for('nodejs.util.inspect.custom')]() {
    return Object.fromEntries(this);
  }
}

class Response {
  #handle;
  headers = new Headers();
  bodyUsed = false;

  /** @param {Awaited<ReturnType<typeof native.fetch>>} head */
  constructor([handle, status, statusText, url, fields]) {
    this.#handle = handle;
    this.status = status;
    this.statusText = statusText;
    this.ok = status >= 200 && status < 300;
    this.url = url;
    for (let index = 0; index < fields.length; index += 2)
      this.headers.append(fields[index], fields[index + 1]);
  }

  /** Of a `ReadableStream`, it has only what `for await` needs. */
  get body() {
    return { [Symbol.asyncIterator]: () => this.#chunks() };
  }

  async *#chunks() {
    if (this.bodyUsed) throw new TypeError('Body is unusable: Body has already been read');
    this.bodyUsed = true;
    try {
      for (let chunk; (chunk = await native.nextChunk(this.#handle)); ) yield new Uint8Array(chunk);
    } catch (cause) {
      throw new TypeError('terminated', { cause });
    } finally {
      native.dropBody(this.#handle);
    }
  }

  async arrayBuffer() {
    const chunks = [];
    for await (const chunk of this.#chunks()) chunks.push(chunk);
    return Buffer.concat(chunks).buffer;
  }

  async text() {
    const text = native.decode(new Uint8Array(await this.arrayBuffer()));
    return text.startsWith('\uFEFF') ? text.slice(1) : text;
  }

  async json() {
    return JSON.parse(await this.text());
  }
}

/** @type {(url: unknown, options?: { method?: string, headers?: unknown, body?: any }) => Promise<Response>} */
export async function fetch(url, { method = 'GET', headers: given, body } = {}) {
  // Made now, so that its stack is the caller's.
  const failure = new TypeError('fetch failed', { cause: undefined });
  if (/^https?:\/\/[^/?#]+@/i.test(`${url}`))
    throw new TypeError('Request cannot be constructed from a URL that includes credentials');
  const headers = new Headers(given);
  if (!headers.has('accept')) headers.set('accept', '*/*');
  if (body instanceof ArrayBuffer) body = new Uint8Array(body);
  if (body !== undefined && body !== null) {
    if (/^(GET|HEAD)$/i.test(method)) throw new TypeError('Request with GET/HEAD method cannot have body.');
    if (!(body instanceof Uint8Array)) body = `${body}`;
    if (typeof body === 'string' && !headers.has('content-type'))
      headers.set('content-type', 'text/plain;charset=UTF-8');
  }
  const head = native.fetch(`${method}`, `${url}`, [...headers].flat(), body ?? '');
  return new Response(await head.catch((cause) => Promise.reject(Object.assign(failure, { cause }))));
}
