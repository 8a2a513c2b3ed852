// The page's two views, the login form and the chat, and coming back after a lost connection.

/** @import { ChatEvent, Farewell, Login } from './connection.js' */
import { Connection } from './connection.js';
import * as log from './log.js';

const FIRST_RETRY_MS = 500;
const SLOWEST_RETRY_MS = 5000;
/** A server holds the nickname of a dead connection for about 20 s, which is fewer retries than this. */
const MAX_TRIES_WHILE_TAKEN = 12;
/** Several chats may be served under one origin. */
const STORAGE_KEY = `chat-rooms ${location.pathname}`;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [nickname, password, draft] = ['nickname', 'password', 'draft'].map(
  (id) => /** @type {HTMLInputElement} */ (byId(id)),
);

/** @typedef {'form' | 'logging in' | 'chatting' | 'reconnecting'} Stage */

/** @type {Stage} */
let stage = 'form';
/** @type {Login} The password lives here alone, and is never stored. */
let login = { nickname: '', password: '' };
/** @type {Connection | undefined} */
let connection;
let retry = { timer: 0, delay: FIRST_RETRY_MS, timesTaken: 0 };
/** Whether the server is cut off from the other servers. */
let isCutOff = false;
let hasTypedWhileWaiting = false;
let settings = { needs_password: false, max_line: Infinity };

/** @param {Stage} next */
function setStage(next) {
  stage = next;
  const isInChat = stage === 'chatting' || stage === 'reconnecting';
  byId('login').hidden = isInChat;
  byId('chat').hidden = !isInChat;
  byId('password-field').hidden = !settings.needs_password;
  password.required = settings.needs_password;
  byId('enter').textContent = stage === 'logging in' ? 'Logging in…' : 'Log in';
  byId('me').textContent = login.nickname;
  byId('room').textContent = login.room ?? '';
  document.title = isInChat ? `${login.room} · Chat rooms` : 'Chat rooms';
  showStatus();
}

/** @param {string} [complaint] Why the draft was not sent. */
function showStatus(complaint) {
  const [status, warning] = stage === 'reconnecting'
    ? ['Reconnecting…', 'Not connected. What you type stays in the box until you can send it.']
    : isCutOff ? ['Cut off', 'Only people on this server can hear you.'] : ['Connected', ''];
  byId('status').textContent = status;
  byId('status').className = warning ? '' : 'good';
  byId('warning').textContent = complaint ?? warning;
}

function connect() {
  connection = new Connection(login, { onEvent, onConfirm: log.confirmPending, onEnd });
}

/** @param {ChatEvent} event */
function onEvent(event) {
  if (event.type === 'entered') return onEntered(event);
  if (event.type === 'link') {
    isCutOff = !event.is_up;
    showStatus();
  }
  // The list of commands comes with each login, and once is enough.
  if (stage === 'chatting' || log.events.length === 0) log.show(event);
}

/** @param {ChatEvent & {type: 'entered'}} event */
function onEntered(event) {
  const before = stage;
  login = { ...login, nickname: event.nickname, room: event.room };
  retry = { timer: 0, delay: FIRST_RETRY_MS, timesTaken: 0 };
  isCutOff = false; // If it still is, the server says so next.
  password.value = '';
  setStage('chatting');
  if (before !== 'chatting' && log.events.length > 1) {
    log.show({ type: 'notice', text: 'Connected again. What was said meanwhile is not shown.' });
  }
  log.show(event);
  // Someone who is typing the password again must not find the rest of it in the chat box.
  if (before === 'logging in' && !hasTypedWhileWaiting) draft.focus();
}

/** @param {Farewell} [farewell] */
function onEnd(farewell) {
  const kind = farewell?.reason.kind ?? 'lost';
  if (kind === 'quit') return leave();
  const mayPass = ['lost', 'shutting_down', 'busy'].includes(kind)
    || (kind === 'taken' && ++retry.timesTaken < MAX_TRIES_WHILE_TAKEN);
  if (stage === 'chatting') {
    log.show({ type: 'warning', text: farewell?.text ?? 'The connection was lost.' });
    reportUnconfirmed();
  }
  if (stage !== 'logging in' && mayPass) {
    setStage('reconnecting');
    // At random, so that a restarted server is not met by all its users at once.
    retry.timer = setTimeout(connect, retry.delay * (0.5 + Math.random() / 2));
    retry.delay = Math.min(retry.delay * 2, SLOWEST_RETRY_MS);
    return;
  }
  const wasAtForm = stage === 'logging in';
  const isAboutPassword = kind === 'wrong_password';
  settings.needs_password ||= isAboutPassword;
  showForm(isAboutPassword && !login.password
    ? 'This chat needs a password.'
    : farewell?.text ?? 'Cannot connect. The server may be down, or a proxy may not pass WebSockets and Host on.');
  // Only an answer to the form moves the focus, or a line that is being typed would go on in it.
  if (wasAtForm && isAboutPassword) password.select();
}

/** A line that was on its way is never sent again unasked, since it may have arrived. */
function reportUnconfirmed() {
  const texts = log.takePending();
  for (const text of texts) log.show({ type: 'warning', text: `This may not have been sent: \u2068${text}\u2069` });
  draft.value ||= texts.at(-1) ?? '';
}

/** @param {string} refusal */
function showForm(refusal) {
  login.password = '';
  byId('refusal').textContent = refusal;
  setStage('form');
}

function leave() {
  connection?.close();
  clearTimeout(retry.timer);
  log.clear();
  login.room = undefined;
  draft.value = '';
  showForm('');
  nickname.focus();
}

function logIn() {
  login = { ...login, nickname: nickname.value, password: password.value };
  hasTypedWhileWaiting = false;
  byId('refusal').textContent = '';
  setStage('logging in');
  connect();
}

function sendDraft() {
  const text = draft.value.trim();
  const length = [...text].length;
  if (stage !== 'chatting' || length === 0) return;
  if (length > settings.max_line) {
    return showStatus(`Not sent: a line can have ${settings.max_line} characters, and this has ${length}.`);
  }
  draft.value = '';
  if (text === login.password.trim()) return showStatus('Not sent: that is the password.');
  log.addPending(login.nickname, text);
  connection?.say(text);
  showStatus();
}

/** Keeps the visit for a reload of this tab. */
function save() {
  reportUnconfirmed();
  const visit = { nickname: login.nickname, room: login.room, draft: draft.value, events: log.events };
  if (login.room) sessionStorage.setItem(STORAGE_KEY, JSON.stringify(visit));
  else sessionStorage.removeItem(STORAGE_KEY);
}

/** Returns whether there was a visit to go on with. */
function restore() {
  try {
    const visit = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? 'null');
    if (!visit) return false;
    [nickname.value, draft.value] = [visit.nickname, visit.draft];
    login = { ...login, nickname: visit.nickname, room: visit.room };
    log.show(...visit.events);
    return true;
  } catch {
    return false; // The browser may forbid storage.
  }
}

byId('login').addEventListener('submit', (event) => {
  event.preventDefault();
  if (stage === 'form') logIn();
});
byId('login').addEventListener('input', () => (hasTypedWhileWaiting = true));
byId('compose').addEventListener('submit', (event) => {
  event.preventDefault();
  sendDraft();
});
byId('leave').addEventListener('click', leave);
window.addEventListener('pagehide', save);

const isReturning = restore();
// If this fails, a login will say why, and whether it takes a password.
settings = await fetch('settings', { cache: 'no-store' }).then((reply) => reply.json()).catch(() => settings);
setStage('form');
if (isReturning && !settings.needs_password) logIn();
else (isReturning ? password : nickname).focus();
