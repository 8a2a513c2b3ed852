//! `ETag` and `Last-Modified`, by which a client can ask whether its copy is current (RFC 9110, 8.8).

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::disk;

/// Most systems stamp files by a clock that moves in steps, none of them longer than this.
const CLOCK_STEP: Duration = Duration::from_millis(20);

pub(super) struct Validators {
    /// A strong tag, with its quotes.
    pub etag: String,
    /// In whole seconds, and never in the future.
    pub last_modified: SystemTime,
    pub last_modified_text: String,
}

impl Validators {
    pub fn new(metadata: &Metadata, coding: Option<&str>) -> Self {
        // Files are stamped by the system's clock, even when the loop's is virtual.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let (modified, (identity, changed)) = (modified(metadata), disk::change_stamp(metadata));
        let mut hasher = DefaultHasher::new();
        (identity, changed, modified, metadata.len(), coding).hash(&mut hasher);
        if !disk::has_exact_change_times() && now.abs_diff(changed) < CLOCK_STEP {
            // The next change might get the same stamp, so this tag must never match again.
            now.hash(&mut hasher);
        }
        let last_modified = UNIX_EPOCH + Duration::from_secs(modified.min(now).as_secs());
        let etag = format!("\"{:016x}\"", hasher.finish());
        Self { etag, last_modified, last_modified_text: httpdate::fmt_http_date(last_modified) }
    }
}

/// When the file was last written, as the time since 1970.
pub(super) fn modified(metadata: &Metadata) -> Duration {
    let since_1970 = |time: SystemTime| time.duration_since(UNIX_EPOCH).ok();
    metadata.modified().ok().and_then(since_1970).unwrap_or_default()
}
