//! Entries with deadlines: a table of them, and a wheel with a note for each.
//!
//! Cancelling or postponing an entry changes only the table. Its note is then *stale*, which is
//! found out when the note comes up. So neither has to search the wheel, and the wheel sorts its
//! notes without a visit to their entries, which lie far apart in memory.

use std::cmp::Reverse;

use super::clock::{NEVER, Nanos};
use super::wheel::{Note, Wheel};
use crate::event_loop::queue::SPARE_ENTRIES;
use crate::event_loop::table::{Key, Table};

/// The notes of cancelled entries are swept out when they outnumber the entries by this many.
const SWEEP_MARGIN: usize = 1024;

pub(super) struct Agenda<T> {
    entries: Table<(Nanos, T)>,
    wheel: Wheel,
    /// The batch is all that is due by this time.
    batch_end: Nanos,
    /// The tick that has begun, with the next note last. Its later notes may not be due yet.
    line: Vec<Note>,
    /// Entries wait here for their notes. So none can join a batch that is under way, and one that
    /// is cancelled in the same turn is never filed at all.
    newcomers: Vec<Key>,
    /// How many notes there are, in all three places.
    notes: usize,
}

impl<T> Agenda<T> {
    pub fn new(now: Nanos) -> Self {
        Self {
            entries: Table::default(),
            wheel: Wheel::new(now),
            batch_end: 0,
            line: Vec::new(),
            newcomers: Vec::new(),
            notes: 0,
        }
    }

    /// Stores `value`, which waits for nothing until it is scheduled.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Key {
        self.entries.insert((NEVER, value))
    }

    /// For an entry that is new, or that [`pop_due`](Self::pop_due) has returned.
    #[inline(always)]
    pub fn schedule(&mut self, key: Key, deadline: Nanos) {
        self.postpone(key, deadline);
        self.notes += 1;
        self.newcomers.push(key);
        self.sweep_if_littered();
    }

    /// `deadline` must not be earlier than the one that the entry waits for.
    #[inline(always)]
    pub fn postpone(&mut self, key: Key, deadline: Nanos) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.0 = deadline;
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        // The newest is the likeliest to be cancelled, and that one need leave nothing to sweep.
        self.notes -= usize::from(self.newcomers.pop_if(|last| *last == key).is_some());
        self.entries.remove(key).map(|(_, value)| value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    /// The deadline that the entry waits for, or last waited for.
    #[inline]
    pub fn deadline(&self, key: Key) -> Option<Nanos> {
        self.entries.get(key).map(|(deadline, _)| *deadline)
    }

    /// A moment that is not after the earliest deadline, and usually equal to it.
    pub fn next_deadline(&mut self) -> Nanos {
        self.file_newcomers();
        // Stale notes must not wake the loop, so clear them away until a true one shows.
        loop {
            let is_stale = |note: &mut Note| {
                self.entries.get(note.key).is_none_or(|entry| entry.0 != note.deadline)
            };
            match self.line.pop_if(is_stale).or_else(|| self.wheel.pop_if(is_stale)) {
                Some(stale) => self.file(stale.key),
                None => break,
            }
        }
        let in_line = self.line.last().map(|note| note.deadline);
        in_line.into_iter().chain(self.wheel.earliest()).min().unwrap_or(NEVER)
    }

    /// Makes a batch of every entry whose deadline is not after `now`, for [`pop_due`](Self::pop_due).
    pub fn expire(&mut self, now: Nanos) {
        self.batch_end = now;
        self.file_newcomers();
        if !self.line.is_empty() {
            self.line_up(now.min(self.wheel.end_of_tick())); // Others may have joined its tick.
        }
    }

    /// Whether the batch has an entry left. If so, its note is now the last of the line.
    #[inline]
    pub fn has_due(&mut self) -> bool {
        loop {
            match self.line.last().map(|note| (*note, self.deadline(note.key))) {
                Some((note, _)) if note.deadline > self.batch_end => return false,
                Some((note, deadline)) if deadline == Some(note.deadline) => return true,
                Some((stale, deadline)) => self.correct_line(stale, deadline),
                None if self.line_up(self.batch_end) => {}
                None => return false,
            }
        }
    }

    /// The next entry of the batch, by deadline and then by age.
    #[inline]
    pub fn pop_due(&mut self) -> Option<Key> {
        if !self.has_due() {
            return None;
        }
        self.notes -= 1;
        self.line.pop().map(|note| note.key)
    }

    /// The entries that are lined up, the next first.
    pub fn upcoming(&self) -> impl Iterator<Item = &T> {
        self.line.iter().rev().filter_map(|note| Some(&self.entries.get(note.key)?.1))
    }

    /// Each entry with its deadline, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &(Nanos, T)> {
        self.entries.values()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn release_spare_memory(&mut self) {
        self.entries.release_spare_memory();
        self.line.shrink_to(SPARE_ENTRIES.max(4 * self.line.len()));
        self.sweep_if_littered();
    }

    /// Sorts the wheel's earliest tick into the line. False if none of it is due by `time`.
    #[inline(never)]
    fn line_up(&mut self, time: Nanos) -> bool {
        let notes = self.wheel.take_tick(time);
        let Some(latest) = notes.iter().map(|note| note.deadline).max() else { return false };
        let unaffected = self.line.partition_point(|note| note.deadline > latest);
        self.line.extend(notes);

        let unsorted = &mut self.line[unaffected..];
        unsorted.sort_unstable_by_key(|note| Reverse(note.deadline));
        let ties = unsorted.chunk_by_mut(|one, other| one.deadline == other.deadline);
        for tie in ties.filter(|run| run.len() > 1) {
            tie.sort_unstable_by_key(|note| Reverse(self.entries.serial_at(note.key.slot())));
        }
        true
    }

    /// Deals with a stale note at the end of the line.
    #[inline(never)]
    fn correct_line(&mut self, stale: Note, deadline: Option<Nanos>) {
        if deadline.is_some_and(|deadline| deadline <= self.batch_end.min(self.wheel.end_of_tick()))
        {
            // It was postponed so little that it is still among these, so they are sorted again.
            std::mem::take(&mut self.line).into_iter().for_each(|note| self.file(note.key));
        } else {
            self.line.pop();
            self.file(stale.key);
        }
    }

    fn file_newcomers(&mut self) {
        let mut newcomers = std::mem::take(&mut self.newcomers);
        newcomers.drain(..).for_each(|key| self.file(key));
        newcomers.shrink_to(SPARE_ENTRIES);
        self.newcomers = newcomers;
    }

    /// Files an up-to-date note, unless the entry has gone.
    #[inline(always)]
    fn file(&mut self, key: Key) {
        match self.deadline(key) {
            Some(deadline) => self.wheel.file(Note { deadline, key }),
            None => self.notes -= 1,
        }
    }

    #[inline(always)]
    fn sweep_if_littered(&mut self) {
        if self.notes > 2 * self.entries.len() + SWEEP_MARGIN {
            self.sweep();
        }
    }

    #[cold]
    fn sweep(&mut self) {
        let mut is_live = |key: Key| {
            let is_live = self.entries.get(key).is_some();
            self.notes -= usize::from(!is_live);
            is_live
        };
        self.wheel.retain(|note| is_live(note.key));
        self.line.retain(|note| is_live(note.key));
        self.newcomers.retain(|key| is_live(*key));
    }
}
