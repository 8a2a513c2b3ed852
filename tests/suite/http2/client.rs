//! A client that sends whatever bytes it is given, and holds all that comes back to the rules that
//! RFC 9113 sets for a sender. So every test checks those too.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use tidewheel::http::Server;

use super::frames::*;
use crate::support::{Peer, TestLoop};

/// What has come on one stream.
#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub interim: Vec<u16>,
    /// Zero until the head has come.
    pub status: u16,
    pub fields: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub trailers: Vec<(String, String)>,
    pub has_ended: bool,
    pub reset: Option<u32>,
    /// The sum of the server's increments, and of the bytes that `upload` has sent.
    pub granted: usize,
    uploaded: usize,
}

impl Stream {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    fn room(&self) -> usize {
        FIRST_WINDOW + self.granted - self.uploaded
    }

    fn take_block(&mut self, mut fields: Vec<(String, String)>, end_stream: bool) {
        let status = (self.status == 0).then(|| fields.remove(0));
        for (name, value) in &fields {
            let is_plain = |byte: u8| byte.is_ascii_graphic() && !byte.is_ascii_uppercase();
            assert!(name.bytes().all(is_plain) && !name.contains(':'), "8.2.1, 8.3: {name}");
            assert_eq!(value.trim_ascii(), value, "8.2.1");
            let banned =
                ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];
            assert!(!banned.contains(&&**name), "8.2.2: {name}");
        }
        match status.map(|(name, value)| (name, value.parse().unwrap())) {
            Some((name, _)) if name != ":status" => panic!("8.3.2: a head begins with {name}"),
            Some((_, status @ ..200)) => {
                assert!(!end_stream && status != 101, "8.1, 8.6");
                self.interim.push(status);
            }
            Some((_, status)) => (self.status, self.fields) = (status, fields),
            None => {
                assert!(end_stream, "8.1: trailers end their stream");
                self.trailers = fields;
            }
        }
    }
}

pub struct Client<'a> {
    event_loop: &'a TestLoop,
    pub peer: Peer<'a>,
    pub decoder: loona_hpack::Decoder<'static>,
    /// Number 0 has the connection's window.
    pub streams: BTreeMap<u32, Stream>,
    pub settings: Option<BTreeMap<u16, u32>>,
    pub settings_acks: usize,
    pub pings: Vec<Vec<u8>>,
    pub ping_acks: Vec<Vec<u8>>,
    /// Each with its last stream and its code.
    pub go_aways: Vec<(u32, u32)>,
    /// Every block of fields, as it came.
    pub blocks: Vec<Vec<u8>>,
    /// The stream and the flags of a block that is not finished.
    continued: Option<(u32, u8)>,
}

impl<'a> Client<'a> {
    /// One whose windows are so large that they never matter.
    pub fn connect(event_loop: &'a TestLoop, server: Server) -> Self {
        Self::with_window(event_loop, server.local_addr(), 1 << 30)
    }

    /// One whose streams begin with `window`. That of the connection never matters.
    pub fn with_window(event_loop: &'a TestLoop, address: Option<SocketAddr>, window: u32) -> Self {
        let mut client = Self::silent(event_loop, address);
        client.send(PREFACE).send(settings(&[(INITIAL_WINDOW_SIZE, window)]));
        client.send(increment(0, 1 << 30)).until(|client| client.settings_acks == 1);
        client.send(frame(SETTINGS, ACK, 0, &[]));
        client
    }

    /// One that has yet to send its preface.
    pub fn silent(event_loop: &'a TestLoop, address: Option<SocketAddr>) -> Self {
        Self {
            event_loop,
            peer: Peer::connect(event_loop, address),
            decoder: loona_hpack::Decoder::new(),
            streams: BTreeMap::new(),
            settings: None,
            settings_acks: 0,
            pings: Vec::new(),
            ping_acks: Vec::new(),
            go_aways: Vec::new(),
            blocks: Vec::new(),
            continued: None,
        }
    }

    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.peer.send(bytes);
        self
    }

    pub fn stream(&mut self, id: u32) -> &mut Stream {
        self.streams.entry(id).or_default()
    }

    /// Reads and turns the loop until `done`.
    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let event_loop = self.event_loop;
        event_loop.until(|| {
            self.poll();
            done(self) || {
                assert_eq!(self.peer.ending, None, "closed, after {:?}", self.go_aways);
                false
            }
        });
        self
    }

    /// Waits until the server has dealt with all that has been sent, or has closed the connection.
    #[track_caller]
    pub fn sync(&mut self) -> &mut Self {
        // The answer to a ping may overtake what handlers do at the end of the same turn.
        for _ in 0..2 {
            let mark = (self.ping_acks.len() as u64).to_be_bytes();
            if self.peer.ending.is_none() {
                self.send(frame(PING, 0, 0, &mark));
            }
            self.until(|it| {
                it.ping_acks.last().is_some_and(|it| *it == mark) || it.peer.ending.is_some()
            });
        }
        self
    }

    /// Waits for a whole response.
    #[track_caller]
    pub fn reply(&mut self, id: u32) -> Stream {
        self.until(|it| it.stream(id).has_ended || it.stream(id).reset.is_some());
        assert!(self.stream(id).has_ended, "it was reset with {:?}", self.stream(id).reset);
        self.stream(id).clone()
    }

    #[track_caller]
    pub fn get(&mut self, id: u32, path: &str) -> Stream {
        self.send(get(id, path)).reply(id)
    }

    /// Waits for the stream to be reset, and returns the code.
    #[track_caller]
    pub fn reset_of(&mut self, id: u32) -> u32 {
        self.until(|it| it.stream(id).reset.is_some()).stream(id).reset.unwrap()
    }

    /// Waits for the connection's end, and returns the last `GOAWAY`.
    #[track_caller]
    pub fn closed(&mut self) -> (u32, u32) {
        self.until(|it| it.peer.ending.is_some());
        assert_eq!(self.peer.received, [0; 0], "it closed inside a frame");
        *self.go_aways.last().expect("it closed without a GOAWAY")
    }

    /// Sends as much of `bytes` as the windows allow, and returns how much that was.
    #[track_caller]
    pub fn upload(&mut self, id: u32, bytes: &[u8]) -> usize {
        let mut sent = 0;
        while sent < bytes.len() && self.stream(id).reset.is_none() {
            let room = |it: &mut Self| it.stream(0).room().min(it.stream(id).room());
            if room(self) == 0 && room(self.sync()) == 0 {
                break;
            }
            let count = room(self).min(MAX_PAYLOAD).min(bytes.len() - sent);
            self.send(data(id, &bytes[sent..sent + count]));
            [0, id].into_iter().for_each(|id| self.stream(id).uploaded += count);
            sent += count;
        }
        sent
    }

    /// Reads once, without waiting.
    pub fn poll(&mut self) {
        self.peer.poll();
        let received = std::mem::take(&mut self.peer.received);
        let mut rest = &received[..];
        while let Some((&[a, b, c, kind, flags, id @ ..], after)) = rest.split_first_chunk::<9>() {
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            assert!(length <= MAX_PAYLOAD, "4.2: a frame of {length} bytes");
            let Some((payload, after)) = after.split_at_checked(length) else { break };
            self.take_frame(kind, flags, u32::from_be_bytes(id), payload);
            rest = after;
        }
        self.peer.received = rest.to_vec();
    }

    fn take_frame(&mut self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        let word = |index: usize| u32::from_be_bytes(payload.as_chunks().0[index]);
        assert!(self.settings.is_some() || (kind, flags) == (SETTINGS, 0), "3.4");
        assert!(id <= MAX_WINDOW && (id == 0 || id % 2 == 1), "4.1, 5.1.1: stream {id}");
        assert_eq!(self.continued.map(|it| it.0), (kind == CONTINUATION).then_some(id), "4.3");
        assert!(self.go_aways.iter().all(|(_, code)| *code == NO_ERROR), "5.4.1");
        if matches!(kind, DATA | HEADERS) {
            let stream = self.stream(id);
            assert!(!stream.has_ended && stream.reset.is_none(), "5.1: stream {id} is over");
        }
        match (kind, flags, id, payload.len()) {
            (DATA, 0 | END_STREAM, 1.., _) => {
                let stream = self.stream(id);
                assert_ne!(stream.status, 0, "8.1: a body before its head");
                stream.body.extend_from_slice(payload);
                stream.has_ended = flags == END_STREAM;
                if let Some(length) = stream.header("content-length").filter(|_| stream.has_ended) {
                    assert_eq!(length, stream.body.len().to_string(), "8.1.1");
                }
            }
            (HEADERS, 0 | END_STREAM | END_HEADERS | END_BOTH, 1.., _) => {
                self.blocks.push(Vec::new());
                self.continued = Some((id, flags));
                self.take_fragment(payload, flags);
            }
            (CONTINUATION, 0 | END_HEADERS, ..) => self.take_fragment(payload, flags),
            (RST_STREAM, 0, 1.., 4) => _ = self.stream(id).reset.get_or_insert(word(0)),
            (SETTINGS, ACK, 0, 0) => self.settings_acks += 1,
            (SETTINGS, 0, 0, length) if length % 6 == 0 => {
                let decode = |&[a, b, value @ ..]: &[u8; 6]| {
                    (u16::from_be_bytes([a, b]), u32::from_be_bytes(value))
                };
                let settings =
                    self.settings.insert(payload.as_chunks().0.iter().map(decode).collect());
                assert_ne!(settings.get(&ENABLE_PUSH), Some(&1), "6.5.2");
            }
            (PING, 0, 0, 8) => self.pings.push(payload.to_vec()),
            (PING, ACK, 0, 8) => self.ping_acks.push(payload.to_vec()),
            (GOAWAY, 0, 0, 8..) => {
                assert!(self.go_aways.iter().all(|(earlier, _)| word(0) <= *earlier), "6.8");
                self.go_aways.push((word(0), word(1)));
            }
            (WINDOW_UPDATE, 0, _, 4) if (1..=MAX_WINDOW).contains(&word(0)) => {
                self.stream(id).granted += word(0) as usize;
            }
            unexpected => panic!("6: no such frame may be sent: {unexpected:?}"),
        }
    }

    fn take_fragment(&mut self, fragment: &[u8], flags: u8) {
        let block = self.blocks.last_mut().unwrap();
        block.extend_from_slice(fragment);
        if let Some((id, first_flags)) = self.continued.take_if(|_| flags & END_HEADERS != 0) {
            let text = |bytes| String::from_utf8(bytes).unwrap();
            let fields = self.decoder.decode(block).unwrap().into_iter();
            let fields = fields.map(|(name, value)| (text(name), text(value))).collect();
            let stream = self.stream(id);
            stream.has_ended = first_flags & END_STREAM != 0;
            stream.take_block(fields, stream.has_ended);
        }
    }
}
