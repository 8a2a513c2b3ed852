//! Fetches from the `bodies` server, and checks each reply. Usage: client ADDRESS BYTES LANES EACH [h2]

#[path = "shared/bodies.rs"]
mod bodies;
#[path = "shared/fetches.rs"]
mod fetches;
#[path = "shared/passes.rs"]
mod passes;

use std::io;

use fetches::Fetches;
use tidewheel::{http, spawn};

async fn lane(client: http::Client, fetches: &Fetches) -> io::Result<()> {
    for _ in 0..fetches.each {
        let response = client.fetch(&fetches.url).await?;
        assert!(response.is_success() && response.bytes().await? == fetches.expected);
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let fetches = Fetches::from_args();
    let event_loop = tidewheel::EventLoop::new()?;
    let mut options = http::ClientOptions::default();
    if std::env::args().any(|argument| argument == "h2") {
        options.http2 = http::Http2::PriorKnowledge;
    }
    let client = http::Client::new(options);
    for _ in 0..passes::number(passes::USUAL_PASSES) {
        let stopwatch = passes::Stopwatch::start();
        for n in 0..fetches.lanes {
            let client = client.clone();
            spawn(async move {
                lane(client, fetches).await.expect("a fetch failed");
                passes::tally(n);
            });
        }
        event_loop.run()?;
        passes::check_tally(fetches.lanes);
        stopwatch.report(fetches.lanes * fetches.each);
    }
    Ok(())
}
