//! A request's body for code that wants it `Send`.
//!
//! The request itself cannot leave the loop. So the body is a locked queue, and a small task on the
//! loop asks the request for more whenever the queue is found empty.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::http::{Fields, Request};
use crate::lock::lock;

/// The body of a request given to a tower service. It is read no faster than it is polled.
/// *(feature `tower`)*
#[derive(Debug)]
pub struct RequestBody {
    /// `None` if there is no body.
    shared: Option<Arc<Mutex<Shared>>>,
    remaining: Option<u64>,
    /// In HTTP/2, trailers or an error can still follow the last byte of an announced length.
    ends_at_its_length: bool,
}

#[derive(Debug, Default)]
struct Shared {
    frames: VecDeque<io::Result<Frame<Bytes>>>,
    /// No more frames will be added, or none taken.
    over: bool,
    /// Set while the reader waits for a frame, which is what asks for one.
    reader: Option<Waker>,
    feeder: Option<Waker>,
}

impl RequestBody {
    pub(super) fn of(req: &Request) -> Self {
        let remaining = req.remaining_bytes();
        let ends_at_its_length = req.version() != "HTTP/2.0";
        let may_go_on = !ends_at_its_length && req.header("Content-Length").is_some();
        let shared = (req.has_body() || may_go_on).then(Arc::default);
        if let Some(shared) = &shared {
            // It is the connection that keeps the loop alive, and not a body that nobody reads.
            crate::spawn_cancellable(feed(req.clone(), Arc::clone(shared))).1.unref();
        }
        Self { shared, remaining, ends_at_its_length }
    }
}

async fn feed(req: Request, shared: Arc<Mutex<Shared>>) {
    // Resolves to true when a frame is wanted, and to false when the reader has gone.
    let demand = || {
        poll_fn(|context| {
            let mut state = lock(&shared);
            if state.over || state.reader.is_some() {
                return Poll::Ready(!state.over);
            }
            state.feeder = Some(context.waker().clone());
            Poll::Pending
        })
    };
    while demand().await {
        let (frame, is_last) = match req.next_chunk().await {
            Ok(Some(data)) => (Some(Ok(Frame::data(data))), false),
            Ok(None) => (req.trailers().map(convert_trailers), true),
            Err(error) => (Some(Err(error)), true),
        };
        let mut state = lock(&shared);
        state.frames.extend(frame);
        state.over |= is_last;
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}

fn convert_trailers(trailers: &Fields) -> io::Result<Frame<Bytes>> {
    let converted = super::convert_fields(trailers).map(Frame::trailers);
    converted.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(shared) = &self.shared else { return Poll::Ready(None) };
        let mut state = lock(shared);
        let frame = state.frames.pop_front();
        if frame.is_none() && !state.over {
            state.reader = Some(context.waker().clone());
            let feeder = state.feeder.take();
            drop(state);
            feeder.inspect(Waker::wake_by_ref);
            return Poll::Pending;
        }
        drop(state);
        let length = frame
            .iter()
            .flatten()
            .filter_map(Frame::data_ref)
            .map(|data| data.len() as u64)
            .sum::<u64>();
        self.remaining = self.remaining.map(|remaining| remaining - length);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        let Some(shared) = &self.shared else { return true };
        let state = lock(shared);
        (state.over && state.frames.is_empty())
            || (self.ends_at_its_length && self.remaining == Some(0))
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let feeder = self.shared.as_ref().and_then(|shared| {
            let mut state = lock(shared);
            state.over = true;
            state.feeder.take()
        });
        feeder.inspect(Waker::wake_by_ref);
    }
}
