//! One request from start to finish, through any redirects and one retry.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use bytes::Bytes;
use url::{Position, Url};

use super::ClientResponse;
use super::pool::{Pool, origin_of};
use super::transfer::Transfer;
use crate::error::explain;
use crate::extend::{Scope, has_loop};
use crate::http::h1::{Misuse, RequestWriter, ResponseHead};
use crate::net::Socket;
use crate::stream::listeners::Listeners;
use crate::stream::{Endpoint, Event, Events, Sink, copy_error};
use crate::{Resolver, queue_microtask};

const USER_AGENT: &str = concat!("tidewheel/", env!("CARGO_PKG_VERSION"));

/// Fields that describe a body, and go when a redirect drops it.
const BODY_FIELDS: [&str; 6] = [
    "Content-Length",
    "Transfer-Encoding",
    "Content-Type",
    "Content-Encoding",
    "Content-Language",
    "Content-Location",
];

/// Fields that were meant for one origin alone.
const PRIVATE_FIELDS: [&str; 4] = ["Authorization", "Proxy-Authorization", "Cookie", "Host"];

pub(super) struct Call {
    scope: Scope,
    pub pool: Rc<Pool>,
    pub plan: RefCell<Plan>,
    pub upload: Cell<Upload>,
    /// Why the upload was given up, if it was.
    pub upload_error: RefCell<Option<io::Error>>,
    /// Those who write the body, such as a pipe.
    pub listeners: Listeners,
    /// The connection of the current transfer.
    pub socket: Cell<Option<Socket>>,
    resolver: Cell<Option<Resolver<io::Result<ClientResponse>>>>,
}

/// What to send, as redirects have left it.
pub(super) struct Plan {
    pub method: String,
    pub url: Rc<Url>,
    pub writer: RequestWriter,
    /// The body, if it was given whole and so can be sent again.
    whole_body: Option<Bytes>,
    redirects: usize,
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

pub(super) fn parse_url(text: &str, base: Option<&Url>) -> io::Result<Url> {
    let invalid = |reason: &dyn std::fmt::Display| {
        io::Error::new(ErrorKind::InvalidInput, format!("cannot fetch {text:?}: {reason}"))
    };
    match Url::options().base_url(base).parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            // The URL is left out, to keep the password out of logs.
            Err(io::Error::new(
                ErrorKind::InvalidInput,
                "a URL cannot hold credentials: set the Authorization header",
            ))
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(invalid(&"a URL must begin with http:// or https://"))
        }
        Err(error) => Err(invalid(&error)),
    }
}

impl Call {
    #[track_caller]
    pub fn new(
        pool: Rc<Pool>,
        method: &str,
        url: Url,
        resolver: Resolver<io::Result<ClientResponse>>,
    ) -> Rc<Self> {
        let plan = Plan {
            method: method.to_owned(),
            url: Rc::new(url),
            writer: RequestWriter::default(),
            whole_body: None,
            redirects: 0,
        };
        Rc::new(Self {
            scope: Scope::capture(),
            pool,
            plan: RefCell::new(plan),
            upload: Cell::new(Upload::NotBegun),
            upload_error: RefCell::new(None),
            listeners: Listeners::default(),
            socket: Cell::new(None),
            resolver: Cell::new(Some(resolver)),
        })
    }

    /// Sends a piece of the body, and before the first, the head. Returns whether there is room for more.
    pub fn send(self: &Rc<Self>, piece: &[u8], last: bool) -> bool {
        match (self.upload.get(), last) {
            (Upload::NotBegun, true) => self.send_whole(Bytes::copy_from_slice(piece)),
            (Upload::NotBegun | Upload::Streaming, _) => {
                if self.upload.replace(if last { Upload::Ended } else { Upload::Streaming })
                    == Upload::NotBegun
                {
                    self.start_transfer(true);
                }
                let Some(socket) = self.socket.get() else { return false };
                let sent = self
                    .plan
                    .borrow_mut()
                    .writer
                    .frame(piece.len(), last)
                    .map(|frame| frame.write_to(socket, piece));
                let has_room = sent.map_err(|misuse| self.fail_for(misuse)).unwrap_or(false);
                if last {
                    let call = Rc::clone(self);
                    socket.on_flushed(move || call.close_upload(None));
                    socket.listener::<Transfer>().inspect(|transfer| transfer.release_if_done());
                }
                return has_room;
            }
            (Upload::Ended | Upload::Closing | Upload::Over, _) => {}
        }
        false
    }

    pub fn send_whole(self: &Rc<Self>, body: Bytes) {
        self.upload.set(Upload::Ended);
        self.plan.borrow_mut().whole_body = Some(body);
        self.start_transfer(true);
        self.close_upload(None); // The body is ours now, however often it has to be sent.
    }

    /// Whether sending it twice would do no harm (RFC 9110, 9.2.2), and is possible.
    pub fn may_retry(&self) -> bool {
        let plan = self.plan.borrow();
        plan.whole_body.is_some()
            && matches!(&*plan.method, "GET" | "HEAD" | "OPTIONS" | "TRACE" | "PUT" | "DELETE")
    }

    pub fn start_transfer(self: &Rc<Self>, may_reuse: bool) {
        self.scope.enter(|| self.send_head(may_reuse));
    }

    fn send_head(self: &Rc<Self>, may_reuse: bool) {
        let (check, mut borrowed) = (!self.may_retry(), self.plan.borrow_mut());
        let Plan { method, url, writer, whole_body, .. } = &mut *borrowed;
        // A part of a gzip stream cannot be unfolded.
        let encoding = if self.pool.options.decompress && !writer.has_field("Range") {
            "gzip"
        } else {
            "identity"
        };
        let host = &url[Position::BeforeHost..Position::BeforePath];
        let defaults = [
            ("Host", host),
            ("User-Agent", USER_AGENT),
            ("Accept", "*/*"),
            ("Accept-Encoding", encoding),
        ];
        let length = whole_body.as_ref().map(|body| body.len() as u64);

        let started = writer
            .begin(method, &url[Position::BeforePath..Position::AfterQuery], &defaults, length)
            .and_then(|()| {
                let whole = whole_body
                    .clone()
                    .map(|body| writer.frame(body.len(), true).map(|frame| (frame, body)))
                    .transpose()?;
                let reused = if may_reuse { self.pool.take(url, check) } else { None };
                let socket = reused.unwrap_or_else(|| self.pool.connect(url));
                self.scope.adopt(socket.0);
                if let Some((frame, body)) = whole {
                    frame.write_shared_to(socket, body);
                }
                self.socket.set(Some(socket));
                Transfer::attach(self, Rc::clone(url), socket, reused.is_some());
                Ok(())
            });
        drop(borrowed);
        started.unwrap_or_else(|misuse| self.fail_for(misuse));
    }

    /// Where `head` sends the request next, if it is a redirect that is to be followed.
    pub fn redirect_target<'a>(&self, head: &'a ResponseHead) -> Option<&'a str> {
        let follow = matches!(head.status(), 301 | 302 | 303 | 307 | 308)
            && self.pool.options.max_redirects > 0;
        follow.then(|| head.fields().get("location"))?
    }

    pub fn follow_redirect(self: &Rc<Self>, status: u16, location: &str) {
        let redirected =
            self.plan.borrow_mut().redirect(status, location, self.pool.options.max_redirects);
        match redirected {
            Ok(()) => self.start_transfer(true),
            Err(error) => self.fail(error),
        }
    }

    pub fn answer(&self, response: io::Result<ClientResponse>) {
        if let Some(resolver) = self.resolver.take() {
            resolver.resolve(response);
        }
    }

    /// Ends the call, wherever it has got to.
    pub fn fail(self: &Rc<Self>, error: io::Error) {
        self.close_upload(Some(copy_error(&error)));
        self.socket.take().inspect(|socket| socket.abort(copy_error(&error)));
        self.answer(Err(error));
    }

    pub fn fail_for(self: &Rc<Self>, misuse: Misuse) {
        let url = Rc::clone(&self.plan.borrow().url);
        let error = io::Error::new(ErrorKind::InvalidInput, misuse);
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
        self.scope.enter(|| queue_microtask(tell));
    }

    pub fn has_room(&self) -> bool {
        self.socket.get().is_none_or(|socket| socket.has_room())
    }

    pub fn upload_is_over(&self) -> bool {
        matches!(self.upload.get(), Upload::Closing | Upload::Over)
    }
}

impl Plan {
    fn redirect(&mut self, status: u16, location: &str, max_redirects: usize) -> io::Result<()> {
        let refuse = |reason: &dyn std::fmt::Display| {
            io::Error::other(format!(
                "cannot follow the redirect from {}: {reason}",
                origin_of(&self.url)
            ))
        };
        if self.redirects == max_redirects {
            return Err(refuse(&format_args!("there have been {max_redirects} already")));
        }
        let next = parse_url(location, Some(&self.url)).map_err(|error| refuse(&error))?;
        if (status == 303 && self.method != "HEAD") || (status < 303 && self.method == "POST") {
            (self.method, self.whole_body) = ("GET".to_owned(), Some(Bytes::new()));
            BODY_FIELDS.iter().for_each(|name| self.writer.remove_field(name));
        } else if self.whole_body.is_none() {
            return Err(refuse(&"a streamed body cannot be sent again"));
        }
        if origin_of(&next) != origin_of(&self.url) {
            PRIVATE_FIELDS.iter().for_each(|name| self.writer.remove_field(name));
        }
        (self.url, self.redirects) = (Rc::new(next), self.redirects + 1);
        Ok(())
    }
}
