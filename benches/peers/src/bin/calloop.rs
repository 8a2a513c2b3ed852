//! calloop's idle callbacks, the cheapest deferral among the peers. Usage: calloop defer [COUNT]
use peers::passes::{self, BATCH, Stopwatch, check_tally, tally};
use std::time::Duration;

fn main() {
    passes::run(|bench, count| {
        assert_eq!(bench, "defer");
        let stopwatch = Stopwatch::start();
        let mut event_loop = calloop::EventLoop::try_new().unwrap();
        let handle = event_loop.handle();
        for first in (0..count).step_by(BATCH) {
            for n in first..count.min(first + BATCH) {
                handle.insert_idle(move |()| tally(n));
            }
            event_loop.dispatch(Duration::ZERO, &mut ()).unwrap();
        }
        check_tally(count);
        stopwatch.report(count);
    });
}
