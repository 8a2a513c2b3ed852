// Errors as Node makes them: with a `code`, and with a stack that starts with the message.

/**
 * The promises that were rejected with no handler, which they may get until the ticks have run.
 * @type {Map<Promise<unknown>, unknown>}
 */
export const rejections = new Map();

/**
 * @param {string} code
 * @param {string} message
 * @param {ErrorConstructor} Kind
 */
export function codedError(code, message, Kind = Error) {
  return Object.assign(new Kind(message), { code });
}

/**
 * @param {string} name
 * @param {string} expected
 * @param {unknown} value
 */
export function wrongType(name, expected, value) {
  const message = `The "${name}" argument must be ${expected}, not ${value === null ? null : typeof value}`;
  return codedError('ERR_INVALID_ARG_TYPE', message, TypeError);
}

/** @param {unknown} callback */
export function checkCallback(callback) {
  if (typeof callback !== 'function') throw wrongType('callback', 'a function', callback);
}

/** How many columns the runtime has put before a file's first line. @type {Map<string, number>} */
export const firstLineOffsets = new Map();

/**
 * @param {Error} error
 * @param {NodeJS.CallSite[]} sites
 */
export function formatStack(error, sites) {
  const lines = [Error.prototype.toString.call(error)];
  for (const site of sites) {
    const [file, name] = [site.getFileName(), site.getFunctionName()];
    if (!file || file.startsWith('mini-node:')) continue;
    const offset = site.getLineNumber() === 1 ? (firstLineOffsets.get(file) ?? 0) : 0;
    const place = `${file}:${site.getLineNumber()}:${Math.max(1, Number(site.getColumnNumber()) - offset)}`;
    lines.push(name ? `    at ${name} (${place})` : `    at ${place}`);
  }
  return lines.join('\n');
}
