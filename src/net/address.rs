//! Addresses as people write them. Parsing one never blocks, unlike `std::net::ToSocketAddrs`.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
#[cfg(unix)]
use std::path::{Path, PathBuf};

/// Where to listen or connect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// A host name and a port.
    Name(String, u16),
    /// The path of a Unix socket.
    #[cfg(unix)]
    Unix(PathBuf),
}

/// Something that names an [`Address`]: `"127.0.0.1:8000"`, `"[::1]:8000"`, `"localhost:8000"`, a
/// `SocketAddr`, or a pair of a host and a port. A Unix socket is `"unix:/run/app.sock"` or a `Path`,
/// and on Linux `"unix:@name"` is an abstract one, which has no file.
pub trait ToAddress {
    /// The address, or an error that says what is wrong with it.
    fn to_address(&self) -> io::Result<Address>;
}

impl Address {
    /// The IP address to bind. Binding answers at once, so a name is looked up on this thread.
    pub(crate) fn to_local(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Ip(address) => Ok(*address),
            Self::Name(host, port) if host.eq_ignore_ascii_case("localhost") => {
                Ok((Ipv4Addr::LOCALHOST, *port).into())
            }
            Self::Name(host, port) => {
                let mut local = super::dns::blocking_lookup(host)()?[0];
                local.set_port(*port);
                Ok(local)
            }
            #[cfg(unix)]
            Self::Unix(_) => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "it must be a host and a port"))
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(formatter),
            Self::Name(host, port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Self::Name(host, port) => write!(formatter, "{host}:{port}"),
            #[cfg(unix)]
            Self::Unix(path) => {
                write!(formatter, "unix:{}", path.to_string_lossy().replace('\0', "@"))
            }
        }
    }
}

impl ToAddress for str {
    fn to_address(&self) -> io::Result<Address> {
        let text = self.trim();
        #[cfg(unix)]
        if let Some(path) = text.strip_prefix("unix:") {
            // A zero byte in front is how Linux marks a name that is not a file.
            let path = path.strip_prefix('@').map_or(path.to_owned(), |name| format!("\0{name}"));
            return Path::new(&path).to_address();
        }
        if let Ok(address) = text.parse() {
            return Ok(Address::Ip(address));
        }
        let (host, port) = text
            .rsplit_once(':')
            .ok_or_else(|| invalid(text, "it needs a host and a port, as in 127.0.0.1:8000"))?;
        if host.contains('/') {
            return Err(invalid(text, "give a host and a port, not a URL"));
        }
        if host.contains(':') && !(host.starts_with('[') && host.contains('%')) {
            return Err(invalid(
                text,
                "write an IPv6 address in brackets and with a port, as in [::1]:8000",
            ));
        }
        let port =
            port.parse().map_err(|_| invalid(text, "the port must be a number from 0 to 65535"))?;
        (host, port).to_address()
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> io::Result<Address> {
        let &(host, port) = self;
        match host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            Ok(ip) => Ok(Address::Ip((ip, port).into())),
            Err(_) if host.is_empty() => {
                Err(invalid(&format!(":{port}"), "it needs a host, as in 127.0.0.1:8000"))
            }
            Err(_) => Ok(Address::Name(host.trim_matches(['[', ']']).to_owned(), port)),
        }
    }
}

impl ToAddress for String {
    fn to_address(&self) -> io::Result<Address> {
        self.as_str().to_address()
    }
}

#[cfg(unix)]
impl ToAddress for Path {
    fn to_address(&self) -> io::Result<Address> {
        Ok(Address::Unix(self.to_owned()))
    }
}

#[cfg(unix)]
impl ToAddress for PathBuf {
    fn to_address(&self) -> io::Result<Address> {
        self.as_path().to_address()
    }
}

impl ToAddress for Address {
    fn to_address(&self) -> io::Result<Address> {
        Ok(self.clone())
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> io::Result<Address> {
        (**self).to_address()
    }
}

macro_rules! ip_addresses {
    ($($kind:ty),*) => {$(
        impl ToAddress for $kind {
            fn to_address(&self) -> io::Result<Address> {
                Ok(Address::Ip((*self).into()))
            }
        }
    )*};
}
ip_addresses!(SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16));

fn invalid(text: &str, reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{text:?} is not an address: {reason}"))
}
