//! Who is in which room, here and on other processes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tidewheel::Emitter;

use crate::session::Outlet;

#[derive(Clone, Serialize, Deserialize)]
pub struct Presence {
    pub nickname: String,
    pub room: String,
}

/// What other processes need to hear of.
pub enum Change {
    Said { room: String, line: String },
    Membership,
}

/// By nickname.
type Members = BTreeMap<String, Rc<dyn Outlet>>;

#[derive(Default)]
pub struct Rooms {
    /// By room.
    local: RefCell<BTreeMap<String, Members>>,
    /// In lower case, so that nobody can pose as another by a capital.
    local_nicknames: RefCell<BTreeSet<String>>,
    /// By process.
    pub remote: RefCell<HashMap<u64, Vec<Presence>>>,
    pub changes: Emitter<Change>,
}

impl Rooms {
    pub fn is_taken(&self, nickname: &str) -> bool {
        let wanted = nickname.to_lowercase();
        self.local_nicknames.borrow().contains(&wanted)
            || self
                .remote
                .borrow()
                .values()
                .flatten()
                .any(|other| other.nickname.to_lowercase() == wanted)
    }

    pub fn enter(&self, who: &Presence, outlet: Rc<dyn Outlet>) {
        self.say(&who.room, format!("* {} has joined.", who.nickname), None);
        self.local
            .borrow_mut()
            .entry(who.room.clone())
            .or_default()
            .insert(who.nickname.clone(), outlet);
        self.local_nicknames.borrow_mut().insert(who.nickname.to_lowercase());
        self.changes.emit(Change::Membership);
    }

    pub fn leave(&self, who: &Presence) {
        let mut local = self.local.borrow_mut();
        if local
            .get_mut(&who.room)
            .is_some_and(|members| members.remove(&who.nickname).is_some() && members.is_empty())
        {
            local.remove(&who.room);
        }
        drop(local);
        self.local_nicknames.borrow_mut().remove(&who.nickname.to_lowercase());
        self.say(&who.room, format!("* {} has left.", who.nickname), None);
        self.changes.emit(Change::Membership);
    }

    /// Shows `line` to a whole room, on every process.
    pub fn say(&self, room: &str, line: String, speaker: Option<&str>) {
        self.show(room, &line, speaker);
        self.changes.emit(Change::Said { room: room.to_owned(), line });
    }

    /// Shows `line` to a room's members on this process.
    pub fn show(&self, room: &str, line: &str, speaker: Option<&str>) {
        for (nickname, outlet) in self.local.borrow().get(room).into_iter().flatten() {
            if speaker != Some(nickname) || outlet.needs_own_lines() {
                outlet.show(line);
            }
        }
    }

    pub fn local_presences(&self) -> Vec<Presence> {
        let local = self.local.borrow();
        let pairs = local
            .iter()
            .flat_map(|(room, members)| members.keys().map(move |nickname| (nickname, room)));
        pairs
            .map(|(nickname, room)| Presence { nickname: nickname.clone(), room: room.clone() })
            .collect()
    }

    /// Each room's members, on every process.
    pub fn directory(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut directory = BTreeMap::<_, BTreeSet<_>>::new();
        for who in self
            .local_presences()
            .into_iter()
            .chain(self.remote.borrow().values().flatten().cloned())
        {
            directory.entry(who.room).or_default().insert(who.nickname);
        }
        directory
    }

    #[cfg(unix)]
    pub fn dismiss_everyone(&self, farewell: &str) {
        for outlet in self.local.borrow().values().flat_map(BTreeMap::values) {
            outlet.show(farewell);
            outlet.close();
        }
    }
}
