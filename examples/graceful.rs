//! Finishes the requests in flight before it exits. Unix only.
//!
//!     cargo run --example graceful [ADDRESS]
//!
//! Try `curl -i localhost:8000`, which takes two seconds, and press Ctrl-C here meanwhile. A second
//! Ctrl-C ends it at once, because with the listener gone the default action is back.

#[cfg(unix)]
mod support;

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tidewheel::process::{Signal, on_signal};
    use tidewheel::{http, set_timeout};

    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(|req, res| {
            log::info!("working on {}", req.path());
            set_timeout(std::time::Duration::from_secs(2), move || res.end("Finished.\n"));
        });
        for signal in [Signal::INT, Signal::TERM] {
            on_signal(signal, move |listener| {
                listener.cancel();
                log::info!("closing; {} connections are open", server.connections());
                server.close().then(|report| log::info!("closed; {} were cut", report.cut));
            })?;
        }
        Ok(server.listen(address)?.local_addr())
    })
}

#[cfg(not(unix))]
fn main() {
    eprintln!("this example needs Unix signals");
}
