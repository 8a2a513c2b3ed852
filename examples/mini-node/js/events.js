// EventEmitter.

import { checkCallback, codedError } from './errors.js';
import { inspect } from './inspect.js';

/** @typedef {string | symbol} Name */
/** @typedef {Function & { listener?: Function }} Listener A `once` wrapper names what it wraps. */

/** Where an emitter keeps its lists. Each change makes a new list, so an `emit` need not copy it. */
export const LISTS = Symbol('listeners');

export class EventEmitter {
  /** @type {any} */
  static EventEmitter = EventEmitter;

  /**
   * Resolves to the arguments of the next `name` event, and rejects at an `error` event.
   * @type {(emitter: EventEmitter, name: Name) => Promise<unknown[]>}
   */
  static once(emitter, name) {
    return new Promise((resolve, reject) => {
      const succeed = (/** @type {unknown[]} */ ...args) => (emitter.off('error', fail), resolve(args));
      const fail = (/** @type {unknown} */ error) => (emitter.off(name, succeed), reject(error));
      emitter.once(name, succeed);
      if (name !== 'error') emitter.once('error', fail);
    });
  }

  /** @type {(name: Name, listener: Listener) => this} */
  on(name, listener) {
    return add(this, name, listener, false);
  }

  /** @type {(name: Name, listener: Listener) => this} */
  addListener(name, listener) {
    return this.on(name, listener);
  }

  /** @type {(name: Name, listener: Listener) => this} */
  prependListener(name, listener) {
    return add(this, name, listener, true);
  }

  /** @type {(name: Name, listener: Listener) => this} */
  once(name, listener) {
    checkCallback(listener);
    let called = false;
    const wrapper = (/** @type {unknown[]} */ ...args) => {
      if (called) return; // An earlier listener has emitted the event again.
      called = true;
      this.off(name, wrapper);
      listener.apply(this, args);
    };
    return this.on(name, Object.assign(wrapper, { listener }));
  }

  /** @type {(name: Name, listener: Listener) => this} */
  off(name, listener) {
    const list = listOf(this, name);
    const index = list.findLastIndex((entry) => entry === listener || entry.listener === listener);
    if (index < 0) return this;
    if (list.length === 1) listsOf(this).delete(name);
    else listsOf(this).set(name, list.toSpliced(index, 1));
    this.emit('removeListener', name, listener.listener ?? listener);
    return this;
  }

  /** @type {(name: Name, listener: Listener) => this} */
  removeListener(name, listener) {
    return this.off(name, listener);
  }

  /** @param {Name} [name] */
  removeAllListeners(name) {
    for (const each of name === undefined ? this.eventNames() : [name]) {
      for (const listener of listOf(this, each).toReversed()) this.off(each, listener);
    }
    return this;
  }

  /** @type {(name: Name, ...args: unknown[]) => boolean} */
  emit(name, ...args) {
    const list = /** @type {any} */ (this)[LISTS]?.get(name);
    if (list === undefined) {
      if (name !== 'error') return false;
      throw args[0] instanceof Error
        ? args[0]
        : codedError('ERR_UNHANDLED_ERROR', `Unhandled error. (${inspect(args[0])})`);
    }
    for (let index = 0; index < list.length; index++) list[index].apply(this, args);
    return true;
  }

  /** @param {Name} name */
  listeners(name) {
    return listOf(this, name).map((entry) => entry.listener ?? entry);
  }

  /** @param {Name} name */
  listenerCount(name) {
    return listOf(this, name).length;
  }

  eventNames() {
    return [...listsOf(this).keys()];
  }

  /** There is no limit to raise: Node's only sets off a warning. */
  setMaxListeners() {
    return this;
  }
}

/** @type {(emitter: any) => Map<Name, Listener[]>} */
function listsOf(emitter) {
  if (!emitter[LISTS]) Object.defineProperty(emitter, LISTS, { value: new Map() });
  return emitter[LISTS];
}

/** @type {(emitter: any, name: Name) => Listener[]} */
function listOf(emitter, name) {
  return emitter[LISTS]?.get(name) ?? [];
}

/** @type {<E extends EventEmitter>(emitter: E, name: Name, listener: Listener, first: boolean) => E} */
function add(emitter, name, listener, first) {
  checkCallback(listener);
  emitter.emit('newListener', name, listener.listener ?? listener);
  const list = listOf(emitter, name);
  listsOf(emitter).set(name, first ? [listener, ...list] : [...list, listener]);
  return emitter;
}
