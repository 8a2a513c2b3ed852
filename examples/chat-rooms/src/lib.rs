//! A chat service with rooms, for terminals and browsers. See `README.md` beside `Cargo.toml`.
//!
//! Each connection is a task that runs a `session`: it logs a user in and obeys commands. `terminal`
//! and `browser` are the two kinds of connection, and both are shown the same `event`s. `rooms` passes
//! those around, `directory` knows who is where, and `cluster` shares it all through Redis.

mod browser;
mod cluster;
mod directory;
mod event;
mod name;
mod options;
mod pace;
mod password;
mod rooms;
mod session;
mod terminal;
mod text;

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

pub use options::Options;
pub use password::print_hash_of_input;
use tidewheel::{http, net};

use crate::rooms::Rooms;

/// Far below the descriptor limit of a server.
const MAX_CONNECTIONS: usize = 10_000;
/// Thousands of lines. A user who is this far behind is not reading. The loop's memory budget bounds
/// all the backlogs together.
const MAX_BACKLOG: usize = 1024 * 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The running service.
pub struct Chat {
    pub terminal_address: SocketAddr,
    pub page_address: String,
    rooms: Rc<Rooms>,
    terminals: net::Server,
    browsers: http::Server,
}

impl Chat {
    /// Starts on the current loop. No two runs that share a Redis may have the same `process_id`.
    pub fn start(options: &Options, process_id: u64) -> io::Result<Self> {
        let rooms = Rc::<Rooms>::default();
        let service = Rc::new(session::Service {
            rooms: Rc::clone(&rooms),
            password: options.password_hash.as_deref().map(password::Checker::new).transpose()?,
            login_timeout: options.login_timeout,
            idle_timeout: options.idle_timeout,
        });
        if let Some(url) = &options.redis {
            let mut redis = redis_link::Server::parse(url)?;
            if let Some(file) = &options.redis_ca {
                redis = redis.with_tls(Some(file))?;
            }
            cluster::join(redis, process_id, &rooms);
        }

        let limits = net::Limits { max_backlog: MAX_BACKLOG, ..Default::default() };
        let (terminals, browsers) = (terminal::server(&service), browser::server(&service));
        for server in [terminals, browsers.net()] {
            server.set_limits(limits).set_max_connections(MAX_CONNECTIONS);
        }
        let bound = terminals.listen(&options.address)?.local_addr();
        let bound = bound.ok_or(io::Error::other("the address must have a port"))?;
        let next_port =
            if options.address.trim().ends_with(":0") { 0 } else { bound.port().wrapping_add(1) };
        let web = options.web.clone().unwrap_or(SocketAddr::new(bound.ip(), next_port).to_string());
        let page_address =
            browsers.listen(&web)?.local_addr().map_or(web, |bound| format!("http://{bound}"));
        Ok(Self { terminal_address: bound, page_address, rooms, terminals, browsers })
    }

    /// Says goodbye to the users and the other processes, and lets the loop end.
    pub fn shut_down(&self) {
        self.rooms.close();
        self.terminals.close_within(CLOSE_TIMEOUT);
        self.browsers.close_within(CLOSE_TIMEOUT);
    }
}
