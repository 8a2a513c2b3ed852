//! Memory follows the work, and streams count toward the loop's budget.

use std::io::Read;

use tidewheel::{inspect, stream};

use super::frames::*;
use super::{Client, manual, site};
use crate::support::allocator::{allocations, growth_from_now};
use crate::support::{KIB, MIB, TestLoop, ms, pattern, secs};

#[test]
fn a_steady_request_allocates_nothing() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    // Each path is new and is added to the table, so that entries are evicted all the time.
    let request = |id| {
        let first = [0x82, 0x86, 0x01, 1, b'a', 0x44];
        headers(id, &[&first[..], &string(format!("/{id:05}"))].concat(), true)
    };
    let requests: Vec<_> = streams(2000).map(request).collect();
    let mut exchange = |request: &Vec<u8>| {
        let (mut buffer, mut received) = ([0; KIB], 0);
        assert_eq!(client.peer.try_send(request), request.len());
        event_loop.until(|| {
            received += client.peer.stream.read(&mut buffer[received..]).unwrap_or(0);
            buffer[..received].ends_with(b"hello")
        });
    };
    requests[..1000].iter().for_each(&mut exchange);
    let before = allocations();
    for request in &requests[1000..] {
        exchange(request);
        event_loop.advance(ms(1) / 2);
    }
    // The date in the response's table changes once a second.
    assert!(allocations() - before <= 2, "{}", allocations() - before);
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let (event_loop, server) = (TestLoop::new(), site());
    let connect = || {
        let mut client = Client::connect(&event_loop, server);
        let request = |id| get_with(id, "/bytes?30000", &[("a", &"x".repeat(10 * KIB))]);
        client.send(streams(10).flat_map(request).collect::<Vec<_>>());
        streams(10).for_each(|id| _ = client.reply(id));
        client.peer.stream
    };
    let (_first, growth) = ([connect(), connect()], growth_from_now());
    let clients: Vec<_> = (0..60).map(|_| connect()).collect();
    event_loop.pass(secs(2));
    assert!(growth() / clients.len() < 2500, "{} bytes each", growth() / clients.len());
}

#[test]
fn replies_behind_shut_windows_stay_within_the_budget() {
    for window in [0, 20_000] {
        let (event_loop, server) = (TestLoop::new(), site());
        stream::set_memory_budget(16 * MIB);
        let (growth, mut crowd) = (growth_from_now(), Vec::new());
        for _ in 0..20 {
            let mut client = Client::with_window(&event_loop, server.local_addr(), window);
            client.send(streams(4).flat_map(|id| get(id, "/bytes?1000000")).collect::<Vec<_>>());
            event_loop.settle();
            assert!(growth() < 18 * MIB, "{} bytes, with a window of {window}", growth());
            crowd.push(client);
        }
        assert!(inspect::memory().backlogs > 8 * MIB);
        assert_eq!(Client::connect(&event_loop, server).get(1, "/").text(), "hello");
        drop(crowd);
        event_loop.until(|| inspect::memory().backlogs == 0);
    }
}

#[test]
fn unread_bodies_and_large_heads_count_until_their_streams_are_gone() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    for id in streams(50) {
        client.send(post(id, "/hold", &[("a", &"x".repeat(40_000))])).upload(id, &pattern(60_000));
    }
    client.sync();
    assert!((5_000_000..10_000_000).contains(&inspect::memory().backlogs));
    streams(50).for_each(|id| _ = client.send(reset(id, CANCEL)));
    client.sync();
    event_loop.pass(secs(2));
    assert_eq!(inspect::memory().backlogs, 0);
}

#[test]
fn a_dropped_loop_frees_exchanges_whose_listeners_hold_them() {
    let (event_loop, witness) = (TestLoop::new(), std::rc::Rc::new(()));
    let (server, mut client) = manual(&event_loop);
    client.send(post(1, "/", &[]));
    let (req, res) = server.next();
    let (held, same_req) = (std::rc::Rc::clone(&witness), req.clone());
    req.on_data(move |_| drop((held.clone(), same_req.clone())));
    req.pipe(res);
    drop((server, client, req));
    drop(event_loop);
    assert_eq!(std::rc::Rc::strong_count(&witness), 1);
}
