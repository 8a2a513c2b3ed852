//! A link on a simulated network.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use redis_link::stand_in::pub_sub_server;
use redis_link::{Event, Link, Server};
use tidewheel::set_interval;
use tidewheel::sim::Sim;

const SILENCE_LIMIT: Duration = Duration::from_secs(5);

#[test]
fn a_connection_that_is_never_answered_is_given_up_and_tried_again() {
    let (mut sim, events) = (Sim::new(1), Rc::<RefCell<Vec<String>>>::default());
    let record = Rc::clone(&events);
    sim.host("redis", || pub_sub_server().listen("0.0.0.0:6379").map(drop));
    sim.host("client", move || {
        let record = Rc::clone(&record);
        Link::open(Server::new("redis", 6379, None), &["PING"], SILENCE_LIMIT, move |event| {
            record.borrow_mut().push(if let Event::Lost(why) = event {
                why
            } else {
                "ready".into()
            });
        });
        set_interval(SILENCE_LIMIT, |_| {}); // A link does not keep the loop alive.
        Ok(())
    });

    sim.partition("client", "redis");
    sim.run_for(SILENCE_LIMIT + Duration::from_secs(1)).unwrap();
    assert_eq!(*events.borrow(), ["connecting has timed out"]);
    sim.heal("client", "redis");
    sim.run_for(Duration::from_secs(1)).unwrap();
    assert_eq!(events.borrow()[1..], ["ready"]);
}
