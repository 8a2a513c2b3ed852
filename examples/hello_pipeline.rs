//! `hello` as Netty would write it: an HTTP decoder, a handler and an HTTP encoder.
//!
//!     cargo run --release --example hello_pipeline [ADDRESS]
//!
//! Try `curl -i localhost:8000`.

mod support;

use tidewheel::http::{Limits, codec};
use tidewheel::pipeline;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = pipeline::create_server(|| {
            let (decoder, encoder) = codec::pair();
            pipeline::from_bytes(decoder)
                .idle(Limits::KEEP_ALIVE_TIMEOUT)
                .handle_with(|channel, _request| {
                    channel.write(
                        codec::WholeResponse::new(200, "Hello world!")
                            .header("Content-Type", "text/plain"),
                    );
                })
                .to_bytes(encoder)
        });
        Ok(server.listen(address)?.local_addr())
    })
}
