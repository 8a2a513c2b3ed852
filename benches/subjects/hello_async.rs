//! `hello` with an async handler. Usage: hello_async ADDRESS

#[path = "../../examples/support/mod.rs"]
mod support;

use tidewheel::http;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_async_server(|_req, res| async move {
            res.header("Content-Type", "text/plain").end("Hello world!");
            Ok(())
        });
        Ok(server.listen(address)?.local_addr())
    })
}
