//! A loop on its own thread, driven from the main one.
//!
//!     cargo run --example event_machine
//!
//! Watch which thread prints each line, and that the loop goes on during the password check.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, SystemTime};

use tidewheel::{LoopThread, remote_promise, set_immediate};

fn say(what: &str) {
    println!("[{}] {what}", thread::current().name().unwrap_or("helper"));
}

/// Stands for a deliberately slow hash, which would freeze the loop.
fn check_password(password: &str) -> bool {
    thread::sleep(Duration::from_millis(300));
    password == "spring tide"
}

fn log_in(user: &str, password: &'static str) {
    // An `Rc` cannot leave the loop's thread, any more than a socket can. Only the verdict travels.
    let session = Rc::new(user.to_owned());
    let (verdict, resolver) = remote_promise();
    thread::spawn(move || resolver.resolve(check_password(password)));
    verdict.then(move |accepted| {
        say(&format!("{session} is {}", if accepted { "logged in" } else { "refused" }))
    });
    set_immediate(|| say("still turning while the password is checked"));
}

fn main() -> std::io::Result<()> {
    let machine = LoopThread::spawn()?;
    let remote = machine.remote();
    say("posting");

    remote.execute(|| say("at once"))?;
    remote.execute_later(Duration::from_millis(100), || say("a little later"))?;
    remote.execute_at(SystemTime::now() + Duration::from_millis(200), || say("at a date"))?;
    remote.execute_later(Duration::from_secs(3600), || say("never"))?.cancel();
    remote.execute(|| log_in("guest", "spring tide"))?;

    drop(remote); // Or the loop would wait for more.
    machine.join()?;
    say("the loop has finished");
    Ok(())
}
