//! Sends each TCP client's bytes back, no faster than it reads them.
//!
//!     cargo run --release --example tcp_echo [ADDRESS]
//!
//! Try `nc localhost 8000`, and type.

mod support;

use tidewheel::net;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = net::create_server(|socket| {
            socket.pipe(socket);
        });
        Ok(server.listen(address)?.local_addr())
    })
}
