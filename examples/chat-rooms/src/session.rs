//! One user's visit, as lines in and lines out: logging in, then chatting.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tidewheel::{Timer, now, set_timeout};

use crate::password::Checker;
use crate::rooms::{Presence, Rooms};
use crate::text::{MAX_NAME_CHARS, is_name, printable};

const FIRST_ROOM: &str = "lobby";
const HELP: &str = "* Commands: /join ROOM, /who, /rooms, /quit";
const MAX_WRONG_PASSWORDS: u8 = 3;
/// More than anyone types. Without it, one flooder could push the slower readers out of a room.
const MAX_LINES_PER_SECOND: u32 = 50;

/// A connection to a user, of whatever kind.
pub trait Outlet {
    fn show(&self, line: &str);
    fn set_paused(&self, paused: bool);
    fn close(&self);
    /// A terminal already shows what its user typed, but a page does not.
    fn needs_own_lines(&self) -> bool;
}

pub struct Service {
    pub rooms: Rc<Rooms>,
    pub password: Option<Checker>,
    pub login_timeout: Duration,
    pub idle_timeout: Duration,
}

pub struct Session {
    service: Rc<Service>,
    outlet: Rc<dyn Outlet>,
    stage: RefCell<Stage>,
    /// First the time to log in, which nothing extends, and then the time to say something.
    deadline: Cell<Option<Timer>>,
    /// When the current second began, and its lines so far.
    pace: Cell<(Instant, u32)>,
}

#[derive(Clone)]
enum Stage {
    Nickname,
    Password { nickname: String, wrong: u8 },
    Chatting(Presence),
    Gone,
}

impl Session {
    pub fn start(service: &Rc<Service>, outlet: impl Outlet + 'static) -> Rc<Self> {
        let session = Rc::new(Self {
            service: Rc::clone(service),
            outlet: Rc::new(outlet),
            stage: RefCell::new(Stage::Nickname),
            deadline: Cell::new(None),
            pace: Cell::new((now(), 0)),
        });
        session.set_deadline(service.login_timeout, "* You took too long to log in.");
        session.outlet.show("Nickname?");
        session
    }

    pub fn hear(self: &Rc<Self>, line: &str) {
        let stage = self.stage.borrow().clone();
        match stage {
            Stage::Password { nickname, wrong } => {
                return self.check_password(nickname, wrong, line);
            }
            Stage::Nickname => self.choose_nickname(printable(line).trim()),
            Stage::Chatting(me) => self.chat(me, printable(line).trim()),
            Stage::Gone => {}
        }
        self.keep_pace();
    }

    pub fn dismiss(&self, farewell: &str) {
        self.outlet.show(farewell);
        self.outlet.close();
        self.end();
    }

    pub fn end(&self) {
        self.deadline.take().inspect(Timer::cancel);
        if let Stage::Chatting(me) = self.stage.replace(Stage::Gone) {
            self.service.rooms.leave(&me);
        }
    }

    fn choose_nickname(self: &Rc<Self>, nickname: &str) {
        if nickname == "/quit" {
            self.dismiss("* Goodbye.");
        } else if !is_name(nickname) {
            self.outlet
                .show(&format!("* A nickname is 1 to {MAX_NAME_CHARS} letters, digits, - or _."));
            self.outlet.show("Nickname?");
        } else if self.service.password.is_some() {
            self.ask_for_password(nickname.to_owned(), 0);
        } else {
            self.log_in(nickname.to_owned());
        }
    }

    fn ask_for_password(&self, nickname: String, wrong: u8) {
        self.stage.replace(Stage::Password { nickname, wrong });
        self.outlet.show("Password?");
    }

    fn check_password(self: &Rc<Self>, nickname: String, wrong: u8, password: &str) {
        let (session, Some(checker)) = (Rc::clone(self), &self.service.password) else { return };
        // What the user has typed ahead waits for the verdict.
        self.outlet.set_paused(true);
        checker.check(password).then(move |verdict| {
            session.outlet.set_paused(false);
            match verdict {
                _ if matches!(*session.stage.borrow(), Stage::Gone) => {}
                Ok(true) => session.log_in(nickname),
                Ok(false) if wrong + 1 < MAX_WRONG_PASSWORDS => {
                    session.outlet.show("* That is not the password.");
                    session.ask_for_password(nickname, wrong + 1);
                }
                Ok(false) => session.dismiss("* Too many wrong passwords."),
                Err(_) => session.dismiss("* The server is busy. Try again soon."),
            }
        });
    }

    fn log_in(self: &Rc<Self>, nickname: String) {
        if self.service.rooms.is_taken(&nickname) {
            self.stage.replace(Stage::Nickname);
            self.outlet.show(&format!("* {nickname} is taken."));
            return self.outlet.show("Nickname?");
        }
        self.set_deadline(self.service.idle_timeout, "* You have been silent for too long.");
        self.outlet.show(HELP);
        self.enter(Presence { nickname, room: FIRST_ROOM.to_owned() });
    }

    fn enter(&self, me: Presence) {
        self.service.rooms.enter(&me, Rc::clone(&self.outlet));
        self.outlet.show(&format!("* You are in {}.", me.room));
        self.stage.replace(Stage::Chatting(me));
    }

    fn chat(&self, me: Presence, line: &str) {
        self.deadline.get().inspect(Timer::refresh);
        let rooms = &self.service.rooms;
        let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
        match (&*command.to_lowercase(), argument.trim().trim_start_matches('#').to_lowercase()) {
            ("", _) => {}
            ("/quit", _) => self.dismiss("* Goodbye."),
            ("/who", _) => {
                let members =
                    Vec::from_iter(rooms.directory().remove(&me.room).unwrap_or_default());
                self.outlet.show(&format!("* In {}: {}", me.room, members.join(", ")));
            }
            ("/rooms", _) => {
                let list: Vec<_> = rooms
                    .directory()
                    .iter()
                    .map(|(room, members)| format!("{room} ({})", members.len()))
                    .collect();
                self.outlet.show(&format!("* Rooms: {}", list.join(", ")));
            }
            ("/join", room) if is_name(&room) => {
                rooms.leave(&me);
                self.enter(Presence { room, ..me });
            }
            ("/join", _) => self.outlet.show(&format!(
                "* A room's name is 1 to {MAX_NAME_CHARS} letters, digits, - or _."
            )),
            _ if line.starts_with('/') => self.outlet.show(HELP),
            _ => rooms.say(&me.room, format!("<{}> {line}", me.nickname), Some(&me.nickname)),
        }
    }

    /// A fast sender is made to wait, so none of its lines is lost.
    fn keep_pace(&self) {
        const SECOND: Duration = Duration::from_secs(1);
        let (began, lines) = Some(self.pace.get())
            .filter(|(began, _)| now() - *began < SECOND)
            .unwrap_or((now(), 0));
        self.pace.set((began, lines + 1));
        // Not at the password prompt, whose own pause this timer would undo.
        if lines + 1 >= MAX_LINES_PER_SECOND
            && !matches!(*self.stage.borrow(), Stage::Password { .. })
        {
            let outlet = Rc::clone(&self.outlet);
            outlet.set_paused(true);
            tidewheel::set_timeout_at(began + SECOND, move || outlet.set_paused(false)).unref();
        }
    }

    fn set_deadline(self: &Rc<Self>, limit: Duration, farewell: &'static str) {
        let session = Rc::clone(self);
        self.deadline
            .replace(Some(set_timeout(limit, move || session.dismiss(farewell))))
            .inspect(Timer::cancel);
    }
}
