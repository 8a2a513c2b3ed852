//! One try at a call, on one HTTP/1 connection: writing the request, reading the response, and what
//! becomes of the connection.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::{Rc, Weak};
use std::time::Duration;

use url::{Position, Url};

use super::body::{Body, Supplier};
use super::call::{Call, Upload, misused};
use super::codings::ACCEPT_ENCODING;
use super::plan::{Plan, Redirect};
use super::route::Route;
use super::urls::{authority_of, origin_of};
use super::{ClientOptions, ClientResponse, USER_AGENT};
use crate::error::explain;
use crate::extend::Scope;
use crate::http::Fields;
use crate::http::h1::{BodyDecoder, Framing, HeadReader, Malformed, Misuse, ResponseHead};
use crate::net::Socket;
use crate::stream::reading::Readable;
use crate::stream::{Endpoint, Event, Events, Listener, Sink, copy_error};

/// Interim responses count as progress, so without a bound a server could send them for ever.
const MAX_INTERIM_RESPONSES: u8 = 100;

pub(super) struct Transfer {
    call: Rc<Call>,
    url: Rc<Url>,
    socket: Socket,
    may_pool: bool,
    /// The connection has been used before and has said nothing since, so a failure may only mean
    /// that the server had just closed it.
    may_be_stale: Cell<bool>,
    connected: Cell<bool>,
    interim_responses: Cell<u8>,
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
impl Transfer {
    /// Sends the head, and the body too if that is whole. The connection owns the transfer.
    pub fn start(call: &Rc<Call>, may_reuse: bool) -> io::Result<Weak<Self>> {
        let (pool, mut plan) = (&call.pool, call.plan.borrow_mut());
        let (url, may_retry) = (Rc::clone(&plan.url), plan.may_retry());
        let (route, may_pool) = match Route::to(&url, &pool.options)? {
            // A proxy that forwards does not pass an upgrade on. The tunnel that it takes instead is
            // kept apart from the pool, where it would be mistaken for a connection to the proxy.
            Route::Forwarded(proxy) if plan.writer.has_field("Upgrade") => {
                (Route::Tunnel(proxy), false)
            }
            route => (route, true),
        };
        begin_message(&mut plan, route, &pool.options).map_err(misused)?;
        let whole = match plan.whole_body.clone() {
            Some(body) => Some((plan.writer.frame(body.len(), true).map_err(misused)?, body)),
            None => None,
        };

        let reused = if may_reuse && may_pool { pool.take(&url, may_retry) } else { None };
        let socket = reused.unwrap_or_else(|| route.connect(&url, &pool.options));
        call.scope.adopt(socket.0);
        if let Some((frame, body)) = whole {
            frame.write_shared_to(socket, body);
        }
        let reused = reused.is_some();
        let transfer = Rc::new(Self {
            call: Rc::clone(call),
            url,
            socket,
            may_pool,
            may_be_stale: Cell::new(reused),
            connected: Cell::new(reused),
            interim_responses: Cell::new(0),
            stage: RefCell::new(Stage::Head(HeadReader::default())),
        });
        let limit = call.pool.options.progress_timeout;
        if reused {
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
        Ok(Rc::downgrade(&transfer))
    }

    /// Sends a piece of a streamed body. Returns whether there is room for more.
    pub fn write(&self, piece: &[u8], last: bool) -> bool {
        let mut plan = self.call.plan.borrow_mut();
        let sent = plan.writer.frame(piece.len(), last).map(|it| it.write_to(self.socket, piece));
        drop(plan);
        let has_room =
            sent.map_err(|misuse| self.call.fail_to_send(misused(misuse))).unwrap_or(false);
        if last {
            let call = Rc::clone(&self.call);
            self.socket.on_flushed(move || call.close_upload(None));
            self.release_if_done();
        }
        has_room
    }

    pub fn has_room(&self) -> bool {
        self.socket.has_room()
    }
}

fn begin_message(plan: &mut Plan, route: Route<'_>, options: &ClientOptions) -> Result<(), Misuse> {
    let Plan { method, url, writer, whole_body, .. } = plan;
    // A part of a compressed stream cannot be unfolded.
    let decodes = options.decompress && !writer.has_field("Range");
    let (start, credentials) = match route {
        Route::Direct => (Position::BeforePath, None),
        Route::Forwarded(proxy) => (Position::BeforeScheme, proxy.credentials.as_deref()),
        Route::Tunnel(_) => {
            writer.remove_field("Proxy-Authorization"); // The server would get it.
            (Position::BeforePath, None)
        }
    };
    let defaults = [
        ("Host", authority_of(url)),
        ("User-Agent", USER_AGENT),
        ("Accept", "*/*"),
        ("Accept-Encoding", if decodes { ACCEPT_ENCODING } else { "identity" }),
        ("Proxy-Authorization", credentials.unwrap_or_default()),
    ];
    let defaults = &defaults[..defaults.len() - usize::from(credentials.is_none())];
    let length = whole_body.as_ref().map(|body| body.len() as u64);
    writer.begin(method, &url[start..Position::AfterQuery], defaults, length)
}

/// # The response
impl Transfer {
    /// The response's body, while it is arriving.
    pub fn body(&self) -> Option<Rc<Body>> {
        if let Stage::Body { body, .. } = &*self.stage.borrow() {
            Some(Rc::clone(body))
        } else {
            None
        }
    }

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
        let switches = status == 101 && plan.writer.has_field("Upgrade");
        if status < 200 && !switches {
            self.interim_responses.update(|count| count + 1);
            let tolerable = status != 101 && self.interim_responses.get() <= MAX_INTERIM_RESPONSES;
            return if tolerable {
                Ok(None)
            } else {
                Err(Malformed::Syntax("interim response").into())
            };
        }
        let framing = head.framing(&plan.method);
        let reusable = self.may_pool
            && head.keep_alive()
            && !plan.writer.wants_close()
            && plan.method != "CONNECT";
        drop(plan);

        let redirect = Redirect::of(status, head.fields()).filter(|_| options.max_redirects > 0);
        if redirect.is_some() && call.upload.get() == Upload::Streaming {
            call.close_upload(Some(io::Error::other(
                "the server redirected the request before its end",
            )));
            self.socket.end();
        }
        let announced_idle_limit = announced_idle_limit(head.fields());
        let length = if let Framing::Length(length) = framing { Some(length) } else { None };
        let (url, supplier) = (Rc::clone(&self.url), Rc::downgrade(self));
        let mut response =
            ClientResponse::new(status, head.fields, length, url, supplier, options)?;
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
        match redirect {
            Some(_) => drop(response), // Which discards its body.
            // In a scope, so that whoever awaits the response can ask for the body before it arrives.
            None => _ = Scope::capture().call("response", || call.answer(Ok(response))),
        }
        body.adjust_flow();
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
        self.detach(
            still_writing.then(|| io::Error::other("the server answered before the request's end")),
        );
        match self.socket.queued_bytes() {
            0 if outlook.reusable && !still_writing && self.socket.is_writable() => {
                self.call.pool.give_back(&self.url, self.socket, outlook.announced_idle_limit)
            }
            1.. if outlook.wants_rest_of_request => self.socket.end(),
            _ => self.socket.destroy(),
        }
    }

    fn detach(&self, upload_error: Option<io::Error>) {
        self.socket.remove_listener::<Self>();
        if self.is_current() {
            self.call.transfer.take();
            self.call.close_upload(upload_error);
        }
    }

    /// False once the call has failed, or has moved on to another connection.
    fn is_current(&self) -> bool {
        std::ptr::eq(self.call.transfer.borrow().as_ptr(), self)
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
        self.socket.destroy();
        if self.is_current()
            && self.may_be_stale.get()
            && error.kind() != ErrorKind::TimedOut
            && self.call.plan.borrow().may_retry()
        {
            return self.call.start_transfer(false);
        }
        let origin = origin_of(&self.url);
        let error = match &stage {
            _ if !self.connected.get() => error, // It names its step and its host already.
            Stage::Body { .. } => {
                explain(format_args!("cannot read the body from {origin}"), error)
            }
            _ => explain(format_args!("cannot get a response from {origin}"), error),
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

impl Supplier for Transfer {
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

impl Listener for Transfer {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let limit = self.call.pool.options.progress_timeout;
        match event {
            Event::Connect => {
                self.connected.set(true);
                self.socket.set_timeout_exactly(limit);
            }
            Event::Data(input) => self.read(input).unwrap_or_else(|error| self.fail(error)),
            Event::End => self.on_end(),
            Event::Drain if self.is_current() && !self.call.listeners.emit(Event::Drain) => {
                self.call.fail(io::Error::other("a listener panicked"));
            }
            Event::Timeout => self.fail(io::Error::new(
                ErrorKind::TimedOut,
                format!("there was no progress for {limit:?}"),
            )),
            Event::Close(error) => {
                self.fail(error.map_or_else(|| Malformed::Truncated.into(), copy_error))
            }
            _ => {}
        }
    }
}

/// If the loop is dropped midway, listeners that hold their own request or response must go too.
impl Drop for Transfer {
    fn drop(&mut self) {
        if self.is_current() {
            self.call.listeners.clear();
        }
        if let Stage::Body { body, .. } = self.stage.get_mut() {
            body.feed.listeners.clear();
        }
    }
}
