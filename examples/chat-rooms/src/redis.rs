//! A connection to Redis that mends itself: a pipeline over redis-protocol.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use redis_protocol::resp2::types::{OwnedFrame, Resp2Frame};
use redis_protocol::resp2::{decode::decode, encode::encode};
use tidewheel::pipeline::{self, Channel, FrameDecoder, FrameEncoder, Handler};
use tidewheel::{net, set_timeout};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
/// Room for a roster of every user that a process can have.
const MAX_FRAME_BYTES: usize = 8 * 1024 * 1024;

pub type Command = Vec<String>;

#[derive(Clone)]
pub struct Server {
    host: String,
    port: u16,
    login: Option<Command>,
}

impl Server {
    pub fn parse(url: &str) -> io::Result<Self> {
        // The URL is not repeated, since it may hold a password.
        let wrong =
            || io::Error::other("the Redis URL must be like redis://[[USER]:PASSWORD@]HOST[:PORT]");
        let url =
            url::Url::parse(url).ok().filter(|url| url.scheme() == "redis").ok_or_else(wrong)?;
        let login = url.password().map(|password| {
            let words =
                ["AUTH", url.username(), password].into_iter().filter(|word| !word.is_empty());
            words
                .map(|word| {
                    percent_encoding::percent_decode_str(word).decode_utf8_lossy().into_owned()
                })
                .collect()
        });
        Ok(Self {
            host: url.host_str().ok_or_else(wrong)?.to_owned(),
            port: url.port().unwrap_or(6379),
            login,
        })
    }
}

/// It does not keep the loop alive.
pub struct Link {
    name: &'static str,
    server: Server,
    /// Sent first on each new connection. Its answer shows that the connection works.
    greeting: Command,
    /// A connection that says nothing for this long is taken for dead.
    silence_limit: Duration,
    on_frame: Box<dyn Fn(OwnedFrame)>,
    channel: Cell<Option<Channel<Command>>>,
    retry_delay: Cell<Duration>,
}

impl Link {
    pub fn open(
        name: &'static str,
        server: Server,
        greeting: &[&str],
        silence_limit: Duration,
        on_frame: impl Fn(OwnedFrame) + 'static,
    ) -> Rc<Self> {
        let greeting = greeting.iter().map(|word| (*word).to_owned()).collect();
        let link = Rc::new(Self {
            name,
            server,
            greeting,
            silence_limit,
            on_frame: Box::new(on_frame),
            channel: Cell::new(None),
            retry_delay: Cell::new(FIRST_RETRY),
        });
        Rc::clone(&link).connect();
        link
    }

    /// While Redis is away, the command is dropped.
    pub fn send(&self, command: Command) {
        self.channel.get().inspect(|channel| _ = channel.write(command));
    }

    fn connect(self: Rc<Self>) {
        let socket = net::connect((&*self.server.host, self.server.port)).unref();
        socket.set_timeout(self.silence_limit); // The idle stage watches only a connection that was made.
        pipeline::from_bytes(Resp::default())
            .idle(self.silence_limit)
            .handle(Connection { link: self, has_answered: false, trouble: None })
            .to_bytes(Resp::default())
            .attach(socket);
    }
}

struct Connection {
    link: Rc<Link>,
    has_answered: bool,
    trouble: Option<String>,
}

impl Connection {
    fn give_up(&mut self, channel: Channel<Command>, trouble: impl ToString) {
        self.trouble.get_or_insert(trouble.to_string());
        channel.socket().destroy();
    }
}

impl Handler<OwnedFrame> for Connection {
    type Out = Command;

    fn active(&mut self, channel: Channel<Command>) {
        for command in self.link.server.login.iter().chain([&self.link.greeting]) {
            channel.write(command.clone());
        }
        self.link.channel.set(Some(channel));
    }

    fn message(&mut self, channel: Channel<Command>, frame: OwnedFrame) {
        if let OwnedFrame::Error(refusal) = frame {
            return self.give_up(channel, refusal);
        }
        if !std::mem::replace(&mut self.has_answered, true) {
            log::info!("the Redis {} is connected", self.link.name);
            self.link.retry_delay.set(FIRST_RETRY);
        }
        (self.link.on_frame)(frame);
    }

    fn idle(&mut self, channel: Channel<Command>) {
        self.give_up(channel, "it has stopped answering");
    }

    fn error(&mut self, channel: Channel<Command>, error: &io::Error) {
        self.give_up(channel, error);
    }

    fn inactive(&mut self, _: Channel<Command>) {
        let link = Rc::clone(&self.link);
        link.channel.take();
        let delay = link.retry_delay.replace((link.retry_delay.get() * 2).min(SLOWEST_RETRY));
        // Once for each outage, not for each try.
        if delay == FIRST_RETRY {
            log::warn!(
                "the Redis {} is away, and local chat goes on: {}",
                link.name,
                self.trouble.as_deref().unwrap_or("it hung up")
            );
        }
        set_timeout(delay, move || link.connect()).unref();
    }
}

/// Redis's protocol, both ways.
#[derive(Default)]
struct Resp {
    unfinished: Vec<u8>,
}

impl FrameDecoder for Resp {
    type Out = OwnedFrame;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<OwnedFrame>> {
        let earlier = self.unfinished.len();
        if earlier > 0 {
            self.unfinished.extend_from_slice(input);
        }
        let decoded = decode(if earlier > 0 { &self.unfinished } else { input });
        if let Some((frame, length)) =
            decoded.map_err(|_| io::Error::other("it does not speak Redis's protocol"))?
        {
            *input = &input[length - earlier..];
            self.unfinished = Vec::new();
            return Ok(Some(frame));
        }
        if earlier == 0 {
            self.unfinished.extend_from_slice(input);
        }
        *input = &[];
        if self.unfinished.len() > MAX_FRAME_BYTES {
            Err(io::Error::other(format!("a reply is over {MAX_FRAME_BYTES} bytes")))
        } else {
            Ok(None)
        }
    }
}

impl FrameEncoder<Command> for Resp {
    fn encode(&mut self, command: Command, output: &mut Vec<u8>) -> io::Result<()> {
        let frame = OwnedFrame::Array(
            command.into_iter().map(|word| OwnedFrame::BulkString(word.into())).collect(),
        );
        let start = output.len();
        output.resize(start + frame.encode_len(false), 0);
        encode(&mut output[start..], &frame, false).map(drop).map_err(io::Error::other)
    }
}
