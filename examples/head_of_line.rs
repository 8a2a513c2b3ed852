//! Sends a slow request and then a quick one down one connection, in HTTP/1.1 and in HTTP/2.
//!
//!     cargo run --example head_of_line
//!
//! The client is written by hand, so that every byte of it can be seen.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use tidewheel::{http, set_timeout, spawn_blocking};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn main() -> io::Result<()> {
    tidewheel::run(|| {
        let server = http::create_server(|req, res| match req.path() {
            "/slow" => _ = set_timeout(Duration::from_millis(500), move || res.end("slow reply\n")),
            _ => res.end("quick reply\n"),
        });
        let address = server.listen("127.0.0.1:0")?.local_addr().expect("it is listening");
        spawn_blocking(move || http1(address).and_then(|()| http2(address))).then(move |outcome| {
            server.close();
            outcome.flatten().expect("the client failed");
        });
        Ok(())
    })
}

fn http1(address: SocketAddr) -> io::Result<()> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(b"GET /slow HTTP/1.1\r\nHost: x\r\n\r\n")?;
    socket.write_all(b"GET /quick HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")?;
    for line in BufReader::new(socket).lines() {
        let line = line?;
        if line.ends_with("reply") {
            println!("HTTP/1.1: {line}");
        }
    }
    Ok(())
}

fn http2(address: SocketAddr) -> io::Result<()> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(http::h2::PREFACE)?;
    socket.write_all(&frame(SETTINGS, 0, 0, &[]))?;
    socket.write_all(&frame(HEADERS, END_HEADERS | END_STREAM, 1, &get("/slow")))?;
    socket.write_all(&frame(HEADERS, END_HEADERS | END_STREAM, 3, &get("/quick")))?;

    let mut unfinished = 2;
    while unfinished > 0 {
        let mut header = [0; 9];
        socket.read_exact(&mut header)?;
        let [_, _, _, kind, flags, stream @ ..] = header;
        let mut payload =
            vec![0; u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize];
        socket.read_exact(&mut payload)?;
        if kind == DATA {
            let stream = u32::from_be_bytes(stream);
            print!("HTTP/2, stream {stream}: {}", String::from_utf8_lossy(&payload));
            unfinished -= flags & END_STREAM;
        }
    }
    Ok(())
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A request's head in HPACK, which numbers common fields. 0x82 is the method GET and 0x86 the scheme
/// http. 1 names the host and 4 the path, and each is followed by its value's length and bytes.
fn get(path: &str) -> Vec<u8> {
    [&[0x82, 0x86, 1, 1, b'x', 4, path.len() as u8], path.as_bytes()].concat()
}
