// The conversation on the screen. Everything goes in as text, never as HTML, and each name and line
// has an element of its own, so that its direction cannot affect its neighbours.

/** @import { ChatEvent } from './connection.js' */

const MAX_LINES = 1000;

const log = /** @type {HTMLElement} */ (document.getElementById('log'));
const [lines, pending] = log.children;

/** @type {ChatEvent[]} What is shown, to be kept over a reload. */
export const events = [];

// Only scrolling up stops the following. A smaller window also leaves the end out of sight.
let isFollowing = true;
let lastTop = 0;
function follow() {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  if (isAtEnd || log.scrollTop < lastTop) isFollowing = isAtEnd;
  if (isFollowing) log.scrollTop = log.scrollHeight;
  lastTop = log.scrollTop;
}
log.addEventListener('scroll', follow);
new ResizeObserver(follow).observe(log);

/** Makes a change without its being taken for the user's scrolling. @param {() => void} change */
function keepingPlace(change) {
  follow();
  change();
  lastTop = log.scrollTop;
  follow();
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} content */
function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content);
  return made;
}

/** @param {ChatEvent} event */
function render(event) {
  const name = (/** @type {string} */ text) => element('bdi', '', text);
  const notice = (/** @type {(Node | string)[]} */ ...content) => element('p', 'notice', ...content);
  switch (event.type) {
    case 'said':
      return element('p', 'said', element('bdi', 'speaker', event.nickname), element('bdi', 'text', event.text));
    case 'entered':
      return notice('You are in ', name(event.room), '.');
    case 'joined':
    case 'left':
      return notice(name(event.nickname), ` has ${event.type}.`);
    case 'members':
      return notice('In ', name(event.room), ': ', ...event.nicknames.flatMap((it) => [', ', name(it)]).slice(1));
    case 'rooms':
      return notice('Rooms: ', ...event.rooms.flatMap(([it, size]) => [', ', name(it), `\u200e (${size})`]).slice(1));
    case 'link':
      return element('p', event.is_up ? 'notice' : 'warning', event.text);
    default:
      return element('p', event.type, event.text);
  }
}

/** @param {ChatEvent[]} more */
export function show(...more) {
  keepingPlace(() => {
    events.push(...more);
    lines.append(...more.map(render));
    for (; events.length > MAX_LINES; events.shift()) lines.firstElementChild?.remove();
  });
}

/** Shows a line of the user's own until the server has it. @param {string} nickname @param {string} text */
export function addPending(nickname, text) {
  keepingPlace(() => pending.append(render({ type: 'said', nickname, text })));
  isFollowing = true;
  follow();
}

export function confirmPending() {
  keepingPlace(() => pending.firstElementChild?.remove());
}

/** Removes the lines that the server never confirmed, and returns them. */
export function takePending() {
  const texts = [...pending.querySelectorAll('.text')].map((text) => text.textContent ?? '');
  keepingPlace(() => pending.replaceChildren());
  return texts;
}

export function clear() {
  events.length = 0;
  lines.replaceChildren();
  pending.replaceChildren();
}
