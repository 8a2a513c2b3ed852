//! Writing a response: which framing it gets, and whether the connection goes on after it.

use super::message_writer::{MessageWriter, push_field};
use super::{Frame, Framing, Misuse, RequestHead, reason_phrase};

/// What a response's head depends on, besides what the handler has set.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    /// The request that it answers.
    pub request: &'a RequestHead,
    /// The `Date` field, as a whole line.
    pub date_line: &'a [u8; 37],
    /// Whether the server is willing to take another request on this connection.
    pub may_keep_alive: bool,
}

/// Builds one response after another in the same memory: the status and fields, then
/// [`finish_head`](Self::finish_head), then a [`frame`](Self::frame) for each piece of the body.
#[derive(Debug)]
pub struct ResponseWriter {
    message: MessageWriter,
    status: u16,
    keep_alive: bool,
}

impl Default for ResponseWriter {
    fn default() -> Self {
        let mut writer = Self { message: MessageWriter::default(), status: 0, keep_alive: false };
        writer.message.buffer.reserve_exact(128); // The usual head, without growing in steps.
        writer.restart();
        writer
    }
}

impl ResponseWriter {
    /// Begins a new response, with status 200.
    #[inline]
    pub fn restart(&mut self) {
        self.message.restart(b"HTTP/1.1 200 OK\r\n");
        (self.status, self.keep_alive) = (200, false);
    }

    /// The status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Sets the status.
    pub fn set_status(&mut self, status: u16) -> Result<(), Misuse> {
        if !(200..=999).contains(&status) {
            return Err(Misuse::Status(status));
        }
        self.replace_status_line(status);
        Ok(())
    }

    /// Adds a field, or replaces it if it can have only one value.
    #[inline]
    pub fn set_field(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        self.message.set_field(name, value)
    }

    /// Removes every field of this name.
    pub fn remove_field(&mut self, name: &str) {
        self.message.remove_field(name);
    }

    /// Adds a trailer. It is sent only if the body is chunked.
    pub fn add_trailer(&mut self, name: &str, value: &[u8]) -> Result<(), Misuse> {
        self.message.add_trailer(name, value)
    }

    /// Completes the head. `whole_length` is the body's, if its first piece will be its last.
    #[inline]
    pub fn finish_head(&mut self, circumstances: Circumstances<'_>, whole_length: Option<u64>) {
        let Circumstances { request, date_line, may_keep_alive } = circumstances;
        let message = &mut self.message;
        let framing = message.choose_framing(whole_length, !request.is_http_1_0());
        let opens_tunnel = request.is_connect && self.status < 300;
        message.framing = if self.status == 204 || opens_tunnel {
            None
        } else if self.status == 304 || request.is_head {
            // A length here must be the one that GET would have. An empty body may be a handler's
            // short cut, and so tells nothing.
            let got_length = whole_length.filter(|length| *length > 0 && self.status != 304);
            if let Some(length) = message.content_length.or(got_length) {
                message.announce(Framing::Length(length));
            }
            None
        } else {
            message.announce(framing);
            Some(framing)
        };

        self.keep_alive = may_keep_alive
            && request.keep_alive()
            && !message.wants_close
            && message.framing != Some(Framing::UntilClose);
        if !self.keep_alive {
            push_field(&mut message.buffer, "Connection", b"close");
        } else if request.is_http_1_0() {
            push_field(&mut message.buffer, "Connection", b"keep-alive");
        }
        if !message.has_date {
            message.buffer.extend_from_slice(date_line);
        }
        message.buffer.extend_from_slice(b"\r\n");
    }

    /// Completes the head as one after which the connection is no longer HTTP: a 101 that switches
    /// to `protocol`, or with none, the 200 that opens a tunnel.
    pub fn finish_handover(&mut self, protocol: Option<&str>) -> Result<&[u8], Misuse> {
        self.replace_status_line(if protocol.is_some() { 101 } else { 200 });
        if let Some(protocol) = protocol {
            self.message.remove_field("Upgrade");
            self.message.set_field("Upgrade", protocol.as_bytes())?;
            push_field(&mut self.message.buffer, "Connection", b"Upgrade");
        }
        self.message.buffer.extend_from_slice(b"\r\n");
        Ok(self.message.frame(0, true)?.before)
    }

    /// Frames a piece of the body that has `length` bytes. The first frame includes the head.
    #[inline]
    pub fn frame(&mut self, length: usize, last: bool) -> Result<Frame<'_>, Misuse> {
        self.message.frame(length, last)
    }

    /// Whether the head has been handed out in a frame, and so can no longer change.
    #[inline]
    pub fn has_started(&self) -> bool {
        self.message.head_framed
    }

    /// Whether the head has told the client that the connection goes on.
    #[inline]
    pub fn keep_alive(&self) -> bool {
        self.keep_alive
    }

    /// Whether only the end of the connection will end the body.
    pub fn lasts_until_close(&self) -> bool {
        self.message.framing == Some(Framing::UntilClose)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.message.buffer.capacity()
    }

    fn replace_status_line(&mut self, status: u16) {
        let old = std::mem::replace(&mut self.status, status);
        if old != status {
            let (buffer, code_start) = (&mut self.message.buffer, "HTTP/1.1 ".len());
            let reason_start = code_start + "200 ".len();
            buffer[code_start..][..3]
                .copy_from_slice(itoa::Buffer::new().format(status).as_bytes());
            buffer.splice(
                reason_start..reason_start + reason_phrase(old).len(),
                reason_phrase(status).bytes(),
            );
        }
    }
}
