//! Sends each datagram back to where it came from.
//!
//!     cargo run --example udp_echo [ADDRESS]
//!
//! Try `nc -u 127.0.0.1 8000`, and type. Keep it off the internet: a sender's address can be
//! forged, so an open echo can be aimed at others.

mod support;

use tidewheel::net::UdpSocket;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let socket = UdpSocket::bind(address)?;
        socket.on_message(move |message, sender| {
            socket.send_to(message, sender);
        });
        Ok(socket.local_addr())
    })
}
