//! rustls between a socket and another transport.
//!
//! rustls does no I/O, but it does buffer, in both directions, and what it holds raises no event.
//! So a read is "drained" only when rustls is too, and `flush` says when it has nothing to send.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;

use super::handshake::Handshake;
use super::verifier::{is_webpki_fault, lacks_a_chain};
use crate::Watcher;
use crate::stream::Transport;
use crate::stream::read_buffer::ReadBuffer;

/// The most that is encrypted at once. Each such piece of a large write takes a turn of the loop.
const ENCRYPTED_AHEAD_BYTES: usize = 256 * 1024;

pub(super) struct Tls {
    inner: Box<dyn Transport>,
    pub session: rustls::Connection,
    /// Ciphertext that rustls will take once its plaintext has been collected.
    unfed: Vec<u8>,
    records: RecordCursor,
    /// The last read left nothing here, in rustls or in the transport below.
    drained: bool,
    /// Held back until the plaintext before it has been handed on.
    failure: Option<io::Error>,
    /// Bytes may have come with the end of the handshake, and no event will announce them.
    has_news: bool,
    /// The connection ended with no `close_notify`, which anyone on the way can bring about.
    ended_bare: bool,
}

impl Tls {
    pub fn new(inner: Box<dyn Transport>, mut session: rustls::Connection) -> Self {
        #[cfg(feature = "sim")]
        crate::sim::tls::note_plaintext(&*inner, &[], 0);
        session.set_buffer_limit(Some(ENCRYPTED_AHEAD_BYTES));
        Self {
            inner,
            session,
            unfed: Vec::new(),
            records: RecordCursor::default(),
            drained: false,
            failure: None,
            has_news: true,
            ended_bare: false,
        }
    }

    /// Fills `plaintext` as far as `ciphertext` allows. `None` is the peer's orderly end.
    fn decrypt(&mut self, mut ciphertext: &[u8], plaintext: &mut [u8]) -> Option<usize> {
        let (mut filled, mut ended) = (0, false);
        while self.failure.is_none() {
            if filled < plaintext.len() {
                match self.session.reader().read(&mut plaintext[filled..]) {
                    Ok(0) => ended = true,
                    Ok(count) => filled += count,
                    Err(_nothing_waiting) => {}
                }
            }
            // `wants_read` is false while plaintext waits, which there may be room to collect.
            if ended
                || ciphertext.is_empty()
                || (!self.session.wants_read() && filled == plaintext.len())
            {
                break;
            }
            let fed = self.session.read_tls(&mut ciphertext);
            self.failure =
                fed.and_then(|_| self.session.process_new_packets().map_err(explain_failure)).err();
        }
        self.unfed = ciphertext.to_vec();
        self.drained &=
            self.failure.is_none() && self.unfed.is_empty() && self.session.wants_read();
        (!ended || filled > 0).then_some(filled)
    }

    fn read_and_decrypt(
        &mut self,
        ciphertext: &mut [u8],
        plaintext: &mut [u8],
    ) -> io::Result<Option<usize>> {
        let count = self.inner.read(ciphertext)?;
        if count == 0 {
            // Many peers skip TLS's own goodbye, and the protocols above can tell whether their
            // messages are whole. Only half a record proves that something is missing.
            self.ended_bare = true;
            return match self.records.is_between_records() {
                true => Ok(None),
                false => Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the connection ended inside a TLS record",
                )),
            };
        }
        self.records.advance(&ciphertext[..count]);
        self.drained = count < ciphertext.len() && self.inner.short_read_drains();
        Ok(self.decrypt(&ciphertext[..count], plaintext))
    }
}

impl Handshake for Tls {
    const KIND: &'static str = "TLS handshake";

    fn transport(&mut self) -> &mut dyn Transport {
        self
    }

    fn advance(&mut self) -> io::Result<()> {
        self.flush()?;
        if !self.session.is_handshaking() {
            return Ok(());
        }
        let outcome = self.read(&mut []);
        let _ = self.flush(); // Our answer, or the alert that tells the peer what went wrong.
        let may_go_on = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
        };
        match outcome {
            Err(error) if !may_go_on(&error) || self.session.is_handshaking() => Err(error),
            Ok(_) if self.session.is_handshaking() => {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection"))
            }
            _ => Ok(()),
        }
    }

    fn into_transport(self) -> Box<dyn Transport> {
        Box::new(self)
    }
}

impl Transport for Tls {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        self.inner.open(watcher)
    }

    fn close(&mut self, watcher: Watcher) {
        self.inner.close(watcher);
    }

    fn read(&mut self, plaintext: &mut [u8]) -> io::Result<usize> {
        self.drained = false;
        let unfed = std::mem::take(&mut self.unfed);
        let mut decrypted = self.decrypt(&unfed, plaintext);
        if decrypted == Some(0) && self.failure.is_none() && self.unfed.is_empty() {
            // Left to itself, rustls would read only 4 KiB per system call.
            decrypted =
                ReadBuffer::with_shared(|ciphertext| self.read_and_decrypt(ciphertext, plaintext))?;
        }
        match decrypted {
            None => Ok(0),
            // Part of a record, or one with no data in it, is neither the end nor proof that all is read.
            Some(0) => Err(self.failure.take().unwrap_or_else(|| ErrorKind::Interrupted.into())),
            Some(count) => Ok(count),
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush()?;
        let count = self.session.writer().write_vectored(parts)?;
        #[cfg(feature = "sim")]
        crate::sim::tls::note_plaintext(&*self.inner, parts, count);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(&mut AsWriter(&mut *self.inner))?;
        }
        self.inner.flush() // It may be TLS too, to a proxy.
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.session.send_close_notify();
        self.flush()?;
        self.inner.shutdown()
    }

    fn reset(&mut self) {
        self.inner.reset();
    }

    fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news) | self.inner.take_news()
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.inner.take_error()
    }

    fn short_read_drains(&self) -> bool {
        self.drained
    }

    fn end_is_unproven(&self) -> bool {
        self.ended_bare
    }

    fn peer_addr(&self) -> Option<SocketAddr> {
        self.inner.peer_addr()
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        self.inner.local_addr()
    }

    fn inner(&self) -> Option<&dyn Transport> {
        Some(&*self.inner)
    }
}

fn explain_failure(error: rustls::Error) -> io::Error {
    let hint = match &error {
        rustls::Error::InvalidCertificate(fault)
            if is_webpki_fault(fault, "UnsupportedCertVersion") =>
        {
            " (it is of version 1, which cannot name a host: make one with a subjectAltName)"
        }
        rustls::Error::InvalidCertificate(fault) if lacks_a_chain(fault) => {
            " (no trusted authority has signed it)"
        }
        rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            " (the peer does not speak TLS)"
        }
        _ => "",
    };
    io::Error::new(ErrorKind::InvalidData, format!("{error}{hint}"))
}

struct AsWriter<'a>(&'a mut dyn Transport);

impl Write for AsWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Follows the records' lengths, which rustls keeps to itself. A record has a five-byte header
/// that ends in the length of the rest.
#[derive(Default)]
struct RecordCursor {
    header_seen: u8,
    length: u16,
    payload_left: usize,
}

impl RecordCursor {
    fn advance(&mut self, mut bytes: &[u8]) {
        loop {
            let payload = self.payload_left.min(bytes.len());
            self.payload_left -= payload;
            let [byte, rest @ ..] = &bytes[payload..] else { return };
            (bytes, self.length) = (rest, self.length << 8 | u16::from(*byte));
            self.header_seen = (self.header_seen + 1) % 5;
            if self.header_seen == 0 {
                self.payload_left = self.length.into();
            }
        }
    }

    fn is_between_records(&self) -> bool {
        self.header_seen == 0 && self.payload_left == 0
    }
}
