//! Keeping other sites' pages from using the API through a visitor's browser.
//!
//! Nobody logs in, so being able to reach the port is all the permission there is. A browser on
//! this machine can, and would lend that to any page it shows.

use std::net::Ipv4Addr;

use tidewheel::http::Request;

use crate::error::{Error, Result};

/// A form on any page can post here unasked. Browsers say where a request comes from, and other
/// clients say nothing, so they pass.
pub fn refuse_other_sites(req: &Request) -> Result<()> {
    let is_ours = match (req.header("Sec-Fetch-Site"), req.header("Origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == req.header("Host"))
        }
        (None, None) => true,
    };
    is_ours.then_some(()).ok_or_else(|| Error::new(403, "requests from other sites are refused"))
}

/// A page can point its own name at 127.0.0.1, and so pass for this site. The name gives it away.
pub fn refuse_foreign_name(req: &Request) -> Result<()> {
    let host = req.header("Host").unwrap_or("localhost");
    let name = host.split_once(':').map_or(host, |(name, _port)| name);
    if name.eq_ignore_ascii_case("localhost") || name.parse::<Ipv4Addr>().is_ok() {
        return Ok(());
    }
    Err(Error::new(403, "the Host must be localhost or an address, unless APP_HOST is set"))
}
