//! Which addresses a client may connect to.
//!
//! Checking a URL cannot keep a request off a private network: a name can stand for any address,
//! and for another one a moment later. So the rule is given the very addresses that will be dialled.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use crate::net::{Address, ToAddress};

/// Where a [`Client`](super::Client) may connect. It is asked for every new connection, so it holds
/// for redirects, and for URLs that give an IP address. The default allows everything.
/// *(feature `fetch`)*
///
/// ```
/// use tidewheel::http::{AddressRule, Client, ClientOptions};
///
/// let addresses = AddressRule::public_only();
/// let for_users_urls = Client::new(ClientOptions { addresses, ..Default::default() });
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct AddressRule(pub(super) Rule);

pub(super) type Choose =
    Arc<dyn Fn(&str, Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) enum Rule {
    #[default]
    Any,
    Choose(Choose),
    Fixed(Address),
}

impl AddressRule {
    /// Allows only the addresses for which [`is_public`](Self::is_public) holds.
    pub fn public_only() -> Self {
        Self::allow_if(|address| Self::is_public(address.ip()))
    }

    /// Allows the addresses for which `allows` returns true. If a host has no such address, the
    /// request fails with `PermissionDenied`.
    pub fn allow_if(allows: impl Fn(SocketAddr) -> bool + Send + Sync + 'static) -> Self {
        Self::choose(move |_, found| Ok(found.into_iter().filter(|it| allows(*it)).collect()))
    }

    /// Gives `choose` each host with its addresses. It returns those to try, the best first, or an error
    /// for the request. It runs on the loop, so it must not block.
    pub fn choose(
        choose: impl Fn(&str, Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> + Send + Sync + 'static,
    ) -> Self {
        Self(Rule::Choose(Arc::new(choose)))
    }

    /// Sends every request to `address`, which may be a Unix socket such as `"unix:/run/app.sock"`,
    /// with no proxy. The URL still gives the `Host` field and the name that TLS verifies.
    pub fn fixed(address: impl ToAddress) -> io::Result<Self> {
        Ok(Self(Rule::Fixed(address.to_address()?)))
    }

    /// Whether `ip` is on the public internet: not loopback, private, link-local, shared, multicast
    /// or reserved. An IPv6 address that stands for an IPv4 one is judged as that one.
    pub fn is_public(ip: IpAddr) -> bool {
        let ipv4 = |high, low| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into();
        match ip.to_canonical() {
            IpAddr::V4(ip) => !matches!(
                ip.octets(),
                [0 | 10 | 127 | 224.., ..] // This network, private, loopback, multicast and reserved.
                    | [100, 64..=127, ..] // Shared by a carrier's customers.
                    | [169, 254, ..] // Link-local, where clouds serve their machines' secrets.
                    | [172, 16..=31, ..] | [192, 168, ..] // Private.
                    | [192, 0, 0, _] | [192, 88, 99, _] // For protocols' own use.
                    | [198, 18 | 19, ..] // For benchmarks.
                    | [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] // For documentation.
            ),
            IpAddr::V6(ip) => match ip.segments() {
                // NAT64 and 6to4.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::is_public(ipv4(high, low))
                }
                // For protocols' own use, Teredo among them, and for documentation.
                [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
                [first, ..] => (0x2000..0x4000).contains(&first),
            },
        }
    }
}

impl fmt::Debug for AddressRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Rule::Any => formatter.write_str("any address"),
            Rule::Choose(_) => formatter.write_str("chosen addresses"),
            Rule::Fixed(address) => write!(formatter, "always {address}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AddressRule;

    #[test]
    fn each_reserved_range_ends_where_it_should() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 169.253.0.1 172.15.0.1 \
            172.32.0.0 192.0.1.0 198.20.0.0 223.255.255.255 2001:200::1 2a00::1 ::ffff:11.0.0.0 \
            64:ff9b::b00:1 2002:b00:1::";
        let reserved = "0.0.0.0 10.0.0.0 100.64.0.0 100.127.255.255 127.9.9.9 169.254.0.1 172.16.0.0 \
            172.31.255.255 192.0.0.8 192.168.0.1 198.19.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 \
            ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: \
            3fff::1 fc00::1 fe80::1 fec0::1 ff02::1";
        for (list, expected) in [(public, true), (reserved, false)] {
            for ip in list.split_whitespace() {
                assert_eq!(AddressRule::is_public(ip.parse().unwrap()), expected, "{ip}");
            }
        }
    }
}
