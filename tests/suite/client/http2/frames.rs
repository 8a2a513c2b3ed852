//! Either end of an HTTP/2 connection, with none of the library's code.

use crate::support::{Peer, TestLoop};

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;

pub const NO_ERROR: u32 = 0;
pub const PROTOCOL_ERROR: u32 = 1;
pub const INTERNAL_ERROR: u32 = 2;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;
pub const HTTP_1_1_REQUIRED: u32 = 13;

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub ends: bool,
    pub stream: u32,
    pub payload: Vec<u8>,
    /// Those of a `HEADERS` frame, each as `name: value`.
    pub fields: Vec<String>,
}

impl Frame {
    pub fn has(&self, field: &str) -> bool {
        self.fields.iter().any(|it| it == field)
    }
}

/// Something that the server does.
pub type Step = fn(&mut Frames);

pub struct Frames<'a> {
    event_loop: &'a TestLoop,
    pub peer: Peer<'a>,
    decoder: loona_hpack::Decoder<'static>,
    encoder: loona_hpack::Encoder<'static>,
    /// The sum of the increments that have come for streams.
    pub granted: usize,
}

impl<'a> Frames<'a> {
    pub fn over(event_loop: &'a TestLoop, peer: Peer<'a>) -> Self {
        let (decoder, encoder) = (loona_hpack::Decoder::new(), loona_hpack::Encoder::new());
        Self { event_loop, peer, decoder, encoder, granted: 0 }
    }

    pub fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> &mut Self {
        let length = (payload.len() as u32).to_be_bytes();
        self.peer.send([&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat());
        self
    }

    pub fn allow(&mut self, max_streams: u32) -> &mut Self {
        self.send(SETTINGS, 0, 0, &[&[0, 3][..], &max_streams.to_be_bytes()].concat())
    }

    pub fn head(&mut self, stream: u32, fields: &[(&str, &str)], ends: bool) -> &mut Self {
        let block = self.encoder.encode(fields.iter().map(|it| (it.0.as_bytes(), it.1.as_bytes())));
        self.send(HEADERS, 4 | u8::from(ends), stream, &block)
    }

    pub fn ok(&mut self, stream: u32) -> &mut Self {
        self.head(stream, &[(":status", "200")], false)
    }

    pub fn data(&mut self, stream: u32, data: impl AsRef<[u8]>, ends: bool) -> &mut Self {
        self.send(DATA, ends.into(), stream, data.as_ref())
    }

    pub fn answer(&mut self, stream: u32, text: &str) -> &mut Self {
        self.ok(stream).data(stream, text, true)
    }

    pub fn reset(&mut self, stream: u32, code: u32) -> &mut Self {
        self.send(RESET, 0, stream, &code.to_be_bytes())
    }

    pub fn go_away(&mut self, last_stream: u32, code: u32) -> &mut Self {
        self.send(GOAWAY, 0, 0, &[last_stream.to_be_bytes(), code.to_be_bytes()].concat())
    }

    /// Opens a stream's window and the connection's.
    pub fn grant(&mut self, stream: u32, bytes: u32) -> &mut Self {
        self.send(WINDOW_UPDATE, 0, 0, &bytes.to_be_bytes());
        self.send(WINDOW_UPDATE, 0, stream, &bytes.to_be_bytes())
    }

    /// Reads one frame. Settings and increments give `None`.
    #[track_caller]
    fn read(&mut self) -> Option<Frame> {
        let header = self.peer.take(9);
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u32::from(*byte));
        let (kind, stream) = (header[3], number(&header[5..]));
        let payload = self.peer.take(number(&header[..3]) as usize);
        if kind == WINDOW_UPDATE && stream > 0 {
            self.granted += number(&payload) as usize;
        }
        let fields = if kind == HEADERS { self.decoder.decode(&payload).unwrap() } else { vec![] };
        let line =
            |(name, value)| String::from_utf8([name, b": ".to_vec(), value].concat()).unwrap();
        let (ends, fields) = (header[4] & 1 == 1, fields.into_iter().map(line).collect());
        (kind != SETTINGS && kind != WINDOW_UPDATE).then_some(Frame {
            kind,
            ends,
            stream,
            payload,
            fields,
        })
    }

    #[track_caller]
    pub fn next(&mut self) -> Frame {
        loop {
            if let Some(frame) = self.read() {
                return frame;
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, kind: u8, stream: u32) -> Frame {
        let frame = self.next();
        assert_eq!((frame.kind, frame.stream), (kind, stream), "{frame:?}");
        frame
    }

    /// A whole request.
    #[track_caller]
    pub fn expect_request(&mut self, stream: u32, path: &str) -> &mut Self {
        let head = self.expect(HEADERS, stream);
        assert!(head.has(&format!(":path: {path}")), "{head:?}");
        if !head.ends {
            assert_eq!(self.body(stream), b"body");
        }
        self
    }

    #[track_caller]
    pub fn body(&mut self, stream: u32) -> Vec<u8> {
        let mut body = Vec::new();
        loop {
            let frame = self.expect(DATA, stream);
            body.extend(frame.payload);
            if frame.ends {
                return body;
            }
        }
    }

    /// Exactly `count` bytes of a body.
    #[track_caller]
    pub fn take_data(&mut self, stream: u32, count: usize) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < count {
            body.extend(self.expect(DATA, stream).payload);
        }
        assert_eq!(body.len(), count);
        body
    }

    #[track_caller]
    pub fn expect_reset(&mut self, stream: u32, code: u32) -> &mut Self {
        assert_eq!(self.expect(RESET, stream).payload, code.to_be_bytes());
        self
    }

    /// Nothing but settings and increments.
    #[track_caller]
    pub fn expect_silence(&mut self) -> &mut Self {
        self.event_loop.settle();
        self.peer.poll();
        while !self.peer.received.is_empty() {
            let frame = self.read();
            assert!(frame.is_none(), "{frame:?}");
        }
        assert_eq!(self.peer.ending, None);
        self
    }

    #[track_caller]
    pub fn expect_goodbye(&mut self) {
        assert_eq!(self.expect(GOAWAY, 0).payload, [0; 8]);
        self.peer.expect_close();
    }
}
