//! A day of timers in no time at all, on a virtual clock, with one stall on the way.
//!
//!     cargo run --example timers

use std::time::Duration;

use tidewheel::{EventLoop, now, set_interval, set_timeout};

fn main() -> std::io::Result<()> {
    let event_loop = EventLoop::builder().virtual_clock().build()?;
    let (start, seconds) = (now(), Duration::from_secs);
    let say = move |what: &str| println!("second {:>5}: {what}", (now() - start).as_secs());

    event_loop.enter(|| {
        set_timeout(seconds(86_400), move || say("due after a day"));
        set_timeout(seconds(25), move || say("due at 25"));
        set_timeout(seconds(5), move || say("due at 5"));
        let interval = set_interval(seconds(10), move |_| say("every 10"));
        set_timeout(seconds(55), move || interval.cancel());
    });
    event_loop.advance(seconds(33)); // As if a callback had blocked the loop for that long.
    event_loop.run()
}
