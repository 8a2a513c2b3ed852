// The REPL: gathers lines until they make a program, runs it, and prints its value.
//
// It never waits. It asks Rust for a line and returns, and the line arrives as a callback.

import { console } from './console.js';
import { inspect } from './inspect.js';
import { BUILT_IN, requireFrom } from './modules.js';
import native from './native.js';
import { process } from './process.js';

/** @type {Record<string, [help: string, run: () => void]>} */
const COMMANDS = {
  '.handles': ['List what is open on the loop', () => console.log(native.handles().trimEnd())],
  '.stats': ['Show how busy the loop is', () => console.log(native.stats().trimEnd())],
  '.break': ['Forget an unfinished entry, as Ctrl-C does', () => (unfinished = '')],
  '.exit': ['Leave, as Ctrl-D does', () => process.exit()],
  '.help': [
    'Show this list',
    () => Object.entries(COMMANDS).forEach(([name, [help]]) => console.log(name.padEnd(10) + help)),
  ],
};

/** Standard input, unless there is a line editor. @type {import('./native.js').Handle<'socket'> | undefined} */
let pipe;
/** Whether someone is taken to be there. If not, the end of the input is not the end of the program. */
let isInteractive = false;
let isAsking = false;
let isAboutToQuit = false;
let unfinished = '';
let entryCount = 0;
/** The entry whose `await` has yet to finish. @type {Promise<unknown> | undefined} */
let awaited;
/** The input ended while an entry was being awaited. */
let endIsDue = false;

/** @param {boolean} forced Whether `-i` was given. */
export function startRepl(forced) {
  Object.assign(globalThis, Object.fromEntries(BUILT_IN), { require: requireFrom('') });
  process.on('uncaughtException', printError);
  isInteractive = forced || native.stdinIsTerminal();
  if (!native.openTerminal()) pipe = native.openPipe();
  if (isInteractive) console.log('Welcome to mini-node. Type ".help" for more information.');
  askSoon();
}

/** @type {(kind: 'line' | 'cancel' | 'interrupt' | 'end', text: string) => void} */
export function onInput(kind, text) {
  if (kind === 'interrupt') {
    if (awaited) console.log('No longer waiting.');
    awaited = undefined;
    return askSoon();
  }
  const wasAboutToQuit = isAboutToQuit;
  isAsking = isAboutToQuit = false;
  // First, since an entry that is interrupted does not return.
  askSoon();
  if (kind === 'end') {
    endIsDue = true;
  } else if (kind === 'line') {
    enter(text.replace(/^\uFEFF/, ''));
  } else if (text || unfinished) {
    unfinished = '';
  } else {
    if (wasAboutToQuit) process.exit();
    isAboutToQuit = true;
    console.log('(To exit, press Ctrl+C again or Ctrl+D or type .exit)');
  }
}

/** In the check phase, so that what an entry's ticks and promises print comes before the prompt. */
function askSoon() {
  native.startImmediate(() => {
    if (isAsking || awaited) return;
    isAsking = true;
    if (endIsDue) return finishInput();
    const prompt = unfinished ? '... ' : '> ';
    if (!pipe) return native.prompt(prompt);
    if (isInteractive) native.print(false, prompt);
    native.readSocket(pipe, true);
  });
}

function finishInput() {
  if (unfinished) printError(new SyntaxError('the input ended in the middle of an entry'));
  if (isInteractive) process.exit();
}

/** @param {string} line */
function enter(line) {
  const word = line.trim();
  if (Object.hasOwn(COMMANDS, word)) return COMMANDS[word][1]();
  if (!unfinished && /^\.[a-z]+$/i.test(word)) return console.log('Invalid REPL keyword');
  const source = `${unfinished}${line}\n`;
  unfinished = '';
  if (!source.trim()) return;

  // At a prompt, braces are more likely an object than a block.
  const readings = /^\s*\{[^]*\}\s*$/.test(source) ? [`(${source})`, source] : [source];
  const [name, mayAwait] = [`REPL${++entryCount}`, /\bawait\b/.test(source)];
  for (const reading of readings) {
    try {
      const result = native.evaluate(reading, name, mayAwait);
      return mayAwait ? printWhenSettled(result) : print(result);
    } catch (error) {
      if (!isFromCompiling(error, name)) return printError(error);
      if (reading !== source) continue;
      if (needsMore(error, source, name)) return void (unfinished = source);
      const isImport = /^\s*import\s*[\w{*'"]/m.test(source);
      printError(
        isImport ? new SyntaxError('the REPL is not a module: use require() or await import()') : error,
      );
    }
  }
}

/**
 * As opposed to one thrown by running, such as `JSON.parse`'s, after which nothing may run twice.
 * @type {(error: unknown, name: string) => error is SyntaxError}
 */
function isFromCompiling(error, name) {
  return (
    error instanceof SyntaxError &&
    `${error.stack}`.includes(`\n    at ${name}:`) &&
    !`${error.stack}`.includes('at <eval>')
  );
}

/** Whether the compiler ran out of text. @type {(error: SyntaxError, source: string, name: string) => boolean} */
function needsMore(error, source, name) {
  const line = Number(new RegExp(`at ${name}:(\\d+)`).exec(`${error.stack}`)?.[1]);
  if (line >= source.split('\n').length || error.message === 'unexpected end of comment') return true;
  // A template may go on over lines, and so may a string whose line ends in a backslash.
  return (
    error.message === 'unexpected end of string' &&
    (source.split(/(?<!\\)`/).length % 2 === 0 || source.endsWith('\\\n'))
  );
}

/** @param {Promise<{ value: unknown }>} entry */
async function printWhenSettled(entry) {
  awaited = entry;
  await entry.then(({ value }) => awaited === entry && print(value), printError);
  if (awaited === entry) awaited = undefined;
  askSoon();
}

/** @param {unknown} value */
function print(value) {
  Object.assign(globalThis, { _: value });
  console.log(inspect(value));
}

/** @param {unknown} error */
function printError(error) {
  // The entry that was just typed is no news as a place.
  const text = inspect(error).replace(/\n {4}at (<eval> \(REPL[\d:]+\)|REPL[\d:]+)/g, '');
  console.log(`Uncaught ${error instanceof Error ? text.replace(/^\[(.*)\]$/, '$1') : text}`);
}
