// `fetch`, over tidewheel's client, which pools connections, follows redirects and undoes gzip.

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
  #body;
  headers = new Headers();
  bodyUsed = false;

  /** @param {Awaited<ReturnType<typeof native.fetch>>} head */
  constructor([body, status, statusText, url, fields]) {
    this.#body = body;
    this.status = status;
    this.statusText = statusText;
    this.ok = status >= 200 && status < 300;
    this.url = url;
    for (let index = 0; index < fields.length; index += 2)
      this.headers.append(fields[index], fields[index + 1]);
  }

  async arrayBuffer() {
    if (this.bodyUsed) throw new TypeError('Body is unusable: Body has already been read');
    this.bodyUsed = true;
    return native
      .fetchBody(this.#body)
      .catch((cause) => Promise.reject(new TypeError('terminated', { cause })));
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
  const headers = new Headers(given);
  if (!headers.has('accept')) headers.set('accept', '*/*');
  if (body instanceof ArrayBuffer) body = new Uint8Array(body);
  if (body !== undefined && body !== null) {
    if (/^(GET|HEAD)$/i.test(method)) throw new TypeError('Request with GET/HEAD method cannot have body.');
    if (!(body instanceof Uint8Array)) body = `${body}`;
    if (typeof body === 'string' && !headers.has('content-type'))
      headers.set('content-type', 'text/plain;charset=UTF-8');
  }
  const head = native.fetch(method.toUpperCase(), `${url}`, [...headers].flat(), body ?? '');
  return new Response(await head.catch((cause) => Promise.reject(Object.assign(failure, { cause }))));
}
