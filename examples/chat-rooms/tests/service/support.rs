//! The program, and its two kinds of user.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use redis_link::testing::{PATIENCE, Process};
use serde_json::Value;
use tungstenite::client::IntoClientRequest;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_chat-rooms");

pub struct Chat {
    pub process: Process,
    pub terminals: String,
    browsers: String,
}

impl Chat {
    pub fn start(options: &[&str]) -> Self {
        let mut command = Command::new(PROGRAM);
        command
            .arg("127.0.0.1:0")
            .args(options)
            .env_clear()
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = Process(command.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut after =
            |prefix| lines.next().unwrap().unwrap().strip_prefix(prefix).unwrap().to_owned();
        Self { terminals: after("listening on "), browsers: after("browsers: http://"), process }
    }

    pub fn connect(&self) -> User {
        let stream = TcpStream::connect(&self.terminals).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut user = User(BufReader::new(stream));
        assert_eq!(user.next(), "Nickname?");
        user
    }

    /// A WebSocket, as a page from `origin` would open it, if it is accepted.
    pub fn open_page(&self, origin: Option<&str>) -> Option<Page> {
        let mut request = format!("ws://{}/socket", self.browsers).into_client_request().unwrap();
        let own = format!("http://{}", self.browsers);
        request.headers_mut().insert("Origin", origin.unwrap_or(&own).parse().unwrap());
        let stream = TcpStream::connect(&self.browsers).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        tungstenite::client(request, stream).ok().map(|(socket, _)| Page(socket))
    }

    pub fn log_in(&self, nickname: &str) -> User {
        let mut user = self.connect();
        user.say(nickname).skip_to("* You are in lobby.");
        user
    }
}

pub struct User(pub BufReader<TcpStream>);

impl User {
    pub fn say(&mut self, line: &str) -> &mut Self {
        self.0.get_mut().write_all(format!("{line}\r\n").as_bytes()).unwrap();
        self
    }

    pub fn next(&mut self) -> String {
        (&mut self.0).lines().next().map_or("(closed)".to_owned(), Result::unwrap)
    }

    #[track_caller]
    pub fn skip_to(&mut self, start: &str) -> String {
        loop {
            let line = self.next();
            if line.starts_with(start) {
                return line;
            }
            assert_ne!(line, "(closed)", "while waiting for {start}");
        }
    }

    pub fn ask_who_until(&mut self, expected: &str) {
        let started = Instant::now();
        while self.say("/who").skip_to("* In ") != expected {
            assert!(started.elapsed() < PATIENCE, "never {expected}");
        }
    }
}

pub struct Page(tungstenite::WebSocket<TcpStream>);

impl Page {
    pub fn send(&mut self, message: Value) -> &mut Self {
        self.0.send(message.to_string().into()).unwrap();
        self
    }

    /// The next event of this type.
    pub fn skip_to(&mut self, kind: &str) -> Value {
        let messages = std::iter::repeat_with(|| self.0.read().unwrap());
        let mut events = messages.filter_map(|it| serde_json::from_slice(&it.into_data()).ok());
        events.find(|event: &Value| event["type"] == kind).unwrap()
    }
}
