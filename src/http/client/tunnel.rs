//! Asking a proxy for a tunnel with `CONNECT` (RFC 9110, 9.3.6).

use std::io::{self, ErrorKind, IoSlice};

use super::USER_AGENT;
use crate::http::h1::{
    HeadLimits, HeadReader, Malformed, RequestWriter, ResponseHead, reason_phrase,
};
use crate::http::message::field_list::FieldList;
use crate::net::Address;
use crate::net::connect::Dialling;
use crate::stream::Transport;
use crate::tls::handshake::{self, Handshake};

struct Tunnel {
    proxy: Box<dyn Transport>,
    unsent: Vec<u8>,
    reader: HeadReader,
}

/// Resolves to the same connection, once it leads to `target`.
pub(super) fn open(
    proxy: Box<dyn Transport>,
    target: &Address,
    credentials: Option<&str>,
) -> Dialling {
    let target = target.to_string();
    let mut fields = vec![("Host", &*target), ("User-Agent", USER_AGENT)];
    fields.extend(credentials.map(|credentials| ("Proxy-Authorization", credentials)));
    let mut writer = RequestWriter::new("CONNECT", &target, fields, &FieldList::default(), None);
    let unsent = writer.frame(0, None).before.to_vec();
    handshake::start(Tunnel { proxy, unsent, reader: HeadReader::default() })
}

impl Handshake for Tunnel {
    const KIND: &'static str = "proxy tunnel";

    fn transport(&mut self) -> &mut dyn Transport {
        &mut *self.proxy
    }

    fn advance(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let count = self.proxy.write(&[IoSlice::new(&self.unsent)])?;
            self.unsent.drain(..count);
        }
        self.proxy.flush()?;

        let mut buffer = [0; 4096];
        let mut input = match self.proxy.read(&mut buffer)? {
            0 => return Err(Malformed::Truncated.into()),
            count => &buffer[..count],
        };
        let mut head = ResponseHead::without_body(true);
        while self.reader.read_response(&mut input, HeadLimits::default(), &mut head)? {
            match head.status() {
                ..200 => {}
                200..300 if input.is_empty() => return Ok(()),
                // In TLS and in HTTP the client speaks first, so these bytes are not the server's.
                200..300 => return Err(Malformed::Syntax("data after the response").into()),
                status => return Err(refusal(status)),
            }
        }
        Err(ErrorKind::Interrupted.into())
    }

    fn into_transport(self) -> Box<dyn Transport> {
        self.proxy
    }
}

/// The proxy's reply never becomes a response, since it would pass for the server's.
fn refusal(status: u16) -> io::Error {
    let (kind, hint) = match status {
        401 | 407 => (ErrorKind::PermissionDenied, " (its URL needs the right name and password)"),
        403 => (ErrorKind::PermissionDenied, ""),
        504 => (ErrorKind::TimedOut, ""),
        _ => (ErrorKind::ConnectionRefused, ""),
    };
    io::Error::new(kind, format!("it answered {status} {}{hint}", reason_phrase(status)))
}
