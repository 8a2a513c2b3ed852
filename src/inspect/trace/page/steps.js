// The step-through view, and the controls of the whole page.

/** A queue shows this many, and counts the rest. */
const SHOWN_PER_QUEUE = 8;

/** Strings become text nodes, so nothing in a trace is ever read as markup.
 * @param {string} tag @param {(Node | string)[]} children @returns {HTMLElement} */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string} id */
function control(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {Span} span @returns {Span} its turn, or the script's phase */
function outermost(span) {
  return span.parent ? outermost(span.parent) : span;
}

/** @param {Span} span */
function timeTaken(span) {
  return duration(span.end - span.start) + (span.finished ? '' : ', and still going when the trace ends');
}

/** @param {Span} span @param {Loop} loop @param {(step: number) => void} goTo @returns {HTMLElement[]} */
function describeStep(span, loop, goTo) {
  const { at, limit_ms: limit, scheduled_by: scheduler } = span.details;
  const where = span.phase === 'script' ? 'Outside any turn' : `${outermost(span).name}, ${span.phase} phase`;
  const title = element('p', `${where}: `, element('b', span.name), ` (${timeTaken(span)})`);
  if (span.kind === 'sleep') {
    const timer = typeof limit === 'number' ? `, or for ${duration(limit * 1000)} at most` : '';
    return [title, element('p', `The loop has nothing to run, so the thread waits in the kernel for an event${timer}.`)];
  }
  const lines = [title, element('p', 'Registered at ', element('code', at ?? ''))];
  const cause = loop.byId.get(scheduler?.id);
  if (scheduler && cause) {
    const link = element('button', cause.name);
    link.onclick = () => goTo(cause.step);
    const verb = cause === span.parent ? 'Called by ' : 'Scheduled by ';
    lines.push(element('p', verb, link, ' from ', element('code', scheduler.at)));
  }
  return lines;
}

/** @param {string} name @param {Waiter[]} waiters @param {Span} span @returns {HTMLElement} */
function showQueue(name, waiters, span) {
  const items = waiters.slice(0, SHOWN_PER_QUEUE).map(({ name: label, details, due, from }) => {
    const wait = due > span.start ? `, in ${duration(due - span.start)}` : ', due';
    const place = element('code', (details.at ?? '').replace(/.*[/\\]/, ''));
    const item = element('li', label, name === 'timers' ? wait : '', place);
    item.title = details.at ?? '';
    item.className = details.id === span.details.id ? 'running' : from === span.step ? 'new' : '';
    return item;
  });
  if (waiters.length > items.length) {
    items.push(Object.assign(element('li', `and ${waiters.length - items.length} more`), { className: 'more' }));
  }
  const heading = element('h2', name, element('span', String(waiters.length)));
  const queue = element('div', heading, element('ol', ...items));
  queue.style.setProperty('--colour', COLOURS[name]);
  queue.className = name === span.phase ? 'current' : '';
  return queue;
}

function main() {
  const events = readEvents(control('events').textContent ?? '');
  const names = events.filter((event) => event.ph === 'M');
  control('loops').append(...names.map(({ args, tid }) => new Option(args?.name, String(tid))));
  control('loops').hidden = names.length < 2;

  /** @type {Loop} */
  let loop;
  let step = 0;
  const timeline = new Timeline(
    /** @type {HTMLCanvasElement} */ (document.querySelector('canvas')),
    (span) => goTo(span.step),
    (span) => (control('hover').textContent = `${span.name} (${timeTaken(span)}) ${span.details.at ?? ''}`),
  );

  /** @param {number} wanted */
  function goTo(wanted) {
    step = Math.max(0, Math.min(wanted, loop.steps.length - 1));
    const span = loop.steps[step];
    if (!span) return;
    control('scrubber').value = String(step);
    control('position').textContent = `step ${step + 1} of ${loop.steps.length}`;
    control('now').style.setProperty('--colour', COLOURS[span.queue] ?? COLOURS[span.phase]);
    control('now').replaceChildren(...describeStep(span, loop, goTo));
    const waiting = waitingAt(loop, step);
    control('queues').replaceChildren(...QUEUES.map((name) => showQueue(name, waiting[name], span)));
    timeline.choose(span);
  }

  function load() {
    const own = events.filter((event) => event.tid === Number(control('loops').value));
    loop = timeline.loop = buildLoop(own, events[events.length - 1].ts, control('shorten').checked);
    const [turns, callbacks] = [loop.rows[0]?.length ?? 0, loop.byId.size].map((n) => n.toLocaleString('en'));
    const cut = events.at(-2)?.name === 'the trace is full' ? '. It reached its size limit, and stops there' : '';
    const time = duration(Math.max(own[own.length - 1].ts, loop.rows[0]?.at(-1)?.end ?? 0) - own[0].ts);
    control('summary').textContent = `${turns} turns and ${callbacks} callbacks in ${time}${cut}`;
    control('scrubber').max = String(loop.steps.length - 1);
    timeline.show(0, Infinity);
    goTo(step);
  }

  control('back').onclick = () => goTo(step - 1);
  control('next').onclick = () => goTo(step + 1);
  control('scrubber').oninput = () => goTo(Number(control('scrubber').value));
  control('whole').onclick = () => timeline.show(0, Infinity);
  control('focus').onclick = () => timeline.zoomTo(outermost(loop.steps[step]));
  control('slowest').onclick = () => {
    /** @type {(span: Span) => number} */
    const cost = (span) => (span.kind === 'sleep' || span.name === 'script' ? -1 : span.end - span.start);
    const slowest = loop.steps.reduce((worst, span) => (cost(span) >= cost(worst) ? span : worst));
    goTo(slowest.step);
    timeline.zoomTo(slowest);
  };
  control('loops').onchange = control('shorten').onchange = load;
  document.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    goTo(step + move);
  };
  load();
}

document.addEventListener('DOMContentLoaded', main);
