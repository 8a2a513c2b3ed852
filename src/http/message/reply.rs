//! A response that is being written: its status and fields, and whether its body is sent.

use std::fmt::Display;

use super::field_list::FieldList;
use super::request_head::{RequestHead, Version};
use super::status::reason_phrase;
use super::{LengthCheck, Misuse};

/// They belong to the answer that the handler meant to give, and would be wrong on an error in its
/// place. Others stay, such as a request's id, or the CORS fields without which a page cannot read it.
const FIELDS_OF_THE_ANSWER: [&str; 14] = [
    "Cache-Control",
    "Content-Disposition",
    "Content-Encoding",
    "Content-Length",
    "Content-Location",
    "Content-Range",
    "Content-Type",
    "ETag",
    "Expires",
    "Last-Modified",
    "Location",
    "Set-Cookie",
    "Trailer",
    "Transfer-Encoding",
];

#[derive(Debug)]
pub(crate) struct Reply {
    status: u16,
    pub fields: FieldList,
    pub trailers: FieldList,
    pub wants_compression: bool,
    /// The head has been handed to the connection, and can no longer change.
    pub has_started: bool,
    /// The `Content-Length` to send. This and the rest are set with the first piece of the body.
    pub announced_length: Option<u64>,
    /// False if the body is to be left out, as in an answer to `HEAD`.
    pub carries_body: bool,
    length_check: LengthCheck,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            status: 200,
            fields: FieldList::default(),
            trailers: FieldList::default(),
            wants_compression: false,
            has_started: false,
            announced_length: None,
            carries_body: false,
            length_check: LengthCheck::default(),
        }
    }
}

impl Reply {
    /// Begins a new one, with status 200, in the old one's memory.
    #[inline]
    pub fn restart(&mut self) {
        self.fields.clear();
        self.trailers.clear();
        (self.status, self.wants_compression, self.has_started) = (200, false, false);
    }

    /// Gives up the answer that was being prepared, for an error with `status`.
    pub fn turn_into_error(&mut self, status: u16) {
        FIELDS_OF_THE_ANSWER.iter().for_each(|name| self.fields.remove(name));
        self.trailers.clear();
        self.status = status;
    }

    /// Makes it one of the server's own answers, which says `why`. Returns the body to send.
    pub fn refuse(&mut self, status: u16, why: &dyn Display) -> String {
        self.turn_into_error(status);
        self.fields.set("Content-Type", b"text/plain").expect("it is a valid field");
        // What went wrong inside the server is for its log, not for the client.
        if status == 500 { format!("{}\n", reason_phrase(status)) } else { format!("{why}\n") }
    }

    #[inline]
    pub fn status(&self) -> u16 {
        self.status
    }

    pub fn set_status(&mut self, status: u16) -> Result<(), Misuse> {
        if !(200..=999).contains(&status) {
            return Err(Misuse::Status(status));
        }
        self.status = status;
        Ok(())
    }

    /// Checks a piece of `length` bytes before it is sent. The first one also settles how the body
    /// is announced.
    #[inline]
    pub fn admit(
        &mut self,
        request: &RequestHead,
        length: usize,
        last: bool,
    ) -> Result<(), Misuse> {
        if !self.has_started {
            self.plan_body(request, last.then_some(length as u64));
        }
        self.length_check.count(length, last)
    }

    /// `whole_length` is the body's, if its first piece is its last.
    #[inline]
    fn plan_body(&mut self, request: &RequestHead, whole_length: Option<u64>) {
        let declared = self.fields.content_length;
        let opens_tunnel = request.is_connect && self.status < 300;
        (self.carries_body, self.announced_length) = if self.status == 204 || opens_tunnel {
            (false, None)
        } else if self.status == 304 || request.is_head {
            // A length here must be the one that GET would have. An empty body may be a handler's
            // short cut, and so tells nothing.
            (false, declared.or(whole_length.filter(|length| *length > 0 && self.status != 304)))
        } else {
            // In HTTP/1.1, only a body without a length can have trailers.
            let wants_no_length = self.fields.wants_chunks || !self.trailers.lines().is_empty();
            let may_have_none = request.version != Version::Http10;
            (true, declared.or(whole_length.filter(|_| !(wants_no_length && may_have_none))))
        };
        self.length_check = LengthCheck::new(self.announced_length.filter(|_| self.carries_body));
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes() + self.trailers.heap_bytes()
    }
}
