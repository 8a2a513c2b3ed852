//! A solution to exercise 4: handles that survive reuse.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub index: usize,
    generation: u64,
}

struct Slot<T> {
    value: Option<T>,
    /// How many values have been removed from this slot.
    generation: u64,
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
            self.slots.push(Slot { value: None, generation: 0 });
            self.slots.len() - 1
        });
        self.slots[index].value = Some(value);
        Key { index, generation: self.slots[index].generation }
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slot(key)?.value.as_mut()
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        let slot = self.slot(key)?;
        let value = slot.value.take()?;
        slot.generation += 1;
        self.free.push(key.index);
        Some(value)
    }

    fn slot(&mut self, key: Key) -> Option<&mut Slot<T>> {
        self.slots.get_mut(key.index).filter(|slot| slot.generation == key.generation)
    }
}
