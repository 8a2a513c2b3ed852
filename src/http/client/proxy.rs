//! Which proxy, if any, a URL is fetched through.

use std::net::IpAddr;
use std::{fmt, io};

use ipnet::IpNet;
use url::{Position, Url};

use super::urls::{host_of, origin_of, parse_url, port_of, take_credentials};

/// The HTTP proxies of a [`Client`](super::Client). The default is [`from_env`](Self::from_env).
/// *(feature `fetch`)*
///
/// ```
/// use tidewheel::http::{Client, ClientOptions, Proxy};
///
/// let proxy = Proxy::new("http://name:password@proxy.example.com:3128")?.except("corp.example.com");
/// let client = Client::new(ClientOptions { proxy, ..Default::default() });
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Proxy {
    http: Option<Setting>,
    https: Option<Setting>,
    exceptions: Vec<Exception>,
}

/// A variable that makes no sense fails the requests that it applies to, with this message. Going
/// direct instead could take them past a proxy that is there for a reason.
type Setting = Result<ProxyServer, String>;

#[derive(Clone)]
pub(super) struct ProxyServer {
    pub url: Url,
    /// The value for `Proxy-Authorization`.
    pub credentials: Option<String>,
}

#[derive(Clone, Debug)]
struct Exception {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Hosts {
    All,
    Network(IpNet),
    /// This name, and all that are under it.
    Domain(String),
}

/// To a proxy on another machine, these would mean that machine.
const THIS_MACHINE: &str = "localhost, 127.0.0.0/8, ::1, 0.0.0.0, ::";

impl Proxy {
    /// No proxy, whatever the environment says.
    pub fn none() -> Self {
        Self { http: None, https: None, exceptions: Vec::new() }
    }

    /// The proxy at `url` for every request. Its scheme is `http`, which may be left out, or
    /// `https`. A name and a password in it are sent to the proxy alone.
    pub fn new(url: &str) -> io::Result<Self> {
        let server = Some(Ok(ProxyServer::parse(url)?));
        Ok(Self { http: server.clone(), https: server, exceptions: Vec::new() })
    }

    /// The proxies in `http_proxy` and `https_proxy`, or else in `all_proxy`, [except](Self::except)
    /// for `no_proxy` and for loopback. Each name may also be in upper case. They are read now.
    pub fn from_env() -> Self {
        Self::from_variables(|name| {
            Some(
                std::env::var_os(name)
                    .filter(|_| !crate::extend::is_simulated())?
                    .to_string_lossy()
                    .into_owned(),
            )
        })
    }

    /// Goes directly to the hosts in `list`, which is written as `NO_PROXY` is. Commas separate
    /// domains, which include their subdomains, IP addresses, and networks such as `10.0.0.0/8`.
    /// Each may have a port, and `*` is every host. Names are not looked up to compare them.
    pub fn except(mut self, list: &str) -> Self {
        let entries = list.split([',', ' ', '\t', '\n']).filter(|entry| !entry.is_empty());
        self.exceptions.extend(entries.map(Exception::parse));
        self
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let first_of = |names: &[&'static str]| {
            names.iter().find_map(|name| {
                // Under CGI, a request's `Proxy` field arrives as this variable.
                let is_a_strangers = *name == "HTTP_PROXY" && variable("REQUEST_METHOD").is_some();
                let value =
                    variable(name).filter(|value| !value.trim().is_empty() && !is_a_strangers);
                Some((*name, value?))
            })
        };
        let setting = |lower, upper| {
            let (name, url) = first_of(&[lower, upper, "all_proxy", "ALL_PROXY"])?;
            Some(
                ProxyServer::parse(&url)
                    .map_err(|error| format!("{name} is no HTTP proxy: {error}")),
            )
        };
        let (http, https) =
            (setting("http_proxy", "HTTP_PROXY"), setting("https_proxy", "HTTPS_PROXY"));
        let (_, exceptions) = first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Self { http, https, exceptions: Vec::new() }.except(THIS_MACHINE).except(&exceptions)
    }

    pub(super) fn server_for(&self, url: &Url) -> io::Result<Option<&ProxyServer>> {
        let setting = if url.scheme() == "https" { &self.https } else { &self.http };
        let setting = setting.as_ref().filter(|_| !self.exceptions.iter().any(|it| it.covers(url)));
        let invalid =
            |message: &String| io::Error::new(io::ErrorKind::InvalidInput, message.clone());
        setting.map(|setting| setting.as_ref().map_err(invalid)).transpose()
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Self::from_env()
    }
}

impl ProxyServer {
    fn parse(text: &str) -> io::Result<Self> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let mut url = parse_url(&format!("{scheme}{}", text.trim()), None)?;
        // Otherwise the name and the start of the password would be taken for a host and a port.
        if url[Position::BeforePath..].contains('@') {
            let message = "in a proxy's name and password, write / as %2F, ? as %3F and # as %23";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self { credentials: take_credentials(&mut url), url })
    }
}

/// The credentials are left out.
impl fmt::Debug for ProxyServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(origin_of(&self.url))
    }
}

impl Exception {
    fn parse(entry: &str) -> Self {
        let with_port = entry
            .rsplit_once(':')
            .filter(|(host, _)| host.ends_with(']') || !host.contains(':'))
            .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((entry, None));
        let host = host.trim_matches(['[', ']']);
        let hosts = match host.parse().or_else(|_| host.parse::<IpAddr>().map(IpNet::from)) {
            Ok(network) => Hosts::Network(network),
            Err(_) if host == "*" => Hosts::All,
            Err(_) => {
                // A URL's host is in lower case and in Punycode, so this must be too.
                let domain = host.trim_start_matches('*').trim_matches('.');
                Hosts::Domain(
                    url::Host::parse(domain).map_or(domain.to_owned(), |it| it.to_string()),
                )
            }
        };
        Self { hosts, port }
    }

    fn covers(&self, url: &Url) -> bool {
        let is_its_host = match &self.hosts {
            Hosts::All => true,
            Hosts::Network(network) => {
                host_of(url).parse().is_ok_and(|ip: IpAddr| network.contains(&ip.to_canonical()))
            }
            Hosts::Domain(domain) => url
                .domain()
                .and_then(|name| name.trim_end_matches('.').strip_suffix(domain))
                .is_some_and(|front| front.is_empty() || front.ends_with('.')),
        };
        is_its_host && self.port.is_none_or(|port| port == port_of(url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(variables: &[(&str, &str)], url: &str) -> String {
        let find = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        match Proxy::from_variables(find).server_for(&Url::parse(url).unwrap()) {
            Ok(server) => server.map_or("direct", |it| host_of(&it.url)).to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_scheme_has_its_variables_and_lower_case_wins() {
        for (variables, http, https) in [
            (&[][..], "direct", "direct"),
            (&[("http_proxy", "a:1"), ("HTTP_PROXY", "b:1")], "a", "direct"),
            (&[("HTTPS_PROXY", "http://a:1/"), ("ALL_PROXY", " b ")], "b", "a"),
            (&[("http_proxy", ""), ("HTTP_PROXY", "b:1")], "b", "direct"),
            (&[("HTTP_PROXY", "a:1"), ("REQUEST_METHOD", "GET")], "direct", "direct"),
        ] {
            let chosen = ["http://x.test", "https://x.test"].map(|url| choice(variables, url));
            assert_eq!(chosen, [http, https], "{variables:?}");
        }
    }

    #[test]
    fn a_variable_that_makes_no_sense_is_named_without_its_password() {
        let variables = [("ALL_PROXY", "socks5://me:secret@a:1")];
        let error = choice(&variables, "http://x.test");
        assert!(error.contains("ALL_PROXY") && !error.contains("secret"), "{error}");
        assert_eq!(choice(&variables, "http://localhost"), "direct");
        assert!(choice(&[("http_proxy", "me:12/34@a:1")], "http://x.test").contains("%2F"));
    }

    #[test]
    fn exceptions_match_whole_labels_networks_and_ports() {
        for (list, host, is_direct) in [
            ("", "127.9.9.9", true),
            ("", "[::1]:81", true),
            ("", "[::ffff:127.0.0.1]", true),
            ("", "app.localhost", true),
            ("*", "x.test", true),
            ("a.test, X.Test", "x.test.", true),
            (".x.test", "x.test", true),
            ("*.x.test", "a.b.x.test", true),
            ("x.test", "ax.test", false),
            ("x.test", "x.test.other", false),
            ("müde.test", "müde.test", true),
            ("x.test:80", "x.test", true),
            ("x.test:81", "x.test", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/30", "192.0.2.7", false),
            ("2.7", "192.0.2.7", false),
            ("2001:db8::1", "[2001:db8::1]", true),
            ("[2001:db8::1]:81", "[2001:db8::1]:81", true),
            ("2001:db8::/32", "[2001:db8::5]", true),
            (",.,", "x.test", false),
        ] {
            let chosen =
                choice(&[("all_proxy", "p"), ("NO_PROXY", list)], &format!("http://{host}"));
            assert_eq!(chosen, if is_direct { "direct" } else { "p" }, "{host} in {list}");
        }
    }
}
