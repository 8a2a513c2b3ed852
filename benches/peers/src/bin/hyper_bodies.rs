//! The `bodies` subject in hyper. Usage: hyper_bodies vectored|flat|h2 ADDR [IDENTITY.pem]
//!
//! `flat` copies what it sends into one buffer, which suits small chunks.
use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use peers::{BoxError, bodies};
use std::convert::Infallible;

async fn respond(
    mut req: Request<Incoming>,
    content: &'static [u8],
    fields: &HeaderMap,
) -> hyper::Result<Response<impl Body<Data = Bytes, Error = BoxError> + use<>>> {
    let whole = |body: Bytes| Response::new(Either::Left(Full::new(body)));
    let number = |n: usize| whole(n.to_string().into());
    let first = |length: &str| &content[..length.parse().unwrap()];
    Ok(match req.uri().path().rsplit_once('/').unwrap() {
        ("/whole", length) => whole(first(length).into()),
        ("/chunks", length) => {
            let pieces = first(length).chunks(bodies::PIECE);
            let frames =
                pieces.map(|piece| Ok::<_, Infallible>(Frame::data(Bytes::from_static(piece))));
            let body = StreamBody::new(futures_util::stream::iter(frames));
            Response::new(Either::Right(body))
        }
        ("", "count") => {
            let mut total = 0;
            while let Some(frame) = req.frame().await {
                total += frame?.data_ref().map_or(0, Bytes::len);
            }
            number(total)
        }
        ("", "collect") => number(req.collect().await?.to_bytes().len()),
        ("", "fields") => {
            let seen = req.headers().keys().filter(|name| name.as_str().starts_with("x-")).count();
            let mut res = number(seen);
            *res.headers_mut() = fields.clone();
            res
        }
        unknown => panic!("no route for {unknown:?}"),
    })
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (mode, addr) = peers::args();
    let content: &[u8] = bodies::pattern(bodies::LARGEST).leak();
    let fields = bodies::many_fields().into_iter().map(|(name, value)| {
        (HeaderName::from_static(name.leak()), HeaderValue::from_static(value.leak()))
    });
    let fields: &HeaderMap = Box::leak(Box::new(fields.collect()));
    let mut http = http1::Builder::new();
    http.writev(mode != "flat");
    peers::serve_http(&addr, http, service_fn(move |req| respond(req, content, fields))).await
}
