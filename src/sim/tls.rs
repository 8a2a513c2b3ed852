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

/// The usual lengths of a signature.
const P256_BYTES: u8 = 71;
const P384_BYTES: u8 = 103;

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
            SignatureScheme::ECDSA_NISTP256_SHA256 => P256_BYTES,
            SignatureScheme::ECDSA_NISTP384_SHA384 => P384_BYTES,
            SignatureScheme::ECDSA_NISTP521_SHA512 => 138,
            _ => return self.0.sign(message),
        };
        let mut signatures = (0..MAX_SIGNINGS).map(|_| self.0.sign(message));
        let usual = signatures
            .find(|it| it.as_ref().map_or(true, |it| it.len() == usize::from(usual_length)));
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
    // The serial number, of 20 bytes, follows the version. The signature comes last, as a bit string
    // around a sequence, and which curve it is on depends on rcgen's version.
    let is_usual = |der: &[u8]| {
        let ends_in_signature = |length: u8| {
            let start = der.len().saturating_sub(usize::from(length) + 3);
            der[start..].starts_with(&[0x03, length + 1, 0, 0x30, length - 2])
        };
        der.windows(7).take(9).any(|it| it == [0xa0, 3, 0x02, 1, 2, 0x02, 20])
            && (ends_in_signature(P256_BYTES) || ends_in_signature(P384_BYTES))
    };
    let mut made = (0..MAX_SIGNINGS).map(|_| make());
    made.find(|it| it.as_ref().map_or(true, |it| is_usual(it.cert.der()))).unwrap_or_else(make)
}

#[cfg(all(test, feature = "self-signed"))]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn certificates_for_one_name_have_one_length() {
        for name in ["a".to_owned(), "a".repeat(60)] {
            let make = || Ok(rcgen::generate_simple_self_signed([name.clone()]).unwrap());
            let lengths = (0..40).map(|_| super::of_usual_length(make).unwrap().cert.der().len());
            assert_eq!(BTreeSet::from_iter(lengths).len(), 1);
        }
    }
}
