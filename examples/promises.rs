//! One promise, three fates: a callback, an `await`, and abandonment.
//!
//!     cargo run --example promises

use std::time::Duration;

use tidewheel::{Promise, promise, set_timeout, spawn};

fn look_up(key: u64) -> Promise<u64> {
    let (promise, resolver) = promise();
    set_timeout(Duration::from_millis(10), move || {
        resolver.resolve(key * 2);
        println!("resolved {key}, and its observer has not run yet");
    });
    promise
}

struct Response;

impl Drop for Response {
    fn drop(&mut self) {
        println!("the task has been dropped, with all that it held");
    }
}

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        look_up(1).then(|value| println!("the callback got {value}"));

        spawn(async {
            let _response = Response;
            println!("the task got {}", look_up(2).await);
            let (never, resolver) = promise::<()>();
            drop(resolver);
            never.await;
            println!("this is never printed");
        });
        Ok(())
    })
}
