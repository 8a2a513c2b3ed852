//! The calls that only a client makes.

use super::Session;
use crate::http::h2::flow::MAX_WINDOW;
use crate::http::h2::{Output, StreamId};

impl<T, O: Output> Session<T, O> {
    /// Returns `None` when the numbers have run out.
    pub fn open_stream(&mut self, owner: T, expects_no_body: bool) -> Option<StreamId> {
        let id = Some((self.streams.last_id + 1) | 1).filter(|id| *id <= MAX_WINDOW)?;
        self.streams.use_id(id);
        self.streams.open(Some(owner)).expects_no_body = expects_no_body;
        Some(id)
    }
}
