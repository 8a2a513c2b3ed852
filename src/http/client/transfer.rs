//! One try at a call, and what every version of HTTP does alike in one.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use url::Url;

use super::body::Body;
use super::urls::origin_of;
use crate::error::explain;
use crate::http::h1::Malformed;

/// Interim responses count as progress, so without a bound a server could send them for ever.
const MAX_INTERIM_RESPONSES: u8 = 100;

/// What a call asks of its current transfer. These run inside the user's own calls, so none of them
/// may run a listener.
pub(super) trait Transfer {
    /// Sends a piece of a streamed body. Returns whether there is room for more.
    fn write(&self, piece: &[u8], last: bool) -> bool;

    fn has_room(&self) -> bool;

    /// The response's body, while it is arriving.
    fn body(&self) -> Option<Rc<Body>>;

    fn cancel(&self, error: io::Error);
}

/// Counts the responses with a status below 200, which are skipped.
#[derive(Default)]
pub(super) struct InterimResponses(Cell<u8>);

impl InterimResponses {
    pub fn skip(&self, status: u16) -> io::Result<()> {
        self.0.update(|count| count + 1);
        match status != 101 && self.0.get() <= MAX_INTERIM_RESPONSES {
            true => Ok(()),
            false => Err(Malformed::Syntax("interim response").into()),
        }
    }
}

/// Adds to `error` the step that it ended.
pub(super) fn failed(url: &Url, is_in_body: bool, error: io::Error) -> io::Error {
    let step = if is_in_body { "read the body" } else { "get a response" };
    explain(format_args!("cannot {step} from {}", origin_of(url)), error)
}

pub(super) fn no_progress(limit: Duration) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, format!("there was no progress for {limit:?}"))
}

pub(super) fn answered_early() -> io::Error {
    io::Error::other("the server answered before the request's end")
}
