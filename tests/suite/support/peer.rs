//! The other end of a connection: a plain socket, on the test's thread, that turns the loop
//! whenever it has to wait.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use super::TestLoop;

pub struct Peer<'a> {
    event_loop: &'a TestLoop,
    pub stream: TcpStream,
    pub received: Vec<u8>,
    /// Set when reading is over: to `None` for an orderly end.
    pub ending: Option<Option<ErrorKind>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
    pub trailers: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(candidate, _)| candidate.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

impl<'a> Peer<'a> {
    pub fn connect(event_loop: &'a TestLoop, address: Option<SocketAddr>) -> Self {
        Self::over(event_loop, TcpStream::connect(address.unwrap()).unwrap())
    }

    #[track_caller]
    pub fn accept(event_loop: &'a TestLoop, listener: &std::net::TcpListener) -> Self {
        let mut accepted = None;
        listener.set_nonblocking(true).unwrap();
        event_loop.until(|| {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        Self::over(event_loop, accepted.unwrap().0)
    }

    fn over(event_loop: &'a TestLoop, stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_nonblocking(true).unwrap();
        Self { event_loop, stream, received: Vec::new(), ending: None }
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let (mut rest, event_loop) = (bytes.as_ref(), self.event_loop);
        event_loop.until(|| {
            rest = &rest[self.try_send(rest)..];
            rest.is_empty()
        });
        self
    }

    #[track_caller]
    pub fn try_send(&self, bytes: &[u8]) -> usize {
        match (&self.stream).write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result.unwrap(),
        }
    }

    /// Sends `block` over and over, reading nothing, until the other end stops taking it.
    pub fn flood(&self, block: &[u8]) -> usize {
        let (mut sent, mut idle_turns) = (0, 0);
        while idle_turns < 200 {
            let count = self.try_send(&block[sent % block.len()..]);
            sent += count;
            assert!(sent < 256 * super::MIB, "nothing pushes back");
            idle_turns = if count == 0 { idle_turns + 1 } else { 0 };
            self.event_loop.step();
        }
        sent
    }

    pub fn half_close(&mut self) -> &mut Self {
        self.stream.shutdown(Shutdown::Write).unwrap();
        self
    }

    pub fn reset(self) {
        socket2::SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)).unwrap();
    }

    /// Reads once, without waiting.
    pub fn poll(&mut self) {
        let mut buffer = [0; 64 * 1024];
        match self.stream.read(&mut buffer) {
            Ok(0) => _ = self.ending.get_or_insert(None),
            Ok(count) => self.received.extend_from_slice(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => _ = self.ending.get_or_insert(Some(error.kind())),
        }
    }

    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<u8> {
        self.read_until(|received| received.len() >= count);
        self.received.drain(..count).collect()
    }

    #[track_caller]
    pub fn take_through(&mut self, ending: &str) -> String {
        let find = |bytes: &[u8]| {
            bytes.windows(ending.len()).position(|window| window == ending.as_bytes())
        };
        self.read_until(|received| find(received).is_some());
        String::from_utf8_lossy(&self.take(find(&self.received).unwrap() + ending.len()))
            .into_owned()
    }

    /// Everything up to the end of the connection, however it ends.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let event_loop = self.event_loop;
        event_loop.until(|| {
            self.poll();
            self.ending.is_some()
        });
        std::mem::take(&mut self.received)
    }

    #[track_caller]
    pub fn expect_close(&mut self) {
        assert_eq!(String::from_utf8_lossy(&self.rest()), "");
    }

    #[track_caller]
    pub fn expect_silence(&mut self) {
        self.event_loop.settle();
        self.poll();
        assert_eq!((&*String::from_utf8_lossy(&self.received), self.ending), ("", None));
    }

    #[track_caller]
    pub fn get(&mut self, target: &str) -> Reply {
        self.send(format!("GET {target} HTTP/1.1\r\nHost: test\r\n\r\n")).reply()
    }

    /// An HTTP response's head alone.
    #[track_caller]
    pub fn head(&mut self) -> Reply {
        let head = self.take_through("\r\n\r\n");
        assert!(head.starts_with("HTTP/1.1 "), "not a response: {head:?}");
        Reply {
            status: head[9..12].parse().unwrap(),
            head,
            body: Vec::new(),
            trailers: String::new(),
        }
    }

    /// A whole HTTP response, read without any of the library's code.
    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        match (reply.header("content-length"), reply.header("transfer-encoding")) {
            (Some(length), None) => reply.body = self.take(length.parse().unwrap()),
            (None, Some("chunked")) => {
                while let Some(chunk) = self.chunk() {
                    reply.body.extend(chunk);
                }
                while let line = self.take_through("\r\n")
                    && line != "\r\n"
                {
                    reply.trailers += &line;
                }
            }
            (None, None) => reply.body = self.rest(),
            _ => panic!("ambiguous framing: {}", reply.head),
        }
        reply
    }

    #[track_caller]
    pub fn chunk(&mut self) -> Option<Vec<u8>> {
        let size = usize::from_str_radix(self.take_through("\r\n").trim_end(), 16).unwrap();
        (size > 0).then(|| {
            let chunk = self.take(size);
            assert_eq!(self.take(2), b"\r\n");
            chunk
        })
    }

    #[track_caller]
    fn read_until(&mut self, enough: impl Fn(&[u8]) -> bool) {
        let event_loop = self.event_loop;
        event_loop.until(|| {
            enough(&self.received) || {
                assert_eq!(self.ending, None, "closed, with {} bytes pending", self.received.len());
                self.poll();
                false
            }
        });
    }
}
