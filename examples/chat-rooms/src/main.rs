//! A chat service with rooms, for terminals and browsers. See `README.md` beside `Cargo.toml`.
//!
//! `terminal` and `browser` turn connections into lines for a `session`, which logs a user in and
//! runs commands. `rooms` knows who is where, and `cluster` shares that through Redis.

mod browser;
mod cluster;
mod password;
mod rooms;
mod session;
mod terminal;
mod text;

use std::io;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use clap::Parser;
use tidewheel::net;

/// Far below the descriptor limit of a server, and it bounds the memory that backlogs can take.
const MAX_CONNECTIONS: usize = 10_000;
/// Thousands of lines. A user who is this far behind is not reading.
const MAX_BACKLOG: usize = 1024 * 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A chat service with rooms, for terminals and browsers
#[derive(Parser)]
struct Options {
    /// Where terminals connect
    #[arg(default_value = "127.0.0.1:8080")]
    address: String,
    /// Where browsers connect [default: the next port]
    #[arg(long, value_name = "ADDRESS")]
    web: Option<String>,
    /// Share the rooms with other processes through this Redis
    #[arg(long, value_name = "URL", env = "CHAT_REDIS", hide_env_values = true)]
    redis: Option<String>,
    /// Ask everyone for the password that has this hash
    #[arg(long, value_name = "HASH", env = "CHAT_PASSWORD_HASH", hide_env_values = true)]
    password_hash: Option<String>,
    /// Read a password from standard input, print its hash, and exit
    #[arg(long)]
    hash_password: bool,
    /// The time to log in
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    login_timeout: Duration,
    /// How long a user may be silent
    #[arg(long, value_name = "SECONDS", default_value = "1800", value_parser = seconds)]
    idle_timeout: Duration,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("it must be a number above zero")
}

fn start(options: &Options) -> io::Result<()> {
    let service = Rc::new(session::Service {
        rooms: Rc::default(),
        password: options.password_hash.as_deref().map(password::Checker::new).transpose()?,
        login_timeout: options.login_timeout,
        idle_timeout: options.idle_timeout,
    });
    if let Some(url) = &options.redis {
        cluster::join(redis_link::Server::parse(url)?, &service.rooms);
    }

    let limits = net::Limits { max_backlog: MAX_BACKLOG, ..Default::default() };
    let (terminals, browsers) = (terminal::server(&service), browser::server(&service));
    for server in [terminals, browsers.net()] {
        server.set_limits(limits).set_max_connections(MAX_CONNECTIONS);
    }
    let bound = terminals
        .listen(&options.address)?
        .local_addr()
        .ok_or(io::Error::other("the address must have a port"))?;
    let next_port =
        if options.address.trim().ends_with(":0") { 0 } else { bound.port().wrapping_add(1) };
    let web = options
        .web
        .clone()
        .unwrap_or_else(|| std::net::SocketAddr::new(bound.ip(), next_port).to_string());
    let web = browsers.listen(&web)?.local_addr().map_or(web, |bound| format!("http://{bound}"));

    #[cfg(unix)]
    for signal in [tidewheel::process::Signal::INT, tidewheel::process::Signal::TERM] {
        let rooms = Rc::clone(&service.rooms);
        tidewheel::process::on_signal(signal, move |listener| {
            listener.cancel();
            rooms.dismiss_everyone("* The server is shutting down.");
            terminals.close_within(CLOSE_TIMEOUT);
            browsers.close_within(CLOSE_TIMEOUT);
        })?;
    }
    println!("listening on {bound}\nbrowsers: {web}");
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).init();
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
    let outcome = if options.hash_password {
        password::print_hash_of_input()
    } else {
        tidewheel::run(|| start(&options))
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
