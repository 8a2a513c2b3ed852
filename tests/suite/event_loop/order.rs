//! What runs when.

use std::time::Duration;

use tidewheel::{
    net, next_tick, on_check, on_prepare, queue_microtask, set_immediate, set_interval, set_timeout,
};

use crate::support::{Peer, Record, TestLoop};

#[test]
fn a_turn_runs_its_phases_in_order() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    event_loop.enter(|| {
        let (prepare, check, close) =
            (record.note("prepare"), record.note("check"), record.note("close"));
        let socket = net::Socket::connecting();
        socket.on_close(move |_| close());
        socket.destroy();
        on_check(move |_| check());
        set_immediate(record.note("immediate"));
        on_prepare(move |_| prepare());
        set_timeout(Duration::ZERO, record.note("timer"));
        queue_microtask(record.note("microtask"));
        next_tick(record.note("tick"));
    });
    assert_eq!(record.all(), ["tick", "microtask"]);
    event_loop.step();
    assert_eq!(record.all()[2..], ["timer", "prepare", "immediate", "check", "close"]);
}

#[test]
fn each_tick_queue_empties_before_the_other_has_its_turn() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    event_loop.enter(|| {
        let inner = record.clone();
        queue_microtask(move || {
            next_tick(inner.note("tick from microtask"));
            queue_microtask(inner.note("microtask from microtask"));
        });
        let inner = record.clone();
        next_tick(move || next_tick(inner.note("tick from tick")));
    });
    assert_eq!(record.all(), ["tick from tick", "microtask from microtask", "tick from microtask"]);
}

#[test]
fn ticks_run_between_the_callbacks_of_one_phase() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let tick = record.note("tick");
    set_immediate(move || next_tick(tick));
    set_immediate(record.note("second"));
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["tick", "second"]);
}

#[test]
fn on_a_real_clock_a_zero_timeout_always_precedes_an_immediate() {
    for _ in 0..200 {
        let record = Record::default();
        tidewheel::run(|| {
            set_immediate(record.note("immediate"));
            set_timeout(Duration::ZERO, record.note("timeout"));
            Ok(())
        })
        .unwrap();
        assert_eq!(record.all(), ["timeout", "immediate"]);
    }
}

#[test]
fn work_that_requeues_itself_runs_once_a_turn_and_a_ping_is_answered() {
    fn immediate_forever(record: Record) {
        record.push("immediate");
        set_immediate(move || immediate_forever(record));
    }
    fn timeout_forever(record: Record) {
        record.push("timeout");
        set_timeout(Duration::ZERO, move || timeout_forever(record));
    }
    let (event_loop, record) = (TestLoop::new(), Record::default());
    immediate_forever(record.clone());
    timeout_forever(record.clone());
    let tick = record.note("interval");
    set_interval(Duration::ZERO, move |_| tick());
    for _ in 0..3 {
        event_loop.step();
    }
    assert_eq!(["immediate", "timeout", "interval"].map(|event| record.count(event)), [4, 4, 3]);

    let server =
        net::create_server(|socket| drop(socket.pipe(socket))).listen("127.0.0.1:0").unwrap();
    assert_eq!(Peer::connect(&event_loop, server.local_addr()).send("ping").take(4), b"ping");
}

#[test]
fn a_cancelled_immediate_or_hook_does_not_run() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (first, check) = (set_immediate(record.note("first")), record.note("check"));
    set_immediate(record.note("second"));
    first.cancel();
    first.cancel();
    on_check(move |hook| {
        check();
        hook.cancel();
    });
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["second", "check"]);
}
