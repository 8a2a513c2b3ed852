//! The same line echo through a pipeline and on a bare socket. Usage: line_echo ADDRESS [bare]

#[path = "../../examples/support/mod.rs"]
mod support;

use tidewheel::net;
use tidewheel::pipeline::{self, Channel, Lines, Utf8};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = match std::env::args().nth(2) {
            Some(_) => net::create_server(|socket| {
                socket.on_line(move |line| _ = socket.write(line.raw()))
            }),
            None => pipeline::create_server(|| {
                pipeline::from_bytes(Lines::default())
                    .decode(Utf8)
                    .handle_with(|channel: Channel<String>, line| _ = channel.write(line))
                    .encode(Utf8)
                    .to_bytes(Lines::default())
            }),
        };
        Ok(server.listen(address)?.local_addr())
    })
}
