use std::io::Write;

use tidewheel::net;

use super::{collect_data, pair, record_events};
use crate::support::{KIB, MIB, Peer, Record, Slot, TestLoop, ms, pattern};

#[test]
fn data_and_fin_together_give_every_byte_and_one_end() {
    for (length, paused) in [(5, false), (5, true), (60 * KIB, false), (60 * KIB, true), (0, true)]
    {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let (record, data) = (record_events(socket), collect_data(socket));
        socket.on_end(record.note("end"));
        if paused {
            socket.pause();
        }
        peer.send(pattern(length)).half_close();
        if paused {
            event_loop.settle();
            assert_eq!((record.len(), data.borrow().len()), (0, 0));
            socket.resume();
        }
        event_loop.finish();
        assert_eq!(record.all(), ["end", "close"]);
        assert_eq!(*data.borrow(), pattern(length));
        peer.expect_close();
    }
}

#[test]
fn bytes_wait_for_a_data_listener() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    peer.send("patient").half_close();
    event_loop.settle();
    let data = collect_data(socket);
    event_loop.finish();
    assert_eq!(*data.borrow(), b"patient");
}

#[test]
fn a_socket_that_only_writes_still_notices_its_peer_leave() {
    let event_loop = TestLoop::new();
    let (socket, peer) = pair(&event_loop);
    let record = record_events(socket);
    drop(peer);
    event_loop.finish();
    assert_eq!(record.all(), ["close"]);
}

#[test]
fn on_end_alone_discards_the_input() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let record = record_events(socket);
    socket.on_end(record.note("end"));
    peer.send(pattern(10 * MIB)).half_close();
    event_loop.finish();
    assert_eq!(record.all(), ["end", "close"]);
}

#[test]
fn a_half_open_socket_writes_after_the_peers_end() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let record = record_events(socket);
    socket.set_allow_half_open(true);
    socket.on_end(record.note("end"));
    peer.half_close().expect_silence();
    assert_eq!(record.all(), ["end"]);
    assert!(socket.write("late"));
    socket.end();
    assert_eq!(peer.rest(), b"late");
    event_loop.finish();
}

#[test]
fn a_reset_always_closes_and_is_no_end() {
    for state in ["reading", "paused", "no listener"] {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let (record, data) =
            (record_events(socket), (state != "no listener").then(|| collect_data(socket)));
        if state == "reading" {
            socket.on_end(record.note("end"));
        } else if state == "paused" {
            socket.pause();
        }
        peer.send("last words");
        peer.reset();
        event_loop.finish();
        assert_eq!(record.all(), ["ConnectionReset"], "{state}");
        if state == "reading" {
            assert_eq!(*data.unwrap().borrow(), b"last words");
        }
    }
}

#[test]
fn a_connection_reset_before_it_is_accepted_still_has_its_address() {
    let (event_loop, address) = (TestLoop::new(), Slot::new());
    let fill = std::rc::Rc::new(address.filler());
    let server = net::create_server(move |socket| {
        let fill = std::rc::Rc::clone(&fill);
        socket.on_close(move |_| fill(socket.peer_addr()));
        socket.pipe(socket);
    });
    let server = server.listen("127.0.0.1:0").unwrap();
    let peer = Peer::connect(&event_loop, server.local_addr());
    let expected = peer.stream.local_addr().ok();
    peer.reset();
    event_loop.until(|| address.is_filled());
    assert_eq!(address.take(), expected);
    assert_eq!(Peer::connect(&event_loop, server.local_addr()).send("ok").take(2), b"ok");
}

#[test]
fn urgent_data_strands_no_bytes() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let data = collect_data(socket);
    peer.stream.write_all(b"before ").unwrap();
    socket2::SockRef::from(&peer.stream).send_out_of_band(b"!").unwrap();
    peer.stream.write_all(b"after").unwrap();
    event_loop.until(|| *data.borrow() == b"before after");
}

#[test]
fn unshifted_bytes_go_to_the_next_protocol() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.on_data(move |data| {
        socket.remove_listeners();
        socket.unshift(&data[1..]);
        socket.pipe(socket);
    });
    assert_eq!(peer.send("1rest").half_close().rest(), b"rest");
}

#[test]
fn every_listener_hears_in_the_order_added() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (socket, mut peer) = pair(&event_loop);
    for name in ["first", "second", "third"] {
        let note = record.note(name);
        socket.on_data(move |_| note());
    }
    peer.send("x");
    event_loop.until(|| record.len() > 0);
    assert_eq!(record.all(), ["first", "second", "third"]);
}

#[test]
fn a_flood_an_interval_and_newcomers_all_make_progress() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (flooded, flooder) = pair(&event_loop);
    let (read, tick, block) = (record.note("read"), record.note("tick"), pattern(256 * KIB));
    // Refilled from inside the listener, so that it is never drained.
    let hose = flooder.stream.try_clone().unwrap();
    flooded.on_data(move |_| {
        read();
        let _ = (&hose).write(&block);
    });
    flooder.try_send(b"go");
    tidewheel::set_interval(ms(10), move |_| tick());
    let server = net::create_server(|socket| _ = socket.write("hi")).listen("127.0.0.1:0").unwrap();
    let mut clients: Vec<_> =
        (0..200).map(|_| Peer::connect(&event_loop, server.local_addr())).collect();
    for client in &mut clients {
        event_loop.advance(ms(10));
        event_loop.step();
        assert_eq!(client.take(2), b"hi");
    }
    assert_eq!(record.count("tick"), 200);
    assert!(record.count("read") > 10);
}
