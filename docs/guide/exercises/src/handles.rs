//! Exercise 4: handles that survive reuse. Run `cargo test --test handles`.
//!
//! This table keeps values in a `Vec`, and gives the place of a removed value to the next new one.
//! A [`Key`] is only an index, so an old key reaches whichever value is there now.
//!
//! Change it so that a key finds nothing once its value has been removed, however often the place is
//! used again. Places must still be reused. You may add private fields to both types.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub index: usize,
    // TODO: an index is not enough.
}

struct Slot<T> {
    value: Option<T>,
}

pub struct Table<T> {
    slots: Vec<Slot<T>>,
    /// The indices of the empty slots.
    free: Vec<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, value: T) -> Key {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot { value: None });
            self.slots.len() - 1
        });
        self.slots[index].value = Some(value);
        Key { index }
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slots.get_mut(key.index)?.value.as_mut()
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        let value = self.slots.get_mut(key.index)?.value.take()?;
        self.free.push(key.index);
        Some(value)
    }
}
