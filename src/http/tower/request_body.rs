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

use crate::http::Request;
use crate::lock::lock;
use crate::stream::endpoint::listen;
use crate::stream::pipe::closed_early;
use crate::stream::{Event, Events};

/// The body of a request given to a tower service. It is read no faster than it is polled.
/// *(feature `tower`)*
#[derive(Debug)]
pub struct RequestBody {
    /// `None` if there is no body.
    shared: Option<Arc<Mutex<Shared>>>,
    remaining: Option<u64>,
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
        let remaining = req.0.incoming.remaining();
        let shared = req.has_body().then(Arc::default);
        if let Some(shared) = &shared {
            // It is the connection that keeps the loop alive, and not a body that nobody reads.
            crate::spawn_cancellable(feed(req.clone(), Arc::clone(shared))).1.unref();
        }
        Self { shared, remaining }
    }
}

async fn feed(req: Request, shared: Arc<Mutex<Shared>>) {
    let mut listening = false;
    poll_fn(|context| {
        let mut state = lock(&shared);
        state.feeder = Some(context.waker().clone());
        let (over, wanted) = (state.over, state.reader.is_some());
        drop(state);
        if wanted && !std::mem::replace(&mut listening, true) {
            let (request, queue) = (req.clone(), Arc::clone(&shared));
            if !listen(&req, Events::DATA | Events::END | Events::CLOSE, move |event| {
                enqueue(&request, &queue, event)
            }) {
                enqueue(&req, &shared, Event::Close(None));
            }
        }
        if wanted || over {
            req.resume();
        }
        if over { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

fn enqueue(req: &Request, shared: &Mutex<Shared>, event: Event<'_>) {
    let mut state = lock(shared);
    if state.over {
        drop(state);
        // The reader has gone. As with any unwanted body, the connection is not worth an endless one.
        return crate::stream::Endpoint::abort(req, io::Error::other("the body was dropped"));
    }
    let frame = match event {
        Event::Data(data) => Some(Ok(Frame::data(Bytes::copy_from_slice(data)))),
        Event::Close(error) => Some(Err(closed_early("body", error))),
        _ => req
            .trailers()
            .and_then(|fields| super::convert_fields(fields).ok())
            .map(|trailers| Ok(Frame::trailers(trailers))),
    };
    state.frames.extend(frame);
    state.over = !matches!(event, Event::Data(_));
    let waiting = [state.reader.take(), state.feeder.take()];
    drop(state);
    req.pause();
    waiting.into_iter().flatten().for_each(Waker::wake);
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
        self.remaining == Some(0)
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
