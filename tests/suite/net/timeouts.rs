use super::{close_error, collect_data, pair, record_events};
use crate::support::{MIB, TestLoop, ms, pattern, secs};

#[test]
fn the_idle_timeout_fires_once_per_silence_and_leaves_the_socket_open() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let record = record_events(socket);
    collect_data(socket);
    socket.on_timeout(record.note("timeout"));
    socket.set_timeout(secs(10));
    event_loop.pass(secs(9));
    peer.send("progress");
    event_loop.pass(ms(9_999));
    assert_eq!(record.len(), 0);
    event_loop.pass(ms(1));
    event_loop.pass(secs(100));
    assert_eq!(record.all(), ["timeout"]);

    socket.write("progress");
    event_loop.pass(secs(10));
    socket.write("progress");
    socket.set_timeout(ms(0));
    event_loop.pass(secs(100));
    assert_eq!(record.all(), ["timeout", "timeout"]);
}

#[test]
fn an_idle_timeout_that_nobody_listens_for_closes() {
    let event_loop = TestLoop::new();
    let (socket, _peer) = pair(&event_loop);
    let error = close_error(socket);
    socket.set_timeout(secs(1));
    event_loop.run().unwrap();
    assert_eq!(error.take(), "the socket was idle for 1s");
}

#[test]
fn a_stall_of_the_loop_is_not_blamed_on_the_peer() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let (record, data) = (record_events(socket), collect_data(socket));
    socket.set_timeout(secs(1));
    event_loop.settle();
    peer.send("in time");
    event_loop.advance(secs(5));
    event_loop.settle();
    assert_eq!((record.len(), &data.borrow()[..]), (0, &b"in time"[..]));
}

#[test]
fn a_huge_write_to_a_slow_reader_outlasts_a_short_idle_timeout() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.set_timeout(secs(1));
    socket.write(pattern(64 * MIB));
    let mut received = Vec::new();
    for _ in 0..16 {
        event_loop.pass(ms(700));
        received.extend(peer.take(4 * MIB));
    }
    assert!(received == pattern(64 * MIB));
}

#[test]
fn a_stopped_reader_times_out_even_with_no_timeout_set() {
    for (idle_limit, expected) in
        [(secs(1), "idle for 1s"), (secs(0), "none of the queued bytes for 60s")]
    {
        let event_loop = TestLoop::new();
        let (socket, _peer) = pair(&event_loop);
        let error = close_error(socket);
        socket.set_timeout(idle_limit);
        socket.write_shared(pattern(32 * MIB));
        event_loop.run().unwrap();
        assert!(error.take().contains(expected));
    }
}

#[test]
fn after_end_unwanted_input_is_discarded_for_a_bounded_time() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let record = record_events(socket);
    socket.write("no, thank you");
    socket.end();
    event_loop.pass(secs(29));
    assert_eq!(peer.send(pattern(10 * MIB)).rest(), b"no, thank you");
    assert_eq!(record.len(), 0);
    event_loop.pass(secs(1));
    assert_eq!(record.all(), ["close"]);
}

#[test]
fn after_end_a_reader_may_read_for_as_long_as_it_likes() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.end();
    event_loop.settle();
    let data = collect_data(socket);
    event_loop.pass(secs(1000));
    peer.send("a slow answer").half_close();
    event_loop.finish();
    assert_eq!(*data.borrow(), b"a slow answer");
}

#[test]
fn a_timeout_while_connecting_leaves_the_loop_able_to_sleep() {
    let event_loop = TestLoop::new();
    let socket = tidewheel::net::Socket::connecting();
    let error = close_error(socket);
    socket.write("x");
    socket.set_timeout(ms(10));
    socket.on_timeout(|| {});
    assert!((0..100).any(|_| !event_loop.turn(None).unwrap()), "it spins");
    assert!(error.take().contains("60s"));
}

#[test]
fn a_keep_alive_time_is_rounded_up_or_refused_with_the_range() {
    let event_loop = TestLoop::new();
    let (socket, _peer) = pair(&event_loop);
    socket.set_keep_alive(Some(ms(500))).unwrap();
    let error = socket.set_keep_alive(Some(secs(36_000))).unwrap_err();
    assert!(error.to_string().contains("from 1s to 32767s"), "{error}");
}
