//! Greets each TCP client and hangs up.
//!
//!     cargo run --example tcp_hello [ADDRESS]
//!
//! Try `nc localhost 8000 < /dev/null`.

mod support;

use tidewheel::net;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = net::create_server(|socket| {
            socket.write("Hello World\n");
            socket.end();
        });
        Ok(server.listen(address)?.local_addr())
    })
}
