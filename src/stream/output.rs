//! The writing half of a socket.
//!
//! A write only queues. The queue is sent in one system call when the socket settles: straight
//! after its own callback, or else at the end of the phase. A chat server that writes twenty lines
//! to each of its clients in one turn thus makes one call per client, not twenty.

use std::io::{self, IoSlice};

use bytes::Bytes;
use smallvec::SmallVec;

use super::budget::Backlog;
use super::driver::{Link, State};
use super::write_queue::WriteQueue;
use super::{Events, Socket};
use crate::extend::turns;

/// From this size on, copying a buffer costs more than the bookkeeping that avoids the copy.
const WORTH_NOT_COPYING: usize = 16 * 1024;

/// The most that one system call is offered. A fast reader could otherwise keep it going for as
/// long as the queue lasts. This much takes well under a millisecond.
const MAX_SEND_BYTES: usize = 2 * 1024 * 1024;
const MAX_SEND_PARTS: usize = 64;

#[derive(Default)]
pub(super) struct Output {
    /// There while anything is unsent, even if only in the transport's own buffer.
    pub queue: Option<Box<WriteQueue>>,
    /// No write has met `WouldBlock` since the last event.
    pub writable: bool,
    pub settle_requested: bool,
    pub owes_drain: bool,
    pub made_progress: bool,
    /// Part of a file is waiting to go behind the queue. See `send_file`.
    pub file_follows: bool,
    pub ending: Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    No,
    /// `end` was called. The peer is told when the queue has gone.
    Asked,
    Done,
    /// The transport only reads.
    NeverOpen,
}

impl State {
    #[inline]
    pub fn queued_bytes(&self) -> usize {
        self.output.queue.as_ref().map_or(0, |queue| queue.len())
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.output.ending == Ending::No && self.error.is_none() && !self.is_closed()
    }

    pub fn is_flushed(&self) -> bool {
        self.output.queue.is_none() && self.output.ending != Ending::Asked && self.error.is_none()
    }

    #[inline]
    pub fn write(&mut self, parts: &[&[u8]]) -> bool {
        let length = parts.iter().map(|part| part.len()).sum();
        let Some(has_room) = self.admit(length) else { return false };
        // A write that fills the queue gains nothing by waiting for others, and whatever the
        // kernel takes of it now need not be copied.
        if !has_room && length >= WORTH_NOT_COPYING {
            self.send_and_queue_the_rest(parts);
        } else {
            self.queue().push_copies(parts, 0);
        }
        has_room
    }

    #[inline(never)]
    fn send_and_queue_the_rest(&mut self, parts: &[&[u8]]) {
        let sent = self.send(parts).unwrap_or(0);
        self.queue().push_copies(parts, sent);
    }

    #[inline]
    pub fn queue(&mut self) -> &mut WriteQueue {
        self.output.queue.get_or_insert_with(WriteQueue::from_pool)
    }

    pub fn write_shared(&mut self, bytes: Bytes) -> bool {
        if bytes.len() < WORTH_NOT_COPYING {
            return self.write(&[&bytes]);
        }
        let Some(has_room) = self.admit(bytes.len()) else { return false };
        self.queue().push_shared(bytes);
        has_room
    }

    /// Decides on a write of `length` bytes. `None` refuses it; false means "taken, but now wait".
    #[inline]
    fn admit(&mut self, length: usize) -> Option<bool> {
        if !self.is_writable() {
            return None;
        }
        self.request_settle();
        let limits = &self.settings.limits;
        let full = limits.high_water_mark.min(limits.max_backlog);
        if self.queued_bytes() + length < full {
            Some(true)
        } else {
            self.admit_beyond(full, length)
        }
    }

    /// The *burst* is all that was written in the turn that filled the queue. It does not count
    /// against the peer, who has had no chance to read it, so one large reply is always taken.
    #[inline(never)]
    fn admit_beyond(&mut self, full: usize, length: usize) -> Option<bool> {
        let turn = turns();
        let queue = self.output.queue.get_or_insert_with(WriteQueue::from_pool);
        let total = queue.len() + length;
        if queue.len() < full.max(1) || queue.burst_turn == turn {
            (queue.burst_turn, queue.burst_left) = (turn, total);
        }
        let max_backlog = self.settings.limits.max_backlog;
        if total - queue.burst_left > max_backlog {
            let message = format!(
                "the peer is not keeping up: its backlog is over the limit of {max_backlog} bytes"
            );
            self.close(Some(io::Error::new(io::ErrorKind::OutOfMemory, message)));
            return None;
        }
        self.output.owes_drain = true;
        Some(false)
    }

    /// Brings the budget's count of the queue up to date. Returns whether there is such a count.
    #[inline]
    pub fn count_backlog(&mut self) -> bool {
        let socket = Socket(self.watcher);
        let Some(queue) = self.output.queue.as_mut().filter(|_| self.settings.faces_a_client)
        else {
            return false;
        };
        let bytes = queue.own_bytes();
        queue.backlog.get_or_insert_with(|| Backlog::new(socket)).set(bytes);
        true
    }

    pub fn bytes_in_the_kernel(&self) -> usize {
        let Link::Open(transport) = &self.link else { return 0 };
        // A FIN takes a place in the kernel's queue too, but it is not one of our bytes.
        transport
            .undelivered_bytes()
            .saturating_sub(usize::from(self.output.ending == Ending::Done))
    }

    pub fn end(&mut self) {
        if self.output.ending == Ending::No && !self.settings.is_permanent {
            self.output.ending = Ending::Asked;
            self.request_settle();
        }
    }

    /// Offers the queue, and `extra` behind it, in one system call. Returns how much of `extra`
    /// was taken, or `None` if nothing at all was sent.
    #[inline]
    pub fn send(&mut self, extra: &[&[u8]]) -> Option<usize> {
        let (Link::Open(transport), Some(queue)) = (&mut self.link, &mut self.output.queue) else {
            return None;
        };
        if !self.output.writable || self.error.is_some() {
            return None;
        }
        let mut room = MAX_SEND_BYTES;
        let mut parts = SmallVec::<[IoSlice<'_>; 8]>::new();
        for part in queue.slices().chain(extra.iter().copied()).take(MAX_SEND_PARTS) {
            let length = part.len().min(room);
            if length > 0 {
                parts.push(IoSlice::new(&part[..length]));
                room -= length;
            }
        }
        let result = match self.output.ending {
            _ if parts.is_empty() => return None,
            Ending::Asked if MAX_SEND_BYTES - room == queue.len() => transport.write_last(&parts),
            _ if self.output.file_follows => transport.write_before_file(&parts),
            _ => transport.write(&parts),
        };
        drop(parts);
        match result {
            Ok(0) => self.note_write_error(io::ErrorKind::WriteZero.into()),
            Ok(count) => {
                self.output.made_progress = true;
                return Some(queue.consume(count));
            }
            Err(error) => self.note_write_error(error),
        }
        None
    }

    /// Sends what it can and, when all has gone, lets go of the queue and passes on the end.
    #[inline]
    pub fn flush(&mut self) {
        self.send(&[]);
        if self.queued_bytes() > 0 || !self.output.writable || self.error.is_some() {
            return;
        }
        let Link::Open(transport) = &mut self.link else { return };
        let ending = self.output.ending == Ending::Asked;
        let flushed = transport.flush().and_then(|()| match ending {
            true => transport.shutdown(),
            #[cfg(all(feature = "files", target_os = "linux"))]
            false if self.output.file_follows => super::send_file::check_room(&**transport),
            false => Ok(()),
        });
        match flushed {
            Ok(()) => {
                self.output.file_follows = false;
                if let Some(queue) = self.output.queue.take() {
                    queue.return_to_pool();
                }
                if ending {
                    self.output.ending = Ending::Done;
                }
            }
            Err(error) => {
                self.output.queue.get_or_insert_with(WriteQueue::from_pool);
                self.note_write_error(error);
            }
        }
    }

    pub fn note_write_error(&mut self, error: io::Error) {
        match error.kind() {
            io::ErrorKind::WouldBlock => self.output.writable = false,
            io::ErrorKind::Interrupted => {}
            _ => self.fail(error),
        }
    }

    /// Whether there is more to send or to announce that no event will remind us of.
    pub fn has_output_work(&self, wanted: Events) -> bool {
        match self.output.queue {
            Some(_) => self.output.writable && matches!(self.link, Link::Open(_)),
            None => (self.output.owes_drain || wanted.has(Events::FLUSHED)) && self.is_flushed(),
        }
    }
}
