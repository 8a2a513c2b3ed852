//! Sending a file's bytes, no faster than the client takes them.
//!
//! A large file goes a piece at a time. Where the connection carries bytes unchanged, the kernel
//! takes a piece straight from the page cache. Otherwise it is read and written like any other body.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::disk;
use super::open_file::{Contents, LargeFile};
use crate::http::Response;
use crate::http::message::request_head::Version;
use crate::http::server::exchange::Exchange;
use crate::stream::Sink;
use crate::{promise, set_immediate, spawn};

/// How much is read at once, and so about what a slow client can make us hold.
const COPIED_BYTES: u64 = 64 * 1024;

/// The most that one response sends before the others get a turn.
const BYTES_PER_TURN: u64 = 1024 * 1024;

pub(super) type Body = SmallVec<[Part; 1]>;

pub(super) enum Part {
    Text(String),
    File(Range<u64>),
}

impl Part {
    pub fn len(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::File(range) => range.end - range.start,
        }
    }
}

pub(super) fn send(res: Response, contents: &Contents, body: Body) {
    match contents {
        Contents::Small(bytes) => {
            for (index, part) in body.iter().enumerate() {
                let piece = match part {
                    Part::Text(text) => text.as_bytes(),
                    Part::File(range) => &bytes[range.start as usize..range.end as usize],
                };
                if index + 1 == body.len() { res.end(piece) } else { _ = res.write(piece) }
            }
        }
        Contents::Large(source) => {
            res.flush_headers(); // Only then is it settled how the body is framed.
            let (source, goes_directly) = (Arc::clone(source), res.0.can_send_directly());
            let mut sender = Sender { res, source, goes_directly, sent_this_turn: 0 };
            spawn(async move {
                // A response that is over has lost its client, or has been ended by the program.
                if let Err(error) = sender.send(body).await
                    && !sender.res.is_finished()
                {
                    sender.res.fail(error);
                }
            });
        }
    }
}

struct Sender {
    res: Response,
    source: Arc<LargeFile>,
    goes_directly: bool,
    sent_this_turn: u64,
}

impl Sender {
    async fn send(&mut self, body: Body) -> io::Result<()> {
        for part in body {
            match part {
                Part::Text(text) => _ = self.res.write(text),
                Part::File(range) => self.send_range(range).await?,
            }
        }
        self.res.end("");
        Ok(())
    }

    async fn send_range(&mut self, mut range: Range<u64>) -> io::Result<()> {
        while !range.is_empty() {
            self.wait_for_room().await?;
            let most = if self.goes_directly { BYTES_PER_TURN } else { COPIED_BYTES };
            let piece = range.start..range.end.min(range.start + most);
            let count = match self.goes_directly {
                true => self.send_directly(piece).await?,
                false => self.copy(piece).await?,
            };
            range.start += count;
            self.sent_this_turn += count;
        }
        Ok(())
    }

    async fn wait_for_room(&mut self) -> io::Result<()> {
        if !self.res.has_room() {
            self.res.drained().await?;
            self.sent_this_turn = 0;
        } else if self.sent_this_turn >= BYTES_PER_TURN {
            let (next_turn, resolver) = promise();
            set_immediate(move || resolver.resolve(()));
            next_turn.await;
            self.sent_this_turn = 0;
        }
        if self.res.is_finished() { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    async fn copy(&mut self, piece: Range<u64>) -> io::Result<u64> {
        let (source, length) = (Arc::clone(&self.source), piece.end - piece.start);
        let bytes = disk::run(move |wait| {
            let mut bytes = vec![0; length as usize];
            disk::read(&source.file, &mut bytes, piece.start, wait)?;
            source.check_unchanged(wait).map(|()| bytes)
        });
        self.res.write_shared(bytes.await?);
        Ok(length)
    }

    async fn send_directly(&mut self, piece: Range<u64>) -> io::Result<u64> {
        let (source, to_warm) = (Arc::clone(&self.source), piece.clone());
        disk::run(move |wait| {
            disk::warm(&source.file, to_warm.clone(), wait)?;
            source.check_unchanged(wait)
        })
        .await?;
        match self.res.0.send_directly(&self.source.file, piece) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.goes_directly = false;
                Ok(0)
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(disk::changed()),
            count => count,
        }
    }
}

impl Exchange {
    /// Whether the body's bytes reach the socket just as they are. The head must have been sent.
    fn can_send_directly(&self) -> bool {
        let reply = self.outgoing.reply.borrow();
        matches!(self.head.version, Version::Http10 | Version::Http11)
            && reply.carries_body
            && reply.announced_length.is_some()
            && self.socket.can_send_files()
    }

    /// [`write`](Self::write) for a piece of a file. Returns how much of it has gone. If that is
    /// not all, it is time to wait for the drain.
    fn send_directly(&self, file: &File, piece: Range<u64>) -> io::Result<u64> {
        let outgoing = &self.outgoing;
        if !outgoing.is_open() {
            return Ok(0);
        }
        let count = self.socket.send_file(file, piece.clone())?;
        self.change_reply(|reply| reply.admit(&self.head, count as usize, false));
        outgoing.body_bytes.update(|bytes| bytes + count);
        if piece.start + count < piece.end {
            outgoing.wire_is_full.set(true);
            outgoing.owes_drain.set(true);
        }
        Ok(count)
    }
}
