//! What a TLS server offers.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::{HANDSHAKE_TIMEOUT, Identity, protocol_list, provider};

/// The settings of a TLS server. For anything more, such as client certificates, convert a
/// `rustls::ServerConfig` into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerConfig {
    custom: Option<rustls::ServerConfig>,
    identities: Identities,
    protocols: Vec<Vec<u8>>,
    pub(super) timeout: Duration,
}

impl ServerConfig {
    /// A server that shows `identity` to its clients.
    pub fn new(identity: Identity) -> Self {
        let identities = Identities { default: Some(identity), by_name: HashMap::new() };
        Self { custom: None, identities, protocols: Vec::new(), timeout: HANDSHAKE_TIMEOUT }
    }

    /// Shows `identity` instead to clients that ask for `name` by SNI. It may be `*.example.com`.
    pub fn identity_for(mut self, name: &str, identity: Identity) -> Self {
        self.identities.by_name.insert(name.to_ascii_lowercase(), identity);
        self
    }

    /// The protocols to agree on by ALPN, the best first.
    pub fn protocols(mut self, protocols: &[&str]) -> Self {
        self.protocols = protocol_list(protocols);
        self
    }

    /// The time for a whole handshake, in place of [`HANDSHAKE_TIMEOUT`].
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(super) fn build(&self) -> io::Result<Arc<rustls::ServerConfig>> {
        let mut config = match &self.custom {
            Some(custom) => custom.clone(),
            None => rustls::ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(self.identities.clone())),
        };
        config.alpn_protocols.clone_from(&self.protocols);
        #[cfg(feature = "sim")]
        crate::sim::tls::steady_server(&mut config);
        Ok(Arc::new(config))
    }
}

/// It chooses its own certificates, so [`ServerConfig::identity_for`] has no effect on it.
impl From<rustls::ServerConfig> for ServerConfig {
    fn from(custom: rustls::ServerConfig) -> Self {
        let protocols = custom.alpn_protocols.clone();
        Self {
            custom: Some(custom),
            identities: Identities::default(),
            protocols,
            timeout: HANDSHAKE_TIMEOUT,
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Identities {
    default: Option<Identity>,
    by_name: HashMap<String, Identity>,
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let by_wildcard = |name: &str| self.by_name.get(&format!("*.{}", name.split_once('.')?.1));
        let chosen = hello
            .server_name()
            .and_then(|name| self.by_name.get(name).or_else(|| by_wildcard(name)));
        chosen.or(self.default.as_ref()).map(|identity| Arc::clone(&identity.0))
    }
}
