// A simulation's hosts side by side, with the messages and faults between them. Time runs downwards.

/** A browser draws this many rows at once without a pause. Of more, the last are shown. */
const MAX_EXCHANGE_ROWS = 4000;
const [TIME_WIDTH, HOST_WIDTH, EXCHANGE_HEIGHT] = [110, 210, 15];

/** @param {TraceEvent} event @returns {boolean} */
function isExchange({ cat, args }) {
  return cat === 'fault' || cat === 'program' || (cat === 'message' && args?.from !== undefined);
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} text */
function shape(tag, attributes, text = '') {
  const made = /** @type {SVGElement} */ (document.createElementNS(document.querySelector('svg')?.namespaceURI ?? '', tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/** Each moment gets a row, however soon after the last it comes.
 * @param {HTMLElement} section @param {TraceEvent[]} events
 * @param {(track: number, time: number) => void} goTo */
function showHosts(section, events, goTo) {
  const all = events.filter(isExchange);
  const shown = all.slice(-MAX_EXCHANGE_ROWS);
  section.hidden = shown.length === 0;
  const tracks = new Set(all.map(({ tid }) => tid));
  const hosts = events.filter(({ ph, tid }) => ph === 'M' && tracks.has(tid));
  const times = [...new Set(shown.flatMap(({ ts, args }) => [args?.sent ?? ts, ts]))].sort((a, b) => a - b);
  const rows = new Map(times.map((time, row) => [time, (row + 1) * EXCHANGE_HEIGHT]));
  /** @type {(track: number) => number} */
  const xOf = (track) => TIME_WIDTH + HOST_WIDTH * (hosts.findIndex(({ tid }) => tid === track) + 0.5);

  const [width, height] = [TIME_WIDTH + HOST_WIDTH * hosts.length, (times.length + 1) * EXCHANGE_HEIGHT];
  const [names, chart] = [shape('svg', { width, height: 22 }), shape('svg', { width, height })];
  if (all.length > shown.length) names.append(shape('text', { y: 15, class: 'time' }, 'the last part'));
  for (const { tid, args } of hosts) {
    names.append(shape('text', { x: xOf(tid), y: 15, class: 'host' }, args?.name));
    chart.append(shape('line', { x1: xOf(tid), x2: xOf(tid), y2: height, class: 'host' }));
  }
  for (const { tid, ts, cat = '', name, args } of shown) {
    const [x, y, group] = [xOf(tid), rows.get(ts) ?? 0, shape('g', { class: cat })];
    const [x1, y1] = [xOf(args?.from ?? tid), rows.get(args?.sent ?? ts) ?? 0];
    const isRightwards = x1 <= x;
    group.append(
      shape('text', { y: y + 4, class: 'time' }, `${(ts / 1000).toFixed(3)} ms`),
      shape('line', { x1, y1, x2: x, y2: y }),
      shape('circle', { cx: x, cy: y, r: 3 }),
      shape('text', { x: x + (isRightwards ? 7 : -7), y: y + 4, 'text-anchor': isRightwards ? 'start' : 'end' }, name),
    );
    group.onclick = () => goTo(tid, ts);
    chart.append(group);
  }
  section.replaceChildren(names, chart);
}
