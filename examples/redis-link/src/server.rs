//! The address of a Redis.

use std::io;

use crate::{Command, command};

/// Where a Redis is, and how to log in to it.
#[derive(Clone)]
pub struct Server {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) login: Option<Command>,
}

impl Server {
    pub fn new(host: &str, port: u16, password: Option<&str>) -> Self {
        let login = password.map(|password| command(&["AUTH", password]));
        Self { host: host.to_owned(), port, login }
    }

    pub fn parse(url: &str) -> io::Result<Self> {
        // The URL is not repeated, since it may hold a password.
        let wrong =
            || io::Error::other("the Redis URL must be like redis://[[USER]:PASSWORD@]HOST[:PORT]");
        let url =
            url::Url::parse(url).ok().filter(|url| url.scheme() == "redis").ok_or_else(wrong)?;
        let login = url.password().map(|password| {
            let words =
                ["AUTH", url.username(), password].into_iter().filter(|word| !word.is_empty());
            words
                .map(|word| {
                    percent_encoding::percent_decode_str(word).decode_utf8_lossy().into_owned()
                })
                .collect()
        });
        Ok(Self {
            host: url.host_str().ok_or_else(wrong)?.to_owned(),
            port: url.port().unwrap_or(6379),
            login,
        })
    }
}
