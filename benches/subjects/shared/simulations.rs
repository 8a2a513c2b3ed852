//! The work that each simulator is given: clients that exchange 64 bytes
//! with one echo server, each waiting for its reply.

use super::passes::{self, Stopwatch};

pub const MESSAGE: [u8; 64] = [b'x'; 64];

/// Round trips are spread over seeds, since a seed may decide how finely they are cut.
const ROUND_TRIPS_PER_SEED: usize = 1000;

/// `simulate` is given a seed, a number of clients, and each one's round trips. Client `n` calls
/// `passes::tally(n)` when it has had them all.
pub fn run(simulate: impl Fn(u64, usize, usize)) {
    passes::run(|bench, count| {
        let (seeds, clients, each) = match bench {
            "round-trip" => (count / ROUND_TRIPS_PER_SEED, 1, ROUND_TRIPS_PER_SEED),
            "seed" => (count, 4, 10),
            _ => panic!("there is no benchmark called {bench}"),
        };
        let stopwatch = Stopwatch::start();
        for seed in 0..seeds {
            simulate(seed as u64, clients, each);
            passes::check_tally(clients);
        }
        stopwatch.report(count);
    });
}
