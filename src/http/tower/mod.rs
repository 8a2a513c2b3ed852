//! Serving a `tower::Service`, such as an axum `Router`, on this loop.

mod request_body;
mod upgrade;

use std::error::Error;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use bytes::Buf;
use http_body::Body;
use http_types::{Uri, Version};
pub use request_body::RequestBody;
use tower_service::Service;
pub use upgrade::OnUpgrade;

use super::{Request, Response, Server, create_async_server};
use crate::stream::Events;
use crate::stream::reading::wait_for;

type Failure = Box<dyn Error>;

/// Creates a server that hands each request to a clone of `service`. An error is a logged 500.
/// *(feature `tower`)*
///
/// The service runs as a task on this loop. If it uses tokio's timers or sockets, wrap it in
/// `tokio_compat::with_tokio`. The client's `SocketAddr` is in the request's extensions, and so is
/// [`OnUpgrade`] where it applies.
#[track_caller]
pub fn create_tower_server<S, B>(service: S) -> Server
where
    S: Service<http_types::Request<RequestBody>, Response = http_types::Response<B>>
        + Clone
        + 'static,
    S::Error: Into<Failure>,
    B: Body + 'static,
    B::Error: Into<Failure>,
{
    create_async_server(move |req, res| {
        let mut service = service.clone();
        async move {
            let mut request = match convert_request(&req) {
                Ok(request) => request,
                Err(error) => {
                    res.status(400).header("Content-Type", "text/plain").end(format!("{error}\n"));
                    return Ok(());
                }
            };
            let is_connect = req.method() == "CONNECT";
            let upgrade = (is_connect || req.upgrade().is_some()).then(|| {
                let (on_upgrade, handover) = OnUpgrade::new();
                request.extensions_mut().insert(on_upgrade);
                handover
            });
            poll_fn(|context| service.poll_ready(context)).await.map_err(Into::into)?;
            let (head, body) = service.call(request).await.map_err(Into::into)?.into_parts();
            for (name, value) in &head.headers {
                res.header(name, value);
            }
            let status = head.status.as_u16();
            let is_accepted = status == 101 || (is_connect && head.status.is_success());
            if let Some(handover) = upgrade.filter(|_| is_accepted) {
                return Ok(handover.accept(&req, &res, status)?);
            }
            res.status(status);
            let is_head = req.method() == "HEAD";
            // HTTP/1 has no trailers after a body with a length, and an empty body tells nothing
            // of what `GET` would have had.
            let may_have_length = status != 304 && !head.headers.contains_key("trailer");
            let length = body.size_hint().exact().filter(|length| !is_head || *length > 0);
            if let Some(length) = length.filter(|_| may_have_length) {
                res.header("Content-Length", itoa::Buffer::new().format(length));
            }
            if is_head || status == 304 {
                res.end([]);
                return Ok(());
            }
            send_body(body, &res).await
        }
    })
}

fn convert_request(req: &Request) -> Result<http_types::Request<RequestBody>, Failure> {
    let version = match req.version() {
        "HTTP/1.0" => Version::HTTP_10,
        "HTTP/1.1" => Version::HTTP_11,
        _ => Version::HTTP_2,
    };
    let builder = http_types::Request::builder().method(req.method()).version(version);
    let mut request = builder.uri(convert_target(req, version)?).body(RequestBody::of(req))?;
    *request.headers_mut() = convert_fields(req.fields())?;
    req.peer_addr().map(|address| request.extensions_mut().insert(address));
    Ok(request)
}

/// In HTTP/2 a request names its scheme and authority, and services look for them in the URI.
fn convert_target(req: &Request, version: Version) -> Result<Uri, http_types::Error> {
    match req.header("Host") {
        Some(host) if version == Version::HTTP_2 && req.method() != "CONNECT" => {
            Uri::builder().scheme(scheme(req)).authority(host).path_and_query(req.target()).build()
        }
        _ => Ok(req.target().parse()?),
    }
}

fn scheme(req: &Request) -> &'static str {
    match req.socket() {
        #[cfg(feature = "tls")]
        socket if socket.tls_session().is_some() => "https",
        _ => "http",
    }
}

fn convert_fields(fields: &super::Fields) -> Result<http_types::HeaderMap, http_types::Error> {
    let mut map = http_types::HeaderMap::try_with_capacity(fields.iter_raw().len())?;
    for (name, value) in fields.iter_raw() {
        map.try_append(http_types::HeaderName::try_from(name)?, value.try_into()?)?;
    }
    Ok(map)
}

async fn send_body<B: Body<Error: Into<Failure>>>(body: B, res: &Response) -> Result<(), Failure> {
    let mut body = pin!(body);
    let mut aborted = None;
    while !body.is_end_stream() {
        let next = poll_fn(|context| match body.as_mut().poll_frame(context) {
            // The head should not wait for a stream's first event, nor the stream outlive its client.
            Poll::Pending => {
                let aborted = aborted
                    .get_or_insert_with(|| (res.flush_headers(), wait_for(res, Events::CLOSE)).1);
                Pin::new(aborted).poll(context).map(|_| None)
            }
            poll => poll,
        });
        let Some(frame) = next.await else { break };
        match frame.map_err(Into::into)?.into_data() {
            Ok(mut data) => {
                let data = data.copy_to_bytes(data.remaining());
                if body.is_end_stream() {
                    res.end_shared(data);
                } else if !res.write_shared(data) && res.drained().await.is_err() {
                    break;
                }
            }
            Err(other) => other
                .trailers_ref()
                .into_iter()
                .flatten()
                .for_each(|(name, value)| _ = res.trailer(name, value)),
        }
    }
    res.end([]);
    Ok(())
}
