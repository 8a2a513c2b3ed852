// Buffer: bytes that print as text.

import { codedError, wrongType } from './errors.js';
import native from './native.js';

/**
 * @typedef {object} Encoding
 * @property {(text: string) => ArrayBufferLike} encode
 * @property {(bytes: any) => string} decode
 * @property {(bytes: Uint8Array) => number} [unfinished] How many of the last bytes wait for more.
 */

/** TypeScript has yet to hear of `fromHex` and `fromBase64`. @type {any} */
const Bytes = Uint8Array;

/** @type {Encoding} */
const latin1 = {
  encode: (text) => Uint8Array.from(text.split(''), (unit) => unit.charCodeAt(0)).buffer,
  decode: (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''),
};

/** @type {Record<string, Encoding>} */
const ENCODINGS = {
  utf8: {
    encode: native.encode,
    decode: native.decode,
    unfinished(bytes) {
      for (let count = 1; count <= Math.min(3, bytes.length); count++) {
        // A character's first byte starts with as many ones as the character has bytes.
        const ones = Math.clz32(~(bytes[bytes.length - count] << 24));
        if (ones !== 1) return ones > count && ones <= 4 ? count : 0;
      }
      return 0;
    },
  },
  latin1,
  binary: latin1,
  ascii: {
    encode: latin1.encode,
    decode: (bytes) => latin1.decode(bytes.map((/** @type {number} */ byte) => byte & 127)),
  },
  hex: { encode: (text) => Bytes.fromHex(text).buffer, decode: (bytes) => bytes.toHex() },
  base64: {
    encode: (text) => Bytes.fromBase64(text).buffer,
    decode: (bytes) => bytes.toBase64(),
    unfinished: (bytes) => bytes.length % 3,
  },
};

export function encodingNamed(name = 'utf8') {
  const encoding = ENCODINGS[name.toLowerCase().replace('-', '')];
  if (!encoding) throw codedError('ERR_UNKNOWN_ENCODING', `Unknown encoding: ${name}`, TypeError);
  return encoding;
}

/**
 * Checks what a script wants to write, and applies its encoding if it gave one.
 * @type {(data: unknown, encoding?: unknown) => import('./native.js').Data}
 */
export function checkData(data, encoding) {
  if (typeof data === 'string') return typeof encoding === 'string' ? Buffer.from(data, encoding) : data;
  if (data instanceof Uint8Array) return data;
  throw wrongType('chunk', 'a string, a Buffer or a Uint8Array', data);
}

export class Buffer extends Uint8Array {
  /** @type {(value: any, ...rest: any[]) => Buffer} */
  static from(value, ...rest) {
    if (typeof value === 'string')
      return new Buffer(/** @type {ArrayBuffer} */ (encodingNamed(rest[0]).encode(value)));
    if (typeof value !== 'object' || value === null)
      throw wrongType('value', 'a string, an array or a buffer', value);
    return new Buffer(value, ...rest);
  }

  /** @type {(length: number, fill?: number | string) => Buffer} */
  static alloc(length, fill = 0) {
    if (typeof fill === 'number') return new Buffer(length).fill(fill);
    const pattern = Buffer.from(fill);
    return new Buffer(new Uint8Array(length).map((_, index) => pattern[index % pattern.length]));
  }

  /** @type {(pieces: Uint8Array[], length?: number) => Buffer} */
  static concat(pieces, length = pieces.reduce((sum, piece) => sum + piece.length, 0)) {
    const whole = new Buffer(length);
    let offset = 0;
    for (const piece of pieces) {
      if (!(piece instanceof Uint8Array)) throw wrongType('list', 'an array of buffers', piece);
      whole.set(piece.subarray(0, length - offset), offset);
      offset = Math.min(length, offset + piece.length);
    }
    return whole;
  }

  /** @type {(data: string | Uint8Array, encoding?: string) => number} */
  static byteLength(data, encoding) {
    return (typeof data === 'string' ? Buffer.from(data, encoding) : data).byteLength;
  }

  /** @param {unknown} value */
  static isBuffer(value) {
    return value instanceof Buffer;
  }

  /** @type {(encoding?: string, start?: number, end?: number) => string} */
  toString(encoding, start, end) {
    return encodingNamed(encoding).decode(this.subarray(start, end));
  }

  toJSON() {
    return { type: 'Buffer', data: [...this] };
  }

  /** @param {Uint8Array} other */
  equals(other) {
    return this.length === other.length && this.every((byte, index) => byte === other[index]);
  }

  /** A view, as in Node, and not a copy. @type {(start?: number, end?: number) => any} */
  slice(start, end) {
    return this.subarray(start, end);
  }

  /** Unlike an array's, it finds text and runs of bytes. @type {(wanted: any, from?: number) => number} */
  indexOf(wanted, from = 0) {
    if (typeof wanted === 'number') return super.indexOf(wanted, from);
    const run = Buffer.from(wanted);
    if (run.length === 0) return Math.min(from, this.length);
    let index = super.indexOf(run[0], from);
    while (index >= 0 && !run.equals(this.subarray(index, index + run.length)))
      index = super.indexOf(run[0], index + 1);
    return index;
  }

  /** @type {(wanted: any, from?: number) => boolean} */
  includes(wanted, from) {
    return this.indexOf(wanted, from) >= 0;
  }
}
