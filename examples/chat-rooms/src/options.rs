//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

/// A chat service with rooms, for terminals and browsers
#[derive(Parser)]
pub struct Options {
    /// Where terminals connect
    #[arg(default_value = "127.0.0.1:8080")]
    pub address: String,
    /// Where browsers connect [default: the next port]
    #[arg(long, value_name = "ADDRESS")]
    pub web: Option<String>,
    /// Share the rooms with other processes through this Redis
    #[arg(long, value_name = "URL", env = "CHAT_REDIS", hide_env_values = true)]
    pub redis: Option<String>,
    /// Reach Redis over TLS, and trust the certificates in this file
    #[arg(long, value_name = "FILE", env = "CHAT_REDIS_CA", requires = "redis")]
    pub redis_ca: Option<PathBuf>,
    /// Ask everyone for the password that has this hash
    #[arg(long, value_name = "HASH", env = "CHAT_PASSWORD_HASH", hide_env_values = true)]
    pub password_hash: Option<String>,
    /// Read a password from standard input, print its hash, and exit
    #[arg(long)]
    pub hash_password: bool,
    /// The time to log in
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub login_timeout: Duration,
    /// How long a user may be silent
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = seconds)]
    pub idle_timeout: Duration,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("it must be a number above zero")
}
