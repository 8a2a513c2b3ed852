//! One try at a call, on one stream of a shared connection.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use url::{Position, Url};

use super::Written;
use super::connection::Connection;
use crate::error::copy_error;
use crate::extend::{has_loop, recent_uptime, set_time_limit, turns, uptime};
use crate::http::client::ClientResponse;
use crate::http::client::body::{Body, Supplier};
use crate::http::client::call::Call;
use crate::http::client::http1::Source;
use crate::http::client::plan::Plan;
use crate::http::client::transfer::{
    InterimResponses, Transfer, answered_early, failed, no_progress,
};
use crate::http::client::urls::authority_of;
use crate::http::h2::{Code, Event, Session, StreamId};
use crate::http::message::Piece;
use crate::http::message::field_list::FieldList;
use crate::http::message::request_head::Version;
use crate::http::{ClientOptions, Fields};
use crate::net::{Limits, Socket};
use crate::{Timer, set_immediate};

/// How often a request is sent again. A server that refuses it more often than this is not just busy.
const MAX_RETRIES: u8 = 8;

/// How much of a streamed body is kept in case it is refused. That is known within a round trip, in
/// which a writer that heeds back-pressure fills the first window and the queue behind it.
const MAX_KEPT_BYTES: usize = 256 * 1024;

/// How long an unwanted body may hold its stream. Most are short, and end sooner by themselves.
const DISCARD_TIME: Duration = Duration::from_secs(1);

pub(super) struct Stream {
    pub id: StreamId,
    /// Weak, because the connection holds the stream.
    connection: Weak<Connection>,
    this: Weak<Self>,
    call: Rc<Call>,
    url: Rc<Url>,
    stage: RefCell<Stage>,
    interim_responses: InterimResponses,
    /// There for as long as the request could be sent again.
    written: RefCell<Option<Written>>,
    /// The connection's count of reads at the start, if it had been used before. While that stays the
    /// same, a failure may only mean that the server had just closed it.
    reads_at_start: Option<u64>,
    /// The last piece of the request has been written, though some bytes may be queued.
    is_all_written: Cell<bool>,
    has_queued_bytes: Cell<bool>,
    /// The turn in which the queue filled up, and how much has been written since that turn.
    overflow: Cell<Option<(u64, usize)>>,
    wants_rest_of_request: Cell<bool>,
    /// What has come of the body since it last flowed. The window stays that much smaller.
    unread_bytes: Cell<usize>,
    paused_since: Cell<Option<Duration>>,
    discarded_since: Cell<Option<Duration>>,
    is_awaited: Cell<bool>,
    /// Progress only stores the time. The timer looks at that when it fires.
    last_progress: Cell<Duration>,
    timer: Cell<Option<Timer>>,
}

#[derive(Clone)]
enum Stage {
    Head,
    Body(Rc<Body>),
    /// The response is complete, though the request may not be.
    Answered,
    Over,
}

/// # The request
impl Stream {
    /// Sends the head, and the body too if that is whole. The connection must have a stream free.
    pub fn open(connection: &Rc<Connection>, call: &Rc<Call>) -> Weak<Self> {
        let (plan, mut session) = (call.plan.borrow(), connection.session());
        let id = session.next_stream().expect("a connection retires after its last number");
        let stream = Rc::new_cyclic(|this| Self {
            id,
            connection: Rc::downgrade(connection),
            this: this.clone(),
            call: Rc::clone(call),
            url: Rc::clone(&plan.url),
            stage: RefCell::new(Stage::Head),
            interim_responses: InterimResponses::default(),
            written: RefCell::new(Some(Written::default())),
            reads_at_start: connection.has_answered.get().then(|| connection.reads.get()),
            is_all_written: Cell::new(false),
            has_queued_bytes: Cell::new(false),
            overflow: Cell::new(None),
            wants_rest_of_request: Cell::new(true),
            unread_bytes: Cell::new(0),
            paused_since: Cell::new(None),
            discarded_since: Cell::new(None),
            is_awaited: Cell::new(false),
            last_progress: Cell::new(uptime()),
            timer: Cell::new(None),
        });
        session.open_stream(id, Rc::clone(&stream), plan.method == "HEAD");
        send_head(&mut session, id, &plan, &call.pool.options);
        drop(session);
        if let Some(body) = plan.whole_body.clone() {
            stream.send(Piece::Shared(body), Some(&plan.trailers));
        }
        stream.update_awaited();
        stream.set_timer(connection.progress_timeout);
        Rc::downgrade(&stream)
    }

    /// Returns how many bytes have to wait.
    fn send(&self, piece: Piece<'_>, trailers: Option<&FieldList>) -> usize {
        let Some(connection) = self.connection.upgrade() else { return 0 };
        let (now, is_empty) = (uptime(), piece.is_empty());
        let queued = connection.session().send_body(self.id, piece, trailers, now);
        if !self.has_queued_bytes.replace(queued > 0) && (!is_empty || trailers.is_some()) {
            self.last_progress.set(now);
        }
        self.is_all_written.set(trailers.is_some());
        queued
    }

    pub fn on_drained(&self) {
        let is_waiting = |connection: Rc<Connection>| connection.session().is_waiting(self.id);
        // Another stream's listener may have written to this one since.
        if self.connection.upgrade().is_none_or(is_waiting) {
            return;
        }
        self.has_queued_bytes.set(false);
        self.last_progress.set(recent_uptime());
        self.after_sending();
        if self.overflow.take().is_some() && self.is_current() {
            self.call.announce_drain();
        }
    }

    fn after_sending(&self) {
        if self.is_all_sent() && self.is_current() {
            self.call.close_upload(None);
        }
        self.release_if_done();
        self.update_awaited();
    }

    fn is_all_sent(&self) -> bool {
        self.is_all_written.get() && !self.has_queued_bytes.get()
    }

    fn is_current(&self) -> bool {
        self.call.is_on(self)
    }
}

fn send_head(
    session: &mut Session<Rc<Stream>, Socket>,
    id: StreamId,
    plan: &Plan,
    options: &ClientOptions,
) {
    let (url, host) = (&plan.url, plan.fields.get("Host"));
    let pseudo_fields = [
        (":method", plan.method.as_bytes()),
        (":scheme", url.scheme().as_bytes()),
        (":authority", host.unwrap_or(authority_of(url).as_bytes())),
        (":path", url[Position::BeforePath..Position::AfterQuery].as_bytes()),
    ];
    let mut digits = itoa::Buffer::new();
    let length = plan.body_length().filter(|length| *length > 0 || plan.announces_empty_body());
    let length = length.map(|length| ("content-length", digits.format(length).as_bytes()));
    let defaults = plan.default_fields(options).map(|(name, value)| (name, value.as_bytes()));
    let first = pseudo_fields.into_iter().chain(defaults).chain(length);
    let mut fields = Cow::Borrowed(&plan.fields);
    if host.is_some() {
        fields.to_mut().remove("Host");
    }
    let is_all = plan.whole_body.as_ref().is_some_and(|body| body.is_empty())
        && plan.trailers.lines().is_empty();
    session.send_head(id, first, &fields, is_all);
}

impl Transfer for Stream {
    fn write(&self, piece: &[u8], last: bool) -> bool {
        let mut written = self.written.borrow_mut();
        written.take_if(|written| written.bytes.len() + piece.len() > MAX_KEPT_BYTES);
        written.iter_mut().for_each(|written| written.push(piece, last));
        drop(written);
        let queued =
            self.send(Piece::Lent(piece), last.then_some(&self.call.plan.borrow().trailers));
        // As on a socket, one burst of any size is taken, but not a backlog that keeps growing.
        self.overflow.update(|overflow| match overflow {
            Some((turn, bytes)) if turn != turns() => Some((turn, bytes + piece.len())),
            _ => overflow.or((queued >= Limits::HIGH_WATER_MARK).then(|| (turns(), 0))),
        });
        if self.overflow.get().is_some_and(|(_, bytes)| bytes.min(queued) > Limits::MAX_BACKLOG) {
            let message = format!("its backlog is over the limit of {} bytes", Limits::MAX_BACKLOG);
            self.cancel(io::Error::new(ErrorKind::OutOfMemory, message));
        }
        self.after_sending();
        self.has_room()
    }

    fn has_room(&self) -> bool {
        self.overflow.get().is_none()
    }

    fn body(&self) -> Option<Rc<Body>> {
        if let Stage::Body(body) = &*self.stage.borrow() { Some(Rc::clone(body)) } else { None }
    }

    fn cancel(&self, error: io::Error) {
        let was_open = !matches!(*self.stage.borrow(), Stage::Over);
        self.fail(error);
        self.connection.upgrade().filter(|_| was_open).inspect(Connection::note_cancel);
    }
}

/// # The response
impl Stream {
    pub fn on_event(&self, event: Event<'_>) {
        let Some(connection) = self.connection.upgrade() else { return };
        let take_fields = || connection.session().block.take_fields();
        match event {
            Event::Response { status, has_ended, .. } => {
                connection.has_answered.set(true);
                let length = connection.session().expected_bytes(self.id);
                let length = if has_ended { Some(0) } else { length };
                match self.on_head(status, take_fields(), length) {
                    Ok(()) if has_ended => self.on_end(None),
                    Ok(()) => self.open_window(),
                    Err(error) => self.fail(error),
                }
            }
            Event::Data { data, has_ended, .. } => {
                if !data.is_empty() {
                    self.last_progress.set(recent_uptime());
                    self.unread_bytes.update(|bytes| bytes + data.len());
                    self.body().inspect(|body| body.push(data));
                }
                if has_ended { self.on_end(None) } else { self.open_window() }
            }
            Event::Trailers { .. } => self.on_end(Some(take_fields())),
            Event::Reset { code, .. } => self.on_reset(code),
            Event::Failed(fault) => self.fail(fault.into()),
            Event::GoAway { .. } | Event::Request { .. } => {}
        }
    }

    fn on_head(&self, status: u16, fields: Fields, length: Option<u64>) -> io::Result<()> {
        self.last_progress.set(recent_uptime());
        if status < 200 {
            return self.interim_responses.skip(status);
        }
        self.written.take();
        self.wants_rest_of_request.set(status < 300);
        let (call, redirect) = (&self.call, self.call.redirect_in(status, &fields));
        let (url, supplier, options) =
            (Rc::clone(&self.url), self.this.clone(), &call.pool.options);
        let response =
            ClientResponse::new(Version::Http2, status, fields, length, url, supplier, options)?;
        self.stage.replace(Stage::Body(Rc::clone(response.body())));
        call.deliver(response, redirect.is_some());
        redirect.inspect(|redirect| call.follow(redirect));
        Ok(())
    }

    /// Lets the server send more, unless the body is paused.
    fn open_window(&self) {
        if self.paused_since.get().is_none()
            && matches!(*self.stage.borrow(), Stage::Body(_))
            && let Some(connection) = self.connection.upgrade()
        {
            connection.session().consume(self.id, self.unread_bytes.take());
        }
    }

    fn on_end(&self, trailers: Option<Fields>) {
        let Some(body) = self.body() else { return };
        // The stream first, so that a request made by an end listener can have its place.
        self.stage.replace(Stage::Answered);
        body.detach();
        self.release_if_done();
        self.update_awaited();
        body.finish(Ok(trailers));
    }

    fn release_if_done(&self) {
        let is_done = self.is_all_sent() || !self.wants_rest_of_request.get();
        if is_done && matches!(*self.stage.borrow(), Stage::Answered) {
            self.finish();
        }
    }

    /// Ends a stream whose response is whole.
    fn finish(&self) {
        self.connection.upgrade().inspect(|connection| connection.note_finish());
        self.release();
        if self.is_current() {
            self.call.transfer.take();
            self.call.close_upload((!self.is_all_sent()).then(answered_early));
        }
    }

    /// Gives the stream's place back, with a reset if it is still open. Returns the stage that it was at.
    fn release(&self) -> Stage {
        let stage = self.stage.replace(Stage::Over);
        self.timer.take().inspect(Timer::cancel);
        self.update_awaited();
        if let Some(connection) = self.connection.upgrade() {
            let this = connection.session().release(self.id, Code::CANCEL);
            drop(this);
            connection.settle_soon();
        }
        stage
    }

    /// A body that is not being read is no reason for the loop to live.
    fn update_awaited(&self) {
        let is_read = self.paused_since.get().or(self.discarded_since.get()).is_none();
        let is_awaited = match *self.stage.borrow() {
            Stage::Head | Stage::Answered => true,
            Stage::Body(_) => is_read || (self.has_queued_bytes.get() && self.is_current()),
            Stage::Over => false,
        };
        if self.is_awaited.replace(is_awaited) != is_awaited {
            self.connection.upgrade().inspect(|connection| connection.count_awaited(is_awaited));
        }
    }

    pub fn is_unread_for(&self, time: Duration) -> bool {
        self.paused_since.get().is_some_and(|since| uptime() >= since + time)
    }
}

impl Supplier for Stream {
    fn set_flowing(&self, flowing: bool) {
        let now = uptime();
        self.paused_since.set((!flowing).then_some(now));
        self.last_progress.set(now);
        self.open_window();
        self.update_awaited();
    }

    fn unref(&self) {
        self.discarded_since.set(Some(uptime()));
        self.update_awaited();
        self.set_timer(DISCARD_TIME);
    }

    fn abort(&self, error: io::Error) {
        self.cancel(error);
    }
}

/// # Failures
impl Stream {
    fn on_reset(&self, code: Code) {
        let stage = self.stage.borrow().clone();
        match (stage, code) {
            // The server has no use for the rest of the request (RFC 9113, 8.1).
            (Stage::Answered, Code::NO_ERROR) => self.finish(),
            (Stage::Head, Code::REFUSED_STREAM | Code::HTTP_1_1_REQUIRED) => {
                self.call.plan.borrow_mut().http1_required = code == Code::HTTP_1_1_REQUIRED;
                self.on_refused(format_args!("{code:?}"), code == Code::REFUSED_STREAM);
            }
            _ => {
                let message = format!("the server reset the stream with {code:?}");
                self.fail(io::Error::new(ErrorKind::ConnectionReset, message));
            }
        }
    }

    /// The server says that it has not processed the request, so any method may be sent again
    /// (RFC 9113, 8.7). `counts` is whether that goes toward the limit.
    pub fn on_refused(&self, sign: impl Display, counts: bool) {
        let obstacle = if !matches!(*self.stage.borrow(), Stage::Head) {
            "after it had begun to answer".to_owned()
        } else if self.written.borrow().is_none() {
            format!("and a streamed body of over {MAX_KEPT_BYTES} bytes cannot be sent again")
        } else if counts && self.call.retries.get() == MAX_RETRIES {
            format!("and it has been sent {} times", MAX_RETRIES + 1)
        } else {
            return self.retry(counts);
        };
        let message = format!("the server refused the request ({sign}), {obstacle}");
        self.fail(io::Error::new(ErrorKind::ConnectionRefused, message));
    }

    pub fn on_connection_lost(&self, error: io::Error) {
        let reads = self.connection.upgrade().map(|connection| connection.reads.get());
        let may_be_stale = self.reads_at_start == reads && error.kind() != ErrorKind::TimedOut;
        let may_retry = self.call.retries.get() == 0 && self.call.plan.borrow().may_retry();
        if may_be_stale && may_retry { self.retry(true) } else { self.fail(error) }
    }

    fn retry(&self, counts: bool) {
        self.release();
        if self.is_current() {
            self.call.retries.update(|retries| retries + u8::from(counts));
            self.call.start_transfer(Source::Pool);
            self.written.take().unwrap_or_default().hand_to(&self.call);
        }
    }

    fn fail(&self, error: io::Error) {
        let stage = self.release();
        let error = failed(&self.url, matches!(stage, Stage::Body(_)), error);
        if self.is_current() {
            self.call.transfer.take();
            self.call.fail(copy_error(&error));
        }
        if let Stage::Body(body) = stage {
            body.detach();
            // Later, because this may be inside a call that the user has made, even in the body's own listener.
            if has_loop() {
                set_immediate(move || body.finish(Err(error)));
            }
        }
    }
}

/// # Time limits
impl Stream {
    fn set_timer(&self, delay: Duration) {
        self.timer.take().inspect(Timer::cancel);
        if delay == Duration::MAX || !has_loop() {
            return;
        }
        let this = self.this.clone();
        // After one more poll. If it was this loop that stalled, the server is not to blame.
        let check =
            move || _ = set_immediate(move || _ = this.upgrade().inspect(|it| it.check_time()));
        self.timer.set(Some(set_time_limit(delay, check)));
    }

    fn check_time(&self) {
        let Some(connection) = self.connection.upgrade() else { return };
        let Some(last_sent) = connection.session().last_sent(self.id) else { return };
        let (limit, now) = (connection.progress_timeout, uptime());
        // While we are the ones who do not read, the server cannot be blamed either.
        let is_excused = self.paused_since.get().is_some() && !self.has_queued_bytes.get();
        let since = if is_excused { now } else { self.last_progress.get() };
        let left = limit.saturating_sub(now.saturating_sub(since.max(last_sent)));
        let is_uploading = self.wants_rest_of_request.get() && !self.is_all_sent();
        match self.discarded_since.get() {
            Some(since) if now >= since + DISCARD_TIME && !is_uploading => {
                self.cancel(io::Error::other("the response was dropped unread"))
            }
            _ if left.is_zero() => self.cancel(no_progress(limit)),
            Some(_) => self.set_timer(left.min(DISCARD_TIME)),
            None => self.set_timer(left),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.call.dismantle_if_on(self);
        self.body().inspect(|body| body.feed.listeners.clear());
    }
}
