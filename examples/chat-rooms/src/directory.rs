//! Who is in which room, on all processes. It is kept up to date at each change, so that a question
//! costs only as much as its answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Presence {
    pub nickname: Name,
    pub room: Name,
    /// When the user logged in. If two processes have given out one nickname, the earlier keeps it.
    pub since: SystemTime,
}

#[derive(Default)]
pub struct Directory {
    by_room: BTreeMap<Name, BTreeSet<Presence>>,
    by_likeness: BTreeMap<String, BTreeSet<Presence>>,
}

impl Directory {
    pub fn add(&mut self, who: &Presence) {
        self.by_room.entry(who.room.clone()).or_default().insert(who.clone());
        for likeness in who.nickname.likenesses() {
            self.by_likeness.entry(likeness).or_default().insert(who.clone());
        }
    }

    pub fn remove(&mut self, who: &Presence) {
        remove_from(&mut self.by_room, &who.room, who);
        for likeness in who.nickname.likenesses() {
            remove_from(&mut self.by_likeness, &likeness, who);
        }
    }

    /// Those who have this nickname, or one that looks like it.
    pub fn holders(&self, nickname: &Name) -> BTreeSet<Presence> {
        let likenesses = nickname.likenesses();
        likenesses.iter().filter_map(|it| self.by_likeness.get(it)).flatten().cloned().collect()
    }

    pub fn members(&self, room: &Name) -> Vec<&Name> {
        self.by_room.get(room).into_iter().flatten().map(|who| &who.nickname).collect()
    }

    /// Each room, with the number of its members.
    pub fn rooms(&self) -> Vec<(&Name, usize)> {
        self.by_room.iter().map(|(room, members)| (room, members.len())).collect()
    }
}

fn remove_from<K: Ord>(index: &mut BTreeMap<K, BTreeSet<Presence>>, key: &K, who: &Presence) {
    if index.get_mut(key).is_some_and(|entry| entry.remove(who) && entry.is_empty()) {
        index.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn presence(nickname: &str, room: &str) -> Presence {
        let (nickname, room) = (Name::nickname(nickname).unwrap(), Name::room(room).unwrap());
        Presence { nickname, room, since: SystemTime::UNIX_EPOCH }
    }

    #[test]
    fn a_nickname_holds_its_look_alikes_until_it_leaves() {
        let pairs = [("pop", "рор"), ("Ian", "lan"), ("ian", "IAN"), ("İpek", "ipek"), ("m", "rn")];
        for (first, second) in pairs {
            let (mut directory, who) = (Directory::default(), presence(first, "lobby"));
            directory.add(&who);
            assert_eq!(directory.holders(&Name::nickname(second).unwrap()).len(), 1, "{second}");
            assert!(directory.holders(&Name::nickname("other").unwrap()).is_empty());
            directory.remove(&who);
            assert!(directory.by_room.is_empty() && directory.by_likeness.is_empty());
        }
    }

    #[test]
    fn listing_a_room_costs_no_more_for_a_crowd_elsewhere() {
        let [alone, beside_a_crowd] = [0, 9000].map(|crowd| {
            let (mut directory, room) = (Directory::default(), Name::room("small").unwrap());
            (0..20).for_each(|n| directory.add(&presence(&format!("few{n}"), "small")));
            (0..crowd).for_each(|n| directory.add(&presence(&format!("many{n}"), "lobby")));
            // The best of many tries, since a busy machine only ever adds time.
            let times = (0..200).map(|_| {
                let started = Instant::now();
                assert_eq!(directory.members(&room).len(), 20);
                started.elapsed()
            });
            times.min().unwrap()
        });
        assert!(beside_a_crowd < alone * 20, "{beside_a_crowd:?} against {alone:?}");
    }
}
