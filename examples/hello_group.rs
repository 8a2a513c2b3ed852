//! `hello` on a boss loop that accepts and worker loops that answer.
//!
//!     cargo run --release --example hello_group [ADDRESS [WORKERS]]
//!
//! By default there is a worker for each core. Try `wrk -t1 -c128 -d10s http://127.0.0.1:8000`, and
//! watch the threads in `top -H`.

mod support;

use std::io;

use tidewheel::group::{self, Layout};
use tidewheel::http;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let workers = match std::env::args().nth(2) {
            Some(count) => count.parse().map_err(|_| {
                io::Error::other(format!("WORKERS must be a number, not {count:?}"))
            })?,
            None => std::thread::available_parallelism()?.get(),
        };
        let group = group::listen(address, Layout::Workers(workers), |_worker| {
            Ok(http::create_server(|_req, res| {
                res.header("Content-Type", "text/plain").end("Hello world!")
            }))
        })?;
        Ok(Some(group.local_addr()))
    })
}
