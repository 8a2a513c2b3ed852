//! One user's visit, as a task: logging in, and then chatting.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::extend::date;
use tidewheel::timeout;

use crate::directory::Presence;
use crate::event::{Event, Farewell, Outlet};
use crate::name::Name;
use crate::pace::Pace;
use crate::password::Checker;
use crate::rooms::Rooms;
use crate::text::printable;

const HELP: &str = "Commands: /join ROOM, /who, /rooms, /quit";
/// For the pace, a list counts as one more line for each so many names in it.
const NAMES_PER_LINE: usize = 100;

pub struct Service {
    pub rooms: Rc<Rooms>,
    pub password: Option<Checker>,
    pub login_timeout: Duration,
    pub idle_timeout: Duration,
}

/// The receiving side of a connection to a user, of whatever kind.
pub trait Connection {
    /// Resolves to a nickname that has just been admitted, and the room to start in.
    async fn log_in(&mut self, service: &Service) -> Result<(Name, Name), Farewell>;
    async fn next_line(&mut self) -> Result<String, Farewell>;
}

pub async fn run(service: Rc<Service>, mut connection: impl Connection, outlet: Rc<dyn Outlet>) {
    let login = timeout(service.login_timeout, connection.log_in(&service)).await;
    let (nickname, room) = match login.unwrap_or(Err(Farewell::SlowLogin)) {
        Ok(login) => login,
        Err(farewell) => return outlet.dismiss(&farewell),
    };
    let mut session = Session { service, outlet, me: Presence { nickname, room, since: date() } };
    session.outlet.tell(HELP);
    session.enter();
    let Err(farewell) = session.chat(connection).await;
    session.service.rooms.leave(&session.me).inspect(|outlet| outlet.dismiss(&farewell));
}

struct Session {
    service: Rc<Service>,
    outlet: Rc<dyn Outlet>,
    me: Presence,
}

impl Session {
    fn enter(&self) {
        self.service.rooms.enter(&self.me, Rc::clone(&self.outlet));
    }

    async fn chat(&mut self, mut connection: impl Connection) -> Result<Infallible, Farewell> {
        let mut pace = Pace::new();
        loop {
            let line = timeout(self.service.idle_timeout, connection.next_line()).await;
            let line = line.unwrap_or(Err(Farewell::Idle))?;
            // Lines can still arrive from a user whom the rooms have dismissed.
            if !self.service.rooms.has(&self.me) {
                return Err(Farewell::HungUp);
            }
            let names_listed = self.obey(&printable(&line))?;
            pace.count(1 + (names_listed / NAMES_PER_LINE) as u32).await;
        }
    }

    /// Returns how many names its answer has listed.
    fn obey(&mut self, line: &str) -> Result<usize, Farewell> {
        let (rooms, mut names_listed) = (&self.service.rooms, 0);
        let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
        match &*command.to_lowercase() {
            "" => {}
            "/quit" => return Err(Farewell::Quit),
            "/who" => {
                let directory = rooms.directory();
                let nicknames = directory.members(&self.me.room);
                names_listed = nicknames.len();
                self.outlet.show(Event::Members { room: &self.me.room, nicknames });
                rooms.remind_if_cut_off(&*self.outlet);
            }
            "/rooms" => {
                let directory = rooms.directory();
                let list = directory.rooms();
                names_listed = list.len();
                self.outlet.show(Event::Rooms { rooms: list });
                rooms.remind_if_cut_off(&*self.outlet);
            }
            "/join" => match Name::room(argument) {
                Ok(room) => {
                    rooms.leave(&self.me);
                    self.me.room = room;
                    self.enter();
                }
                Err(rule) => self.outlet.tell(&rule),
            },
            _ if line.starts_with('/') => self.outlet.tell(HELP),
            _ => rooms.say(&self.me, line),
        }
        Ok(names_listed)
    }
}
