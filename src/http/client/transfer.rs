//! One try at a call, on one connection: reading the response, and what becomes of the connection.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use url::Url;

use super::ClientResponse;
use super::body::Body;
use super::call::{Call, Upload};
use super::pool::origin_of;
use crate::error::explain;
use crate::extend::Scope;
use crate::http::h1::{BodyDecoder, Framing, HeadReader, Malformed, ResponseHead};
use crate::net::Socket;
use crate::stream::{Endpoint, Event, Events, Listener, copy_error};

/// Interim responses count as progress, so without a bound a server could send them for ever.
const MAX_INTERIM_RESPONSES: u8 = 100;

pub(super) struct Transfer {
    call: Rc<Call>,
    url: Rc<Url>,
    socket: Socket,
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
#[derive(Clone, Copy)]
struct Outlook {
    reusable: bool,
    wants_rest_of_request: bool,
}

impl Transfer {
    pub fn attach(call: &Rc<Call>, url: Rc<Url>, socket: Socket, reused: bool) {
        let transfer = Self {
            call: Rc::clone(call),
            url,
            socket,
            may_be_stale: Cell::new(reused),
            connected: Cell::new(reused),
            interim_responses: Cell::new(0),
            stage: RefCell::new(Stage::Head(HeadReader::default())),
        };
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
        socket.add_listener(events, Rc::new(transfer));
    }

    fn read(&self, mut input: &[u8]) -> Result<(), Malformed> {
        self.may_be_stale.set(false);
        let (limits, mut redirect) = (self.call.pool.options.head, None);
        loop {
            // The stage is taken out, because listeners run below and may call back in.
            match self.stage.replace(Stage::Nothing) {
                Stage::Head(mut reader) => {
                    let mut head = ResponseHead::default();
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
                Stage::Answered(_) => return Err(Malformed::Syntax("data after the response")),
                waiting => {
                    self.stage.replace(waiting);
                    break;
                }
            }
        }
        if let Some((status, location)) = redirect {
            self.call.socket.take();
            self.call.follow_redirect(status, &location);
        }
        Ok(())
    }

    /// Returns the status and location of a redirect that is to be followed.
    fn on_head(
        &self,
        head: ResponseHead,
        input: &mut &[u8],
    ) -> Result<Option<(u16, String)>, Malformed> {
        let (call, status, options) = (&self.call, head.status(), &self.call.pool.options);
        let plan = call.plan.borrow();
        let switches = status == 101 && plan.writer.has_field("Upgrade");
        if status < 200 && !switches {
            self.interim_responses.update(|count| count + 1);
            let tolerable = status != 101 && self.interim_responses.get() <= MAX_INTERIM_RESPONSES;
            return if tolerable { Ok(None) } else { Err(Malformed::Syntax("interim response")) };
        }
        let framing = head.framing(&plan.method);
        let reusable = head.keep_alive() && !plan.writer.wants_close() && plan.method != "CONNECT";
        drop(plan);

        let redirect = call.redirect_target(&head).map(|location| (status, location.to_owned()));
        if redirect.is_some() && call.upload.get() == Upload::Streaming {
            call.close_upload(Some(io::Error::other(
                "the server redirected the request before its end",
            )));
            self.socket.end();
        }
        let mut response =
            ClientResponse::new(head, Rc::clone(&self.url), framing, self.socket, options);
        let body = Rc::clone(response.body());
        if switches {
            body.detach();
            body.finish(Ok(None));
            self.stage.replace(Stage::Nothing);
            self.detach(None);
            self.socket.set_timeout(std::time::Duration::ZERO);
            self.socket.unshift(std::mem::take(input));
            response.keep_socket(self.socket);
        } else {
            let outlook = Outlook { reusable, wants_rest_of_request: reusable && status < 300 };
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
    pub fn release_if_done(&self) {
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
                self.call.pool.give_back(&self.url, self.socket)
            }
            1.. if outlook.wants_rest_of_request => self.socket.end(),
            _ => self.socket.destroy(),
        }
    }

    fn detach(&self, upload_error: Option<io::Error>) {
        self.socket.remove_listener::<Self>();
        if self.is_current() {
            self.call.socket.take();
            self.call.close_upload(upload_error);
        }
    }

    /// False once the call has failed, or has moved on to another connection.
    fn is_current(&self) -> bool {
        self.call.socket.get() == Some(self.socket)
    }

    fn on_end(&self) {
        let ends_body = matches!(*self.stage.borrow(), Stage::Body { until_close: true, .. });
        if !ends_body {
            return self.fail(Malformed::Truncated.into());
        }
        if let Stage::Body { body, .. } = self
            .stage
            .replace(Stage::Answered(Outlook { reusable: false, wants_rest_of_request: false }))
        {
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
            && self.call.may_retry()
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

impl Listener for Transfer {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        let limit = self.call.pool.options.progress_timeout;
        match event {
            Event::Connect => {
                self.connected.set(true);
                self.socket.set_timeout_exactly(limit);
            }
            Event::Data(input) => {
                self.read(input).unwrap_or_else(|malformed| self.fail(malformed.into()))
            }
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
