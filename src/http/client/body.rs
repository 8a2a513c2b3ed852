//! A response's body, on its way from the connection to its listeners.
//!
//! What arrives before it is asked for waits here, and the connection is paused, so at most one
//! read ever waits. A small body thus frees its connection at once, whether or not it is read.
//! gzip is undone on the way out, a piece at a time, so that a small input cannot unfold in memory.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read};
use std::rc::Rc;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;

use crate::error::explain;
use crate::extend::has_loop;
use crate::http::Fields;
use crate::net::Socket;
use crate::stream::feed::Feed;
use crate::stream::{Endpoint, copy_error};
use crate::{TimeSlice, set_immediate};

/// The most of an unwanted body that is read to keep its connection. Beyond it, a new one is cheaper.
const MAX_DISCARDED_BYTES: usize = 64 * 1024;
const PIECE_BYTES: usize = 64 * 1024;

pub(super) struct Body {
    pub feed: Feed,
    pub trailers: OnceCell<Fields>,
    /// The connection, until the last byte has come off it.
    socket: Cell<Option<Socket>>,
    flowing: Cell<bool>,
    progress_timeout: Duration,
    waiting: RefCell<Decoder>,
    /// Set once nobody can ask for it any more.
    discarded: Cell<Option<usize>>,
    /// Comes after the bytes that arrived before it.
    error: RefCell<Option<io::Error>>,
    pump_requested: Cell<bool>,
}

enum Decoder {
    Plain(Arrived),
    Gzip(Box<MultiGzDecoder<Arrived>>),
}

/// Bytes that have come off the connection, as a reader that would block until there are more.
#[derive(Default)]
struct Arrived {
    bytes: VecDeque<u8>,
    any_came: bool,
    complete: bool,
}

impl Body {
    pub fn new(socket: Socket, gzip: bool, progress_timeout: Duration) -> Self {
        let arrived = Arrived::default();
        Self {
            feed: Feed::default(),
            trailers: OnceCell::new(),
            socket: Cell::new(Some(socket)),
            flowing: Cell::new(true),
            progress_timeout,
            waiting: RefCell::new(if gzip {
                Decoder::Gzip(Box::new(MultiGzDecoder::new(arrived)))
            } else {
                Decoder::Plain(arrived)
            }),
            discarded: Cell::new(None),
            error: RefCell::new(None),
            pump_requested: Cell::new(false),
        }
    }

    pub fn push(self: &Rc<Self>, piece: &[u8]) {
        if let Some(discarded) = self.discarded.get() {
            self.discarded.set(Some(discarded + piece.len()));
            if discarded + piece.len() > MAX_DISCARDED_BYTES {
                self.socket.take().inspect(Socket::destroy);
            }
        } else if self.feed.is_flowing()
            && !self.feed.has_returned_bytes()
            && matches!(&*self.waiting.borrow(), Decoder::Plain(arrived) if arrived.bytes.is_empty())
        {
            self.deliver(piece);
            self.adjust_flow();
        } else {
            self.waiting.borrow_mut().arrived().add(piece);
            self.pump();
        }
    }

    /// Lets go of the connection, leaving it flowing.
    pub fn detach(&self) {
        self.set_flowing(true);
        self.socket.take();
    }

    /// No more will arrive: the body is complete, with these trailers, or has failed.
    pub fn finish(self: &Rc<Self>, outcome: io::Result<Option<Fields>>) {
        match outcome {
            Ok(trailers) => {
                self.waiting.borrow_mut().arrived().complete = true;
                trailers.map(|trailers| self.trailers.set(trailers));
            }
            Err(error) => _ = self.error.borrow_mut().get_or_insert(error),
        }
        self.pump();
    }

    pub fn abort(self: &Rc<Self>, error: io::Error) {
        if self.feed.fail(copy_error(&error)) {
            self.socket.take().inspect(|socket| socket.abort(error));
            self.request_pump();
        }
    }

    /// Called when the last `ClientResponse` is dropped.
    pub fn discard_unless_asked_for(&self) {
        if !self.feed.is_asked_for() {
            self.discarded.set(Some(0));
            // Nobody is waiting for these bytes, so the loop need not either.
            self.adjust_flow();
            self.socket.get().inspect(|socket| _ = socket.unref());
        }
    }

    /// Called after a change that may let waiting bytes, or the end, through.
    pub fn wake(self: &Rc<Self>) {
        if self.socket.get().is_none()
            || self.feed.has_returned_bytes()
            || !self.waiting.borrow_mut().arrived().bytes.is_empty()
        {
            self.request_pump();
        }
        self.adjust_flow();
    }

    pub fn adjust_flow(&self) {
        let keeping_up = self.feed.is_flowing() && !self.pump_requested.get();
        self.set_flowing(keeping_up || self.discarded.get().is_some());
    }

    /// While we are the ones who do not read, the server cannot be blamed for the lack of progress,
    /// and the connection is no reason for the loop to live.
    fn set_flowing(&self, flowing: bool) {
        if let Some(socket) = self.socket.get()
            && self.flowing.replace(flowing) != flowing
        {
            socket.set_timeout_exactly(if flowing { self.progress_timeout } else { Duration::MAX });
            if flowing { socket.reref().resume() } else { socket.unref().pause_until_failure() }
        }
    }

    fn request_pump(self: &Rc<Self>) {
        if has_loop() && !self.pump_requested.replace(true) {
            let body = Rc::clone(self);
            set_immediate(move || {
                body.pump_requested.set(false);
                body.pump();
            });
        }
    }

    /// Delivers what waits, for as long as it is wanted, and then the end if that has come.
    fn pump(self: &Rc<Self>) {
        let (mut slice, mut piece) = (TimeSlice::new(), Vec::new());
        while self.feed.is_flowing() {
            if self.feed.has_returned_bytes() {
                self.check(self.feed.deliver_returned());
                continue;
            }
            let read = self.waiting.borrow_mut().read_piece(&mut piece);
            match read {
                Ok(0) => _ = self.feed.end(),
                Ok(count) => self.deliver(&piece[..count]),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    self.abort(explain("the gzip body is damaged or cut short", error))
                }
                Err(_) => match self.error.take() {
                    Some(error) => _ = self.feed.fail(error),
                    None => break,
                },
            }
            if slice.is_spent() {
                self.request_pump();
                break;
            }
        }
        self.feed.announce_failure();
        self.adjust_flow();
    }

    fn deliver(self: &Rc<Self>, piece: &[u8]) {
        self.check(self.feed.deliver(piece));
    }

    fn check(self: &Rc<Self>, listeners_finished: bool) {
        if !listeners_finished {
            self.abort(io::Error::other("a listener panicked"));
        }
    }
}

impl Decoder {
    fn arrived(&mut self) -> &mut Arrived {
        match self {
            Self::Plain(arrived) => arrived,
            Self::Gzip(decoder) => decoder.get_mut(),
        }
    }

    fn read_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Self::Plain(arrived) => {
                piece.resize(arrived.bytes.len().min(PIECE_BYTES), 0);
                arrived.read(piece)
            }
            // No bytes at all are an empty body, whatever it claims to be.
            Self::Gzip(decoder) if decoder.get_ref().complete && !decoder.get_ref().any_came => {
                Ok(0)
            }
            Self::Gzip(decoder) => {
                piece.resize(PIECE_BYTES, 0);
                decoder.read(piece)
            }
        }
    }
}

impl Arrived {
    fn add(&mut self, piece: &[u8]) {
        self.any_came |= !piece.is_empty();
        self.bytes.extend(piece);
    }
}

impl Read for Arrived {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.bytes.read(buffer)
    }
}

impl BufRead for Arrived {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.is_empty() && !self.complete {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.bytes.fill_buf()
        }
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
    }
}
