//! Answers every request with `Hello world!`.
//!
//!     cargo run --release --example hello [ADDRESS]
//!
//! Try `curl -i localhost:8000`, a browser, or `wrk -t1 -c128 -d5s http://127.0.0.1:8000`.

mod support;

use tidewheel::http;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(|_req, res| {
            res.header("Content-Type", "text/plain").end("Hello world!");
        });
        Ok(server.listen(address)?.local_addr())
    })
}
