//! Answers each line with its characters reversed, through a pipeline.
//!
//!     cargo run --example olleh [ADDRESS]
//!
//! Try `nc localhost 8000`, and type. With `RUST_LOG=debug` the log shows each message.

mod support;

use tidewheel::pipeline::{self, Channel, Lines, Log, Utf8};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = pipeline::create_server(|| {
            pipeline::from_bytes(Lines::default())
                .decode(Utf8)
                .decode(Log("olleh"))
                .handle_with(|channel: Channel<String>, line| {
                    channel.write(line.chars().rev().collect());
                })
                .encode(Log("olleh"))
                .encode(Utf8)
                .to_bytes(Lines::default())
        });
        Ok(server.listen(address)?.local_addr())
    })
}
