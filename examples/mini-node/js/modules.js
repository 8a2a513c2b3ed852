// `require`, and the JavaScript half of `import`: finding a file, and telling which kind it is.

import { Buffer } from './buffer.js';
import { codedError, firstLineOffsets } from './errors.js';
import { EventEmitter } from './events.js';
import { http } from './http.js';
import native from './native.js';
import { net } from './net.js';
import { main, process, uncaught } from './process.js';

/** @type {Map<string, object>} */
export const BUILT_IN = new Map(
  Object.entries({ buffer: { Buffer }, events: EventEmitter, http, net, process }),
);

/** It shares a script's first line, so that every line keeps its number. */
const WRAPPER = '(function (exports, require, module, __filename, __dirname) {';

/** @typedef {{ exports: any, filename: string }} Module */

/** @type {Map<string, Module>} */
const cache = new Map();
/** @type {Module | undefined} */
let mainModule;

/** @param {string} path */
const folderOf = (path) => path.slice(0, path.lastIndexOf('/'));

/**
 * Returns `node:NAME`, or a file's absolute path.
 * @type {(name: string, importer: string, code?: string) => string}
 */
export function resolve(name, importer, code = 'ERR_MODULE_NOT_FOUND') {
  if (name.startsWith('file://')) name = decodeURIComponent(name.slice('file://'.length));
  if (!/^(\/|\.\.?(\/|$))/.test(name)) {
    const bare = name.replace(/^node:/, '');
    if (BUILT_IN.has(bare)) return `node:${bare}`;
    const provided = [...BUILT_IN.keys()].join(', ');
    throw codedError(
      code,
      `Cannot find module '${name}'. mini-node provides ${provided}, and your own files by path`,
    );
  }
  // The REPL has no file, and so starts from the working directory.
  const folder = importer.startsWith('/') ? folderOf(importer) : '.';
  const path = name.startsWith('/') ? name : `${folder}/${name}`;
  for (const ending of ['', '.js', '.json', '/index.js']) {
    const found = native.findFile(path + ending);
    if (found) return found;
  }
  throw codedError(code, `Cannot find module '${name}'${folder === '.' ? '' : ` from ${importer}`}`);
}

/** A file's text, without a byte-order mark, and with a `#!` line made a comment. @param {string} path */
function readSource(path) {
  return native
    .readFile(path)
    .replace(/^\uFEFF/, '')
    .replace(/^#!/, '//');
}

/** @param {string} path */
function readJson(path) {
  const text = readSource(path);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new SyntaxError(`${path}: ${/** @type {Error} */ (error).message}`);
  }
}

/** The `type` in the nearest package.json. @type {(folder: string) => unknown} */
function packageType(folder) {
  const manifest = native.findFile(`${folder}/package.json`);
  return manifest ? readJson(manifest).type : folder && packageType(folderOf(folder));
}

/**
 * Compiles a CommonJS or JSON file into a function. Returns nothing if it is an ES module.
 * @type {(path: string) => Function | undefined}
 */
function compile(path) {
  if (path.endsWith('.json'))
    return (/** @type {any[]} */ ...[, , module]) => (module.exports = readJson(path));
  const type = path.endsWith('.mjs')
    ? 'module'
    : path.endsWith('.cjs')
      ? 'commonjs'
      : packageType(folderOf(path));
  if (type === 'module') return undefined;
  const source = readSource(path);
  try {
    firstLineOffsets.set(path, WRAPPER.length);
    return native.evaluate(`${WRAPPER}${source}\n})`, path, false);
  } catch (error) {
    firstLineOffsets.delete(path);
    // Nothing says which kind it is, so it is whichever kind it can be.
    if (type !== 'commonjs' && /\b(import|export|await)\b/.test(source)) return undefined;
    throw error;
  }
}

/** @type {(path: string, body: Function, module?: Module) => unknown} */
function run(path, body, module = { exports: {}, filename: path }) {
  cache.set(path, module); // First, so that a cycle finds what is exported so far.
  let finished = false;
  try {
    body.call(module.exports, module.exports, requireFrom(path), module, path, folderOf(path));
    finished = true;
  } finally {
    if (!finished) cache.delete(path);
  }
  return module.exports;
}

/** The exports of something resolved. @param {string} path */
function load(path) {
  if (path.startsWith('node:')) return BUILT_IN.get(path.slice('node:'.length));
  if (cache.has(path)) return cache.get(path)?.exports;
  const body = compile(path);
  if (!body) throw codedError('ERR_REQUIRE_ESM', `${path} is an ES module: use import() and not require()`);
  return run(path, body);
}

/** @param {string} importer */
export function requireFrom(importer) {
  const find = (/** @type {string} */ name) => resolve(name, importer, 'MODULE_NOT_FOUND');
  return Object.assign((/** @type {string} */ name) => load(find(name)), { main: mainModule, resolve: find });
}

/** @param {string} file */
export function runMain(file) {
  const path = (process.argv[1] = resolve(file.startsWith('/') ? file : `./${file}`, '', 'MODULE_NOT_FOUND'));
  const body = compile(path);
  if (body) return void run(path, body, (mainModule = { exports: {}, filename: path }));
  // A module runs inside a promise job, as in Node. That is why its promises come before its ticks.
  main.isPending = true;
  import(path).finally(() => (main.isPending = false)).catch(uncaught);
}

/** What `import` compiles: the file, or for anything else a module that passes on its exports. @param {string} path */
export function moduleSource(path) {
  const isBuiltIn = path.startsWith('node:');
  if (!isBuiltIn && !compile(path)) return readSource(path);
  const names = isBuiltIn ? Object.getOwnPropertyNames(load(path)) : exportedNames(readSource(path));
  const named = [...new Set(names)].filter((name) => name !== 'default');
  const exports = named.map(
    (name, index) => `const _${index} = all?.${name}; export { _${index} as ${name} };`,
  );
  return `const all = import.meta.load(); export default all; ${exports.join('')}`;
}

/** Imports are linked before anything runs, so as in Node these are read off the text. @param {string} source */
function exportedNames(source) {
  const assigned = source.matchAll(/\bexports\.([a-z_$][\w$]*)\s*=/gi);
  const literal = /\bmodule\.exports\s*=\s*(\{[^}]*)/.exec(source)?.[1] ?? '';
  return [...assigned, ...literal.matchAll(/[{,]\s*([a-z_$][\w$]*)/gi)].map((match) => match[1]);
}

/** @type {(path: string, meta: object) => void} */
export function describeModule(path, meta) {
  Object.assign(meta, { url: `file://${encodeURI(path)}`, filename: path, dirname: folderOf(path) });
  Object.defineProperty(meta, 'load', { value: () => load(path) });
}
