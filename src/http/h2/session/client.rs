//! The calls that only a client makes.

use std::time::Duration;

use super::Session;
use crate::http::h2::flow::MAX_WINDOW;
use crate::http::h2::limits::MAX_UNREAD_FRAMES;
use crate::http::h2::{Output, StreamId, frame};

impl<T, O: Output> Session<T, O> {
    /// Whether the server would take another stream now. Until it has named its limit, one is sent.
    pub fn may_open_stream(&self) -> bool {
        // Heads do not wait for the output as bodies do, so they must not pile up behind it.
        self.streams.len() < self.peer_max_streams.unwrap_or(1) as usize
            && self.sender.unread_frames < MAX_UNREAD_FRAMES / 4
    }

    /// The number of the next stream, or `None` when the numbers have run out.
    pub fn next_stream(&self) -> Option<StreamId> {
        Some((self.streams.last_id + 1) | 1).filter(|id| *id <= MAX_WINDOW)
    }

    /// `id` is what [`next_stream`](Self::next_stream) has given.
    pub fn open_stream(&mut self, id: StreamId, owner: T, expects_no_body: bool) {
        self.streams.use_id(id);
        self.streams.open(Some(owner)).expects_no_body = expects_no_body;
        // Even a request with no body either way may be met with an increment, a ping or a reset.
        self.sender.idle_frames.reward_useful_frame();
    }

    /// What is yet to come of a response's body, if that is known.
    pub fn expected_bytes(&mut self, id: StreamId) -> Option<u64> {
        self.streams.get(id)?.expected_bytes
    }

    /// When a stream's body last made progress on its way out. `None` if it has been released.
    pub fn last_sent(&mut self, id: StreamId) -> Option<Duration> {
        self.streams.get(id).map(|stream| stream.send_window.stalled_since)
    }

    /// Asks the server for a sign of life.
    pub fn ping(&mut self) {
        self.sender.control(frame::PING, 0, 0, &[0; 8]);
    }

    #[cfg(test)]
    pub fn skip_streams_up_to(&mut self, id: StreamId) {
        self.streams.use_id(id);
    }
}
