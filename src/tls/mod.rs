//! TLS, as a transport under the same [`Socket`]: [rustls] with the aws-lc provider.
//! *(feature `tls`)*
//!
//! A server calls `listen_tls` in place of `listen`, and a client [`connect`] in place of
//! `net::connect`. The socket appears, or raises its connect event, once the handshake is done.
//! Certificates are always verified, and a failure says why. If the peer ends without TLS's
//! `close_notify`, the socket has its end event, but `bytes`, `text` and `next_chunk` fail there.
//!
//! ```no_run
//! use tidewheel::{net, tls};
//!
//! tidewheel::run(|| {
//!     let config = tls::ServerConfig::new(tls::Identity::from_pem_files("cert.pem", "key.pem")?);
//!     net::create_server(|socket| drop(socket.pipe(socket))).listen_tls("127.0.0.1:8443", &config)?;
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod client_config;
pub(crate) mod handshake;
mod identity;
mod server_config;
mod transport;
mod verifier;

use std::any::Any;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use client_config::ClientConfig;
pub use identity::Identity;
pub use rustls;
use rustls::pki_types::{CertificateDer, ServerName};
pub use server_config::ServerConfig;

use crate::Promise;
use crate::error::explain;
use crate::net::connect::{Dialling, dial, socket_for};
use crate::net::{self, Address, Socket, ToAddress};
use crate::stream::Transport;

/// The default time for a whole handshake. It takes two round trips, and until it is done a
/// stranger holds a connection without having asked for anything.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects to `address` and verifies that the server's certificate is for that host.
#[track_caller]
pub fn connect(address: impl ToAddress, config: &ClientConfig) -> Socket {
    let address = address.to_address();
    let name = match &address {
        Ok(Address::Name(host, _)) => host.clone(),
        Ok(Address::Ip(address)) => address.ip().to_string(),
        _ => "localhost".to_owned(),
    };
    socket_for(secure(dial(address), name, config.clone()))
}

/// [`connect`] to a server whose certificate is for `name`, which is not the address's host.
#[track_caller]
pub fn connect_as(address: impl ToAddress, name: &str, config: &ClientConfig) -> Socket {
    socket_for(secure(dial(address.to_address()), name.to_owned(), config.clone()))
}

/// Adds a client's handshake to a connection that is being made.
pub(crate) fn secure(dialling: Dialling, name: String, config: ClientConfig) -> Dialling {
    let server_name = ServerName::try_from(name.clone()).map_err(io::Error::other);
    let failed = move |error| explain(format_args!("the TLS handshake with {name} failed"), error);
    dialling.and_then(move |connected| match connected {
        Err(error) => Promise::resolved(Err(error)),
        Ok(transport) => {
            let timeout = config.timeout;
            let shake = move |session| shake_hands(transport, session, timeout);
            config.new_session(server_name).and_then(shake).map(|done| done.map_err(failed))
        }
    })
}

fn shake_hands(
    inner: Box<dyn Transport>,
    session: io::Result<rustls::Connection>,
    timeout: Duration,
) -> Dialling {
    match session.map(|session| transport::Tls::new(inner, session)) {
        Ok(tls) => handshake::start(tls).timeout(timeout).map(Result::flatten),
        Err(error) => Promise::resolved(Err(error)),
    }
}

impl net::Server {
    /// [`listen`](Self::listen), with TLS. A client whose handshake fails is never announced.
    /// *(feature `tls`)*
    #[track_caller]
    pub fn listen_tls(&self, address: impl ToAddress, config: &ServerConfig) -> io::Result<Self> {
        self.listen_through(address, Some(server_handshake(config)?))
    }

    /// Makes every connection that it accepts from now on a TLS one. This is for a server that
    /// does not call `listen` itself, as in a [group](crate::group).
    /// *(feature `tls`)*
    pub fn set_tls(&self, config: &ServerConfig) -> io::Result<Self> {
        Ok(self.set_handshake(server_handshake(config)?))
    }
}

fn server_handshake(config: &ServerConfig) -> io::Result<net::server::Handshake> {
    let (shared, timeout) = (config.build()?, config.timeout);
    Ok(Rc::new(move |transport| {
        let session = rustls::ServerConnection::new(Arc::clone(&shared));
        shake_hands(transport, session.map(Into::into).map_err(io::Error::other), timeout)
    }))
}

/// What a handshake has settled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Session {
    /// The protocol that was agreed by ALPN.
    pub protocol: Option<String>,
    /// On a server, the name that the client asked for by SNI.
    pub server_name: Option<String>,
    /// The peer's certificates, its own first.
    pub peer_certificates: Vec<CertificateDer<'static>>,
}

impl Socket {
    /// The TLS session, if this is an open TLS socket.
    /// *(feature `tls`)*
    pub fn tls_session(&self) -> Option<Session> {
        self.with_transport(|transport| {
            let session = &(transport as &dyn Any).downcast_ref::<transport::Tls>()?.session;
            Some(Session {
                protocol: session
                    .alpn_protocol()
                    .map(|name| String::from_utf8_lossy(name).into_owned()),
                server_name: match session {
                    rustls::Connection::Server(server) => server.server_name().map(str::to_owned),
                    rustls::Connection::Client(_) => None,
                },
                peer_certificates: session.peer_certificates().unwrap_or_default().to_vec(),
            })
        })?
    }
}

/// Named, since rustls's own default panics if anything else in the build enables a second one.
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn protocol_list(protocols: &[&str]) -> Vec<Vec<u8>> {
    protocols.iter().map(|name| name.as_bytes().to_vec()).collect()
}
