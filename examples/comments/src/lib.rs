//! An API for anonymous comments. See `README.md` beside `Cargo.toml`.
//!
//! Read from the middle outwards. `service` has the rules. Above it, `web` speaks REST and GraphQL.
//! Below it, `store` keeps the comments and `cache` keeps copies. All of it runs on the loop, but
//! for the jobs that `workers` sends to other threads.

pub mod cache;
mod comment;
mod error;
mod health;
pub mod logging;
mod service;
pub mod settings;
pub mod store;
mod web;
mod workers;

use std::io;
use std::rc::Rc;

use tidewheel::http;

use cache::Cache;
use service::Service;
use settings::{Backend, Settings};
use store::Store;

/// What clients can make the server hold, mostly in replies that they do not read. A page can be 6 MB.
pub const MEMORY_BUDGET: usize = 256 * 1024 * 1024;

/// Opens the database and the cache, and listens. Closing the server closes them too.
pub async fn serve(settings: Settings) -> io::Result<http::Server> {
    let (store, format) = Store::open(settings.backend.clone()).await?;
    let cache = match settings.backend {
        Backend::Sqlite(_) => Cache::in_process(),
        Backend::Mysql { mysql, redis } => Cache::in_redis(redis, &mysql.database, &format).await,
    };
    tidewheel::stream::set_memory_budget(MEMORY_BUDGET);
    let server = web::server(Rc::new(Service { store, cache }), settings.host.is_none());
    let address = (settings.host.as_deref().unwrap_or("127.0.0.1"), settings.port);
    server.listen(address).map_err(|error| {
        server.close();
        io::Error::new(error.kind(), format!("{error}; check APP_HOST and APP_PORT"))
    })
}
