//! The trace: one loop's events, in Chrome's trace event format.
//!
//! Turns, phases, sleeps and callbacks are nested spans. Each callback gets a *ticket* when it is
//! queued, which says who queued it. The tickets wait here, in copies of the loop's queues, so
//! that the real queues need no room for them when there is no trace.
//!
//! Only kinds, times and source lines are recorded: no bytes, addresses or names.

mod file;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use super::probe::Event;
use crate::Origin;
use crate::event_loop::scope::Call;
use crate::event_loop::table::Key;
use crate::event_loop::turn::Phase;
use file::Track;

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

/// A callback, as the cause of another.
#[derive(Clone, Copy)]
struct Cause {
    id: u64,
    origin: Origin,
}

struct Ticket {
    id: u64,
    name: String,
    cause: Option<Cause>,
}

struct Tracer {
    track: Track,
    last_id: u64,
    /// Calls without a number of their own, such as ticks, share a key and keep their order.
    tickets: HashMap<Call, VecDeque<Ticket>>,
    /// The name of each watcher, and the callback that made it.
    watchers: HashMap<Key, (String, Option<Cause>)>,
    running: Vec<(Call, Cause)>,
    /// A phase is written only once something happens in it. Most are empty.
    unwritten_phase: Option<Phase>,
    sleeping: bool,
}

/// Starts tracing this thread's new loop, if the environment asks for it.
pub fn start() -> io::Result<bool> {
    let Some(track) = Track::open()? else { return Ok(false) };
    TRACER.set(Some(Tracer {
        track,
        last_id: 0,
        tickets: HashMap::new(),
        watchers: HashMap::new(),
        running: Vec::new(),
        unwritten_phase: None,
        sleeping: false,
    }));
    Ok(true)
}

pub fn record(event: Event<'_>) {
    // Asked first, since it is the user's code.
    let kind = if let Event::Opened(_, object) = event { object.kind() } else { "" };
    let _ = TRACER.try_with(|current| {
        let mut current = current.borrow_mut();
        current.take_if(|tracer| tracer.track.is_over() || matches!(event, Event::LoopEnded));
        current.as_mut().map(|tracer| tracer.record(event, kind))
    });
}

impl Tracer {
    fn record(&mut self, event: Event<'_>, kind: &str) {
        match event {
            Event::TurnBegan(number) => self.track.begin("turn", &format!("turn {number}"), None),
            Event::TurnEnded => self.track.end(),
            Event::PhaseBegan(phase) => self.unwritten_phase = Some(phase),
            Event::PhaseEnded if self.unwritten_phase.take().is_none() => self.track.end(),
            Event::SleepBegan(limit) => {
                self.write_phase();
                self.sleeping = true;
                self.track.begin("sleep", "sleep", Some(json!({ "limit_ms": limit.map(millis) })));
                self.track.flush(); // A server that is asleep is about to meet Ctrl-C.
            }
            Event::PollReturned if std::mem::take(&mut self.sleeping) => self.track.end(),
            Event::Opened(key, _) => {
                let name = format!("{kind} #{}", key.slot());
                self.watchers.insert(key, (name, self.running()));
            }
            Event::Queued(call, origin) => {
                let ticket = self.ticket(call);
                self.queue(call, ticket, json!({ "at": line(origin) }));
            }
            Event::TimerSet(key, origin, kind, wait) => {
                let ticket = Ticket { name: kind.into(), ..self.ticket(Call::Timer(key)) };
                let details = json!({ "at": line(origin), "wait_ms": millis(wait) });
                self.queue(Call::Timer(key), ticket, details);
            }
            Event::Cancelled(call) => {
                if let Some(Ticket { id, name, .. }) = self.take_ticket(call) {
                    self.track.instant("cancelled", &name, json!({ "id": id }));
                }
            }
            // Freeing a watcher or a listener is a callback only so that a panic in a `Drop` is contained.
            Event::CallBegan(Call::Drop, origin) => {
                self.running.push((Call::Drop, Cause { id: 0, origin }));
            }
            Event::CallBegan(call, origin) => self.begin_call(call, origin),
            Event::CallEnded => match self.running.pop() {
                Some((Call::Drop, _)) => {}
                Some((Call::Close(key), _)) => {
                    self.watchers.remove(&key);
                    self.track.end();
                }
                _ => self.track.end(),
            },
            _ => {}
        }
    }

    fn begin_call(&mut self, call: Call, origin: Origin) {
        self.write_phase();
        let Ticket { id, name, cause } =
            self.take_ticket(call).unwrap_or_else(|| self.ticket(call));
        let mut details = json!({ "id": id, "at": line(origin) });
        if let Some(cause) = cause {
            details["scheduled_by"] = json!({ "id": cause.id, "at": line(cause.origin) });
        }
        self.track.begin("callback", &name, Some(details));
        self.running.push((call, Cause { id, origin }));
    }

    fn running(&self) -> Option<Cause> {
        self.running.last().filter(|(call, _)| *call != Call::Drop).map(|(_, cause)| *cause)
    }

    fn write_phase(&mut self) {
        if let Some(phase) = self.unwritten_phase.take() {
            self.track.begin("phase", &format!("{phase:?}").to_lowercase(), None);
        }
    }

    fn ticket(&mut self, call: Call) -> Ticket {
        let (what, _, watcher) = describe(call);
        let running = self.running();
        let (name, cause) = match watcher.and_then(|key| self.watchers.get(&key)) {
            // What no callback queued, such as I/O, goes back to whoever made its watcher.
            Some((watcher, maker)) => (format!("{watcher}: {what}"), running.or(*maker)),
            None => (what.into(), running),
        };
        self.last_id += 1;
        Ticket { id: self.last_id, name, cause }
    }

    fn queue(&mut self, call: Call, ticket: Ticket, mut details: Value) {
        (details["id"], details["queue"]) = (ticket.id.into(), describe(call).1.into());
        self.track.instant("queued", &ticket.name, details);
        self.tickets.entry(call).or_default().push_back(ticket);
    }

    fn take_ticket(&mut self, call: Call) -> Option<Ticket> {
        let line = self.tickets.get_mut(&call)?;
        let ticket = line.pop_front();
        if line.is_empty() {
            self.tickets.remove(&call);
        }
        ticket
    }
}

/// A call's name, the queue that it waits in, and the watcher that it belongs to.
fn describe(call: Call) -> (&'static str, &'static str, Option<Key>) {
    match call {
        Call::Script => ("script", "", None),
        Call::Tick => ("tick", "ticks", None),
        Call::Microtask => ("microtask", "microtasks", None),
        Call::Timer(_) => ("timer", "timers", None),
        Call::Immediate(_) => ("immediate", "check", None),
        Call::Job => ("job from a thread", "poll", None),
        Call::Ready(key) => ("ready", "poll", Some(key)),
        Call::RunAgain(key) => ("run again", "pending", Some(key)),
        Call::EndOfPhase(key) => ("end of phase", "end of phase", Some(key)),
        Call::Close(key) => ("close", "close", Some(key)),
        Call::Hook(key) => ("call", "", Some(key)),
        Call::Listener(name) => (name, "", None),
        Call::Drop => ("drop", "", None),
    }
}

fn line(origin: Origin) -> String {
    format!("{}:{}", origin.file(), origin.line())
}

fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1000.0
}
