//! Flow control (RFC 9113, 5.2 and 6.9).
//!
//! TCP can only stop the whole connection. So each stream has a *window* of its own: the number of
//! body bytes that its receiver has room for. The sender counts it down, and the receiver sends an
//! increment when it has used some. The connection has one more window, over all its streams.

use std::time::Duration;

/// The size of every window until a setting or an increment says otherwise.
pub(super) const INITIAL_WINDOW: u32 = 65_535;

pub(super) const MAX_WINDOW: u32 = u32::MAX >> 1;

/// Less than this does not count as progress, so a window that opens a byte at a time is as good as shut.
const PROGRESS_BYTES: usize = 4096;

/// What the peer has room for.
pub(super) struct SendWindow {
    /// It is negative if the peer has lowered its setting below what was already on the way.
    room: i64,
    /// Since when bytes have been waiting for it without progress, and how many it has passed since.
    pub stalled_since: Duration,
    trickled: usize,
}

impl SendWindow {
    #[inline]
    pub fn new(room: u32) -> Self {
        Self { room: room.into(), stalled_since: Duration::ZERO, trickled: 0 }
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.room.max(0) as usize
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize, now: Duration) {
        self.room -= bytes as i64;
        self.trickled += bytes;
        if self.trickled >= PROGRESS_BYTES {
            self.start_waiting(now);
        }
    }

    pub fn start_waiting(&mut self, now: Duration) {
        (self.stalled_since, self.trickled) = (now, 0);
    }

    /// Returns false if it has overflowed.
    pub fn adjust(&mut self, change: i64) -> bool {
        self.room += change;
        self.room <= MAX_WINDOW.into()
    }
}

/// What we have told the peer that we have room for.
pub(super) struct ReceiveWindow {
    /// What increments bring it back to.
    pub size: u32,
    room: u32,
    /// Bytes that have arrived, and that the program has yet to take.
    unread: u32,
}

impl ReceiveWindow {
    #[inline]
    pub fn new() -> Self {
        Self { size: INITIAL_WINDOW, room: INITIAL_WINDOW, unread: 0 }
    }

    /// Returns false if the peer had no right to send so much.
    pub fn receive(&mut self, bytes: usize) -> bool {
        let Some(room) = self.room.checked_sub(bytes as u32) else { return false };
        (self.room, self.unread) = (room, self.unread + bytes as u32);
        true
    }

    /// Notes that `bytes` have been taken. Returns the increment that brings the window back to
    /// its size, once that is large enough to be worth a frame.
    pub fn release(&mut self, bytes: usize) -> Option<u32> {
        self.unread -= bytes as u32;
        let increment =
            Some(self.size - self.room - self.unread).filter(|it| *it >= self.size / 2)?;
        self.room += increment;
        Some(increment)
    }
}
