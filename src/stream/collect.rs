//! Gathering all of a source into memory, up to a limit.

use std::io;

use super::endpoint::listen;
use super::pipe::closed_early;
use super::{Event, Events, Source};
use crate::Promise;
use crate::extend::unreferenced_promise;

/// How fast a buffer grows towards a known length. Each step may copy it, so they are few.
const GROWTH: usize = 16;

/// Resolves to the whole of `source`. Past `max_bytes` it calls `refuse` and resolves to an error.
///
/// The buffer grows in proportion to what has arrived, never by what the peer has only announced.
#[track_caller]
pub(crate) fn collect(
    source: &impl Source,
    announced: Option<u64>,
    max_bytes: usize,
    refuse: impl Fn(io::Error) + 'static,
) -> Promise<io::Result<Vec<u8>>> {
    let too_large = move || {
        let error = io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("the body is over the limit of {max_bytes} bytes"),
        );
        refuse(super::copy_error(&error));
        Err(error)
    };
    if announced.is_some_and(|length| length > max_bytes as u64) {
        return Promise::resolved(too_large()).describe_errors();
    }

    let (promise, resolver) = unreferenced_promise();
    let (mut resolver, mut body) = (Some(resolver), Vec::new());
    let gather = move |event: Event<'_>| {
        let Some(waiting) = resolver.take() else { return };
        match event {
            Event::Data(data) if body.len() + data.len() > max_bytes => {
                waiting.resolve(too_large())
            }
            Event::Data(data) => {
                let needed = body.len() + data.len();
                if let Some(length) = announced.filter(|_| needed > body.capacity()) {
                    let room = (length as usize).clamp(needed, needed.saturating_mul(GROWTH));
                    body.reserve_exact(room - body.len());
                }
                body.extend_from_slice(data);
                resolver = Some(waiting);
            }
            Event::Close(error) => waiting.resolve(Err(closed_early("body", error))),
            _ => waiting.resolve(Ok(std::mem::take(&mut body))),
        }
    };
    if source.has_ended() || !listen(source, Events::DATA | Events::END | Events::CLOSE, gather) {
        return Promise::resolved(Err(io::Error::other(
            "the body is gone: it was read, discarded or cut off",
        )));
    }
    source.resume();
    promise.describe_errors()
}
