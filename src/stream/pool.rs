//! Spare objects, kept so that steady traffic allocates nothing.

/// The most memory that one pool holds on to. What a burst needed beyond this is freed.
const MAX_POOLED_BYTES: usize = 2 * 1024 * 1024;

pub(crate) struct Pool<T> {
    spare: Vec<(T, usize)>,
    bytes: usize,
}

impl<T> Pool<T> {
    pub const fn new() -> Self {
        Self { spare: Vec::new(), bytes: 0 }
    }

    /// The object that was returned last, which is the likeliest to be in the cache.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        let (object, bytes) = self.spare.pop()?;
        self.bytes -= bytes;
        Some(object)
    }

    #[inline]
    pub fn give_back(&mut self, object: T, bytes: usize) {
        if self.bytes + bytes <= MAX_POOLED_BYTES {
            self.bytes += bytes;
            self.spare.push((object, bytes));
        }
    }
}
