// Values as text, laid out as Node lays them out.

import { Buffer } from './buffer.js';
import { rejections } from './errors.js';
import native from './native.js';

const WIDTH = 80;
const MAX_ITEMS = 100;
const MAX_BYTES = 50;
const CUSTOM = Symbol.for('nodejs.util.inspect.custom');

/** @type {Record<string, string>} */
const ESCAPES = { '\b': '\\b', '\t': '\\t', '\n': '\\n', '\f': '\\f', '\r': '\\r', '\\': '\\\\' };

/**
 * @typedef {object} Walk
 * @property {number} maxDepth
 * @property {object[]} parents The objects that are being shown, outermost first.
 * @property {object[]} cycles Those that have turned up inside themselves.
 */

/** @type {(value: unknown, options?: { depth?: number | null }) => string} */
export function inspect(value, { depth = 2 } = {}) {
  return show(value, { maxDepth: depth ?? Infinity, parents: [], cycles: [] });
}

/** @type {(value: any, walk: Walk) => string} */
function show(value, walk) {
  if (Object(value) !== value) return showPrimitive(value, room(walk));
  if (typeof value[CUSTOM] === 'function') {
    const custom = value[CUSTOM](walk.maxDepth - walk.parents.length, {}, inspect);
    if (custom !== value) return typeof custom === 'string' ? custom : show(custom, walk);
  }
  if (walk.parents.includes(value)) {
    if (!walk.cycles.includes(value)) walk.cycles.push(value);
    return `[Circular *${walk.cycles.indexOf(value) + 1}]`;
  }
  if (value instanceof Buffer) return `<Buffer ${showBytes(value)}>`;
  if (value instanceof ArrayBuffer) {
    return `ArrayBuffer { [Uint8Contents]: <${showBytes(new Buffer(value))}>, byteLength: ${value.byteLength} }`;
  }
  return showObject(value, walk);
}

/** Each level is indented by two. @param {Walk} walk */
const room = (walk) => WIDTH - 2 * walk.parents.length;

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** @type {(value: unknown, room: number) => string} */
function showPrimitive(value, room) {
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value !== 'string') return Object.is(value, -0) ? '-0' : String(value);
  return (value.length > Math.max(16, room - 4) ? value.split(/(?<=\n)/) : [value]).map(quote).join(' +\n  ');
}

/** @param {string} text */
function quote(text) {
  const mark = ["'", '"', '`'].find((candidate) => !text.includes(candidate)) ?? "'";
  const hex = (/** @type {string} */ unit) => unit.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0');
  const escaped = text.replace(
    /[\p{Cc}\p{Cs}\\]/gu,
    (unit) => ESCAPES[unit] ?? (unit < '\u0100' ? `\\x${hex(unit)}` : `\\u${hex(unit).toLowerCase()}`),
  );
  return mark + escaped.replaceAll(mark, `\\${mark}`) + mark;
}

/** @param {Buffer} bytes */
function showBytes(bytes) {
  const shown = bytes.toString('hex', 0, MAX_BYTES).replace(/..(?=.)/g, '$& ');
  return bytes.length > MAX_BYTES ? `${shown} ... ${counted(bytes.length - MAX_BYTES, 'more byte')}` : shown;
}

/** @type {(value: any, walk: Walk) => string} */
function showObject(value, walk) {
  const name = className(value);
  const isList = Boolean(Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value));
  const label = labelOf(value, name);
  const keys = shownKeys(value, isList || value instanceof String);
  if (label && keys.length === 0) return label;

  const isCollection = value instanceof Map || value instanceof Set;
  const size = isList ? value.length : isCollection ? value.size : undefined;
  const tag = value[Symbol.toStringTag];
  const kind = `${name ?? '[Object: null prototype]'}${size === undefined ? '' : `(${size})`}`;
  const title = label ?? (typeof tag === 'string' && tag !== name ? `${kind} [${tag}]` : kind);
  const isPlain = title === 'Object' || name === 'Array';
  const [open, close] = [`${isPlain ? '' : `${title} `}${isList ? '[' : '{'}`, isList ? ']' : '}'];
  const isOpaque = value instanceof WeakMap || value instanceof WeakSet;
  if (!size && keys.length === 0 && !isOpaque && !(value instanceof Promise)) return open + close;
  if (walk.parents.length > walk.maxDepth) return name ? `[${name}]` : kind;

  const available = room(walk);
  walk.parents.push(value);
  const items = isOpaque ? ['<items unknown>'] : isList ? listItems(value, walk) : contents(value, walk);
  const entries = [...items, ...keys.map((key) => showProperty(value, key, walk))];
  walk.parents.pop();

  const mark = walk.cycles.includes(value) ? `<ref *${walk.cycles.indexOf(value) + 1}> ` : '';
  const rows = isList && entries.length > 6 ? inColumns(entries, value, available) : entries;
  const line = `${mark}${open} ${entries.join(', ')} ${close}`;
  const fits = line.length + 9 - (label || mark ? 1 : 0) <= available && !line.includes('\n');
  if (fits && rows === entries) return line;
  return `${mark}${open}\n  ${rows.join(',\n').replaceAll('\n', '\n  ')}\n${close}`;
}

/** @type {(value: object) => string | undefined} */
function className(value) {
  const prototype = Object.getPrototypeOf(value);
  if (!prototype) return undefined;
  return Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value?.name || className(prototype);
}

/** The text of an object that is more than its properties. @type {(value: any, name?: string) => string | undefined} */
function labelOf(value, name) {
  if (value instanceof Error) return showError(value, name ?? 'Error');
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'Invalid Date' : value.toISOString();
  if (value instanceof RegExp) return `${value}`;
  if ([Number, String, Boolean, BigInt, Symbol].some((Box) => value instanceof Box))
    return `[${name}: ${inspect(value.valueOf())}]`;
  if (typeof value !== 'function') return undefined;
  if (!/^class\b/.test(Function.prototype.toString.call(value))) {
    return value.name ? `[${name}: ${value.name}]` : `[${name} (anonymous)]`;
  }
  const parent = Object.getPrototypeOf(value).name;
  return `[class ${value.name || '(anonymous)'}${parent ? ` extends ${parent}` : ''}]`;
}

/** @type {(error: Error, className: string) => string} */
function showError(error, className) {
  const stack = typeof error.stack === 'string' ? error.stack : '';
  const frames = /\n {4}at [^]*/.exec(stack)?.[0];
  const name = error.name === 'Error' && className.endsWith('Error') ? className : error.name;
  const heading = error.message ? `${name}: ${error.message}` : name;
  return frames ? heading + frames : `[${heading}]`;
}

/** @type {(value: any, skipIndices: boolean) => PropertyKey[]} */
function shownKeys(value, skipIndices) {
  // Listing a long array's keys would make a string of every index.
  if (skipIndices && value.length > 100 * MAX_ITEMS) return [];
  const isError = value instanceof Error;
  const keys = Reflect.ownKeys(value).filter((key) => {
    if (skipIndices && /^(0|[1-9]\d*)$/.test(String(key))) return false;
    return isEnumerable(value, key) && !(isError && ['name', 'message', 'stack'].includes(String(key)));
  });
  const hidden = isError
    ? ['cause', 'errors'].filter((key) => Object.hasOwn(value, key) && !keys.includes(key))
    : [];
  return [...keys, ...hidden];
}

/** @type {(value: object, key: PropertyKey) => boolean} */
const isEnumerable = (value, key) => Object.prototype.propertyIsEnumerable.call(value, key);

/** @type {(object: object, key: PropertyKey, walk: Walk) => string} */
function showProperty(object, key, walk) {
  const { get, set, value, enumerable } = Object.getOwnPropertyDescriptor(object, key) ?? {};
  const isOrdinary = typeof key === 'string' && enumerable;
  const name = !isOrdinary ? `[${String(key)}]` : /^[a-z_]\w*$/i.test(key) ? key : quote(key);
  const accessors = [get && 'Getter', set && 'Setter'].filter(Boolean).join('/');
  return `${name}: ${accessors ? `[${accessors}]` : show(value, walk)}`;
}

/** @type {(list: unknown[], walk: Walk) => string[]} */
function listItems(list, walk) {
  const items = [];
  let index = 0;
  while (index < list.length && items.length < MAX_ITEMS) {
    const start = index;
    while (index < list.length && !(index in list)) index++;
    items.push(index > start ? `<${counted(index - start, 'empty item')}>` : show(list[index++], walk));
  }
  return index < list.length ? [...items, `... ${counted(list.length - index, 'more item')}`] : items;
}

/** @type {(value: unknown, walk: Walk) => string[]} */
function contents(value, walk) {
  if (value instanceof Promise) {
    // Asking the engine would count as handling the rejection.
    const settled = rejections.has(value) ? [true, rejections.get(value)] : native.settledAs(value);
    return [settled ? (settled[0] ? '<rejected> ' : '') + show(settled[1], walk) : '<pending>'];
  }
  if (!(value instanceof Map || value instanceof Set)) return [];
  const items = [];
  for (const [key, item] of value.entries()) {
    if (items.length === MAX_ITEMS) return [...items, `... ${counted(value.size - MAX_ITEMS, 'more item')}`];
    items.push(value instanceof Map ? `${show(key, walk)} => ${show(item, walk)}` : show(item, walk));
  }
  return items;
}

/**
 * Sets short entries in a roughly square table, by Node's measures. Others are returned as they are.
 * @type {(entries: string[], list: unknown[], room: number) => string[]}
 */
function inColumns(entries, list, room) {
  const cells = entries.slice(0, entries.length > MAX_ITEMS ? -1 : undefined);
  const widthOf = (/** @type {string[]} */ some) => Math.max(...some.map((cell) => cell.length)) + 2;
  const [widest, total] = [widthOf(cells), cells.reduce((sum, cell) => sum + cell.length + 2, 0)];
  if (widest * 3 >= room || (total <= widest * 5 && widest > 8)) return entries;
  const typical = Math.max(1, widest - 3 - Math.sqrt(widest - total / entries.length));
  const count = Math.min(
    Math.round(Math.sqrt((2.5 * cells.length) / typical)),
    Math.floor(room / widest),
    12,
  );
  if (count <= 1) return entries;

  const widths = Array.from({ length: count }, (_, column) =>
    widthOf(cells.filter((_, at) => at % count === column)),
  );
  const areNumbers = entries.every((_, at) => typeof list[at] === 'number' || typeof list[at] === 'bigint');
  const rows = [];
  for (let start = 0; start < cells.length; start += count) {
    const padded = cells
      .slice(start, start + count)
      .map((cell, column) => `${cell}, `[areNumbers ? 'padStart' : 'padEnd'](widths[column]));
    rows.push(padded.join('').replace(/, *$/, ''));
  }
  return [...rows, ...entries.slice(cells.length)];
}
