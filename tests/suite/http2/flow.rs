//! Windows, back-pressure and fairness (RFC 9113, 5.2 and 6.9).

use tidewheel::{http, net};

use super::frames::*;
use super::{Client, manual, site};
use crate::support::{KIB, MIB, Record, TestLoop, pattern};

#[test]
fn a_streams_window_is_never_overrun_even_when_a_setting_makes_it_negative() {
    let event_loop = TestLoop::new();
    let mut client = Client::with_window(&event_loop, site().local_addr(), 0);
    let mut received_after = |frame: Vec<u8>| client.send(frame).sync().stream(1).body.len();
    assert_eq!(received_after(get(1, "/bytes?100")), 0);
    assert_eq!(received_after(increment(1, 3)), 3, "6.9.1");
    let twice = [(INITIAL_WINDOW_SIZE, 50), (INITIAL_WINDOW_SIZE, 10)];
    assert_eq!(received_after(settings(&twice)), 13, "6.5.3, 6.9.2: the last value counts");
    assert_eq!(received_after(settings(&[(INITIAL_WINDOW_SIZE, 5)])), 13);
    assert_eq!(received_after(increment(1, 5)), 13, "6.9.2: it was negative");
    assert_eq!(received_after(increment(1, 87)), 100);
    assert_eq!(client.reply(1).body, pattern(100));
}

#[test]
fn streams_share_the_connections_window_in_turns() {
    let event_loop = TestLoop::new();
    let mut client = Client::silent(&event_loop, site().local_addr());
    client.send(PREFACE).send(settings(&[(INITIAL_WINDOW_SIZE, 1 << 30)]));
    streams(3).for_each(|id| _ = client.send(get(id, "/bytes?1000000")));
    let lengths = |it: &mut Client<'_>| [1, 3, 5].map(|id| it.stream(id).body.len());
    assert_eq!(lengths(client.sync()), [FIRST_WINDOW, 0, 0], "6.9.1");
    client.send(increment(0, 3 * MAX_PAYLOAD as u32)).sync();
    assert_eq!(lengths(&mut client), [FIRST_WINDOW + MAX_PAYLOAD, MAX_PAYLOAD, MAX_PAYLOAD]);
}

#[test]
fn data_for_a_stream_that_was_reset_still_earns_the_connections_window_back() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    let before = client.send(post(1, "/hold", &[])).send(increment(1, 0)).sync().stream(0).granted;
    client.send(data(1, [0; MAX_PAYLOAD]).repeat(1024)).sync();
    assert_eq!(client.stream(0).granted - before, 16 * MIB, "5.1, 6.9");
}

#[test]
fn a_write_to_a_shut_window_returns_false_and_drain_follows() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, mut client) = manual(&event_loop);
    client.send(settings(&[(INITIAL_WINDOW_SIZE, 0)])).send(get(1, "/")).send(get(3, "/"));
    let (stalled, other, note) = (server.next().1, server.next().1, record.note("drain"));
    stalled.on_drain(move |_| note());
    assert_eq!((0..).take_while(|_| stalled.write([0; KIB])).count(), 63);
    other.end("passes");
    assert_eq!((client.send(increment(3, 6)).reply(3).text(), record.len()), ("passes", 0));
    client.send(increment(1, 64 * KIB as u32)).until(|_| record.has("drain"));
    stalled.end("");
    assert_eq!(client.reply(1).body.len(), 64 * KIB);
}

#[test]
fn a_response_that_fills_up_again_in_the_read_that_drained_it_loses_nothing() {
    let event_loop = TestLoop::new();
    let mut client = Client::with_window(&event_loop, site().local_addr(), 0);
    client.send(post(1, "/echo", &[])).send(data(1, "high")).sync();
    client.send([increment(1, 4), last_data(1, " tide")].concat()).sync();
    assert_eq!(client.send(increment(1, 5)).reply(1).text(), "high tide");
}

#[test]
fn a_body_that_is_unread_or_paused_stops_its_own_stream_alone() {
    let (event_loop, body) = (TestLoop::new(), pattern(3 * MIB));
    let (server, mut client) = manual(&event_loop);
    let mut sent = client.send(post(1, "/", &[])).upload(1, &body);
    assert_eq!(sent, FIRST_WINDOW);
    let (req, res) = server.next();
    let collected = req.bytes();
    client.sync();
    req.pause();
    sent += client.upload(1, &body[sent..]);
    assert_eq!(sent, FIRST_WINDOW + MIB);

    client.send(post(3, "/", &[]));
    let other = server.next();
    other.0.pipe(other.1);
    assert_eq!(client.send(last_data(3, "passes")).reply(3).text(), "passes");

    req.resume();
    assert_eq!(sent + client.upload(1, &body[sent..]), body.len());
    client.send(last_data(1, ""));
    assert!(event_loop.wait(collected).unwrap() == body);
    res.end("");
}

#[test]
fn padding_is_given_back_but_does_not_widen_the_window_of_an_unread_body() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    let padded = frame(DATA, PADDED, 1, &[&[255, b'x'][..], &[0; 255]].concat());
    client.send(post(1, "/hold", &[])).send(padded.repeat(200)).sync();
    assert!((1..=200 * 256).contains(&client.stream(1).granted), "{}", client.stream(1).granted);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_reply_overtakes_a_large_download() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    socket2::SockRef::from(&client.peer.stream).set_recv_buffer_size(64 * KIB).unwrap();
    client.send(get(1, "/bytes?20000000"));
    (0..20).for_each(|_| event_loop.settle());
    assert_eq!(client.get(3, "/").text(), "hello");
    assert!(client.stream(1).body.len() < 768 * KIB, "{}", client.stream(1).body.len());
    assert!(client.reply(1).body == pattern(20_000_000));
}

#[test]
fn a_stream_whose_handler_ignores_back_pressure_is_reset_at_the_backlog_limit() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, mut client) = manual(&event_loop);
    let socket = net::Limits { max_backlog: MIB, ..Default::default() };
    server.server.set_limits(http::Limits { socket, ..Default::default() });
    client.send(settings(&[(INITIAL_WINDOW_SIZE, 0)])).send(get(1, "/")).send(get(3, "/"));
    let (endless, large) = (server.next().1, server.next().1);
    endless.on_abort(record.note("abort"));
    (0..3).for_each(|_| _ = large.write(pattern(MIB)));
    large.end("");
    for _ in 0..20 {
        endless.write([0; 64 * KIB]);
        event_loop.step();
    }
    assert_eq!((client.reset_of(1), record.len()), (CANCEL, 1));
    assert_eq!(client.send(increment(3, 1 << 30)).reply(3).body.len(), 3 * MIB);
}
