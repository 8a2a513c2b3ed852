//! Compressing a response as it is written.
//!
//! Compressing a megabyte takes tens of milliseconds, so the handler's writes are only queued here.
//! The connection works the queue off a slice at a time, while the wire has room. Whenever the queue
//! has emptied, the encoder is flushed, so nothing that was written waits for what comes next.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::rc::Rc;

use bytes::Bytes;

use super::Response;
use super::exchange::Exchange;
use super::outgoing::Stage;
use crate::http::message::Piece;
use crate::http::message::negotiation::accepted_codings;
use crate::http::message::reply::Reply;
use crate::http::message::syntax::list;
use crate::stream::budget::{Backlog, memory};
use crate::{TimeSlice, set_immediate};

/// The quickest first.
const CODINGS: &[&str] = &[
    #[cfg(feature = "zstd")]
    "zstd",
    #[cfg(feature = "brotli")]
    "br",
    "gzip",
];

/// A smaller body fits one packet anyway.
const MIN_BODY_BYTES: u64 = 1024;

/// Under a millisecond of work.
const SLICE_BYTES: usize = 32 * 1024;

/// With this much queued, `write` returns false.
const HIGH_WATER_MARK: usize = 64 * 1024;

/// The size of brotli's and zstd's window, as a power of two, and about what an encoder then takes.
#[cfg(any(feature = "brotli", feature = "zstd"))]
const WINDOW_BITS: u32 = 17;
const ENCODER_BYTES: usize = 1024 * 1024;

impl Response {
    /// Compresses the body with the best coding that the client accepts: gzip, or with their features
    /// brotli or zstd. Call it before the first write. What is written in one turn is sent by the next,
    /// so an event stream is not held up.
    /// *(feature `compression`)*
    ///
    /// It does nothing for a body under 1 KiB, a part of one, one that is encoded already or marked
    /// `no-transform`, or a type that is not text. Nor does it while half of the loop's memory budget
    /// is in use. Do not compress a page that shows both a secret and a stranger's text, since its
    /// size would give the secret away.
    pub fn compress(&self) -> &Self {
        self.0.change_head(|reply| {
            reply.wants_compression = true;
            Ok(())
        });
        self
    }
}

pub(super) struct Compressor {
    /// `None` once it has been finished.
    encoder: Option<Box<dyn Encoder>>,
    queue: VecDeque<Bytes>,
    queued_bytes: usize,
    /// The queue's chunks are freed only when the last slice of each has gone.
    held_bytes: usize,
    backlog: Backlog,
    has_next_turn: bool,
}

impl Compressor {
    pub fn is_busy(&self) -> bool {
        self.queued_bytes > 0
    }

    /// Compresses one slice. Returns the output, and whether it is the last.
    fn step(&mut self, input_has_ended: bool) -> io::Result<(Vec<u8>, bool)> {
        let mut encoder = self.encoder.take().expect("no step follows the last");
        if let Some(chunk) = self.queue.front_mut() {
            let slice = chunk.split_to(chunk.len().min(SLICE_BYTES));
            self.queue.pop_front_if(|chunk| chunk.is_empty());
            self.queued_bytes -= slice.len();
            encoder.write_all(&slice)?;
        }
        if !self.is_busy() {
            self.held_bytes = 0;
            if input_has_ended {
                return Ok((encoder.finish()?, true));
            }
            encoder.flush()?;
        }
        Ok((std::mem::take(self.encoder.insert(encoder).output()), false))
    }
}

impl Exchange {
    /// [`send`](Self::send) for a response that the handler wants compressed.
    pub(super) fn send_compressed(&self, piece: Piece<'_>, last: bool) -> bool {
        let outgoing = &self.outgoing;
        if !outgoing.has_started() {
            let had_length = outgoing.reply.borrow().announced_length.is_some();
            let Some(mut encoder) = self.choose_encoder() else { return self.send(piece, last) };
            // A small body is done at once, so that its head can say how long it is.
            if last && piece.len() <= SLICE_BYTES {
                let whole = encoder.write_all(&piece).and_then(|()| encoder.finish());
                let Ok(whole) = whole.map_err(|error| self.fail_internally(error)) else {
                    return false;
                };
                // One that had no length has trailers, or was meant to be chunked.
                outgoing.reply.borrow_mut().announced_length =
                    had_length.then_some(whole.len() as u64);
                return self.send(Piece::Lent(&whole), true);
            }
            self.send(Piece::Lent(&[]), false);
            outgoing.compressor.replace(Some(Box::new(Compressor {
                encoder: Some(encoder),
                queue: VecDeque::new(),
                queued_bytes: 0,
                held_bytes: 0,
                backlog: Backlog::new(self.socket),
                has_next_turn: false,
            })));
        }

        let mut compressor = outgoing.compressor.borrow_mut();
        let Some(compressor) = compressor.as_mut() else { return self.send(piece, last) };
        compressor.queued_bytes += piece.len();
        compressor.held_bytes += piece.len();
        compressor.queue.extend(Some(piece.into_shared()).filter(|bytes| !bytes.is_empty()));
        compressor.backlog.set_and_enforce(ENCODER_BYTES + compressor.held_bytes);
        if last {
            outgoing.stage.set(Stage::Finishing);
        }
        self.wake();
        compressor.queued_bytes < HIGH_WATER_MARK && !outgoing.wire_is_full.get()
    }

    /// Works off the queue until the wire is full or the exchange has had its share of the turn.
    pub(super) fn compress_queued(self: &Rc<Self>) {
        let (outgoing, mut slice) = (&self.outgoing, TimeSlice::new());
        let Some(mut compressor) = outgoing.compressor.take() else { return };
        let has_work = |compressor: &Compressor| match outgoing.stage.get() {
            _ if outgoing.wire_is_full.get() => false,
            stage => stage == Stage::Finishing || (stage == Stage::Open && compressor.is_busy()),
        };
        while has_work(&compressor) && !slice.is_spent() {
            match compressor.step(outgoing.stage.get() == Stage::Finishing) {
                Ok((output, last)) => _ = self.send(Piece::Shared(output.into()), last),
                Err(error) => {
                    outgoing.stage.set(Stage::Open); // Only an open response can fail.
                    self.fail_internally(error);
                }
            }
        }
        if !matches!(outgoing.stage.get(), Stage::Open | Stage::Finishing) {
            return;
        }
        compressor.backlog.set(ENCODER_BYTES + compressor.held_bytes);
        // A full wire wakes the exchange when it has room. Otherwise nothing would.
        let is_needed =
            has_work(&compressor) || (outgoing.owes_drain.get() && !outgoing.wire_is_full.get());
        if is_needed && !std::mem::replace(&mut compressor.has_next_turn, true) {
            let exchange = Rc::clone(self);
            set_immediate(move || {
                if let Some(compressor) = &mut *exchange.outgoing.compressor.borrow_mut() {
                    compressor.has_next_turn = false;
                    exchange.wake();
                }
            });
        }
        outgoing.compressor.replace(Some(compressor));
    }

    /// Decides whether to compress, and makes the head say so. A head without a body must describe the
    /// one that `GET` would bring (RFC 9110, 8.6 and 15.4.5).
    fn choose_encoder(&self) -> Option<Box<dyn Encoder>> {
        let reply = &mut *self.outgoing.reply.borrow_mut();
        if self.head.is_connect || !is_compressible(reply) {
            return None;
        }
        let set = |reply: &mut Reply, name, value: &[u8]| {
            reply.fields.set(name, value).expect("it is a valid field")
        };
        if !reply.fields.has_member("Vary", "Accept-Encoding") {
            set(reply, "Vary", b"Accept-Encoding");
        }
        let coding = *accepted_codings(self.head.fields(), CODINGS).first()?;
        // A strong tag promises the same bytes, and ranges would be of the bytes before compression.
        let strong_tag = reply.fields.get("ETag").filter(|tag| tag.starts_with(b"\""));
        let weak_tag = strong_tag.map(|strong| [b"W/", strong].concat());
        let mut encoder = None;
        if reply.status() == 304 {
            // Only the tag that the client holds tells whether its copy was compressed.
            let held = self.head.fields().get_all("If-None-Match");
            held.flat_map(|tags| list(tags.as_bytes()))
                .find(|tag| Some(*tag) == weak_tag.as_deref())?;
        } else {
            let memory = memory();
            if memory.backlogs + memory.bodies > memory.budget / 2 {
                return None;
            }
            if reply.carries_body {
                encoder = Some(new_encoder(coding)?);
            }
            set(reply, "Content-Encoding", coding.as_bytes());
        }
        if let Some(tag) = weak_tag {
            set(reply, "ETag", &tag);
        }
        reply.fields.remove("Accept-Ranges");
        reply.announced_length = None;
        encoder
    }
}

fn is_compressible(reply: &Reply) -> bool {
    let fields = &reply.fields;
    let media_type = String::from_utf8_lossy(fields.get("Content-Type").unwrap_or(b"text/plain"));
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_text = essence.starts_with("text/")
        || ["json", "xml", "javascript", "wasm", "yaml", "toml"]
            .iter()
            .any(|it| essence.ends_with(it));
    is_text
        && reply.announced_length.is_none_or(|length| length >= MIN_BODY_BYTES)
        && !matches!(reply.status(), 204 | 206)
        && fields.get("Content-Encoding").is_none()
        && !fields.has_member("Cache-Control", "no-transform")
}

/// What the libraries' encoders have in common, each writing to a `Vec`.
trait Encoder: Write {
    fn output(&mut self) -> &mut Vec<u8>;

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>>;
}

/// The levels are the usual ones for pages that are made on the spot.
fn new_encoder(coding: &str) -> Option<Box<dyn Encoder>> {
    Some(match coding {
        #[cfg(feature = "zstd")]
        "zstd" => {
            let mut encoder = zstd::Encoder::new(Vec::new(), 2).ok()?;
            encoder.window_log(WINDOW_BITS).ok()?;
            Box::new(encoder)
        }
        #[cfg(feature = "brotli")]
        "br" => Box::new(brotli::CompressorWriter::new(Vec::new(), 4096, 3, WINDOW_BITS)),
        _ => Box::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(4))),
    })
}

impl Encoder for flate2::write::GzEncoder<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        Self::finish(*self)
    }
}

#[cfg(feature = "brotli")]
impl Encoder for brotli::CompressorWriter<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        Self::finish(*self)
    }
}

#[cfg(feature = "zstd")]
impl Encoder for zstd::Encoder<'static, Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        Self::finish(*self)
    }
}
