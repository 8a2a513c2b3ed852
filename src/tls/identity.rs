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
        let key = PrivateKeyDer::from_pem_slice(without_mark(key.as_ref())).map_err(|error| {
            invalid(format!("there is no unencrypted PEM private key ({error})"))
        })?;
        match CertifiedKey::from_der(chain, key, &super::provider()) {
            Ok(identity) => Ok(Self(Arc::new(identity))),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(invalid("the key is not the first certificate's".into()))
            }
            Err(error) => Err(invalid(error.to_string())),
        }
    }

    /// Makes up an identity for `names`, for development. Also returns its certificate as PEM,
    /// which a client must be told to trust.
    /// *(feature `self-signed`)*
    #[cfg(feature = "self-signed")]
    pub fn self_signed(names: &[&str]) -> io::Result<(Self, String)> {
        let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        let made = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        Ok((Self::from_pem(made.cert.pem(), made.signing_key.serialize_pem())?, made.cert.pem()))
    }
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| explain(format_args!("cannot read {}", path.display()), error))
}

pub(super) fn certificates(pem: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(without_mark(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(invalid("there is no PEM certificate".into())),
        found => found.map_err(|error| invalid(format!("a PEM certificate is damaged ({error})"))),
    }
}

/// Windows editors begin a file with a byte-order mark, which would hide the first section.
fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
