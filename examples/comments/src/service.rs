//! What can be done with comments, whichever API asks.
//!
//! The order of the steps here is what keeps a deleted comment from coming back. A read takes a
//! lease *before* it asks the database, and may fill the cache only while that lease stands. A
//! delete evicts *after* the row has gone, which ends every lease, and succeeds only if it could.
//! So a read that saw the row either fills before the eviction or not at all.

use crate::cache::{Cache, Lookup};
use crate::comment::{Comment, Id, Page, check_content};
use crate::error::{Error, Result};
use crate::store::Store;

pub struct Service {
    pub store: Store,
    pub cache: Cache,
}

impl Service {
    pub async fn add(&self, content: String) -> Result<Comment> {
        check_content(&content)?;
        self.store.insert(content).await
    }

    /// The newest `size` comments that are older than `cursor`.
    pub async fn list(&self, size: usize, cursor: Option<Id>) -> Result<Page> {
        // One more than is wanted tells whether another page follows.
        let mut comments = self.store.newest(size + 1, cursor).await?;
        let next_cursor = (comments.len() > size).then(|| comments[size - 1].id);
        comments.truncate(size);
        Ok(Page { comments, next_cursor })
    }

    /// The comment as JSON. That is how it is cached, so REST sends a hit without parsing it.
    pub async fn find_json(&self, id: Id) -> Result<Option<String>> {
        let lease = match self.cache.look_up(id).await {
            Lookup::Hit(json) => return Ok(Some(json)),
            Lookup::Miss(lease) => lease,
        };
        let json = self.store.find(id).await?.as_ref().map(Comment::to_json);
        if let (Some(lease), Some(json)) = (lease, &json) {
            self.cache.fill(id, lease, json);
        }
        Ok(json)
    }

    pub async fn find(&self, id: Id) -> Result<Option<Comment>> {
        let comment = self.find_json(id).await?.map(|json| serde_json::from_str(&json));
        comment.transpose().map_err(|_| Error::new(500, "the cached comment is damaged"))
    }

    /// Returns the comment, if it was this call that removed it. It evicts either way, because an
    /// earlier delete may have failed between its two steps.
    pub async fn remove(&self, id: Id) -> Result<Option<Comment>> {
        // Not needed for safety. It keeps a delete that cannot finish from getting half way.
        self.evict(id, "nothing was deleted").await?;
        let removed = self.store.delete(id).await?;
        self.evict(id, "the delete is not complete").await?;
        Ok(removed)
    }

    async fn evict(&self, id: Id, consequence: &str) -> Result<()> {
        self.cache.evict(id).await.map_err(|_| {
            Error::unavailable(format!("the cache is unavailable, so {consequence}; try again"))
        })
    }
}
