//! Bounds on what a peer can make us do (RFC 9113, 10.5).
//!
//! Many frames are cheap to send and ask for nothing that a handler would see. Each of the known ways
//! to abuse that has a limit here, and past it the connection ends with `ENHANCE_YOUR_CALM`.

use std::time::Duration;

use super::frame::MAX_PAYLOAD_BYTES;
use super::{Code, Fault};

/// The limits of an HTTP/2 connection, besides those that it shares with HTTP/1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The requests that a client may have in flight at once. One more gets `REFUSED_STREAM`.
    pub max_streams: u32,
    /// How much of a body that is being read may be on its way. Until it is read, that is 64 KiB.
    pub stream_window: u32,
    /// How many streams a client may reset at once, or make us reset. It earns 33 more each second,
    /// and one for each response that it lets finish. This also bounds the handlers that are still at
    /// work for streams that it has reset.
    pub max_resets: u32,
}

impl Limits {
    /// Twice what browsers use.
    pub const MAX_STREAMS: u32 = 200;
    /// Enough for 80 Mbit/s over a round trip of 100 ms.
    pub const STREAM_WINDOW: u32 = 1024 * 1024;
    /// Room for a browser to leave five busy pages in a row.
    pub const MAX_RESETS: u32 = 1000;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_streams: Self::MAX_STREAMS,
            stream_window: Self::STREAM_WINDOW,
            max_resets: Self::MAX_RESETS,
        }
    }
}

const RESETS_PER_SECOND: u32 = 33;

/// Frames that move no message: pings, settings, priorities, empty data, increments and unknown kinds.
const MAX_IDLE_FRAMES: u32 = 1000;
const IDLE_FRAMES_PER_SECOND: u32 = 100;
/// A real frame of a message can call for two increments and a ping, and then a priority.
const IDLE_FRAMES_PER_USEFUL_ONE: u32 = 4;
/// The increments for a whole download may arrive after its last frame has gone, so what useful frames
/// earn can be saved up. This many take a few milliseconds to read.
const MAX_SAVED_IDLE_FRAMES: u32 = 100_000;

/// A frame with less of a body than this is hardly worth its header.
pub(super) const USEFUL_FRAME_BYTES: usize = 256;

/// The `CONTINUATION` frames in one block: enough for twice the largest head, so that it gets its 431.
pub(super) fn max_continuations(max_head_bytes: usize) -> usize {
    8.max(2 * (max_head_bytes / MAX_PAYLOAD_BYTES))
}

/// The frames that we write in answer while the peer reads nothing, besides four for each stream.
pub(super) const MAX_UNREAD_FRAMES: u32 = 1000;

#[inline]
pub(super) fn max_unread_frames(max_streams: u32) -> u32 {
    max_streams.saturating_mul(4).saturating_add(MAX_UNREAD_FRAMES)
}

pub(super) fn too_much(reason: &'static str) -> Fault {
    Fault::of_connection(Code::ENHANCE_YOUR_CALM, reason)
}

/// A token bucket: it holds a burst, and is refilled at a steady rate.
pub(super) struct Allowance {
    left: u32,
    burst: u32,
    /// The most that rewards can bring it to.
    ceiling: u32,
    per_second: u32,
    refilled_at: Duration,
    reason: &'static str,
}

impl Allowance {
    pub fn for_resets(burst: u32) -> Self {
        Self::new(burst, burst, RESETS_PER_SECOND, "too many streams were reset")
    }

    pub fn for_idle_frames() -> Self {
        let reason = "too many frames did nothing";
        Self::new(MAX_IDLE_FRAMES, MAX_SAVED_IDLE_FRAMES, IDLE_FRAMES_PER_SECOND, reason)
    }

    fn new(burst: u32, ceiling: u32, per_second: u32, reason: &'static str) -> Self {
        Self { left: burst, burst, ceiling, per_second, refilled_at: Duration::ZERO, reason }
    }

    pub fn spend(&mut self, now: Duration) -> Result<(), Fault> {
        let seconds = now.saturating_sub(self.refilled_at).as_secs();
        self.refilled_at += Duration::from_secs(seconds);
        let earned = u32::try_from(seconds * u64::from(self.per_second)).unwrap_or(u32::MAX);
        // Rewards can have brought it above a burst.
        let refilled = self.left.saturating_add(earned).min(self.burst).max(self.left);
        self.left = refilled.checked_sub(1).ok_or(too_much(self.reason))?;
        Ok(())
    }

    #[inline]
    pub fn reward_useful_frame(&mut self) {
        self.reward(IDLE_FRAMES_PER_USEFUL_ONE);
    }

    #[inline]
    pub fn reward(&mut self, count: u32) {
        self.left = self.left.saturating_add(count).min(self.ceiling);
    }
}
