//! Verifying a server's certificate: the usual rules, and one more.
//!
//! The usual rules want a chain from the server's certificate to a trusted authority. But people
//! also trust a server's own certificate, and one from `openssl req -x509` calls itself an
//! authority, which a server's may not. So a certificate that is itself trusted, byte for byte,
//! needs no chain. Its dates and its names still count, and the server must still hold its key.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub(super) struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    pub fn trusting(trusted: Vec<CertificateDer<'static>>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        let (usable, unusable) = roots.add_parsable_certificates(trusted.iter().cloned());
        if usable == 0 {
            let message = "there is no usable certificate";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        } else if unusable > 0 {
            log::warn!(
                "{unusable} of the certificates to trust cannot be parsed, and are left out"
            );
        }
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), super::provider());
        Ok(Self { usual: usual.build().map_err(io::Error::other)?, trusted })
    }
}

/// Whether the fault is that no chain leads to the certificate. webpki looks for these faults only
/// after it has found the dates to be good.
pub(super) fn lacks_a_chain(fault: &CertificateError) -> bool {
    *fault == CertificateError::UnknownIssuer || is_webpki_fault(fault, "CaUsedAsEndEntity")
}

/// rustls passes on some of webpki's faults without a type of its own for them.
pub(super) fn is_webpki_fault(fault: &CertificateError, name: &str) -> bool {
    matches!(fault, CertificateError::Other(other) if format!("{:?}", other.0) == name)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp_response, now) {
            Err(Error::InvalidCertificate(fault))
                if lacks_a_chain(&fault) && self.trusted.iter().any(|trusted| trusted == own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
