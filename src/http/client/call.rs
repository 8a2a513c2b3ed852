//! One request from start to finish, through any redirects and retries. How it travels is the
//! business of its current transfer.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::Bytes;

use super::ClientResponse;
use super::http1::{Http1Transfer, Source};
use super::plan::{Plan, Redirect};
use super::pool::Pool;
use super::transfer::Transfer;
use super::urls::origin_of;
use crate::error::explain;
use crate::extend::{Scope, has_loop, set_time_limit};
use crate::http::Fields;
use crate::http::h1::Misuse;
use crate::stream::listeners::Listeners;
use crate::stream::{Event, Events, copy_error};
use crate::{Resolver, Timer, queue_microtask, set_immediate};

pub(super) struct Call {
    pub scope: Scope,
    pub pool: Rc<Pool>,
    pub plan: RefCell<Plan>,
    pub upload: Cell<Upload>,
    /// Why the upload was given up, if it was.
    pub upload_error: RefCell<Option<io::Error>>,
    /// Those who write the body, such as a pipe.
    pub listeners: Listeners,
    /// The current transfer. Its connection owns it, and it owns the call.
    pub transfer: RefCell<Option<Weak<dyn Transfer>>>,
    /// How often HTTP/2 has sent it again.
    #[cfg(feature = "http2")]
    pub retries: Cell<u8>,
    is_announcing_drain: Cell<bool>,
    deadline: Cell<Option<Timer>>,
    resolver: Cell<Option<Resolver<io::Result<ClientResponse>>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Upload {
    NotBegun,
    Streaming,
    Ended,
    /// It is over, and its listeners are about to be told.
    Closing,
    Over,
}

impl Call {
    #[track_caller]
    pub fn new(
        pool: Rc<Pool>,
        plan: Plan,
        resolver: Resolver<io::Result<ClientResponse>>,
    ) -> Rc<Self> {
        let call = Rc::new(Self {
            scope: Scope::capture(),
            pool,
            plan: RefCell::new(plan),
            upload: Cell::new(Upload::NotBegun),
            upload_error: RefCell::new(None),
            listeners: Listeners::default(),
            transfer: RefCell::default(),
            #[cfg(feature = "http2")]
            retries: Cell::new(0),
            is_announcing_drain: Cell::new(false),
            deadline: Cell::new(None),
            resolver: Cell::new(Some(resolver)),
        });
        call.set_deadline(call.pool.options.timeout);
        call
    }

    pub fn current_transfer(&self) -> Option<Rc<dyn Transfer>> {
        self.transfer.borrow().as_ref()?.upgrade()
    }

    /// False once the call has failed, or has moved on to another transfer.
    pub fn is_on(&self, transfer: &dyn Transfer) -> bool {
        self.transfer.borrow().as_ref().is_some_and(|it| std::ptr::addr_eq(it.as_ptr(), transfer))
    }

    /// For a transfer's drop. If the loop is dropped midway, listeners that hold their own request must go too.
    pub fn dismantle_if_on(&self, transfer: &dyn Transfer) {
        if self.is_on(transfer) {
            self.listeners.clear();
        }
    }

    /// Gives the call `limit` from now, until the last byte of the response has arrived.
    pub fn set_deadline(self: &Rc<Self>, limit: Duration) {
        self.deadline.take().inspect(Timer::cancel);
        if limit != Duration::MAX && has_loop() {
            let call = Rc::downgrade(self);
            let expire = move || _ = call.upgrade().inspect(|call| call.expire(limit));
            self.deadline.set(Some(self.scope.enter(|| set_time_limit(limit, expire))));
        }
    }

    fn expire(self: &Rc<Self>, limit: Duration) {
        let origin = origin_of(&self.plan.borrow().url).to_owned();
        let message = format!("the request to {origin} did not finish within {limit:?}");
        let error = io::Error::new(ErrorKind::TimedOut, message);
        // A reader that has paused would otherwise hear of it only when it went on.
        if let Some(body) = self.current_transfer().and_then(|transfer| transfer.body()) {
            body.abort(copy_error(&error));
        }
        self.fail(error);
    }

    /// Sends a piece of the body, and before the first, the head. Returns whether there is room for more.
    pub fn send(self: &Rc<Self>, piece: &[u8], last: bool) -> bool {
        match (self.upload.get(), last) {
            (Upload::NotBegun, true) => self.send_whole(Bytes::copy_from_slice(piece)),
            (before @ (Upload::NotBegun | Upload::Streaming), _) => {
                if !self.admit(piece.len(), last) {
                    return false;
                }
                self.upload.set(if last { Upload::Ended } else { Upload::Streaming });
                if before == Upload::NotBegun {
                    self.start_transfer(Source::Pool);
                }
                return self.current_transfer().is_some_and(|transfer| transfer.write(piece, last));
            }
            (Upload::Ended | Upload::Closing | Upload::Over, _) => {}
        }
        false
    }

    pub fn send_whole(self: &Rc<Self>, body: Bytes) {
        if !self.admit(body.len(), true) {
            return;
        }
        self.upload.set(Upload::Ended);
        self.plan.borrow_mut().whole_body = Some(body);
        self.start_transfer(Source::Pool);
        self.close_upload(None); // The body is ours now, however often it has to be sent.
    }

    /// Returns false, having failed the call, if the piece must not be sent.
    fn admit(self: &Rc<Self>, length: usize, last: bool) -> bool {
        let first = self.upload.get() == Upload::NotBegun;
        let checked = self.plan.borrow_mut().admit(length, first, last);
        checked.map_err(|misuse| self.fail_to_send(misused(misuse))).is_ok()
    }

    /// `source` is where its connection comes from, if it goes by HTTP/1.
    pub fn start_transfer(self: &Rc<Self>, source: Source) {
        self.start_with(|| {
            #[cfg(feature = "http2")]
            if let Some(transfer) = super::http2::start(self)? {
                return Ok(transfer);
            }
            Http1Transfer::start(self, source)
        });
    }

    pub fn start_with(self: &Rc<Self>, start: impl FnOnce() -> io::Result<Weak<dyn Transfer>>) {
        match self.scope.enter(start) {
            Ok(transfer) => _ = self.transfer.replace(Some(transfer)),
            Err(error) => self.fail_to_send(error),
        }
    }

    /// The redirect in a response's head, if it is one that is to be followed.
    pub fn redirect_in(self: &Rc<Self>, status: u16, fields: &Fields) -> Option<Redirect> {
        let redirect =
            Redirect::of(status, fields).filter(|_| self.pool.options.max_redirects > 0)?;
        if self.upload.get() == Upload::Streaming {
            let early = io::Error::other("the server redirected the request before its end");
            self.close_upload(Some(early));
        }
        Some(redirect)
    }

    /// Gives the caller a response whose head has come, unless it is a redirect to be followed.
    pub fn deliver(&self, response: ClientResponse, is_redirect: bool) {
        let body = Rc::clone(response.body());
        if is_redirect {
            drop(response); // Which discards its body.
        } else {
            // In a scope, so that whoever awaits the response can ask for the body before it arrives.
            Scope::capture().call("response", || self.answer(Ok(response)));
        }
        body.adjust_flow();
    }

    pub fn announce_drain(self: &Rc<Self>) {
        self.is_announcing_drain.set(true);
        let listeners_finished = self.listeners.emit(Event::Drain);
        self.is_announcing_drain.set(false);
        if !listeners_finished {
            self.fail(io::Error::other("a listener panicked"));
        }
    }

    pub fn follow(self: &Rc<Self>, redirect: &Redirect) {
        self.transfer.take(); // It goes on by itself, to drain the redirect's body.
        let followed = self.plan.borrow_mut().follow(redirect, self.pool.options.max_redirects);
        match followed {
            Ok(()) => self.start_transfer(Source::Pool),
            Err(error) => self.fail(error),
        }
    }

    fn answer(&self, response: io::Result<ClientResponse>) {
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(response);
        }
    }

    /// Ends the call, wherever it has got to.
    pub fn fail(self: &Rc<Self>, error: io::Error) {
        self.close_upload(Some(copy_error(&error)));
        let transfer = self.transfer.take().and_then(|transfer| transfer.upgrade());
        transfer.inspect(|transfer| transfer.cancel(copy_error(&error)));
        self.answer(Err(error));
    }

    pub fn fail_to_send(self: &Rc<Self>, error: io::Error) {
        let url = Rc::clone(&self.plan.borrow().url);
        self.fail(explain(format_args!("cannot send the request to {}", origin_of(&url)), error));
    }

    /// Tells those who write the body that it has been sent, or with `error`, that it will not be.
    pub fn close_upload(self: &Rc<Self>, error: Option<io::Error>) {
        if self.upload_is_over() {
            return;
        }
        self.upload_error.replace(error.as_ref().map(copy_error));
        if self.listeners.wanted() == Events::default() || !has_loop() {
            return self.upload.set(Upload::Over);
        }
        self.upload.set(Upload::Closing);
        let call = Rc::clone(self);
        let tell = move || {
            call.upload.set(Upload::Over);
            if error.is_none() {
                call.listeners.emit(Event::Flushed);
            }
            call.listeners.emit(Event::Close(error.as_ref()));
        };
        // A microtask would run between two drain listeners, and one event must end before the next.
        self.scope.enter(|| match self.is_announcing_drain.get() {
            true => _ = set_immediate(tell),
            false => queue_microtask(tell),
        });
    }

    pub fn has_room(&self) -> bool {
        self.current_transfer().is_none_or(|transfer| transfer.has_room())
    }

    pub fn upload_is_over(&self) -> bool {
        matches!(self.upload.get(), Upload::Closing | Upload::Over)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.deadline.take().inspect(Timer::cancel);
    }
}

pub(super) fn misused(misuse: Misuse) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, misuse)
}
