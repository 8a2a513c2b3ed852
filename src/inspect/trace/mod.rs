//! The trace: one loop's events, in Chrome's trace event format.
//!
//! Turns, phases, sleeps and callbacks are nested spans. Each callback gets a *ticket* when it is
//! queued, which says who queued it. The tickets wait here, in copies of the loop's queues, so
//! that the real queues need no room for them when there is no trace.
//!
//! Only kinds, times and the numbers of source lines are recorded: no bytes, addresses or names.

pub(crate) mod file;
mod source;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::handles::describe_timer;
use crate::Origin;
use crate::event_loop::observer::{Call, Detail};
use crate::event_loop::state::State;
use crate::event_loop::turn::Phase;
use crate::event_loop::watcher::Request;
use crate::extend::recent_uptime;
use crate::lock::lock;
use crate::table::Key;
use crate::timer::Kind;
use file::Track;
use source::Sources;

/// A callback, as the cause of another.
#[derive(Clone, Copy)]
struct Cause {
    id: u64,
    origin: Origin,
    track: u32,
}

/// The callbacks that have sent a job which is yet to arrive, by its inbox's address and its line.
static SENDERS: Mutex<BTreeMap<(usize, Origin), VecDeque<Cause>>> = Mutex::new(BTreeMap::new());

struct Ticket {
    id: u64,
    name: String,
    cause: Option<Cause>,
}

pub(super) struct Tracer {
    /// A simulated host keeps its track when it restarts.
    track: Rc<Track>,
    /// Calls without a number of their own, such as ticks, share a key and keep their order.
    tickets: HashMap<Call, VecDeque<Ticket>>,
    /// The name of each watcher, and the callback that made it.
    watchers: HashMap<Key, (String, Option<Cause>)>,
    running: Vec<(Call, Cause)>,
    /// A phase is written only once something happens in it. Most are empty.
    unwritten_phase: Option<Phase>,
    sleeping: bool,
    sources: Option<Sources>,
}

pub(super) fn record(tracer: &RefCell<Tracer>, detail: Detail) {
    let Some(state) = State::try_current().filter(|_| !tracer.borrow().track.is_over()) else {
        return;
    };
    if let Detail::WatcherOpened(key) = detail {
        // Its kind comes from the user's code, so nothing may be borrowed while it is asked for.
        let object = state.work.watchers.borrow().table.get(key).map(|it| it.object.clone());
        let name = format!("{} #{}", object.map_or("watcher", |object| object.kind()), key.index);
        let maker = tracer.borrow().running();
        tracer.borrow_mut().watchers.insert(key, (name, maker));
    } else {
        tracer.borrow_mut().record(&state, detail);
    }
}

impl Tracer {
    pub fn new(track: Rc<Track>) -> Self {
        let (tickets, watchers, running) = Default::default();
        Self {
            track,
            tickets,
            watchers,
            running,
            unwritten_phase: None,
            sleeping: false,
            sources: Sources::from_environment(),
        }
    }

    fn record(&mut self, state: &State, detail: Detail) {
        match detail {
            Detail::TurnBegan(number) => self.track.begin("turn", &format!("turn {number}"), None),
            Detail::TurnEnded => self.track.end(),
            Detail::PhaseBegan(phase) => self.unwritten_phase = Some(phase),
            Detail::PhaseEnded if self.unwritten_phase.take().is_none() => self.track.end(),
            Detail::SleepBegan(limit) => {
                self.write_phase();
                self.sleeping = true;
                let details = with_clock(state, json!({ "limit_ms": limit.map(millis) }));
                self.track.begin("sleep", "sleep", Some(details));
                self.track.flush(); // A server that is asleep is about to meet Ctrl-C.
            }
            Detail::Polled => {
                if std::mem::take(&mut self.sleeping) {
                    self.track.end();
                }
                for event in &*state.events.borrow() {
                    let key = state.work.watchers.borrow().table.key_at(event.token().0);
                    key.map(|key| self.look_up_and_queue(state, Call::Ready(key)));
                }
            }
            Detail::WatcherRemoved(key) => _ = self.watchers.remove(&key),
            Detail::Queued(call) => _ = self.look_up_and_queue(state, call),
            Detail::QueuedFrom(call, origin) => self.queue_from(call, origin),
            Detail::Cancelled(call) => self.cancel(call),
            // Freeing a watcher or a listener is a callback only so that a panic in a `Drop` is contained.
            Detail::CallBegan(Call::Drop, origin) => {
                self.running.push((Call::Drop, Cause { id: 0, origin, track: 0 }));
            }
            Detail::CallBegan(call, origin) => self.begin_call(state, call, origin),
            Detail::CallEnded(panicked) if !matches!(self.running.pop(), Some((Call::Drop, _))) => {
                if panicked {
                    self.track.instant("panic", "panic", json!({}));
                }
                self.track.end();
            }
            Detail::Posted(inbox, origin) => {
                lock(&SENDERS).entry((inbox, origin)).or_default().extend(self.running());
            }
            _ => {}
        }
    }

    /// Finds in the loop's state where `call` came from. `None` if it is not waiting after all.
    fn look_up_and_queue(&mut self, state: &State, call: Call) -> Option<()> {
        match call {
            Call::Timer(key) => {
                let mut timers = state.work.timers.borrow_mut();
                let (deadline, entry) =
                    timers.wheel.get_mut(key).filter(|it| it.1.kind != Kind::Fired)?;
                let (kind, origin, wait) = describe_timer(entry, deadline, &state.clock);
                self.cancel(call); // A timer that is refreshed gives up its old deadline.
                let ticket = Ticket { name: kind.into(), ..self.ticket(call) };
                let details = json!({ "at": line(origin), "wait_ms": millis(wait) });
                self.queue(call, ticket, with_clock(state, details));
            }
            // A hook runs in every turn, so the page shows no queue for it.
            Call::Requested(Request::Prepare | Request::Check, _) => {}
            Call::Ready(key) | Call::Requested(_, key) => {
                self.queue_from(call, state.work.watchers.borrow().table.get(key)?.origin);
            }
            Call::Job => {
                let inbox = Arc::as_ptr(&state.inbox).addr();
                for (_, origin) in state.work.jobs.borrow().iter() {
                    let cause =
                        lock(&SENDERS).get_mut(&(inbox, origin)).and_then(VecDeque::pop_front);
                    let ticket = Ticket { cause, ..self.ticket(call) };
                    self.queue(call, ticket, json!({ "at": line(origin) }));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn queue_from(&mut self, call: Call, origin: Origin) {
        let ticket = self.ticket(call);
        self.queue(call, ticket, json!({ "at": line(origin) }));
    }

    fn cancel(&mut self, call: Call) {
        if let Some(Ticket { id, name, .. }) = self.take_ticket(call) {
            self.track.instant("cancelled", &name, json!({ "id": id }));
        }
    }

    fn begin_call(&mut self, state: &State, call: Call, origin: Origin) {
        if let Some(excerpt) = self.sources.as_mut().and_then(|sources| sources.excerpt(origin)) {
            self.track.instant("source", &line(origin), excerpt);
        }
        self.write_phase();
        let Ticket { id, name, cause } =
            self.take_ticket(call).unwrap_or_else(|| self.ticket(call));
        let mut details = with_clock(state, json!({ "id": id, "at": line(origin) }));
        if let Some(cause) = cause {
            details["scheduled_by"] =
                json!({ "id": cause.id, "at": line(cause.origin), "tid": cause.track });
        }
        self.track.begin("callback", &name, Some(details));
        self.running.push((call, Cause { id, origin, track: self.track.number }));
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
        Ticket { id: self.track.next_id(), name, cause }
    }

    fn queue(&mut self, call: Call, ticket: Ticket, mut details: Value) {
        (details["id"], details["queue"]) = (ticket.id.into(), describe(call).1.into());
        self.track.instant("queued", &ticket.name, details);
        self.tickets.entry(call).or_default().push_back(ticket);
    }

    fn take_ticket(&mut self, call: Call) -> Option<Ticket> {
        let waiting = self.tickets.get_mut(&call)?;
        let ticket = waiting.pop_front();
        if waiting.is_empty() {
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
        Call::Requested(Request::RunAgain, key) => ("run again", "pending", Some(key)),
        Call::Requested(Request::EndOfPhase, key) => ("end of phase", "end of phase", Some(key)),
        Call::Requested(Request::Close, key) => ("close", "close", Some(key)),
        Call::Requested(Request::Prepare | Request::Check, key) => ("call", "", Some(key)),
        Call::Listener(name) => (name, "", None),
        Call::Drop => ("drop", "", None),
    }
}

/// Events are placed by real time. Where timers go by another clock, they also say what that reads.
fn with_clock(state: &State, mut details: Value) -> Value {
    if state.clock.is_virtual() {
        details["virtual_ms"] = millis(recent_uptime()).into();
    }
    details
}

fn line(origin: Origin) -> String {
    format!("{}:{}", origin.file(), origin.line())
}

fn millis(span: Duration) -> f64 {
    span.as_micros() as f64 / 1000.0
}
