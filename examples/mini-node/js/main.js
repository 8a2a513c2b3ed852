// Installs the globals, and exports the functions that Rust calls by name.

import { Buffer } from './buffer.js';
import { console } from './console.js';
import { formatStack } from './errors.js';
import { fetch, Headers } from './fetch.js';
import { runMain } from './modules.js';
import native from './native.js';
import { process, uncaught } from './process.js';
import { startRepl } from './repl.js';
import * as timers from './timers.js';

export { describeModule, moduleSource, resolve } from './modules.js';
export { finish, reportRejections, trackRejection, uncaught } from './process.js';
export { onInput } from './repl.js';

const USAGE = `Usage: mini-node [-i] [FILE [ARGUMENTS]]

Runs FILE, a CommonJS script or an ES module. With no FILE, or with -i, starts a REPL.`;

const globals = { ...timers, Buffer, console, fetch, global: globalThis, Headers, process };
Object.assign(globalThis, globals);
Object.assign(Error, { prepareStackTrace: formatStack });

export function main() {
  const [program, ...args] = native.args();
  let interactive = false;
  while (args[0]?.startsWith('-')) {
    const option = args.shift();
    if (option === '--') break;
    if (option === '-i' || option === '--interactive') {
      interactive = true;
    } else if (option === '-h' || option === '--help') {
      return console.log(USAGE);
    } else {
      console.error(`mini-node: bad option: ${option}\n${USAGE}`);
      process.exit(9);
    }
  }
  process.argv.push(program, ...args);
  if (interactive || args.length === 0) startRepl(interactive);
  try {
    if (args.length > 0) runMain(args[0]);
  } catch (error) {
    uncaught(error);
  }
}
