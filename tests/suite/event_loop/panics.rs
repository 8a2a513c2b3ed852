use std::panic::{AssertUnwindSafe, catch_unwind};

use tidewheel::{
    OnPanic, callback_scope, net, next_tick, set_immediate, set_interval, set_timeout, spawn,
};

use crate::support::{OnDrop, Peer, Record, TestLoop, logged, ms};

#[test]
fn the_loop_goes_on_and_run_reports_the_first_panic_and_the_count() {
    let (event_loop, record) = (TestLoop::with(OnPanic::Contain), Record::default());
    let line = line!() + 1;
    next_tick(|| panic!("the first"));
    set_immediate(|| panic!("another"));
    set_interval(ms(1), |_| panic!("once, as it is then cancelled"));
    spawn(async { panic!("in a task") });
    let bomb = OnDrop(|| panic!("in a drop"));
    set_interval(ms(1), move |timer| {
        let _ = &bomb;
        timer.cancel();
    });
    set_timeout(ms(5), record.note("still running"));

    let error = event_loop.run().unwrap_err().to_string();
    let place = format!("{}:{line}", file!());
    assert!(
        error.starts_with("5 panics") && error.contains("the first") && error.contains(&place),
        "{error}"
    );
    assert_eq!((record.len(), logged(&place), logged("panicked")), (1, 1, 5));
    event_loop.run().unwrap();
}

#[test]
#[should_panic(expected = "straight through")]
fn unwind_lets_a_panic_through() {
    let event_loop = TestLoop::new();
    set_immediate(|| next_tick(|| panic!("straight through")));
    let _ = event_loop.run();
}

#[test]
fn what_an_unwind_leaves_unrun_is_dropped_while_there_is_a_loop() {
    type Callback = Box<dyn FnOnce()>;
    let queues: [fn(Callback); 2] = [|f| _ = set_immediate(f), |f| next_tick(f)];
    for queue in queues {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let dropped = record.note("dropped");
        let uses_the_loop = OnDrop(move || {
            next_tick(|| {});
            dropped();
        });
        queue(Box::new(|| panic!("expected")));
        queue(Box::new(move || drop(uses_the_loop)));
        assert!(catch_unwind(AssertUnwindSafe(|| event_loop.run())).is_err());
        drop(event_loop);
        assert_eq!(record.all(), ["dropped"]);
    }
}

#[test]
fn a_panic_closes_its_socket_and_never_the_server() {
    let event_loop = TestLoop::with(OnPanic::Contain);
    let mut count = 0;
    let server = net::create_server(move |socket| {
        count += 1;
        assert_ne!(count, 1);
        socket.on_data(move |data| {
            assert_ne!(data, b"boom");
            socket.write(data);
        });
    });
    let address = server.listen("127.0.0.1:0").unwrap().local_addr();
    Peer::connect(&event_loop, address).expect_close();
    Peer::connect(&event_loop, address).send("boom").expect_close();
    assert_eq!(Peer::connect(&event_loop, address).send("fine").take(4), b"fine");
    assert_eq!(logged(" panicked: "), 2);
    assert!(logged(&format!("registered at {}", file!())) >= 2);
}

#[test]
fn a_protocol_can_open_scopes_of_its_own() {
    let (event_loop, record) = (TestLoop::with(OnPanic::Contain), Record::default());
    event_loop.enter(|| {
        let here = std::panic::Location::caller();
        assert!(callback_scope(here, || next_tick(record.note("tick"))));
        record.push("between");
        assert!(!callback_scope(here, || panic!("contained")));
    });
    assert_eq!(record.all(), ["tick", "between"]);
    assert!(event_loop.run().unwrap_err().to_string().starts_with("1 panic"));
}

#[test]
fn a_payload_that_panics_when_it_is_dropped_is_contained_too() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::panic_any(Bomb);
        }
    }

    let (event_loop, record) = (TestLoop::with(OnPanic::Contain), Record::default());
    set_immediate(|| std::panic::panic_any(Bomb));
    spawn(async { std::panic::panic_any(Bomb) });
    set_timeout(ms(1), record.note("still running"));
    assert!(event_loop.wait(tidewheel::spawn_blocking(|| std::panic::panic_any(Bomb))).is_err());
    assert!(event_loop.run().unwrap_err().to_string().starts_with("2 panics"));
    assert_eq!(record.len(), 1);
}

#[test]
fn an_unwanted_result_that_panics_when_it_is_dropped_does_not_hold_the_loop() {
    let (event_loop, bomb) = (TestLoop::with(OnPanic::Contain), || OnDrop(|| panic!("in a drop")));
    let (sender, receiver) = async_channel::bounded(1);
    tidewheel::spawn_blocking(bomb);
    spawn(async move { receiver.recv().await.map(|()| bomb()) });
    set_timeout(ms(1), move || sender.try_send(()).unwrap());
    assert!(event_loop.run().unwrap_err().to_string().starts_with("2 panics"));
}

#[test]
fn drops_that_panic_as_the_loop_ends_are_an_error_from_run() {
    let outcome = tidewheel::run(|| {
        for _ in 0..2 {
            let [in_task, in_timer] = [(); 2].map(|()| OnDrop(|| panic!("in a drop")));
            spawn(async move { (tidewheel::sleep(ms(1000)).await, drop(in_task)) });
            set_timeout(ms(1000), move || drop(in_timer));
        }
        set_immediate(tidewheel::stop);
        Ok(())
    });
    assert!(outcome.unwrap_err().to_string().contains("in a drop"));
}
