// `console`, and the `%s` formats of its first argument.

import { inspect } from './inspect.js';
import native from './native.js';

/** @type {(convert: (value: any) => number) => (value: unknown) => string} */
const asNumber = (convert) => (value) =>
  inspect(typeof value === 'bigint' ? value : typeof value === 'symbol' ? NaN : convert(value));

/** @type {Record<string, (value: any) => string>} */
const FORMATS = {
  s(value) {
    if (typeof value === 'string' || typeof value === 'function') return `${value}`;
    const hasOwnText =
      typeof value?.toString === 'function' && !`${value.toString}`.includes('[native code]');
    return hasOwnText ? `${value}` : inspect(value, { depth: 0 });
  },
  d: asNumber(Number),
  i: asNumber(parseInt),
  f: asNumber(parseFloat),
  j: (value) => `${JSON.stringify(value)}`,
  o: (value) => inspect(value, { depth: 4 }),
  O: (value) => inspect(value),
  c: () => '',
};

/** @param {unknown[]} args */
function format(args) {
  const words = [];
  if (typeof args[0] === 'string' && args.length > 1) {
    /** @type {(found: string, letter: string) => string} */
    const fill = (found, letter) =>
      letter === '%' ? '%' : args.length > 0 ? FORMATS[letter](args.shift()) : found;
    words.push(`${args.shift()}`.replace(/%([sdifjoOc%])/g, fill));
  }
  return [...words, ...args.map((arg) => (typeof arg === 'string' ? arg : inspect(arg)))].join(' ');
}

const log = (/** @type {unknown[]} */ ...args) => native.print(false, `${format(args)}\n`);
const error = (/** @type {unknown[]} */ ...args) => native.print(true, `${format(args)}\n`);

export const console = {
  log,
  info: log,
  debug: log,
  error,
  warn: error,
  /** @type {(value: unknown, options?: { depth?: number | null }) => void} */
  dir: (value, options) => log(inspect(value, options)),
};
