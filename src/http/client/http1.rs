//! One try at a call, on one HTTP/1 connection: writing the request, reading the response, and what
//! becomes of the connection.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use url::{Position, Url};

use super::body::{Body, Supplier};
use super::call::{Call, Upload};
use super::plan::{Plan, Redirect};
use super::route::Route;
use super::transfer::{InterimResponses, Transfer, answered_early, failed, no_progress};
use super::urls::authority_of;
use super::{ClientOptions, ClientResponse};
use crate::http::Fields;
use crate::http::h1::{BodyDecoder, Framing, HeadReader, Malformed, RequestWriter, ResponseHead};
use crate::net::Socket;
use crate::stream::reading::Readable;
use crate::stream::{Endpoint, Event, Events, Listener, Sink, copy_error};

/// Where a transfer gets its connection.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// An unused one if there is any, and otherwise a new one.
    Pool,
    New,
    /// It has just been made, and its server has declined HTTP/2.
    #[cfg(feature = "http2")]
    Given(Socket),
}

pub(super) struct Http1Transfer {
    call: Rc<Call>,
    url: Rc<Url>,
    socket: Socket,
    writer: RefCell<RequestWriter>,
    may_pool: bool,
    /// The connection has been used before and has said nothing since, so a failure may only mean
    /// that the server had just closed it.
    may_be_stale: Cell<bool>,
    connected: Cell<bool>,
    interim_responses: InterimResponses,
    stage: RefCell<Stage>,
}

enum Stage {
    Head(HeadReader),
    Body {
        decoder: BodyDecoder,
        body: Rc<Body>,
        until_close: bool,
        outlook: Outlook,
    },
    /// The response is complete, though the request may not be.
    Answered(Outlook),
    /// Between stages, and at the end.
    Nothing,
}

/// What the response says about the rest of the connection's life.
#[derive(Clone, Copy, Default)]
struct Outlook {
    reusable: bool,
    wants_rest_of_request: bool,
    announced_idle_limit: Option<Duration>,
}

/// # The request
impl Http1Transfer {
    /// Sends the head, and the body too if that is whole. The connection owns the transfer.
    pub fn start(call: &Rc<Call>, source: Source) -> io::Result<Weak<dyn Transfer>> {
        let (pool, mut plan) = (&call.pool, call.plan.borrow_mut());
        let url = Rc::clone(&plan.url);
        let (route, may_pool) = match Route::to(&url, &pool.options)? {
            // The tunnel is kept apart from the pool, where it would be mistaken for a connection to the proxy.
            route @ Route::Forwarded(_) if plan.has_field("Upgrade") => (route.end_to_end(), false),
            route => (route, true),
        };
        plan.prepare_for(route);
        let mut writer = begin_message(&plan, route, &pool.options);

        let (ready, is_reused) = match source {
            Source::Pool if may_pool => (pool.take(&url, plan.may_retry()), true),
            Source::Pool | Source::New => (None, false),
            #[cfg(feature = "http2")]
            Source::Given(socket) => (Some(socket), false),
        };
        let socket = ready.unwrap_or_else(|| route.connect(&url, &pool.options, &["http/1.1"]));
        call.scope.adopt(socket.0);
        if let Some(body) = plan.whole_body.clone() {
            writer.frame(body.len(), Some(&plan.trailers)).write_shared_to(socket, body);
        }
        let connected = ready.is_some();
        let transfer = Rc::new(Self {
            call: Rc::clone(call),
            url,
            socket,
            writer: RefCell::new(writer),
            may_pool,
            may_be_stale: Cell::new(connected && is_reused),
            connected: Cell::new(connected),
            interim_responses: InterimResponses::default(),
            stage: RefCell::new(Stage::Head(HeadReader::default())),
        });
        let limit = call.pool.options.progress_timeout;
        if connected {
            socket.set_timeout_exactly(limit);
        } else {
            socket.set_limits(crate::net::Limits { write_timeout: limit, ..socket.limits() });
        }
        let events = Events::CONNECT
            | Events::DATA
            | Events::END
            | Events::DRAIN
            | Events::TIMEOUT
            | Events::CLOSE;
        socket.add_listener(events, transfer.clone());
        Ok(Rc::<Self>::downgrade(&transfer))
    }
}

fn begin_message(plan: &Plan, route: Route<'_>, options: &ClientOptions) -> RequestWriter {
    let (start, credentials) = match route {
        Route::Direct | Route::Tunnel(_) => (Position::BeforePath, None),
        Route::Forwarded(proxy) => (Position::BeforeScheme, proxy.credentials.as_deref()),
    };
    let unset = |(name, _): &(&str, &str)| !plan.has_field(name);
    let host = Some(("Host", authority_of(&plan.url))).filter(unset);
    let credentials = credentials.map(|it| ("Proxy-Authorization", it)).filter(unset);
    let first = host.into_iter().chain(plan.default_fields(options)).chain(credentials);
    // Only a chunked body can have trailers.
    let framing = match plan.body_length().filter(|_| !plan.has_trailers()) {
        Some(0) if !plan.announces_empty_body() => None,
        length => Some(length.map_or(Framing::Chunked, Framing::Length)),
    };
    RequestWriter::new(
        &plan.method,
        &plan.url[start..Position::AfterQuery],
        first,
        &plan.fields,
        framing,
    )
}

impl Transfer for Http1Transfer {
    fn write(&self, piece: &[u8], last: bool) -> bool {
        let (plan, mut writer) = (self.call.plan.borrow(), self.writer.borrow_mut());
        let has_room =
            writer.frame(piece.len(), last.then_some(&plan.trailers)).write_to(self.socket, piece);
        drop((plan, writer));
        if last {
            let call = Rc::clone(&self.call);
            self.socket.on_flushed(move || call.close_upload(None));
            self.release_if_done();
        }
        has_room
    }

    fn has_room(&self) -> bool {
        self.socket.has_room()
    }

    fn body(&self) -> Option<Rc<Body>> {
        if let Stage::Body { body, .. } = &*self.stage.borrow() {
            Some(Rc::clone(body))
        } else {
            None
        }
    }

    fn cancel(&self, error: io::Error) {
        self.socket.abort(error);
    }
}

/// # The response
impl Http1Transfer {
    fn read(self: &Rc<Self>, mut input: &[u8]) -> io::Result<()> {
        self.may_be_stale.set(false);
        let (limits, mut redirect) = (self.call.pool.options.head, None);
        loop {
            // The stage is taken out, because listeners run below and may call back in.
            match self.stage.replace(Stage::Nothing) {
                Stage::Head(mut reader) => {
                    let mut head =
                        ResponseHead::without_body(self.call.plan.borrow().method == "HEAD");
                    let complete = reader.read_response(&mut input, limits, &mut head);
                    self.stage.replace(Stage::Head(reader));
                    if !complete? {
                        break;
                    }
                    redirect = self.on_head(head, &mut input)?;
                }
                Stage::Body { mut decoder, body, outlook, .. } if decoder.is_done() => {
                    let reusable = outlook.reusable && input.is_empty();
                    // The connection first, so that a request made by an end listener can have it.
                    body.detach();
                    self.stage.replace(Stage::Answered(Outlook { reusable, ..outlook }));
                    self.release_if_done();
                    body.finish(Ok(decoder.take_trailers()));
                    break;
                }
                Stage::Body { mut decoder, body, until_close, outlook } if !input.is_empty() => {
                    let piece = decoder.decode(&mut input, limits);
                    self.stage.replace(Stage::Body {
                        decoder,
                        body: Rc::clone(&body),
                        until_close,
                        outlook,
                    });
                    body.push(piece?);
                }
                Stage::Answered(_) => {
                    return Err(Malformed::Syntax("data after the response").into());
                }
                waiting => {
                    self.stage.replace(waiting);
                    break;
                }
            }
        }
        if let Some(redirect) = redirect {
            self.call.follow(&redirect);
        }
        Ok(())
    }

    /// Returns the redirect, if it is one that is to be followed.
    fn on_head(
        self: &Rc<Self>,
        head: ResponseHead,
        input: &mut &[u8],
    ) -> io::Result<Option<Redirect>> {
        let (call, status, options) = (&self.call, head.status(), &self.call.pool.options);
        let plan = call.plan.borrow();
        let switches = status == 101 && plan.has_field("Upgrade");
        if status < 200 && !switches {
            return self.interim_responses.skip(status).map(|()| None);
        }
        let framing = head.framing(&plan.method);
        let reusable = self.may_pool
            && head.keep_alive()
            && !plan.fields.wants_close
            && plan.method != "CONNECT";
        drop(plan);

        let was_streaming = call.upload.get() == Upload::Streaming;
        let redirect = call.redirect_in(status, head.fields());
        if redirect.is_some() && was_streaming {
            self.socket.end();
        }
        let announced_idle_limit = announced_idle_limit(head.fields());
        let length = if let Framing::Length(length) = framing { Some(length) } else { None };
        let (url, supplier) = (Rc::clone(&self.url), Rc::downgrade(self));
        let mut response =
            ClientResponse::new(head.version, status, head.fields, length, url, supplier, options)?;
        let body = Rc::clone(response.body());
        if switches {
            body.detach();
            body.finish(Ok(None));
            self.stage.replace(Stage::Nothing);
            self.detach(None);
            self.socket.set_timeout(Duration::ZERO);
            self.socket.unshift(std::mem::take(input));
            response.keep_socket(self.socket);
        } else {
            let outlook = Outlook {
                reusable,
                wants_rest_of_request: reusable && status < 300,
                announced_idle_limit,
            };
            let (decoder, until_close) =
                (BodyDecoder::new(framing), framing == Framing::UntilClose);
            self.stage.replace(Stage::Body {
                decoder,
                body: Rc::clone(&body),
                until_close,
                outlook,
            });
        }
        call.deliver(response, redirect.is_some());
        Ok(redirect)
    }

    /// When both the request and the response are complete, the connection is pooled or closed.
    fn release_if_done(&self) {
        let Stage::Answered(outlook) = *self.stage.borrow() else { return };
        let still_writing = self.is_current() && self.call.upload.get() == Upload::Streaming;
        if still_writing && outlook.wants_rest_of_request {
            return;
        }
        self.stage.replace(Stage::Nothing);
        self.detach(still_writing.then(answered_early));
        match self.socket.queued_bytes() {
            0 if outlook.reusable && !still_writing && self.socket.is_writable() => {
                let limit = outlook.announced_idle_limit;
                return self.call.pool.give_back(&self.url, self.socket, limit);
            }
            1.. if outlook.wants_rest_of_request => self.socket.end(),
            _ => self.socket.destroy(),
        }
        self.ignore_the_close();
    }

    /// The call has had its outcome, so a failure of the socket is not one that nobody heard of.
    fn ignore_the_close(&self) {
        self.socket.on_close(|_| {});
    }

    fn detach(&self, upload_error: Option<io::Error>) {
        self.socket.remove_listener::<Self>();
        if self.is_current() {
            self.call.transfer.take();
            self.call.close_upload(upload_error);
        }
    }

    fn is_current(&self) -> bool {
        self.call.is_on(self)
    }

    fn on_end(&self) {
        let ends_body = matches!(*self.stage.borrow(), Stage::Body { until_close: true, .. });
        if !ends_body {
            return self.fail(Malformed::Truncated.into());
        }
        // Nothing but the end itself says that such a body is whole (RFC 9112, 9.8).
        if let Err(error) = self.socket.check_end() {
            return self.fail(error);
        }
        if let Stage::Body { body, .. } = self.stage.replace(Stage::Answered(Outlook::default())) {
            body.detach();
            self.release_if_done();
            body.finish(Ok(None));
        }
    }

    fn fail(&self, error: io::Error) {
        let stage = self.stage.replace(Stage::Nothing);
        self.socket.remove_listener::<Self>();
        self.ignore_the_close();
        self.socket.destroy();
        if self.is_current()
            && self.may_be_stale.get()
            && error.kind() != ErrorKind::TimedOut
            && self.call.plan.borrow().may_retry()
        {
            return self.call.start_transfer(Source::New);
        }
        let error = if self.connected.get() {
            failed(&self.url, matches!(stage, Stage::Body { .. }), error)
        } else {
            #[cfg(feature = "http2")]
            if self.is_current() {
                self.call.pool.http2.forget_http1(&self.url);
            }
            error // It names its step and its host already.
        };
        if self.is_current() {
            self.call.fail(copy_error(&error));
        }
        if let Stage::Body { body, .. } = stage {
            body.detach();
            body.finish(Err(error));
        }
    }
}

/// The `timeout` in a field such as `Keep-Alive: timeout=5, max=100`.
fn announced_idle_limit(fields: &Fields) -> Option<Duration> {
    let parameters = fields.get_all("keep-alive").flat_map(|list| list.split([',', ';']));
    let (_, seconds) = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
    seconds.trim().trim_matches('"').parse().ok().map(Duration::from_secs)
}

impl Supplier for Http1Transfer {
    /// While we are the ones who do not read, the server cannot be blamed for the lack of progress,
    /// and the connection is no reason for the loop to live.
    fn set_flowing(&self, flowing: bool) {
        if flowing {
            self.socket.set_timeout_exactly(self.call.pool.options.progress_timeout);
            self.socket.reref().resume();
        } else {
            self.socket.set_timeout_exactly(Duration::MAX);
            self.socket.unref().pause_until_failure();
        }
    }

    fn unref(&self) {
        self.socket.unref();
    }

    fn abort(&self, error: io::Error) {
        self.socket.abort(error);
    }
}

impl Listener for Http1Transfer {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let limit = self.call.pool.options.progress_timeout;
        match event {
            Event::Connect => {
                self.connected.set(true);
                self.socket.set_timeout_exactly(limit);
            }
            Event::Data(input) => self.read(input).unwrap_or_else(|error| self.fail(error)),
            Event::End => self.on_end(),
            Event::Drain if self.is_current() => self.call.announce_drain(),
            Event::Timeout => self.fail(no_progress(limit)),
            Event::Close(error) => {
                self.fail(error.map_or_else(|| Malformed::Truncated.into(), copy_error))
            }
            _ => {}
        }
    }
}

/// If the loop is dropped midway, listeners that hold their own request or response must go too.
impl Drop for Http1Transfer {
    fn drop(&mut self) {
        self.call.dismantle_if_on(self);
        if let Stage::Body { body, .. } = self.stage.get_mut() {
            body.feed.listeners.clear();
        }
    }
}
