//! A response's head, as a client reads it.

use super::body::FramingFields;
use super::fields::with_field_room;
use super::{Fields, Framing, Malformed};

/// A status line and its header fields. Fill it with [`HeadReader`](super::HeadReader).
#[derive(Clone, Debug, Default)]
pub struct ResponseHead {
    pub(crate) fields: Fields,
    status: u16,
    declared_framing: Option<Framing>,
    keep_alive: bool,
}

impl ResponseHead {
    /// The status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The header fields.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// How the body is delimited, which depends on the `method` that was answered.
    pub fn framing(&self, method: &str) -> Framing {
        if method == "HEAD" || matches!(self.status, ..200 | 204 | 304) {
            return Framing::Length(0);
        }
        self.declared_framing.unwrap_or(Framing::UntilClose)
    }

    /// Whether the server is willing to take another request on this connection.
    pub fn keep_alive(&self) -> bool {
        self.keep_alive
    }

    pub(super) fn parse(
        &mut self,
        block: &[u8],
        max_fields: usize,
    ) -> Result<Option<usize>, Malformed> {
        with_field_room(max_fields, |room| {
            let mut response = httparse::Response::new(&mut []);
            let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
                &mut response,
                block,
                room,
            )?;
            let httparse::Status::Complete(length) = parsed else { return Ok(None) };
            let (mut framing, http_1_0) = (FramingFields::default(), response.version == Some(0));
            response.headers.iter().try_for_each(|field| framing.note(field))?;
            self.status =
                response.code.filter(|code| *code >= 100).ok_or(Malformed::Syntax("status"))?;
            self.declared_framing = framing.framing(http_1_0)?;
            self.keep_alive = framing.keep_alive(http_1_0);
            self.fields.fill(&block[..length], response.headers);
            Ok(Some(length))
        })
    }
}
