// One WebSocket to the server, which notices when it has gone dead and knows which lines got through.
//
// A browser can take minutes to report a cut network. So each line is followed by a ping, as is each
// quiet spell. The server answers in order, so a pong confirms the line before it.

const PING_INTERVAL_MS = 4000;
const ANSWER_LIMIT_MS = 6000;
/** Connecting takes several round trips, and the password may wait for its check. */
const LOGIN_LIMIT_MS = 20000;

/**
 * @typedef {{nickname: string, password: string, room?: string}} Login
 * @typedef {{type: 'entered', nickname: string, room: string}
 *   | {type: 'said', nickname: string, text: string}
 *   | {type: 'joined' | 'left', nickname: string}
 *   | {type: 'members', room: string, nicknames: string[]}
 *   | {type: 'rooms', rooms: [string, number][]}
 *   | {type: 'notice' | 'warning', text: string}
 *   | {type: 'link', is_up: boolean, text: string}} ChatEvent
 * @typedef {{reason: {kind: string}, text: string}} Farewell
 * @typedef {object} Owner
 * @property {(event: ChatEvent) => void} onEvent
 * @property {() => void} onConfirm The oldest line that was unconfirmed has been dealt with.
 * @property {(farewell?: Farewell) => void} onEnd With no farewell, the connection was lost.
 */

export class Connection {
  #socket;
  #listening = new AbortController();
  /** @type {boolean[]} For each ping that awaits its pong, whether it followed a line. */
  #pings = [];
  #timer = 0;
  #owner;

  /** @param {Login} login @param {Owner} owner */
  constructor(login, owner) {
    // Relative to the page, which a proxy may serve under any path.
    const url = new URL('socket', location.href);
    url.protocol = url.protocol.replace('http', 'ws');
    this.#owner = owner;
    this.#socket = new WebSocket(url);
    const options = { signal: this.#listening.signal };
    this.#socket.addEventListener('open', () => this.#send({ type: 'login', ...login }), options);
    this.#socket.addEventListener('message', ({ data }) => this.#receive(JSON.parse(data)), options);
    this.#socket.addEventListener('close', () => this.#end(), options);
    this.#after(LOGIN_LIMIT_MS, () => this.#end());
  }

  /** @param {string} text */
  say(text) {
    this.#send({ type: 'line', text });
    this.#ping(true);
  }

  /** Hangs up. The owner hears no more. */
  close() {
    clearTimeout(this.#timer);
    this.#listening.abort();
    this.#socket.close();
  }

  /** @param {ChatEvent | {type: 'pong'} | ({type: 'farewell'} & Farewell)} message */
  #receive(message) {
    if (message.type === 'farewell') return this.#end(message);
    if (message.type !== 'pong') this.#owner.onEvent(message);
    else if (this.#pings.shift()) this.#owner.onConfirm();
    if (this.#pings.length > 0) this.#after(ANSWER_LIMIT_MS, () => this.#end());
    else this.#after(PING_INTERVAL_MS, () => this.#ping(false));
  }

  /** @param {boolean} followsLine */
  #ping(followsLine) {
    this.#send({ type: 'ping' });
    if (this.#pings.push(followsLine) === 1) this.#after(ANSWER_LIMIT_MS, () => this.#end());
  }

  /** @param {object} message */
  #send(message) {
    // Half of a surrogate pair is not Unicode, and the server would refuse the whole message.
    const mend = (/** @type {string} */ _, /** @type {unknown} */ value) =>
      typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value;
    this.#socket.send(JSON.stringify(message, mend));
  }

  /** @param {Farewell} [farewell] */
  #end(farewell) {
    this.close();
    this.#owner.onEnd(farewell);
  }

  /** Replaces the one timer. @param {number} delay @param {() => void} action */
  #after(delay, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delay);
  }
}
