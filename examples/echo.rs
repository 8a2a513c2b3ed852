//! Streams each request's body back as it arrives, in the same memory whatever its size.
//!
//!     cargo run --release --example echo [ADDRESS]
//!
//! Try `curl -d 'is anyone there?' localhost:8000`, or
//! `head -c 1G /dev/zero | curl -sT - localhost:8000 | wc -c`.

mod support;

use tidewheel::http;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(|req, res| {
            // Named, so that no browser guesses that the client's bytes are a page.
            res.header("Content-Type", "application/octet-stream");
            req.pipe(res);
        });
        Ok(server.listen(address)?.local_addr())
    })
}
