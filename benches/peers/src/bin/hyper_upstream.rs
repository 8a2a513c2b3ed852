//! The `upstream` example in hyper, as server and client. Usage: hyper_upstream http ADDR URL
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use peers::{BoxError, Client};

async fn relay(client: &Client, url: &str) -> Result<Response<Full<Bytes>>, BoxError> {
    let fetched = client.get(url.parse()?).await?;
    assert!(fetched.status().is_success());
    let mut res = Response::new(Full::new(fetched.collect().await?.to_bytes()));
    res.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(res)
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let url: &str = std::env::args().nth(3).expect("a URL").leak();
    let client: &Client = Box::leak(Box::new(peers::client()));
    let (http, service) = (http1::Builder::new(), service_fn(move |_| relay(client, url)));
    peers::accept_each(&peers::args().1, move |tcp| {
        http.serve_connection(TokioIo::new(tcp), service)
    })
    .await
}
