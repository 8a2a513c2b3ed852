//! Usage: turmoil round-trip|seed COUNT MAX_LATENCY_MS
//!
//! It steps through time a millisecond at a time, so its cost grows with the latency. Its default is
//! up to 100 ms. With 10 it has madsim's, and with 1 it is near its best.

use std::time::Duration;

use simulators::{client, echo, simulations};
use turmoil::net::{TcpListener, TcpStream};

fn main() {
    let latency = std::env::args().nth(3).and_then(|it| it.parse().ok()).expect("a latency in ms");
    simulations::run(|seed, clients, each| {
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .max_message_latency(Duration::from_millis(latency))
            .simulation_duration(Duration::from_secs(3600))
            .build();
        sim.host("server", || async {
            let listener = TcpListener::bind("0.0.0.0:7").await?;
            loop {
                tokio::spawn(echo(listener.accept().await?.0));
            }
        });
        for number in 0..clients {
            sim.client(format!("client{number}"), async move {
                Ok(client(TcpStream::connect("server:7").await?, number, each).await?)
            });
        }
        sim.run().expect("the simulation failed");
    });
}
