//! Whom a TLS client trusts.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::pki_types::{CertificateDer, ServerName};

use super::identity::{certificates, read};
use super::verifier::Verifier;
use super::{HANDSHAKE_TIMEOUT, protocol_list, provider};
use crate::error::explain;
use crate::{BlockingPool, Promise};

/// Reading the system's roots takes many milliseconds, so it is done once, and on the pool.
static SYSTEM: OnceLock<Arc<rustls::ClientConfig>> = OnceLock::new();

/// The settings of a TLS client. The default trusts the system's root certificates, or those in
/// `SSL_CERT_FILE`. For anything more, convert a `rustls::ClientConfig` into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientConfig {
    custom: Option<Arc<rustls::ClientConfig>>,
    protocols: Vec<Vec<u8>>,
    pub(super) timeout: Duration,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self { custom: None, protocols: Vec::new(), timeout: HANDSHAKE_TIMEOUT }
    }
}

impl From<rustls::ClientConfig> for ClientConfig {
    fn from(custom: rustls::ClientConfig) -> Self {
        Self {
            protocols: custom.alpn_protocols.clone(),
            custom: Some(Arc::new(custom)),
            ..Self::default()
        }
    }
}

impl ClientConfig {
    /// A client that trusts the certificates in `pem`, and no others. Each may be an authority's,
    /// or a server's own.
    pub fn trusting(pem: impl AsRef<[u8]>) -> io::Result<Self> {
        trust(certificates(pem.as_ref())?).map(Self::from)
    }

    /// [`trusting`](Self::trusting) the certificates in a file.
    pub fn trusting_file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        Self::trusting(read(path)?)
            .map_err(|error| explain(format_args!("cannot use {}", path.display()), error))
    }

    /// The protocols to offer by ALPN, the best first.
    pub fn protocols(mut self, protocols: &[&str]) -> Self {
        self.protocols = protocol_list(protocols);
        self
    }

    /// The time for a whole handshake, in place of [`HANDSHAKE_TIMEOUT`].
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(super) fn new_session(
        self,
        name: io::Result<ServerName<'static>>,
    ) -> Promise<io::Result<rustls::Connection>> {
        let config = match self.custom.or_else(|| SYSTEM.get().cloned()) {
            Some(config) => Promise::resolved(Ok(config)),
            None if crate::extend::is_simulated() => Promise::resolved(load_system_roots()),
            None => BlockingPool::shared().try_spawn(load_system_roots),
        };
        config.map(|config| {
            #[cfg(feature = "sim")]
            let config = config.map(crate::sim::tls::steady_client);
            let session = rustls::ClientConnection::new_with_alpn(config?, name?, self.protocols);
            session.map(Into::into).map_err(io::Error::other)
        })
    }
}

fn load_system_roots() -> io::Result<Arc<rustls::ClientConfig>> {
    // Many connections may be starting at once, and the first can do the work for all.
    static LOADING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_at_a_time = crate::lock::lock(&LOADING);
    if let Some(config) = SYSTEM.get() {
        return Ok(Arc::clone(config));
    }
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::warn!("cannot load some of the system's root certificates: {error}");
    }
    let config =
        trust(found.certs).map_err(|error| explain("cannot load the system's roots", error))?;
    Ok(Arc::clone(SYSTEM.get_or_init(|| Arc::new(config))))
}

fn trust(certificates: Vec<CertificateDer<'static>>) -> io::Result<rustls::ClientConfig> {
    let builder = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let verifier = Arc::new(Verifier::trusting(certificates)?);
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}
