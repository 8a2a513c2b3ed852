//! Memory follows the work.

use std::io::Read;

use tidewheel::{set_immediate, set_timeout};

use crate::http::{GET, Manual, client_of, hello, serve};
use crate::support::allocator::{allocations, growth_from_now};
use crate::support::{KIB, MIB, Peer, Record, TestLoop, ms, pattern, secs};

#[test]
fn a_steady_keep_alive_request_allocates_nothing() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    let reply = client.get("/");
    let mut exchange = || {
        let (mut buffer, mut received) = ([0; KIB], 0);
        assert_eq!(client.try_send(GET.as_bytes()), GET.len());
        event_loop.until(|| {
            received += client.stream.read(&mut buffer).unwrap_or(0);
            received == reply.head.len() + reply.body.len()
        });
        event_loop.advance(ms(5));
    };
    exchange();
    let before = allocations();
    (0..1000).for_each(|_| exchange());
    assert_eq!(allocations(), before);
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let event_loop = TestLoop::new();
    let address = serve(|_, res| res.end(pattern(30 * KIB))).local_addr();
    let connect = || {
        let mut client = Peer::connect(&event_loop, address);
        client.get(&format!("/{}", "a".repeat(10 * KIB)));
        client.stream
    };
    let (_first, growth) = (connect(), growth_from_now());
    let clients: Vec<_> = (0..250).map(|_| connect()).collect();
    assert!(growth() / clients.len() < 280, "{} bytes each", growth() / clients.len());
}

#[test]
fn a_million_cancelled_timeouts_leave_nothing_behind() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(secs(5), record.note("live"));
    let growth = growth_from_now();
    for _ in 0..1_000_000 {
        set_timeout(secs(5), || unreachable!()).cancel();
    }
    assert!(growth() < KIB);
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["live"]);
}

#[test]
fn the_loops_tables_and_queues_shrink_after_a_burst() {
    let (event_loop, growth) = (TestLoop::new(), growth_from_now());
    set_timeout(secs(10), || {});
    for n in 0..100_000 {
        set_timeout(ms(n % 1000), || {});
        set_immediate(|| {});
        tidewheel::spawn(async {});
    }
    assert!(growth() > 10 * MIB);
    event_loop.run().unwrap();
    assert!(growth() < 512 * KIB, "{} bytes are left", growth());
}

#[test]
fn the_servers_pools_shrink_after_a_burst() {
    let event_loop = TestLoop::new();
    let (server, growth) = (Manual::new(&event_loop), growth_from_now());
    let burst: Vec<_> = (0..200)
        .map(|_| server.ask(format!("GET /{} HTTP/1.1\r\nHost: h\r\n\r\n", "a".repeat(50 * KIB))))
        .collect();
    let clients: Vec<_> =
        (burst.into_iter().map(|(client, _req, res)| (client, res.end(pattern(50 * KIB))).0))
            .collect();
    assert!(growth() > 15 * MIB);
    clients.into_iter().for_each(|mut client| assert_eq!(client.reply().status, 200));
    assert!(growth() < 5 * MIB, "{} bytes are left", growth());
}

#[test]
fn a_dropped_loop_frees_exchanges_whose_listeners_hold_them() {
    let (event_loop, witness) = (TestLoop::new(), std::rc::Rc::new(()));
    let (client, req, res) = Manual::new(&event_loop).ask(crate::http::post_head(5, ""));
    let (held, same_req) = (std::rc::Rc::clone(&witness), req.clone());
    req.on_data(move |_| drop((held.clone(), same_req.clone())));
    req.pipe(res);
    drop((client, req));
    drop(event_loop);
    assert_eq!(std::rc::Rc::strong_count(&witness), 1);
}

#[test]
fn a_survivor_from_the_same_line_does_not_pin_a_burst_of_timers() {
    let event_loop = TestLoop::new();
    let grown = growth_from_now();
    for n in 0..200_000_u64 {
        tidewheel::set_timeout(secs(if n == 0 { 3600 } else { 1 }), move || {
            _ = std::hint::black_box(n)
        });
    }
    event_loop.pass(secs(1));
    event_loop.turn(Some(secs(1))).unwrap();
    assert!(grown() < 256 * 1024, "{}", grown());
}

#[test]
fn long_lived_timers_do_not_pin_a_burst_that_fires_or_is_cancelled() {
    let event_loop = TestLoop::new();
    (0..10).for_each(|_| _ = set_timeout(secs(3600), || {}));
    let (grown, start) = (growth_from_now(), tidewheel::now());
    let doomed: Vec<_> = (0..100_000).map(|_| set_timeout(secs(3600), || {})).collect();
    (0..100_000).for_each(|n| _ = set_timeout(ms(n / 100), || {}));
    event_loop.turn(None).unwrap();
    doomed.into_iter().for_each(|timer| timer.cancel());
    while tidewheel::now() < start + secs(2) {
        event_loop.turn(Some(secs(1))).unwrap();
    }
    assert!(grown() < 256 * KIB, "{}", grown());
}
