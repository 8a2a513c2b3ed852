//! Uses a timer's handle after the timer has gone, and after another has taken its place.
//!
//!     cargo run --example stale_handle

use std::time::Duration;

use tidewheel::set_timeout;

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        let old = set_timeout(Duration::from_millis(10), || println!("the old timer fires"));
        old.cancel();
        let new = set_timeout(Duration::from_millis(10), || println!("the new timer fires"));
        println!("old: {old:?}\nnew: {new:?}");
        old.cancel();
        Ok(())
    })
}
