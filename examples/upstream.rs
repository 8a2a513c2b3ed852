//! Each request fetches JSON from another server and relays it, while the loop serves the others.
//!
//!     cargo run --release --features fetch --example upstream [ADDRESS [URL]]
//!
//! With no URL it starts a slow upstream of its own. Try three at once, and watch the log: all
//! three requests arrive before any is answered.
//!
//!     for n in 1 2 3; do curl localhost:8000/$n & done; wait

mod support;

use std::io;
use std::time::Duration;

use tidewheel::{http, set_timeout};

fn start_own_upstream() -> io::Result<String> {
    let server = http::create_server(|_req, res| {
        set_timeout(Duration::from_millis(300), move || {
            res.header("Content-Type", "application/json")
                .end("{\"id\":1,\"title\":\"read the tide table\",\"done\":false}\n");
        });
    });
    let address = server.listen("127.0.0.1:0")?.local_addr().ok_or(io::ErrorKind::NotConnected)?;
    Ok(format!("http://{address}/todos/1"))
}

async fn fetch_json(url: &str) -> io::Result<Vec<u8>> {
    let response = http::fetch(url).await?;
    if !response.is_success() {
        return Err(io::Error::other(format!("the upstream answered {}", response.status())));
    }
    response.bytes().await
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let url: &'static str = std::env::args().nth(2).map_or_else(start_own_upstream, Ok)?.leak();
        let server = http::create_async_server(move |req, res| async move {
            match fetch_json(url).await {
                Ok(json) => res.header("Content-Type", "application/json").end(json),
                Err(error) => {
                    log::warn!("{error}");
                    res.status(502).end("The upstream failed.\n");
                }
            }
            log::info!("answered {}", req.path());
            Ok(())
        });
        server.on_connection(|_| log::info!("connection"));
        server.on_request(|req, _| log::info!("request {}", req.path()));
        Ok(server.listen(address)?.local_addr())
    })
}
