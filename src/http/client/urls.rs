//! Reading URLs, and keeping the passwords in them out of sight.

use std::fmt::Display;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::net::{Address, ToAddress};

pub(super) fn parse_url(text: &str, base: Option<&Url>) -> io::Result<Url> {
    let invalid = |reason: &dyn Display| {
        let message = format!("cannot use the URL {:?}: {reason}", without_credentials(text));
        io::Error::new(io::ErrorKind::InvalidInput, message)
    };
    match Url::options().base_url(base).parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(invalid(&"it must begin with http:// or https://"))
        }
        Err(error) => Err(invalid(&error)),
    }
}

/// In a text that does not parse, a password may hold anything, so all up to the last `@` goes.
fn without_credentials(text: &str) -> String {
    let Some((hidden, rest)) = text.rsplit_once('@') else { return text.to_owned() };
    match hidden.split_once("://") {
        Some((scheme, _)) if !scheme.contains(':') => format!("{scheme}://***@{rest}"),
        _ => format!("***@{rest}"),
    }
}

/// Takes the name and the password out of `url`, as a value for `Authorization` (RFC 7617).
pub(super) fn take_credentials(url: &mut Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    // These fail only for a URL with no host, which cannot have had credentials.
    let _ = (url.set_password(None), url.set_username(""));
    Some(format!("Basic {}", STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>())))
}

/// The scheme, host and port of a URL that has no credentials.
pub(super) fn origin_of(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

/// The host, and the port unless it is the scheme's own.
pub(super) fn authority_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::BeforePath]
}

/// The host, without the brackets of an IPv6 address.
pub(super) fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}

pub(super) fn address_of(url: &Url) -> io::Result<Address> {
    (host_of(url), port_of(url)).to_address()
}
