//! Two seconds of computing, done in the wrong place and in the right one.
//!
//!     cargo run --example blocking [ADDRESS]
//!
//! Run `curl localhost:8000/spin`, and meanwhile `curl localhost:8000`: that one hangs too, and the
//! watchdog names the line. With `/pool` in place of `/spin` it is answered at once.
//! `/load` shows the loop's figures, and `/ticks` blocks it for good.

mod support;

use std::time::{Duration, Instant};

use tidewheel::{http, inspect, next_tick, spawn_blocking};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        inspect::watchdog(Duration::from_millis(500))?;
        let server = http::create_server(|req, res| match req.path() {
            "/spin" => res.end(compute()),
            "/pool" => spawn_blocking(compute).then(move |answer| match answer {
                Ok(answer) => res.end(answer),
                Err(error) => res.status(500).end(error.to_string()),
            }),
            "/ticks" => {
                res.end("The loop will never get to send this.\n");
                tick_for_ever();
            }
            "/load" => res.end(format!("{}\n", inspect::load())),
            _ => res.end("Hello world!\n"),
        });
        Ok(server.listen(address)?.local_addr())
    })
}

fn compute() -> String {
    let began = Instant::now();
    let rounds = (0_u64..).take_while(|_| began.elapsed() < Duration::from_secs(2)).count();
    format!("went round {rounds} times\n")
}

/// Each call returns at once, but the tick queue never empties, so the loop never moves on.
fn tick_for_ever() {
    next_tick(tick_for_ever);
}
