//! Server-sent events: each client gets a count, once a second, until it leaves.
//!
//!     cargo run --example sse [ADDRESS]
//!
//! Try `curl -N localhost:8000/events`, press Ctrl-C, and watch the server's log. Or open
//! <http://localhost:8000> in a browser.

mod support;

use std::time::Duration;

use tidewheel::{http, set_interval};

const PAGE: &str = "<!doctype html><title>Events</title><h1 id=count></h1>
<script>new EventSource('/events').onmessage = (event) => { count.textContent = event.data; };</script>";

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(|req, res| {
            if req.path() != "/events" {
                return res.header("Content-Type", "text/html; charset=utf-8").end(PAGE);
            }
            res.header("Content-Type", "text/event-stream").header("Cache-Control", "no-store");
            res.write("data: 0\n\n");

            let (stream, mut count) = (res.clone(), 0);
            let ticker = set_interval(Duration::from_secs(1), move |_| {
                count += 1;
                stream.write(format!("data: {count}\n\n"));
            });
            res.on_abort(move || {
                ticker.cancel();
                log::info!("a client left");
            });
        });
        Ok(server.listen(address)?.local_addr())
    })
}
