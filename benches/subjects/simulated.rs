//! The simulator's own speed. Usage: simulated round-trip|seed COUNT

#[path = "shared/passes.rs"]
mod passes;
#[path = "shared/simulations.rs"]
mod simulations;

use simulations::MESSAGE;
use tidewheel::net;
use tidewheel::sim::Sim;

fn client(number: usize, mut round_trips: usize) {
    let (socket, mut received) = (net::connect("10.0.0.1:7"), 0);
    socket.write(MESSAGE);
    socket.on_data(move |data| {
        assert_eq!(data, &MESSAGE[received..][..data.len()]);
        received = (received + data.len()) % MESSAGE.len();
        round_trips -= usize::from(received == 0);
        if round_trips == 0 {
            passes::tally(number);
            socket.destroy();
        } else if received == 0 {
            socket.write(MESSAGE);
        }
    });
}

fn main() {
    simulations::run(|seed, clients, each| {
        let mut sim = Sim::new(seed);
        sim.host("server", || {
            let echo = |socket: net::Socket| socket.on_data(move |data| _ = socket.write(data));
            net::create_server(echo).listen("0.0.0.0:7").map(drop)
        });
        let names = Vec::from_iter((0..clients).map(|number| format!("client{number}")));
        for (number, name) in names.iter().enumerate() {
            sim.host(name, move || {
                client(number, each);
                Ok(())
            });
        }
        names.iter().for_each(|name| sim.run_until_done(name).expect("the simulation failed"));
    });
}
