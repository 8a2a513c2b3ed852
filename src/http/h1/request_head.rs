//! Reading a request's head, with the rules that its syntax alone does not enforce.

use super::body::FramingFields;
use super::fields::{Span, with_field_room};
use super::syntax::{is_host, is_named};
use super::{Framing, Malformed, RequestHead};
use crate::http::message::request_head::{Version, check_expectations, check_target};

impl RequestHead {
    #[inline]
    pub(super) fn parse(
        &mut self,
        block: &[u8],
        max_fields: usize,
    ) -> Result<Option<usize>, Malformed> {
        with_field_room(max_fields, |room| {
            let mut request = httparse::Request::new(&mut []);
            let httparse::Status::Complete(length) =
                request.parse_with_uninit_headers(block, room)?
            else {
                return Ok(None);
            };
            let (method, target) =
                (request.method.unwrap_or_default(), request.path.unwrap_or_default());
            check_target(method, target)?;
            self.version =
                if request.version == Some(0) { Version::Http10 } else { Version::Http11 };
            self.interpret(request.headers)?;
            // What follows a CONNECT is the tunnel's, whatever the answer.
            (self.is_connect, self.is_head) = (method == "CONNECT", method == "HEAD");
            self.keep_alive &= !self.is_connect;
            // httparse gives the common methods as constants, which lie outside the block.
            self.method = Span::of(&block[..method.len()], block);
            self.target = Span::of(target.as_bytes(), block);
            self.fields.fill(&block[..length], request.headers);
            Ok(Some(length))
        })
    }

    #[inline]
    fn interpret(&mut self, fields: &[httparse::Header<'_>]) -> Result<(), Malformed> {
        let (mut framing, http_1_0) = (FramingFields::default(), self.is_http_1_0());
        let (mut has_host, mut expects_continue) = (false, false);
        for field in fields {
            if is_named(field.name, b"host") {
                if std::mem::replace(&mut has_host, true) || !is_host(field.value) {
                    return Err(Malformed::Host);
                }
            } else if is_named(field.name, b"expect") {
                expects_continue |= check_expectations(field.value)?;
            } else if FramingFields::cares_for(field.name) {
                framing.note(field)?;
            }
        }
        if !has_host && !http_1_0 {
            return Err(Malformed::Host);
        }
        self.framing = framing.framing(http_1_0)?.unwrap_or(Framing::Length(0));
        self.keep_alive = framing.keep_alive(http_1_0);
        // An HTTP/1.0 client knows nothing of 1xx responses.
        self.expects_continue = expects_continue && !http_1_0 && self.framing != Framing::Length(0);
        self.asks_upgrade = framing.upgrade && !http_1_0;
        Ok(())
    }
}
