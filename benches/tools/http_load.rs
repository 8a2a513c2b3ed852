//! Closed-loop HTTP load for what load.c cannot speak: bodies, chunks, many fields and TLS.
//!
//! Usage: http_load KIND CONNECTIONS BYTES tcp|tls|handshakes PORT PID WARM_S SECONDS
//!
//! It checks every byte of every reply's body, and prints the same line of JSON as load.c.
//! Only whole requests are measured, since one may take a good part of a round.

use std::io::Write;
use std::time::{Duration, Instant};

use peers::bodies::{PIECE, many_fields, pattern};
use peers::load::{Duplex, cpu_time_of, report, stay_awake, tls_connector};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

type Connection = BufReader<Box<dyn Duplex>>;

/// A request, and what its reply must contain.
struct Exchange {
    request: Vec<u8>,
    fields: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Exchange {
    fn new(kind: &str, bytes: usize) -> Self {
        let head = |start: &str, fields: &str| {
            format!("{start} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n").into_bytes()
        };
        let (content, length) = (pattern(bytes), bytes.to_string().into_bytes());
        let fields = if kind == "fields" { many_fields() } else { Vec::new() };
        let (request, body) = match kind {
            "hello" => (head("GET /", ""), b"Hello world!".to_vec()),
            "whole" | "chunks" | "file" => (head(&format!("GET /{kind}/{bytes}"), ""), content),
            "count" | "collect" => {
                let head = head(&format!("POST /{kind}"), &format!("Content-Length: {bytes}\r\n"));
                ([head, content].concat(), length)
            }
            "count-chunks" => {
                let mut request = head("POST /count", "Transfer-Encoding: chunked\r\n");
                for piece in content.chunks(PIECE).chain([&[][..]]) {
                    write!(request, "{:x}\r\n", piece.len()).unwrap();
                    request.extend([piece, b"\r\n"].concat());
                }
                (request, length)
            }
            "fields" => {
                let lines = fields.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
                (head("GET /fields", &String::from_iter(lines)), fields.len().to_string().into())
            }
            _ => panic!("there is no request called {kind}"),
        };
        Self { request, fields, body }
    }

    async fn run(&self, connection: &mut Connection) {
        connection.write_all(&self.request).await.unwrap();
        connection.flush().await.unwrap();
        if let Some(length) = self.check_head(connection).await {
            assert_eq!(length, self.body.len(), "the wrong Content-Length");
            return expect(connection, &self.body).await;
        }
        let (mut rest, mut line) = (&self.body[..], String::new());
        loop {
            line.clear();
            connection.read_line(&mut line).await.unwrap();
            let size = usize::from_str_radix(line.trim_end(), 16).expect("a chunk's size");
            expect(connection, rest.split_off(..size).expect("the body is too long")).await;
            expect(connection, b"\r\n").await;
            if size == 0 {
                return assert!(rest.is_empty(), "the body is too short");
            }
        }
    }

    /// Returns the `Content-Length`, if there is one. On loopback, a head arrives in one piece.
    async fn check_head(&self, connection: &mut Connection) -> Option<usize> {
        let mut fields = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Response::new(&mut fields);
        let status = head.parse(connection.fill_buf().await.unwrap()).unwrap();
        assert!(status.is_complete() && head.code == Some(200), "the wrong head: {head:?}");
        let mut found = head.headers.iter().map(|field| (field.name, field.value));
        for (name, value) in &self.fields {
            assert!(found.any(|field| field == (name, value.as_bytes())), "{name} is missing");
        }
        let length = (head.headers.iter())
            .find(|field| field.name.eq_ignore_ascii_case("content-length"))
            .map(|field| str::from_utf8(field.value).unwrap().parse().unwrap());
        connection.consume(status.unwrap());
        length
    }
}

async fn expect(connection: &mut Connection, mut wanted: &[u8]) {
    while !wanted.is_empty() {
        let arrived = connection.fill_buf().await.unwrap();
        let size = arrived.len().min(wanted.len());
        assert!(size > 0, "the server closed a connection");
        assert!(arrived[..size] == wanted[..size], "the wrong body");
        connection.consume(size);
        wanted = &wanted[size..];
    }
}

struct Load {
    exchange: Exchange,
    port: u16,
    tls: Option<TlsConnector>,
    reconnects: bool,
}

impl Load {
    async fn connect(&self) -> Connection {
        let tcp = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        tcp.set_nodelay(true).unwrap();
        let stream: Box<dyn Duplex> = match &self.tls {
            Some(tls) => Box::new(tls.connect("localhost".try_into().unwrap(), tcp).await.unwrap()),
            None => Box::new(tcp),
        };
        // A large buffer suits large bodies, but is too dear to make for each handshake.
        BufReader::with_capacity(self.exchange.body.len().clamp(8 << 10, 256 << 10), stream)
    }

    /// Keeps every connection busy for `span`, and returns how long each request took.
    async fn round(
        &'static self,
        connections: &mut Vec<Connection>,
        span: Duration,
    ) -> Vec<Duration> {
        let end = Instant::now() + span;
        let lane = |mut connection: Connection| async move {
            let mut latencies = Vec::new();
            while latencies.is_empty() || Instant::now() < end {
                let start = Instant::now();
                if self.reconnects {
                    connection.shutdown().await.unwrap();
                    connection = self.connect().await;
                }
                self.exchange.run(&mut connection).await;
                latencies.push(start.elapsed());
            }
            (connection, latencies)
        };
        let lanes = JoinSet::from_iter(connections.drain(..).map(lane)).join_all().await;
        let latencies: Vec<_>;
        (*connections, latencies) = lanes.into_iter().unzip();
        latencies.concat()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [kind, count, bytes, transport, port, pid, warm, seconds] = &args[..] else {
        panic!("usage: http_load KIND CONNECTIONS BYTES TRANSPORT PORT PID WARM_S SECONDS");
    };
    let [warm, span] = [warm, seconds].map(|text| Duration::from_secs_f64(text.parse().unwrap()));
    let load: &Load = Box::leak(Box::new(Load {
        exchange: Exchange::new(kind, bytes.parse().unwrap()),
        port: port.parse().unwrap(),
        tls: (transport != "tcp").then(|| tls_connector(b"http/1.1")),
        reconnects: transport == "handshakes",
    }));

    stay_awake(warm + span);
    let mut connections = Vec::new();
    for _ in 0..count.parse().unwrap() {
        connections.push(load.connect().await);
    }
    load.round(&mut connections, warm).await;
    let before = cpu_time_of(pid);
    let latencies = load.round(&mut connections, span).await;
    report(latencies, cpu_time_of(pid) - before);
}
