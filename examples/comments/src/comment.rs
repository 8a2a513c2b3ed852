//! A comment, and what makes its parts valid.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// At four bytes each, this many fit MySQL's `TEXT`.
pub const MAX_CHARACTERS: usize = 10_000;
const DEFAULT_PAGE: usize = 20;
const LARGEST_PAGE: usize = 100;

/// Above zero, rising, and never given out twice.
pub type Id = i64;

#[derive(Serialize, Deserialize)]
pub struct Comment {
    pub id: Id,
    pub content: String,
    /// RFC 3339, in UTC, to the millisecond.
    pub created_at: String,
}

impl Comment {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a comment is plain data")
    }
}

#[derive(Serialize)]
pub struct Page {
    pub comments: Vec<Comment>,
    /// The last id here, if older comments follow.
    pub next_cursor: Option<Id>,
}

pub fn check_content(content: &str) -> Result<()> {
    if content.trim().is_empty() {
        return Err(Error::bad_request("the content is empty"));
    }
    match content.chars().count() {
        ..=MAX_CHARACTERS => Ok(()),
        length => Err(Error::new(
            413,
            format!("the content has {length} characters, and the limit is {MAX_CHARACTERS}"),
        )),
    }
}

/// Reads an id, or a cursor, which is one. `what` is its name in the error.
pub fn parse_id(what: &str, text: &str) -> Result<Id> {
    whole_number(what, text, Id::MAX)
}

pub fn parse_page_size(text: Option<&str>) -> Result<usize> {
    text.map_or(Ok(DEFAULT_PAGE), |text| {
        whole_number("limit", text, LARGEST_PAGE as i64).map(|size| size as usize)
    })
}

fn whole_number(what: &str, text: &str, largest: i64) -> Result<i64> {
    text.parse().ok().filter(|number| (1..=largest).contains(number)).ok_or_else(|| {
        Error::bad_request(format!("the {what} must be a whole number from 1 to {largest}"))
    })
}
