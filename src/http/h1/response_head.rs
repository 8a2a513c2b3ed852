//! A response's head, as a client reads it.
//!
//! A client cannot choose its servers, so it takes what other clients take, wherever the meaning is
//! plain. A head that the strict grammar refuses is rewritten in that grammar, and parsed again.

use super::body::FramingFields;
use super::fields::with_field_room;
use super::syntax::{is_named, is_token, list};
use super::{Fields, Framing, Malformed};
use crate::http::message::request_head::Version;

/// A status line and its header fields. Fill it with [`HeadReader`](super::HeadReader).
#[derive(Clone, Debug, Default)]
pub struct ResponseHead {
    pub(crate) fields: Fields,
    pub(crate) version: Version,
    status: u16,
    declared_framing: Framing,
    /// The request rules out a body, whatever the fields say.
    without_body: bool,
    keep_alive: bool,
}

impl ResponseHead {
    /// An empty head, for a request that may be one whose response has no body, such as `HEAD`.
    #[cfg(feature = "fetch")]
    pub(crate) fn without_body(without_body: bool) -> Self {
        Self { without_body, ..Self::default() }
    }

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
        if method == "HEAD" { Framing::Length(0) } else { self.declared_framing }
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
        match self.parse_strictly(block, max_fields) {
            // Whatever does not even begin as HTTP is refused without waiting for more.
            Err(Malformed::Syntax(_) | Malformed::Length) if block.starts_with(b"HTTP/1.") => {
                let Some(length) = head_length(block) else { return Ok(None) };
                Ok(self.parse_strictly(&rewrite(&block[..length])?, max_fields)?.map(|_| length))
            }
            outcome => outcome,
        }
    }

    fn parse_strictly(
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
            self.status =
                response.code.filter(|code| *code >= 100).ok_or(Malformed::Syntax("status"))?;
            self.version =
                if response.version == Some(0) { Version::Http10 } else { Version::Http11 };
            self.read_framing(response.headers, self.version == Version::Http10)?;

            // A length that lost to `chunked` must not be believed, or passed on (RFC 9112, 6.3).
            if self.declared_framing == Framing::Chunked && !self.keep_alive {
                let mut fields = response.headers.to_vec();
                fields.retain(|field| !is_named(field.name, b"content-length"));
                self.fields.fill(&block[..length], &fields);
            } else {
                self.fields.fill(&block[..length], response.headers);
            }
            Ok(Some(length))
        })
    }

    fn read_framing(
        &mut self,
        fields: &[httparse::Header<'_>],
        http_1_0: bool,
    ) -> Result<(), Malformed> {
        let mut framing = FramingFields::default();
        let noted = fields.iter().try_for_each(|field| framing.note(field));
        self.declared_framing = match self.without_body || matches!(self.status, ..200 | 204 | 304)
        {
            true => Framing::Length(0),
            false => noted.and(framing.lenient_framing())?,
        };
        // After any doubt about where this response ends, the next might be read from its remains.
        let is_beyond_doubt = noted.and(framing.framing(http_1_0)).is_ok_and(|strict| {
            self.status != 204 || strict.is_none_or(|strict| strict == Framing::Length(0))
        });
        self.keep_alive = framing.keep_alive(http_1_0) && is_beyond_doubt;
        Ok(())
    }
}

/// The length up to and including the first blank line, if that has come.
fn head_length(block: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', block).find_map(|end| match block[end + 1..] {
        [b'\n', ..] => Some(end + 2),
        [b'\r', b'\n', ..] => Some(end + 3),
        _ => None,
    })
}

/// Writes a whole head in the strict grammar, as far as its meaning is plain.
fn rewrite(head: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut lines: Vec<Vec<u8>> = Vec::new();
    for line in head.split(|byte| *byte == b'\n') {
        // A control character becomes a space, but NUL stays to be refused, as it is everywhere.
        let blank = |&byte: &u8| {
            if byte != 0 && byte != b'\t' && byte.is_ascii_control() { b' ' } else { byte }
        };
        let text = line.trim_ascii().iter().map(blank);
        match (&mut lines[..], line) {
            // An indented line continues the field before it (RFC 9112, 5.2).
            ([_, .., field], [b' ' | b'\t', ..]) => field.extend([b' '].into_iter().chain(text)),
            ([_], [b' ' | b'\t', ..]) => return Err(Malformed::Syntax("field name")),
            (_, b"" | b"\r") => break,
            _ => lines.push(text.collect()),
        }
    }

    // The reason phrase means nothing, so it is left out.
    let words = lines[0].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut strict = words.take(2).collect::<Vec<_>>().join(&b' ');
    for line in &lines[1..] {
        let colon = memchr::memchr(b':', line).ok_or(Malformed::Syntax("field name"))?;
        let (name, mut value) = (line[..colon].trim_ascii(), &line[colon + 1..]);
        // A field with an impossible name is left out, since it could not be passed on.
        if is_token(name) {
            // A proxy may have joined two equal lengths into a list (RFC 9110, 8.6).
            if is_named(name, b"content-length")
                && let Some(first) = list(value).next()
                && list(value).all(|other| other == first)
            {
                value = first;
            }
            strict.extend([b"\r\n", name, b":", value].concat());
        }
    }
    strict.extend(b"\r\n\r\n");
    Ok(strict)
}
