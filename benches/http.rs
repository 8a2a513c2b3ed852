//! The HTTP parser alone, and the whole server without the kernel: `cargo bench --bench http`.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::time::Duration;

use divan::counter::{BytesCount, ItemsCount};
use divan::{Bencher, black_box};
use tidewheel::http::h1::{BodyDecoder, Framing, HeadLimits, HeadReader, RequestHead};
use tidewheel::stream::{Socket, Transport};
use tidewheel::{EventLoop, Watcher, http};

fn main() {
    divan::main();
}

fn request_with(extra_fields: usize) -> Vec<u8> {
    let fields: String =
        (0..extra_fields).map(|n| format!("X-Field-{n}: a value of a usual length\r\n")).collect();
    format!("GET / HTTP/1.1\r\nHost: 127.0.0.1:8000\r\n{fields}\r\n").into_bytes()
}

fn parse_in_pieces(bencher: Bencher, request: &[u8], piece_length: usize) {
    let mut head = RequestHead::default();
    bencher.counter(BytesCount::of_slice(request)).bench_local(|| {
        let mut reader = HeadReader::default();
        for mut piece in black_box(request).chunks(piece_length) {
            reader.read_request(&mut piece, HeadLimits::default(), &mut head).unwrap();
        }
    });
}

#[divan::bench(args = [0, 12, 200])]
fn head_whole(bencher: Bencher, extra_fields: usize) {
    parse_in_pieces(bencher, &request_with(extra_fields), usize::MAX);
}

/// The throughput must not fall as the head grows.
#[divan::bench(args = [600, 6_000, 60_000])]
fn head_byte_by_byte(bencher: Bencher, length: usize) {
    let request = format!("GET / HTTP/1.1\r\nHost: a\r\nCookie: {}\r\n\r\n", "c".repeat(length));
    parse_in_pieces(bencher, request.as_bytes(), 1);
}

/// Nor as the body does.
#[divan::bench(args = [100, 1_000, 10_000])]
fn chunks_byte_by_byte(bencher: Bencher, chunks: usize) {
    let body = "10\r\nsixteen bytes ..\r\n".repeat(chunks) + "0\r\n\r\n";
    bencher.counter(BytesCount::of_str(&body)).bench_local(|| {
        let mut decoder = BodyDecoder::new(Framing::Chunked);
        for mut piece in black_box(body.as_bytes()).chunks(1) {
            black_box(decoder.decode(&mut piece, HeadLimits::default()).unwrap());
        }
    });
}

/// A client in memory, which has the same requests ready in every turn.
struct TirelessClient {
    requests: Vec<u8>,
    received: Rc<Cell<usize>>,
}

impl Transport for TirelessClient {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.run_again();
        Ok(())
    }

    fn close(&mut self, _: Watcher) {}

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::Read::read(&mut &self.requests[..], buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let length = parts.iter().map(|part| part.len()).sum();
        self.received.update(|received| received + length);
        Ok(length)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn take_news(&mut self) -> bool {
        true
    }
}

fn serve_from_memory(bencher: Bencher, pipelined: usize, create_server: fn() -> http::Server) {
    const CLIENTS: usize = 64;
    let (event_loop, received) = (EventLoop::new().unwrap(), Rc::new(Cell::new(0)));
    let server = create_server();
    for _ in 0..CLIENTS {
        let requests = request_with(0).repeat(pipelined);
        server
            .net()
            .accept(Socket::new(TirelessClient { requests, received: Rc::clone(&received) }));
    }
    bencher
        .counter(ItemsCount::new(CLIENTS * pipelined))
        .bench_local(|| event_loop.turn(Some(Duration::ZERO)).unwrap());
    assert!(received.get() > 0);
}

#[divan::bench(args = [1, 16], min_time = 1)]
fn hello(bencher: Bencher, pipelined: usize) {
    serve_from_memory(bencher, pipelined, || {
        http::create_server(|_req, res| {
            res.header("Content-Type", "text/plain").end("Hello world!")
        })
    });
}

#[divan::bench(args = [1, 16], min_time = 1)]
fn hello_async(bencher: Bencher, pipelined: usize) {
    serve_from_memory(bencher, pipelined, || {
        http::create_async_server(|_req, res| async move {
            res.header("Content-Type", "text/plain").end("Hello world!");
            Ok(())
        })
    });
}
