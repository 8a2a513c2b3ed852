//! A program that should have ended asks the loop why it has not, and then lets go.
//!
//!     cargo run --example why_alive
//!
//! Take out one of the three lines at the end, and it runs until Ctrl-C.

use std::time::Duration;

use tidewheel::{inspect, net, set_interval, set_timeout};

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        let server = net::create_server(|socket| socket.end()).listen("127.0.0.1:0")?;
        let heartbeat = set_interval(Duration::from_secs(30), |_| println!("still here"));
        let for_a_worker = tidewheel::remote();
        set_timeout(Duration::from_secs(60), || println!("nobody waits for this")).unref();

        set_timeout(Duration::from_millis(100), move || {
            println!("The work is done. Why is it still running?\n{}", inspect::handles());
            server.close();
            heartbeat.cancel();
            drop(for_a_worker);
        });
        Ok(())
    })?;
    println!("Nothing keeps it alive now.");
    Ok(())
}
