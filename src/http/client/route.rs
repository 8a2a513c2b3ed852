//! The way to a URL's server, and making a connection along it: look-up, address rule, proxy, TLS.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use url::Url;

use super::addresses::{Choose, Rule};
use super::proxy::ProxyServer;
use super::urls::{address_of, authority_of, host_of, origin_of, port_of};
use super::{ClientOptions, tunnel};
use crate::error::explain;
use crate::net::connect::{Dialling, dial, socket_for};
use crate::net::{Address, Socket, lookup, race};
use crate::{Promise, tls};

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Direct,
    /// The proxy is sent the request, with the whole URL as its target, and passes it on.
    Forwarded(&'a ProxyServer),
    /// The proxy connects to the server, and then only copies bytes.
    Tunnel(&'a ProxyServer),
}

impl<'a> Route<'a> {
    pub fn to(url: &Url, options: &'a ClientOptions) -> io::Result<Self> {
        let rule = &options.addresses.0;
        let proxy = if let Rule::Fixed(_) = rule { None } else { options.proxy.server_for(url)? };
        Ok(match (proxy, rule) {
            (None, _) => Self::Direct,
            (Some(proxy), Rule::Any) if url.scheme() == "http" => Self::Forwarded(proxy),
            // Under a rule the proxy must be given an address, or it could look up a different one.
            (Some(proxy), _) => Self::Tunnel(proxy),
        })
    }

    /// The route for what a proxy that forwards would not pass on: an upgrade, or HTTP/2.
    pub fn end_to_end(self) -> Self {
        if let Self::Forwarded(proxy) = self { Self::Tunnel(proxy) } else { self }
    }

    /// `protocols` are offered to the server by ALPN.
    pub fn connect(self, url: &Url, options: &ClientOptions, protocols: &[&str]) -> Socket {
        let (limit, tls) = (options.connect_timeout, &options.tls);
        let dialling = match (self, &options.addresses.0) {
            (Self::Forwarded(proxy), _) => dial_proxy(proxy, tls),
            (_, Rule::Fixed(address)) => dial(Ok(address.clone())),
            (_, Rule::Any) => self.dialler(tls)(address_of(url)),
            (_, Rule::Choose(choose)) => {
                let (dial_one, host) = (self.dialler(tls), url.domain().map(str::to_owned));
                let is_direct = matches!(self, Self::Direct);
                allowed_addresses(url, choose.clone()).and_then(move |allowed| match allowed {
                    Ok(allowed) if is_direct => race::start(host, allowed),
                    Ok(allowed) => dial_in_turn(allowed, limit, dial_one),
                    Err(error) => Promise::resolved(Err(error)),
                })
            }
        };
        let peer = authority_of(url).to_owned();
        let proxy = match self {
            Self::Direct => None,
            Self::Forwarded(proxy) | Self::Tunnel(proxy) => Some(origin_of(&proxy.url).to_owned()),
        };
        let dialling = dialling.timeout(limit).map(move |in_time| match (in_time, proxy) {
            (Ok(outcome), None) => outcome, // Its error names the host already.
            (Err(late), None) => Err(explain(format_args!("cannot connect to {peer}"), late)),
            (outcome, Some(proxy)) => outcome.flatten().map_err(|error| {
                explain(format_args!("cannot reach {peer} through the proxy {proxy}"), error)
            }),
        });
        socket_for(secure_if_asked(dialling, url, tls, protocols))
    }

    /// A function that reaches one address, directly or through the tunnel.
    fn dialler(self, tls: &tls::ClientConfig) -> Dialler {
        let Self::Tunnel(proxy) = self else { return Box::new(dial) };
        let (proxy, tls) = (proxy.clone(), tls.clone());
        Box::new(move |target| {
            let credentials = proxy.credentials.clone();
            dial_proxy(&proxy, &tls).and_then(move |connected| {
                let opening = || Ok(tunnel::open(connected?, &target?, credentials.as_deref()));
                opening().unwrap_or_else(|error| Promise::resolved(Err(error)))
            })
        })
    }
}

type Dialler = Box<dyn Fn(io::Result<Address>) -> Dialling>;

fn dial_proxy(proxy: &ProxyServer, tls: &tls::ClientConfig) -> Dialling {
    secure_if_asked(dial(address_of(&proxy.url)), &proxy.url, tls, &["http/1.1"])
}

fn secure_if_asked(
    dialling: Dialling,
    url: &Url,
    config: &tls::ClientConfig,
    protocols: &[&str],
) -> Dialling {
    match url.scheme() {
        "https" => {
            tls::secure(dialling, host_of(url).to_owned(), config.clone().protocols(protocols))
        }
        _ => dialling,
    }
}

/// Resolves to at least one address.
fn allowed_addresses(url: &Url, choose: Choose) -> Promise<io::Result<Vec<SocketAddr>>> {
    let (host, port) = (host_of(url).to_owned(), port_of(url));
    let found = host.parse().map_or_else(|_| lookup(&host), |ip| Promise::resolved(Ok(vec![ip])));
    // A rule that panics must fail the request, and not leave it waiting.
    let chosen = found.map(move |found| {
        let found: Vec<SocketAddr> = found?.into_iter().map(|ip| (ip, port).into()).collect();
        let allowed = choose(&host, found.clone()).and_then(|allowed| match allowed.is_empty() {
            false => Ok(allowed),
            true => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!("the client's address rule allows none of {found:?}"),
            )),
        });
        allowed.map_err(|error| explain(format_args!("cannot connect to {host}"), error))
    });
    chosen.settled().map(|outcome| outcome?)
}

/// Asks a proxy for each address with an equal share of the time, so that a dead one leaves some for the rest.
fn dial_in_turn(mut addresses: Vec<SocketAddr>, limit: Duration, dial_one: Dialler) -> Dialling {
    let share = limit / addresses.len() as u32;
    let attempt = dial_one(Ok(Address::Ip(addresses.remove(0))));
    if addresses.is_empty() {
        return attempt;
    }
    attempt.timeout(share).and_then(move |outcome| match outcome.flatten() {
        Ok(transport) => Promise::resolved(Ok(transport)),
        Err(_) => dial_in_turn(addresses, limit - share, dial_one),
    })
}
