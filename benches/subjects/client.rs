//! Fetches from the `bodies` server, and checks each reply. Usage: client ADDRESS BYTES LANES EACH

#[path = "shared/bodies.rs"]
mod bodies;
#[path = "shared/fetches.rs"]
mod fetches;
#[path = "shared/passes.rs"]
mod passes;

use std::io;

use fetches::Fetches;
use tidewheel::{http, spawn};

async fn lane(fetches: &Fetches) -> io::Result<()> {
    for _ in 0..fetches.each {
        let response = http::fetch(&fetches.url).await?;
        assert!(response.is_success() && response.bytes().await? == fetches.expected);
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let fetches = Fetches::from_args();
    let event_loop = tidewheel::EventLoop::new()?;
    for _ in 0..passes::number(passes::USUAL_PASSES) {
        let stopwatch = passes::Stopwatch::start();
        for n in 0..fetches.lanes {
            spawn(async move {
                lane(fetches).await.expect("a fetch failed");
                passes::tally(n);
            });
        }
        event_loop.run()?;
        passes::check_tally(fetches.lanes);
        stopwatch.report(fetches.lanes * fetches.each);
    }
    Ok(())
}
