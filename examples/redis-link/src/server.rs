//! The address of a Redis.

use std::io;

use tidewheel::net;
#[cfg(feature = "tls")]
use tidewheel::tls;

use crate::{Command, command};

/// Where a Redis is, and how to log in to it.
#[derive(Clone)]
pub struct Server {
    host: String,
    port: u16,
    pub(crate) login: Option<Command>,
    #[cfg(feature = "tls")]
    tls: Option<tls::ClientConfig>,
}

impl Server {
    pub fn new(host: &str, port: u16, password: Option<&str>) -> Self {
        Self {
            host: host.to_owned(),
            port,
            login: password.map(|password| command(&["AUTH", password])),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Reads `redis://[[USER]:PASSWORD@]HOST[:PORT]`, or the same with `rediss` for TLS.
    pub fn parse(url: &str) -> io::Result<Self> {
        // The URL is not repeated, since it may hold a password.
        let wrong = || {
            io::Error::other("the Redis URL must be like redis[s]://[[USER]:PASSWORD@]HOST[:PORT]")
        };
        let url = url::Url::parse(url).map_err(|_| wrong())?;
        let login = url.password().map(|password| {
            let words =
                ["AUTH", url.username(), password].into_iter().filter(|word| !word.is_empty());
            words
                .map(|word| {
                    percent_encoding::percent_decode_str(word).decode_utf8_lossy().into_owned()
                })
                .collect()
        });
        // The brackets around an IPv6 address belong to the URL.
        let host = url.host_str().ok_or_else(wrong)?.trim_matches(['[', ']']);
        let server = Self { login, ..Self::new(host, url.port().unwrap_or(6379), None) };
        match url.scheme() {
            "redis" => Ok(server),
            #[cfg(feature = "tls")]
            "rediss" => server.with_tls(None),
            #[cfg(not(feature = "tls"))]
            "rediss" => Err(io::Error::other("rediss:// needs the feature `tls` of redis-link")),
            _ => Err(wrong()),
        }
    }

    /// Speaks TLS, and trusts the certificates in `ca_file`, or else the system's roots.
    #[cfg(feature = "tls")]
    pub fn with_tls(self, ca_file: Option<&std::path::Path>) -> io::Result<Self> {
        let config = ca_file.map(tls::ClientConfig::trusting_file).transpose()?;
        Ok(Self { tls: Some(config.unwrap_or_default()), ..self })
    }

    pub(crate) fn connect(&self) -> net::Socket {
        let address = (&*self.host, self.port);
        #[cfg(feature = "tls")]
        if let Some(config) = &self.tls {
            return tls::connect(address, config);
        }
        net::connect(address)
    }
}
