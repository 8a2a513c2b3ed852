//! Making TLS repeat itself.
//!
//! Its keys are random, and stay so. But the network sees only *how many* bytes there are, and the
//! journal is given the plaintext. That leaves two things that vary a handshake's length: an ECDSA
//! signature, which is a byte or two longer at random, and a session left by an earlier run.

use std::io::IoSlice;
use std::sync::Arc;

use rustls::client::{ResolvesClientCert, Resumption};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

use super::current::is_running;
use super::sockets::Stream;
use crate::net::network::lowest;
use crate::stream::Transport;

/// Half of all signatures have the usual length, so this many fail only if signing is not random.
const MAX_SIGNINGS: usize = 64;

/// Says that from now on `plaintext` is what `transport` carries, whatever its bytes look like.
#[inline]
pub(crate) fn note_plaintext(transport: &dyn Transport, plaintext: &[IoSlice<'_>], length: usize) {
    if is_running()
        && let Some(stream) = lowest::<Stream>(transport)
    {
        let mut world = stream.world.borrow_mut();
        world.end(stream.id).into_iter().for_each(|end| end.is_encrypted = true);
        // What goes into TLS on top of TLS, as through a proxy, is itself encrypted.
        if transport.inner().is_none() && plaintext.first().is_none_or(|it| !is_a_record(it)) {
            world.journal.add_bytes(plaintext.iter().map(|part| &**part), length);
        }
    }
}

fn is_a_record(bytes: &[u8]) -> bool {
    matches!(bytes, [20..=23, 3, ..])
}

pub(crate) fn steady_server(config: &mut rustls::ServerConfig) {
    if is_running() {
        config.cert_resolver = Arc::new(Steady(Arc::clone(&config.cert_resolver)));
    }
}

pub(crate) fn steady_client(mut config: Arc<rustls::ClientConfig>) -> Arc<rustls::ClientConfig> {
    if is_running() {
        let own = Arc::make_mut(&mut config);
        own.resumption = Resumption::disabled();
        own.client_auth_cert_resolver = Arc::new(Steady(own.client_auth_cert_resolver.clone()));
    }
    config
}

/// Passes everything on, except that its signatures all have one length.
#[derive(Debug)]
struct Steady<T>(T);

fn steady_key(key: Arc<CertifiedKey>) -> Arc<CertifiedKey> {
    let mut key = Arc::unwrap_or_clone(key);
    key.key = Arc::new(Steady(key.key));
    Arc::new(key)
}

impl ResolvesServerCert for Steady<Arc<dyn ResolvesServerCert>> {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.resolve(hello).map(steady_key)
    }

    fn only_raw_public_keys(&self) -> bool {
        self.0.only_raw_public_keys()
    }
}

impl ResolvesClientCert for Steady<Arc<dyn ResolvesClientCert>> {
    fn resolve(&self, roots: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.resolve(roots, schemes).map(steady_key)
    }

    fn only_raw_public_keys(&self) -> bool {
        self.0.only_raw_public_keys()
    }

    fn has_certs(&self) -> bool {
        self.0.has_certs()
    }
}

impl SigningKey for Steady<Arc<dyn SigningKey>> {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        Some(Box::new(Steady(self.0.choose_scheme(offered)?)))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        self.0.public_key()
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl Signer for Steady<Box<dyn Signer>> {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let usual_length = match self.scheme() {
            SignatureScheme::ECDSA_NISTP256_SHA256 => 71,
            SignatureScheme::ECDSA_NISTP384_SHA384 => 103,
            SignatureScheme::ECDSA_NISTP521_SHA512 => 138,
            _ => return self.0.sign(message),
        };
        let mut signatures = (0..MAX_SIGNINGS).map(|_| self.0.sign(message));
        let usual = signatures.find(|it| it.as_ref().map_or(true, |it| it.len() == usual_length));
        usual.unwrap_or_else(|| self.0.sign(message))
    }

    fn scheme(&self) -> SignatureScheme {
        self.0.scheme()
    }
}

/// Makes certificates until one has the usual length. A test may make its own outside any host.
#[cfg(feature = "self-signed")]
pub(crate) fn of_usual_length(
    make: impl Fn() -> std::io::Result<rcgen::CertifiedKey<rcgen::KeyPair>>,
) -> std::io::Result<rcgen::CertifiedKey<rcgen::KeyPair>> {
    // The serial number, of 20 bytes, follows the version. The signature, of 71, comes last.
    let is_usual = |der: &[u8]| {
        der.get(13..15) == Some(&[0x02, 20])
            && matches!(der.last_chunk::<74>(), Some([0x03, 72, 0, 0x30, 69, ..]))
    };
    let mut made = (0..MAX_SIGNINGS).map(|_| make());
    made.find(|it| it.as_ref().map_or(true, |it| is_usual(it.cert.der()))).unwrap_or_else(make)
}
