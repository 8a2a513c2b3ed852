//! Closed-loop HTTP/2 load, on the h2 crate.
//!
//! Usage: h2_load KIND CONNECTIONS STREAMS BYTES tcp|tls PORT PID WARM_S SECONDS
//!
//! Each connection keeps STREAMS requests in flight. It checks every byte of every reply's body, prints
//! the same line of JSON as load.c, and then holds its connections until its input ends.

use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use peers::load::{Duplex, cpu_time_of, report, stay_awake, tls_connector};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// The windows of a browser.
const STREAM_WINDOW: u32 = 6 << 20;
const CONNECTION_WINDOW: u32 = 15 << 20;

struct Exchange {
    url: hyper::Uri,
    upload: Bytes,
    expected: Vec<u8>,
}

impl Exchange {
    fn new(kind: &str, bytes: usize, scheme: &str) -> Self {
        let content = peers::bodies::pattern(bytes);
        let (path, upload, expected) = match kind {
            "hello" => (String::new(), Vec::new(), b"Hello world!".to_vec()),
            "whole" | "chunks" => (format!("{kind}/{bytes}"), Vec::new(), content),
            "count" => (kind.to_owned(), content, bytes.to_string().into_bytes()),
            _ => panic!("there is no request called {kind}"),
        };
        Self {
            url: format!("{scheme}://localhost/{path}").parse().unwrap(),
            upload: upload.into(),
            expected,
        }
    }

    async fn run(&self, connection: &SendRequest<Bytes>) {
        let method = if self.upload.is_empty() { "GET" } else { "POST" };
        let head = hyper::Request::builder().method(method).uri(&self.url).body(()).unwrap();
        let mut connection = connection.clone().ready().await.unwrap();
        let (response, mut upload) = connection.send_request(head, self.upload.is_empty()).unwrap();
        if !self.upload.is_empty() {
            upload.send_data(self.upload.clone(), true).unwrap();
        }
        let (mut response, mut rest) = (response.await.unwrap(), &self.expected[..]);
        assert_eq!(response.status(), 200);
        while let Some(piece) = response.body_mut().data().await {
            let piece = piece.unwrap();
            rest = rest.strip_prefix(&piece[..]).expect("the wrong body");
            response.body_mut().flow_control().release_capacity(piece.len()).unwrap();
        }
        assert!(rest.is_empty(), "the body is too short");
    }

    /// Keeps every lane busy for `span`, and returns how long each request took.
    async fn round(&'static self, lanes: &[SendRequest<Bytes>], span: Duration) -> Vec<Duration> {
        let end = Instant::now() + span;
        let lane = |connection| async move {
            let mut latencies = Vec::new();
            while latencies.is_empty() || Instant::now() < end {
                let start = Instant::now();
                self.run(&connection).await;
                latencies.push(start.elapsed());
            }
            latencies
        };
        JoinSet::from_iter(lanes.iter().cloned().map(lane)).join_all().await.concat()
    }
}

async fn connect(port: u16, tls: Option<&tokio_rustls::TlsConnector>) -> SendRequest<Bytes> {
    let tcp = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    tcp.set_nodelay(true).unwrap();
    let stream: Box<dyn Duplex> = match tls {
        Some(tls) => Box::new(tls.connect("localhost".try_into().unwrap(), tcp).await.unwrap()),
        None => Box::new(tcp),
    };
    let mut builder = h2::client::Builder::new();
    builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    let (sender, connection) = builder.handshake(stream).await.unwrap();
    tokio::spawn(connection);
    sender
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [kind, count, streams, bytes, transport, port, pid, warm, seconds] = &args[..] else {
        panic!("usage: h2_load KIND CONNECTIONS STREAMS BYTES TRANSPORT PORT PID WARM_S SECONDS");
    };
    let [warm, span] = [warm, seconds].map(|text| Duration::from_secs_f64(text.parse().unwrap()));
    let tls = (transport == "tls").then(|| tls_connector(b"h2"));
    let scheme = if tls.is_some() { "https" } else { "http" };
    let exchange: &_ = Box::leak(Box::new(Exchange::new(kind, bytes.parse().unwrap(), scheme)));

    stay_awake(warm + span);
    let mut lanes = Vec::new();
    for _ in 0..count.parse().unwrap() {
        let connection = connect(port.parse().unwrap(), tls.as_ref()).await;
        lanes.extend(std::iter::repeat_n(connection, streams.parse().unwrap()));
    }
    exchange.round(&lanes, warm).await;
    let before = cpu_time_of(pid);
    let latencies = exchange.round(&lanes, span).await;
    report(latencies, cpu_time_of(pid) - before);
    std::io::stdin().lines().for_each(drop);
}
