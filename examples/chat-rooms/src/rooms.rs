//! Passing what happens in a room to its members on this process.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tidewheel::Emitter;

use crate::directory::{Directory, Presence};
use crate::event::{Event, Farewell, Outlet, Rendered};
use crate::name::Name;
use crate::text::printable;

const CUT_OFF: Event = Event::Link {
    is_up: false,
    text: "This server is cut off from the others. Only its own users can hear you, and your last \
        few lines may not have left it.",
};
const LINKED: Event = Event::Link {
    is_up: true,
    text: "This server is linked again. What was said meanwhile is not sent later.",
};

/// What other processes need to hear of.
#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    Joined(Presence),
    Left(Presence),
    Said(Presence, String),
    /// The process is ending, and all its users have left.
    Closed,
}

type Members = BTreeMap<Presence, Rc<dyn Outlet>>;

#[derive(Default)]
pub struct Rooms {
    /// This process's own users, by room.
    local: RefCell<BTreeMap<Name, Members>>,
    directory: RefCell<Directory>,
    is_cut_off: Cell<bool>,
    is_closed: Cell<bool>,
    /// What this process's own users do.
    pub changes: Emitter<Change>,
}

/// For sessions.
impl Rooms {
    pub fn directory(&self) -> Ref<'_, Directory> {
        self.directory.borrow()
    }

    /// Whether a newcomer may enter under this nickname.
    pub fn admit(&self, nickname: &Name) -> Result<(), Farewell> {
        match self.directory().holders(nickname).pop_first() {
            _ if self.is_closed.get() => Err(Farewell::ShuttingDown),
            Some(_) => Err(Farewell::Taken(nickname.clone())),
            None => Ok(()),
        }
    }

    pub fn has(&self, who: &Presence) -> bool {
        self.local.borrow().get(&who.room).is_some_and(|members| members.contains_key(who))
    }

    pub fn enter(&self, who: &Presence, outlet: Rc<dyn Outlet>) {
        self.share(Change::Joined(who.clone()));
        outlet.show(Event::Entered { nickname: &who.nickname, room: &who.room });
        self.remind_if_cut_off(&*outlet);
        self.local.borrow_mut().entry(who.room.clone()).or_default().insert(who.clone(), outlet);
    }

    /// Does nothing, and returns `None`, for a user who has left already.
    pub fn leave(&self, who: &Presence) -> Option<Rc<dyn Outlet>> {
        let mut local = self.local.borrow_mut();
        let outlet = local.get_mut(&who.room)?.remove(who)?;
        if local[&who.room].is_empty() {
            local.remove(&who.room);
        }
        drop(local);
        self.share(Change::Left(who.clone()));
        Some(outlet)
    }

    pub fn say(&self, who: &Presence, text: &str) {
        self.share(Change::Said(who.clone(), text.to_owned()));
    }

    pub fn remind_if_cut_off(&self, outlet: &dyn Outlet) {
        if self.is_cut_off.get() {
            outlet.show(CUT_OFF);
        }
    }

    /// Dismisses everyone, and admits nobody more.
    pub fn close(&self) {
        self.is_closed.set(true);
        for (who, outlet) in self.local.take().into_values().flatten() {
            outlet.dismiss(&Farewell::ShuttingDown);
            self.share(Change::Left(who));
        }
        self.share(Change::Closed);
    }

    fn share(&self, change: Change) {
        self.apply(&change);
        self.changes.emit(change);
    }
}

/// For the cluster.
impl Rooms {
    /// Records a change from any process, and shows it to its room.
    pub fn apply(&self, change: &Change) {
        let (who, event) = match change {
            Change::Joined(who) => {
                self.list(who);
                (who, Event::Joined { nickname: &who.nickname })
            }
            Change::Left(who) => {
                self.unlist(who);
                (who, Event::Left { nickname: &who.nickname })
            }
            // Anyone who can reach Redis can publish, so its text is trusted no more than a user's.
            Change::Said(who, text) => {
                (who, Event::Said { nickname: &who.nickname, text: &printable(text) })
            }
            Change::Closed => return,
        };
        let event = Rendered::from(event);
        for (member, outlet) in self.local.borrow().get(&who.room).into_iter().flatten() {
            if member != who || outlet.needs_own_lines() {
                outlet.send(&event);
            }
        }
    }

    /// Puts a user in the directory. One of our own who took the nickname later has to go.
    pub fn list(&self, who: &Presence) {
        let rivals = self.directory().holders(&who.nickname);
        for rival in rivals.iter().filter(|rival| rival.since > who.since) {
            self.leave(rival).inspect(|outlet| outlet.dismiss(&Farewell::Displaced));
        }
        self.directory.borrow_mut().add(who);
    }

    pub fn unlist(&self, who: &Presence) {
        self.directory.borrow_mut().remove(who);
    }

    pub fn local_presences(&self) -> Vec<Presence> {
        self.local.borrow().values().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.get()
    }

    pub fn set_cut_off(&self, is_cut_off: bool) {
        if self.is_cut_off.replace(is_cut_off) != is_cut_off {
            self.show_everyone(if is_cut_off { CUT_OFF } else { LINKED });
        }
    }

    pub fn show_everyone(&self, event: Event) {
        let event = Rendered::from(event);
        self.local.borrow().values().flat_map(BTreeMap::values).for_each(|it| it.send(&event));
    }
}
