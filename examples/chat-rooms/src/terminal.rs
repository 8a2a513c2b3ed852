//! Users on `nc` or `telnet`, who answer prompts and type lines.

use std::io;
use std::rc::Rc;

use tidewheel::net::{self, Socket};
use tidewheel::pipeline::{FrameDecoder, Lines};
use tidewheel::spawn;
use tidewheel::stream::Bytes;

use crate::event::{Farewell, Outlet, Rendered};
use crate::name::Name;
use crate::pace::Pace;
use crate::password::Checker;
use crate::session::{self, Connection, Service};
use crate::text::{MAX_LINE_LENGTH, printable};

const MAX_WRONG_PASSWORDS: u8 = 3;

pub fn server(service: &Rc<Service>) -> net::Server {
    let service = Rc::clone(service);
    net::create_server(move |socket| {
        // A script that sends its lines and then its end still gets their answers.
        socket.set_allow_half_open(true);
        socket.on_close(|_| {}); // A user's broken connection is no fault to log.
        let terminal =
            Terminal { socket, lines: Lines::up_to(MAX_LINE_LENGTH), unread: Bytes::new() };
        spawn(session::run(Rc::clone(&service), terminal, Rc::new(socket)));
    })
}

struct Terminal {
    socket: Socket,
    lines: Lines,
    unread: Bytes,
}

impl Terminal {
    async fn ask(&mut self, prompt: &str) -> Result<String, Farewell> {
        self.socket.write(format!("{prompt}\r\n"));
        self.next_line().await
    }

    async fn ask_for_password(&mut self, checker: &Checker) -> Result<(), Farewell> {
        self.socket.tell("Your terminal shows the password as you type it.");
        for tries in 1..=MAX_WRONG_PASSWORDS {
            if checker.check(self.ask("Password?").await?).await? {
                return Ok(());
            } else if tries < MAX_WRONG_PASSWORDS {
                self.socket.tell(&Farewell::WrongPassword.to_string());
            }
        }
        Err(Farewell::TooManyPasswords)
    }

    async fn next_raw_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let mut input = &self.unread[..];
            let line = self.lines.decode(&mut input)?;
            self.unread = self.unread.slice_ref(input);
            if line.is_some() {
                return Ok(line);
            }
            match self.socket.next_chunk().await? {
                Some(chunk) => self.unread = chunk,
                None => return self.lines.finish(),
            }
        }
    }
}

impl Connection for Terminal {
    async fn log_in(&mut self, service: &Service) -> Result<(Name, Name), Farewell> {
        let mut pace = Pace::new();
        loop {
            pace.count(1).await;
            let nickname = match &*printable(&self.ask("Nickname?").await?) {
                "/quit" => return Err(Farewell::Quit),
                answer => Name::nickname(answer).inspect_err(|rule| self.socket.tell(rule)),
            };
            let Ok(nickname) = nickname else { continue };
            if let Some(checker) = &service.password {
                self.ask_for_password(checker).await?;
            }
            match service.rooms.admit(&nickname) {
                Err(taken @ Farewell::Taken(_)) => self.socket.tell(&taken.to_string()),
                verdict => return verdict.map(|()| (nickname, Name::lobby())),
            }
        }
    }

    /// A terminal in another encoding is no reason to hang up.
    async fn next_line(&mut self) -> Result<String, Farewell> {
        match self.next_raw_line().await {
            Ok(Some(line)) => Ok(String::from_utf8_lossy(&line).into_owned()),
            Ok(None) => Err(Farewell::HungUp),
            Err(error) => Err(Farewell::BadInput(error.to_string())),
        }
    }
}

impl Outlet for Socket {
    fn send(&self, event: &Rendered) {
        self.write(event.line());
    }

    fn close(&self) {
        self.end();
    }

    fn needs_own_lines(&self) -> bool {
        false
    }
}
