//! The object behind a [`Socket`], and what it does when the loop calls it.
//!
//! A socket's methods only change its [`State`] and request a call. All the work follows from the
//! state, in two steps. [`Stream::serve`] raises the events that are due, and so runs user code.
//! [`Stream::settle`] runs none: it sends what was written, closes a finished socket, and asks
//! the loop for another call if work is left, since an edge-triggered poll will not say it twice.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use super::budget::shed_backlogs;
use super::closed::Closed;
use super::deadlines::Deadlines;
use super::input::{Demand, Input};
use super::listeners::Listeners;
use super::output::{Ending, Output};
use super::{Direction, Event, Events, Settings, Socket, Transport};
use crate::error::{copy_error, report};
use crate::extend::Scope;
use crate::{Promise, Readiness, Watch, Watcher};

pub(super) struct Stream {
    /// Never borrowed while a listener runs.
    pub state: RefCell<State>,
    /// Made for the first of them. A socket that only its server's `Protocol` hears has none.
    pub listeners: OnceCell<Box<Listeners>>,
}

pub(super) struct State {
    pub watcher: Watcher,
    pub link: Link,
    pub settings: Rc<Settings>,
    /// The first failure. The link may stay open a little longer, to hand over what had arrived.
    pub error: Option<io::Error>,
    pub input: Input,
    pub output: Output,
    pub deadlines: Deadlines,
}

pub(super) enum Link {
    /// With the attempt to connect, if it is ours. Dropping that calls it off.
    Connecting(#[expect(dead_code, reason = "it is only held")] Option<Box<Promise<()>>>),
    Open(Box<dyn Transport>),
    /// With the peer's address, which close listeners like to log.
    Closed(Option<Box<SocketAddr>>),
}

impl Stream {
    #[track_caller]
    pub fn create(settings: Rc<Settings>) -> Socket {
        let watcher = Watcher::new_with(|watcher| {
            let state = State {
                watcher,
                link: Link::Connecting(None),
                settings,
                error: None,
                input: Input::default(),
                output: Output::default(),
                deadlines: Deadlines::default(),
            };
            Rc::new(Self { state: RefCell::new(state), listeners: OnceCell::new() })
        });
        Socket(watcher)
    }

    /// Raises the events that are due. `Drain` and `Flushed` come only in the pending phase, so
    /// that a writer that refills the queue each time cannot hold up the loop.
    pub fn serve(&self, in_pending_phase: bool) {
        let just_connected = {
            let mut state = self.state.borrow_mut();
            state.output.settle_requested = true; // It follows below, so writes need not ask for it.
            std::mem::take(&mut state.input.just_connected)
        };
        if just_connected {
            self.emit(Event::Connect);
        }
        if in_pending_phase {
            self.announce_empty_queue();
        }
        self.read_once();
        self.settle();
    }

    #[inline]
    pub fn settle(&self) {
        let mut state = self.state.borrow_mut();
        let wanted = self.wanted(&state);
        state.output.settle_requested = false;
        state.flush();
        if state.is_closed() {
            return;
        }

        let demand = state.demand(wanted);
        let can_read = demand.is_some() && state.input.has_some();
        // What the peer sent before a failure is still delivered, also to a reader between two chunks.
        let awaits_reader = state.input.is_claimed && !state.input.ended && state.input.has_some();
        let failed = state.error.is_some()
            && !(can_read && demand == Some(Demand::Deliver))
            && !awaits_reader;
        if failed
            || (state.input.ended
                && matches!(state.output.ending, Ending::Done | Ending::NeverOpen))
        {
            return state.close(None);
        }
        if can_read || state.input.just_connected || state.has_output_work(wanted) {
            state.watcher.run_again();
        }
        state.update_deadlines(wanted);
        if state.count_backlog() {
            drop(state);
            shed_backlogs();
        }
    }

    /// The kinds of event that someone listens for.
    #[inline]
    pub fn wanted(&self, state: &State) -> Events {
        let own = self.listeners.get().map(|listeners| listeners.wanted());
        state.input.protocol_wants | own.unwrap_or_default()
    }

    /// Tells the listeners, unless the socket has closed. A panic in one of them closes it.
    pub fn emit(&self, event: Event<'_>) {
        if !self.state.borrow().is_closed() && !self.tell_listeners(event) {
            self.state.borrow_mut().destroy(Some(io::Error::other("a listener panicked")));
        }
    }

    /// Returns false if one of them panicked.
    fn tell_listeners(&self, event: Event<'_>) -> bool {
        let all_finished = self.listeners.get().is_none_or(|listeners| listeners.emit(event));
        // The protocol comes last, so that a listener which it adds does not hear this event.
        let (mut state, (kind, spent)) = (self.state.borrow_mut(), event.kind_and_spent());
        let (socket, wants) = (Socket(state.watcher), state.input.protocol_wants);
        state.input.protocol_wants = wants.without(spent);
        let protocol = state.settings.protocol.as_ref().filter(|_| wants.has(kind)).cloned();
        drop(state);
        protocol.inspect(|protocol| protocol.on_event(socket, event));
        all_finished
    }

    fn announce_empty_queue(&self) {
        if self.state.borrow().is_flushed() {
            self.emit(Event::Flushed);
        }
        let mut state = self.state.borrow_mut();
        if state.is_flushed() && std::mem::take(&mut state.output.owes_drain) {
            drop(state);
            self.emit(Event::Drain);
        }
    }
}

impl Watch for Stream {
    fn kind(&self) -> &'static str {
        "socket"
    }

    fn detail(&self) -> String {
        match &self.state.borrow().link {
            Link::Connecting(_) => "connecting".into(),
            Link::Open(transport) => transport.describe(),
            Link::Closed(_) => "closed".into(),
        }
    }

    fn on_ready(&self, _: Watcher, readiness: Readiness) {
        self.state.borrow_mut().remember(readiness);
        self.serve(false);
    }

    fn on_run_again(&self, _: Watcher) {
        self.state.borrow_mut().take_news();
        self.serve(true);
    }

    fn on_end_of_phase(&self, _: Watcher) {
        self.settle();
    }

    fn on_close(&self, watcher: Watcher) {
        let mut state = self.state.borrow_mut();
        state.close(None); // It is still open if the loop closed the watcher, after a panic.
        let sent_everything = state.error.is_none() && state.output.queue.is_none();
        let (error, settings) = (state.error.as_ref().map(copy_error), Rc::clone(&state.settings));
        drop(state);

        if sent_everything {
            self.tell_listeners(Event::Flushed);
        }
        settings.report_close.as_ref().inspect(|report_close| report_close(Socket(watcher)));
        // A client's troubles are not the program's, and a stranger must not fill the log.
        let mut state = self.state.borrow_mut();
        let is_observed = self.wanted(&state).has(Events::CLOSE) || state.input.is_claimed;
        if let Some(error) = error.as_ref().filter(|_| !is_observed && !settings.faces_a_client) {
            let origin = Scope::capture().origin();
            drop(state);
            report!("the stream opened at {origin} failed, and has no close listener: {error}");
            state = self.state.borrow_mut();
        }
        state.input.close_announced = true;
        Closed::remember(&state);
        drop(state);
        self.tell_listeners(Event::Close(error.as_ref()));
    }
}

impl State {
    pub fn is_closed(&self) -> bool {
        matches!(self.link, Link::Closed(_))
    }

    /// Makes sure that [`Stream::settle`] runs before the loop moves on to another phase.
    #[inline]
    pub fn request_settle(&mut self) {
        if !std::mem::replace(&mut self.output.settle_requested, true) {
            self.watcher.run_at_end_of_phase();
        }
    }

    pub fn open(&mut self, mut transport: Box<dyn Transport>) {
        if !matches!(self.link, Link::Connecting(_)) {
            return;
        }
        let opened = transport.open(self.watcher);
        match transport.direction() {
            Direction::Both => {}
            Direction::In => self.output.ending = Ending::NeverOpen,
            Direction::Out => self.input.ended = true,
        }
        self.link = Link::Open(transport);
        self.output.writable = true;
        if let Err(error) = opened {
            self.close(Some(error));
        }
    }

    fn take_news(&mut self) {
        if let Link::Open(transport) = &mut self.link
            && transport.take_news()
        {
            (self.input.readable, self.output.writable) = (true, true);
        }
    }

    fn remember(&mut self, readiness: Readiness) {
        self.input.remember(readiness);
        self.output.writable |= readiness.writable;
        if readiness.error
            && let Link::Open(transport) = &mut self.link
            && let Some(error) = transport.take_error()
        {
            self.fail(error);
        }
    }

    /// Stops the writing. What the peer sent before the failure, such as its reason, is still read.
    pub fn fail(&mut self, error: io::Error) {
        self.error.get_or_insert(error);
        self.input.read_what_is_left();
        self.request_settle();
    }

    pub fn destroy_unless_permanent(&mut self, error: Option<io::Error>) {
        if !self.settings.is_permanent {
            self.destroy(error);
        }
    }

    /// Closes after one last try at the queue.
    pub fn destroy(&mut self, error: Option<io::Error>) {
        while self.send(&[]).is_some() {}
        self.flush();
        self.close(error);
    }

    pub fn close(&mut self, error: Option<io::Error>) {
        if self.is_closed() {
            return;
        }
        self.error = self.error.take().or(error);
        if let Link::Open(mut transport) = std::mem::replace(&mut self.link, Link::Closed(None)) {
            self.link = Link::Closed(transport.peer_addr().map(Box::new));
            transport.close(self.watcher);
        }
        // The bytes are freed at once. That there was a queue shows that they were not all sent.
        if let Some(queue) = &mut self.output.queue {
            **queue = Default::default();
        }
        self.deadlines.disarm();
        self.watcher.close();
    }
}
