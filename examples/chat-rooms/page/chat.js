const MAX_LINES = 1000;

const lines = /** @type {HTMLElement} */ (document.querySelector('#lines'));
const form = /** @type {HTMLFormElement} */ (document.querySelector('form'));
const input = /** @type {HTMLInputElement} */ (document.querySelector('input'));
const socket = new WebSocket(`${location.href.replace(/^http/, 'ws').replace(/[^/]*$/, '')}socket`);

/** @param {string} text */
function show(text) {
  const following = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
  const line = lines.appendChild(document.createElement('p'));
  line.textContent = text; // Never as HTML.
  line.className = text.startsWith('<') ? 'said' : 'notice';
  if (lines.childElementCount > MAX_LINES) lines.firstElementChild?.remove();
  if (following) lines.scrollTop = lines.scrollHeight;
}

socket.addEventListener('message', ({ data }) => {
  show(data);
  input.type = data === 'Password?' ? 'password' : 'text';
});

socket.addEventListener('close', () => {
  show('* Disconnected. Reload the page to come back.');
  input.disabled = true;
});

form.addEventListener('submit', (event) => {
  event.preventDefault();
  if (socket.readyState !== WebSocket.OPEN) return;
  socket.send(input.value);
  input.value = '';
});
