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

/** @param {Span} span @returns {Span[]} it, and those that it runs inside */
function stackOf(span) {
  return span.parent ? [span, ...stackOf(span.parent)] : [span];
}

/** @param {Span} span @param {Map<number, Loop>} loops @param {(span: Span) => void} goTo
 * @returns {HTMLElement[]} */
function describeStep(span, loops, goTo) {
  const { id, at, limit_ms: limit, scheduled_by: scheduler, virtual_ms: clock } = span.details;
  const where = span.phase === 'script' ? 'Outside any turn' : `${outermost(span).name}, ${span.phase} phase`;
  const own = span.inner > 0 ? `; ${duration(ownTime(span))} of its own` : '';
  const title = element('p', `${where}: `, element('b', span.name), ` (${timeTaken(span)}${own})`);
  if (span.panicked) title.append(' ', element('mark', 'It panicked.'));
  if (clock !== undefined) title.append(` The virtual clock reads ${duration(clock * 1000)}.`);
  if (span.kind === 'sleep') {
    const time = typeof limit === 'number' ? duration(limit * 1000) : '';
    const wait = `the thread waits in the kernel for an event${time && `, or for ${time} at most`}`;
    const what = time && clock !== undefined ? `the clock jumps ahead, by ${time} at most` : wait;
    return [title, element('p', `The loop has nothing to run, so ${what}.`)];
  }

  /** @type {(other: Span) => HTMLElement} */
  const linkTo = (other) => {
    const link = element('button', other.name, other.loop === span.loop ? '' : ` on loop ${other.loop}`);
    return Object.assign(link, { onclick: () => goTo(other) });
  };
  const lines = [title, element('p', 'Registered at ', element('code', at ?? ''))];
  const cause = scheduler && loops.get(scheduler.tid)?.byId.get(scheduler.id);
  if (scheduler && cause) {
    const verb = cause === span.parent ? 'Called by ' : 'Scheduled by ';
    lines.push(element('p', verb, linkTo(cause), ' from ', element('code', scheduler.at)));
  }
  const jobs = [...loops].flatMap(([number, { steps }]) => (number === span.loop ? [] : steps.filter(
    ({ details }) => details.scheduled_by?.tid === span.loop && details.scheduled_by.id === id)));
  if (jobs.length > 0) lines.push(element('p', 'It sends ', ...jobs.slice(0, SHOWN_PER_QUEUE).map(linkTo)));
  return lines;
}

/** @param {string} at @param {Details | undefined} excerpt @returns {HTMLElement[]} */
function showSource(at, excerpt) {
  const { first_line: first = 1, lines = [] } = excerpt ?? {};
  if (!excerpt) return [element('h2', 'source'), element('p', 'None of your code runs during a sleep.')];
  if (lines.length === 0) return [element('h2', at), element('p', 'This file was not found while the program ran.')];
  const running = Number(at.slice(at.lastIndexOf(':') + 1));
  const rows = lines.map((text, index) =>
    element(first + index === running ? 'mark' : 'span', `${String(first + index).padStart(4)}  ${text}`));
  return [element('h2', at), element('pre', ...rows)];
}

/** @param {string} name @param {Waiter[]} waiters @param {Span} span @returns {HTMLElement} */
function showQueue(name, waiters, span) {
  const [now, running] = [clockAt(span.details, span.start), stackOf(span).map((outer) => outer.details.id)];
  const items = waiters.slice(0, SHOWN_PER_QUEUE).map(({ name: label, details, due, from }) => {
    const wait = due > now && !running.includes(details.id) ? `, in ${duration(due - now)}` : ', due';
    const place = element('code', (details.at ?? '').replace(/.*[/\\]/, ''));
    const item = element('li', label, name === 'timers' ? wait : '', place);
    item.title = details.at ?? '';
    item.className = running.includes(details.id) ? 'running' : from === span.step ? 'new' : '';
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

/** @param {Loop} loop @param {TraceEvent[]} events @returns {string} */
function summarise(loop, events) {
  const [turns, callbacks] = [loop.rows[0]?.length ?? 0, loop.byId.size].map((n) => n.toLocaleString('en'));
  const isVirtual = loop.steps[0]?.details.virtual_ms !== undefined;
  const isHost = events.some((event) => event.tid === loop.steps[0]?.loop && isExchange(event));
  const clock = isHost ? ' of simulated time' : isVirtual ? ' of real time. Its timers go by a virtual clock' : '';
  const cut = events.at(-2)?.name === 'the trace is full' ? '. It reached its size limit, and stops there' : '';
  return `${turns} turns and ${callbacks} callbacks in ${duration(loop.time)}${clock}${cut}`;
}

function main() {
  const events = readEvents(control('events').textContent ?? '');
  const names = events.filter((event) => event.ph === 'M');
  control('loops').append(...names.map(({ args, tid }) => new Option(args?.name, String(tid))));
  control('loops').hidden = names.length < 2;
  const sources = new Map(events.filter(({ cat }) => cat === 'source').map(({ name, args }) => [name, args]));
  control('source').hidden = sources.size === 0;

  /** @type {Map<number, Loop>} */
  let loops;
  /** @type {Loop} */
  let loop;
  /** @type {Span[] | undefined} The callbacks of all the loops, the slowest first. */
  let ranking;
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
    control('scrubber').value = String(step);
    control('position').textContent = span ? `step ${step + 1} of ${loop.steps.length}` : '';
    control('state').hidden = !span;
    if (!span) return control('now').replaceChildren(element('p', 'This loop has run nothing.'));
    control('now').style.setProperty('--colour', colourOf(span));
    control('now').replaceChildren(...describeStep(span, loops, jumpTo));
    control('source').replaceChildren(...showSource(span.details.at ?? '', sources.get(span.details.at)));
    const waiting = waitingAt(loop, step);
    control('queues').replaceChildren(...QUEUES.map((name) => showQueue(name, waiting[name], span)));
    timeline.choose(span);
  }

  /** @param {number} number */
  function showLoop(number) {
    control('loops').value = String(number);
    loop = loops.get(number) ?? loop;
    control('summary').textContent = summarise(loop, events);
    control('scrubber').max = String(loop.steps.length - 1);
    timeline.switchTo(loop);
  }

  /** @param {Span} span */
  function jumpTo(span) {
    if (loops.get(span.loop) !== loop) showLoop(span.loop);
    goTo(span.step);
  }

  function build() {
    const [end, shorten] = [events[events.length - 1].ts, control('shorten').checked];
    loops = new Map(names.map(({ tid }) => [tid, buildLoop(events.filter((it) => it.tid === tid), end, shorten)]));
    ranking = undefined;
    showLoop(Number(control('loops').value));
    goTo(step);
  }

  control('back').onclick = () => goTo(step - 1);
  control('next').onclick = () => goTo(step + 1);
  control('scrubber').oninput = () => goTo(Number(control('scrubber').value));
  control('whole').onclick = () => timeline.show(0, Infinity);
  control('focus').onclick = () => loop.steps[step] && timeline.zoomTo(outermost(loop.steps[step]));
  let [rank, ranked] = [0, /** @type {Span | undefined} */ (undefined)];
  control('slowest').onclick = () => {
    ranking ??= [...loops.values()]
      .flatMap(({ steps }) => steps.filter(({ kind, name }) => kind === 'callback' && name !== 'script'))
      .sort((one, other) => ownTime(other) - ownTime(one));
    // Pressed again at the same step, it goes on to the next slowest.
    rank = ranked && ranked === loop.steps[step] ? (rank + 1) % ranking.length : 0;
    ranked = ranking[rank];
    if (!ranked) return;
    jumpTo(ranked);
    timeline.zoomTo(ranked);
  };
  control('shorten').onchange = build;
  control('loops').onchange = () => {
    // The other loop is shown at the same moment: at the last step that it had begun by then.
    const moment = loop.steps[step]?.start ?? 0;
    showLoop(Number(control('loops').value));
    goTo(firstWhere(loop.steps, ({ start }) => start > moment) - 1);
  };
  document.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    goTo(step + move);
  };
  showHosts(control('hosts'), events, (track, time) => {
    showLoop(track);
    goTo(firstWhere(loop.steps, ({ start }) => start >= time));
  });
  build();
}

document.addEventListener('DOMContentLoaded', main);
