//! Certificates and keys, from PEM. Loading blocks, so it belongs in the main script.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::error::explain;

/// A certificate chain and its private key.
#[derive(Clone, Debug)]
pub struct Identity(pub(super) Arc<CertifiedKey>);

impl Identity {
    /// Reads a chain, the server's own certificate first, and its key. They may be one file.
    pub fn from_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        Self::from_pem(read(chain)?, read(key)?).map_err(|error| {
            explain(format_args!("cannot use {} with {}", chain.display(), key.display()), error)
        })
    }

    /// [`from_pem_files`](Self::from_pem_files) for text that is already in memory.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let chain = certificates(chain.as_ref())?;
        let key =
            PrivateKeyDer::from_pem_slice(tidy(key.as_ref()).as_bytes()).map_err(|error| {
                invalid(format!("there is no unencrypted PEM private key ({error})"))
            })?;
        let key = super::provider().key_provider.load_private_key(key);
        let key = key.map_err(|error| invalid(format!("the key cannot be used ({error})")))?;
        let certified = public_key_of(&chain[0])?;
        // The certificate's key comes without the DER header that the other has.
        if key.public_key().is_some_and(|own| !own.ends_with(&certified)) {
            return Err(invalid("the key is not the first certificate's".into()));
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }

    /// Makes up an identity for `names`, for development. Also returns its certificate as PEM,
    /// which a client must be told to trust.
    /// *(feature `self-signed`)*
    #[cfg(feature = "self-signed")]
    pub fn self_signed(names: &[&str]) -> io::Result<(Self, String)> {
        let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        let make = || rcgen::generate_simple_self_signed(names.clone()).map_err(io::Error::other);
        #[cfg(feature = "sim")]
        let make = || crate::sim::tls::of_usual_length(make);
        let made = make()?;
        Ok((Self::from_pem(made.cert.pem(), made.signing_key.serialize_pem())?, made.cert.pem()))
    }
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| explain(format_args!("cannot read {}", path.display()), error))
}

/// rustls reads a certificate of version 1 only as a root, so that is how its key is found.
fn public_key_of(certificate: &CertificateDer<'_>) -> io::Result<Vec<u8>> {
    let mut store = rustls::RootCertStore::empty();
    store
        .add(certificate.clone())
        .map_err(|_| invalid("the first certificate is not X.509".into()))?;
    Ok(store.roots[0].subject_public_key_info.to_vec())
}

/// At least one certificate, and all that there are.
pub(super) fn certificates(pem: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    let pem = tidy(pem);
    let found = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| invalid(format!("a PEM certificate is damaged ({error})")))?;
    // The parser passes over a section that lacks one of its two marks, or has an unusual label.
    let count = |mark| {
        pem.lines().filter(|line| line.starts_with(mark) && line.contains("CERTIFICATE--")).count()
    };
    match count("-----BEGIN").max(count("-----END")) {
        0 => Err(invalid("there is no PEM certificate".into())),
        marked if marked > found.len() => Err(invalid(format!(
            "only {} of {marked} certificates lie between a BEGIN CERTIFICATE and an END CERTIFICATE line",
            found.len()
        ))),
        _ => Ok(found),
    }
}

/// Puts each mark at the start of a line, where the parser looks for it. Joining files can leave
/// one behind another's last line or a byte-order mark, and pasting can indent it.
fn tidy(pem: &[u8]) -> String {
    let text = String::from_utf8_lossy(pem)
        .replace(['\u{feff}', '\r'], "\n")
        .replace("----------BEGIN", "-----\n-----BEGIN");
    text.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
