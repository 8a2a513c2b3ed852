//! Answers each request after a slow "database query", while one thread serves everyone else.
//!
//!     cargo run --release --example delayed_db [ADDRESS [MILLISECONDS]]
//!
//! Try `time curl localhost:8000`, and then `ab -n 1000 -c 1000 http://127.0.0.1:8000/`. That
//! takes two delays and not a thousand (two, because ab sends its first request alone).

mod support;

use std::io;
use std::time::Duration;

use tidewheel::{http, set_timeout};

fn query_database(delay: Duration, done: impl FnOnce() + 'static) {
    set_timeout(delay, done);
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let delay = std::env::args().nth(2).unwrap_or_else(|| "3000".to_owned());
        let delay = (delay.parse().map(Duration::from_millis)).map_err(|_| {
            io::Error::other(format!("the delay must be a number of milliseconds, not {delay:?}"))
        })?;

        let server = http::create_server(move |_req, res| {
            query_database(delay, move || {
                res.header("Content-Type", "text/plain").end("Hello World!")
            });
        });
        Ok(server.listen(address)?.local_addr())
    })
}
