//! What a user is shown. The page gets each event as JSON, and a terminal as a line.

use std::cell::OnceCell;
use std::fmt;

use serde::Serialize;

use crate::name::Name;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event<'a> {
    /// The user has logged in, or has changed rooms.
    Entered {
        nickname: &'a Name,
        room: &'a Name,
    },
    Said {
        nickname: &'a Name,
        text: &'a str,
    },
    Joined {
        nickname: &'a Name,
    },
    Left {
        nickname: &'a Name,
    },
    Members {
        room: &'a Name,
        nicknames: Vec<&'a Name>,
    },
    Rooms {
        rooms: Vec<(&'a Name, usize)>,
    },
    Notice {
        text: &'a str,
    },
    /// Lines may have been lost.
    Warning {
        text: &'a str,
    },
    /// This process has lost its link to all the others, or has it again.
    Link {
        is_up: bool,
        text: &'a str,
    },
    Farewell {
        reason: &'a Farewell,
        text: String,
    },
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, line: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entered { room, .. } => write!(line, "* You are in {room}."),
            Self::Said { nickname, text } => write!(line, "<{nickname}> {text}"),
            Self::Joined { nickname } => write!(line, "* {nickname} has joined."),
            Self::Left { nickname } => write!(line, "* {nickname} has left."),
            Self::Members { room, nicknames } => {
                let list: Vec<_> = nicknames.iter().map(ToString::to_string).collect();
                write!(line, "* In {room}: {}", list.join(", "))
            }
            Self::Rooms { rooms } => {
                let list: Vec<_> =
                    rooms.iter().map(|(room, size)| format!("{room} ({size})")).collect();
                write!(line, "* Rooms: {}", list.join(", "))
            }
            Self::Notice { text } | Self::Warning { text } | Self::Link { text, .. } => {
                write!(line, "* {text}")
            }
            Self::Farewell { text, .. } => write!(line, "* {text}"),
        }
    }
}

/// An event that is put into each form at most once, however many users are shown it.
pub struct Rendered<'a> {
    event: Event<'a>,
    line: OnceCell<String>,
    json: OnceCell<String>,
}

impl<'a> From<Event<'a>> for Rendered<'a> {
    fn from(event: Event<'a>) -> Self {
        Self { event, line: OnceCell::new(), json: OnceCell::new() }
    }
}

impl Rendered<'_> {
    pub fn line(&self) -> &str {
        self.line.get_or_init(|| format!("{}\r\n", self.event))
    }

    pub fn json(&self) -> &str {
        self.json.get_or_init(|| serde_json::to_string(&self.event).expect("it is plain data"))
    }
}

/// Why a visit ends.
#[derive(Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub enum Farewell {
    Quit,
    /// Nobody is left to tell.
    HungUp,
    /// The rule that the name breaks.
    BadName(String),
    Taken(Name),
    /// Another process gave the nickname out first.
    Displaced,
    WrongPassword,
    TooManyPasswords,
    Busy,
    SlowLogin,
    Idle,
    BadInput(String),
    ShuttingDown,
}

impl fmt::Display for Farewell {
    fn fmt(&self, text: &mut fmt::Formatter<'_>) -> fmt::Result {
        text.write_str(match self {
            Self::Quit | Self::HungUp => "Goodbye.",
            Self::BadName(rule) => rule,
            Self::Taken(nickname) => return write!(text, "{nickname} is taken."),
            Self::Displaced => "Someone on another server had that nickname first.",
            Self::WrongPassword => "That is not the password.",
            Self::TooManyPasswords => "Too many wrong passwords.",
            Self::Busy => "The server is busy. Try again soon.",
            Self::SlowLogin => "You took too long to log in.",
            Self::Idle => "You have been silent for too long.",
            Self::BadInput(fault) => return write!(text, "Closing: {fault}."),
            Self::ShuttingDown => "The server is shutting down.",
        })
    }
}

/// The sending side of a connection to a user, of whatever kind.
pub trait Outlet {
    fn send(&self, event: &Rendered);
    fn close(&self);
    /// A terminal already shows what its user typed, but a page does not.
    fn needs_own_lines(&self) -> bool;

    fn show(&self, event: Event) {
        self.send(&event.into());
    }

    fn tell(&self, text: &str) {
        self.show(Event::Notice { text });
    }

    fn dismiss(&self, reason: &Farewell) {
        if !matches!(reason, Farewell::HungUp) {
            self.show(Event::Farewell { reason, text: reason.to_string() });
        }
        self.close();
    }
}
