use proptest::prelude::*;
use tidewheel::websocket::{self, Closed, Message, WebSocket};
use tidewheel::{OnPanic, http, inspect, stream};

use crate::client::Scripted;
use crate::http::{Manual, serve};
use crate::support::allocator::growth_from_now;
use crate::support::{Example, KIB, MIB, Peer, Record, Slot, TestLoop, pattern, secs, seeded};

/// The key is the example in RFC 6455.
const HANDSHAKE: &str = "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
const TEXT: u8 = 0x81;
const BINARY: u8 = 0x82;
const CLOSE: u8 = 0x88;
const PING: u8 = 0x89;
const PONG: u8 = 0x8a;

/// A client's frame.
fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        length @ ..126 => vec![0x80 | length as u8],
        length @ ..65_536 => [&[0xfe][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[0xff][..], &(length as u64).to_be_bytes()].concat(),
    };
    [vec![first_byte], length, vec![7; 4], payload.iter().map(|byte| byte ^ 7).collect()].concat()
}

fn next_frame(client: &mut Peer<'_>) -> (u8, Vec<u8>) {
    let header = client.take(2);
    let more = client.take([0, 2, 8][usize::from(header[1].saturating_sub(125))]);
    let length = if more.is_empty() {
        header[1].into()
    } else {
        more.iter().fold(0, |length, byte| length << 8 | usize::from(*byte))
    };
    (header[0], client.take(length))
}

fn open(event_loop: &TestLoop) -> (WebSocket, Peer<'_>, Slot<Closed>) {
    let (mut client, req, res) = Manual::new(event_loop).ask(HANDSHAKE);
    let (ours, closed) = (websocket::accept(&req, &res).unwrap(), Slot::new());
    ours.on_close(closed.filler());
    assert_eq!(client.head().header("sec-websocket-accept"), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    (ours, client, closed)
}

#[test]
fn a_client_and_a_server_exchange_everything_and_close() {
    let (event_loop, record, server_closed) = (TestLoop::new(), Record::default(), Slot::new());
    let fill = std::rc::Rc::new(server_closed.filler());
    let server = serve(move |req, res| {
        let (peer, fill) = (
            websocket::accept(&req, res.header("Sec-WebSocket-Protocol", "b")).unwrap(),
            fill.clone(),
        );
        peer.on_message(move |message| _ = peer.send(message));
        peer.on_close(move |closed| fill(closed));
    });
    let (url, client) =
        (format!("ws://{}", server.local_addr().unwrap()), http::Client::new(Default::default()));
    let peer = event_loop
        .wait(websocket::connect_with(&client, &url, &[("Sec-WebSocket-Protocol", "a, b")]))
        .unwrap();
    let (messages, pongs, closed) = (record.clone(), record.clone(), record.clone());
    peer.on_message(move |message| match message {
        Message::Text(text) => messages.push(text),
        Message::Binary(bytes) => messages.push(bytes == pattern(3 * MIB)),
    });
    peer.on_pong(move |payload| pongs.push(payload.len()));
    peer.on_close(move |outcome| {
        closed.push(format!("{} {}", outcome.code, outcome.error.is_none()))
    });
    assert_eq!(peer.protocol().as_deref(), Some("b"));
    assert!(peer.send("🌊") && peer.ping([0; 200]) && !peer.send(&pattern(3 * MIB)));
    peer.close(4000, &"é".repeat(100));
    assert!(!peer.send("too late"));
    event_loop.until(|| record.len() == 4 && server_closed.is_filled());
    assert_eq!(record.all(), ["🌊", "125", "true", "4000 true"]);
    assert_eq!(server_closed.take().reason, "é".repeat(61));

    assert!(
        event_loop.wait(websocket::connect(url)).unwrap_err().to_string().contains("not offered")
    );
    server.close();
    event_loop.finish();
}

#[test]
fn a_bad_handshake_is_refused_on_either_side() {
    let event_loop = TestLoop::new();
    for (part, replacement, status) in [
        ("Upgrade: WebSocket", "A: b", 426),
        ("Version: 13", "Version: 8", 426),
        ("ZQ==", "", 400),
        ("GET", "PUT", 426),
    ] {
        let (mut client, req, res) =
            Manual::new(&event_loop).ask(HANDSHAKE.replace(part, replacement));
        assert!(websocket::accept(&req, &res).is_err());
        assert_eq!(client.reply().status, status);
    }
    for (answer, cause) in [
        ("HTTP/1.1 403 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "answered 403"),
        ("HTTP/1.1 101 OK\r\nSec-WebSocket-Accept: x\r\n\r\n", "Accept is wrong"),
    ] {
        let server = Scripted::new(&event_loop);
        let (connecting, (mut peer, _)) = (websocket::connect(&server.url), server.accept());
        peer.send(answer);
        assert!(event_loop.wait(connecting).unwrap_err().to_string().contains(cause));
        peer.expect_close();
    }
}

#[test]
fn messages_wait_for_a_listener_and_through_a_pause() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (ours, mut client, _) = open(&event_loop);
    client.send([frame(PING, b"p"), frame(TEXT, b"1"), frame(TEXT, b"2")].concat());
    assert_eq!(next_frame(&mut client), (PONG, b"p".to_vec()));
    let note = record.note("message");
    ours.on_message(move |_| (note(), ours.pause()).1);
    for expected in [1, 2] {
        event_loop.pass(secs(1000));
        assert_eq!(record.len(), expected);
        ours.resume();
        event_loop.step();
        client.send(frame(PONG, b""));
    }
}

#[test]
fn a_fault_closes_with_its_code() {
    let announces_17_mib = [&[BINARY, 0xff][..], &(17_u64 << 20).to_be_bytes(), &[0; 4]].concat();
    for (wire, code) in [
        (frame(TEXT, b"\xff"), 1007_u16),
        (frame(TEXT & 0x7f, b"unfinished \xff"), 1007),
        (vec![TEXT, 0], 1002),
        (frame(0x83, b""), 1002),
        (announces_17_mib, 1009),
        (frame(TEXT, b"panic"), 1011),
    ] {
        let event_loop = TestLoop::with(OnPanic::Contain);
        let (ours, mut client, closed) = open(&event_loop);
        ours.on_message(|_| panic!("in a listener"));
        let (kind, payload) = next_frame(client.send(wire));
        assert_eq!((kind, &payload[..2]), (CLOSE, &code.to_be_bytes()[..]));
        client.expect_close();
        event_loop.pass(secs(5));
        assert!(closed.take().error.is_some());
    }
}

#[test]
fn a_peer_that_vanishes_or_ignores_a_close_is_dropped() {
    let event_loop = TestLoop::new();
    let (_, mut client, closed) = open(&event_loop);
    event_loop.pass(secs(30));
    assert_eq!(next_frame(&mut client).0, PING);
    client.send(frame(PONG, b""));
    event_loop.pass(secs(30));
    assert!(next_frame(&mut client).0 == PING && !closed.is_filled());
    event_loop.pass(secs(30));
    assert_eq!(closed.take().error.unwrap().to_string(), "the peer did not answer a ping");

    let (ours, _client, closed) = open(&event_loop);
    ours.close(1000, "");
    event_loop.pass(secs(5));
    assert_eq!(closed.take().code, 1006);

    let (_, client, closed) = open(&event_loop);
    drop(client);
    event_loop.until(|| closed.is_filled());
    assert!(closed.take().error.unwrap().to_string().contains("without a close frame"));
}

#[test]
fn an_idle_websocket_keeps_no_buffer() {
    let event_loop = TestLoop::new();
    let (ours, mut client, _) = open(&event_loop);
    ours.on_message(move |message| _ = ours.send(message));
    let growth = growth_from_now();
    assert!(next_frame(client.send(frame(BINARY, &pattern(8 * MIB)))).1 == pattern(8 * MIB));
    client.received = Vec::new();
    assert!(growth() < 512 * KIB, "{} bytes are held", growth());
}

#[test]
fn ws_echo_serves_its_page_echoes_and_pushes_back() {
    let (event_loop, example) = (TestLoop::new(), Example::start("ws_echo", &[]));
    let mut client = Peer::connect(&event_loop, example.address);
    assert!(client.get("/").text().contains("new WebSocket"));
    client.send([HANDSHAKE.as_bytes(), &frame(TEXT, b"with the handshake")].concat()).head();
    assert_eq!(next_frame(&mut client), (TEXT, b"with the handshake".to_vec()));
    assert!(client.flood(&frame(BINARY, &pattern(100 * KIB))) < 48 * MIB);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_fragments_in_any_split_give_the_same_messages(
        messages in prop::collection::vec(prop::collection::vec(prop_oneof![0..130_usize, 65_530..65_540_usize], 1..4), 1..5),
        pieces in 1..200_usize,
    ) {
        // Two at once, so that state shared between connections would show.
        let event_loop = TestLoop::new();
        let mut both = [open(&event_loop), open(&event_loop)];
        let mut wire = Vec::new();
        for fragments in &messages {
            let mut rest = &pattern(fragments.iter().sum())[..];
            for (position, length) in fragments.iter().enumerate() {
                let first_byte = if position == 0 { 0x02 } else { 0 } | if position + 1 == fragments.len() { 0x80 } else { 0 };
                wire.extend([frame(first_byte, rest.split_off(..*length).unwrap()), frame(PONG, b"")].concat());
            }
        }
        both.iter().for_each(|&(ours, ..)| ours.on_message(move |message| _ = ours.send(message)));
        for piece in wire.chunks(wire.len().div_ceil(pieces)) {
            both.iter_mut().for_each(|(_, client, _)| _ = client.send(piece));
            event_loop.step();
        }
        for (_, client, _) in &mut both {
            for fragments in &messages {
                prop_assert!(next_frame(client) == (BINARY, pattern(fragments.iter().sum())));
            }
        }
    }
}

#[test]
fn a_connection_that_nobody_takes_is_closed() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let accepted = record.note("accepted");
    let server = serve(move |req, res| _ = websocket::accept(&req, &res).inspect(|_| accepted()));
    let connecting = websocket::connect(crate::client::url_of(server));
    event_loop.until(|| record.has("accepted"));
    event_loop.settle();
    drop(connecting);
    event_loop.until(|| server.connections() == 0);
}

#[test]
fn a_page_on_another_site_is_refused_unless_the_server_allows_it() {
    let event_loop = TestLoop::new();
    for (host, origin, status) in [
        ("h", "https://h", 101),
        ("H:8080", "http://h:8080", 101),
        ("h", "https://friend.example", 101),
        ("h", "https://other.example", 403),
        ("h:8080", "http://h:8081", 403),
        ("h", "null", 403),
    ] {
        let handshake = HANDSHAKE.replace("Host: h", &format!("Host: {host}\r\nOrigin: {origin}"));
        let (mut client, req, res) = Manual::new(&event_loop).ask(&handshake);
        _ = match origin {
            "https://friend.example" => websocket::accept_if(&req, &res, |it| it == origin),
            _ => websocket::accept(&req, &res),
        };
        assert_eq!(client.head().status, status, "{origin} at {host}");
    }
}

#[test]
fn our_own_messages_are_no_sign_of_the_peers_life() {
    let event_loop = TestLoop::new();
    let (ours, _client, closed) = open(&event_loop);
    for _ in 0..6 {
        ours.send("tick");
        event_loop.pass(secs(10));
    }
    assert_eq!(closed.take().error.unwrap().kind(), std::io::ErrorKind::TimedOut);
}

#[test]
#[cfg(target_os = "linux")]
fn a_peer_that_reads_slowly_is_kept() {
    let event_loop = TestLoop::new();
    let (ours, mut client, closed) = open(&event_loop);
    ours.send(&pattern(12 * MIB)[..]);
    for _ in 0..10 {
        event_loop.pass(secs(15));
        client.take(512 * KIB);
    }
    assert!(!closed.is_filled());
}

#[test]
fn a_close_is_answered_without_a_listener_and_the_message_before_it_is_kept() {
    let event_loop = TestLoop::new();
    let (ours, mut client, closed) = open(&event_loop);
    client.send([frame(TEXT, b"last"), frame(CLOSE, &1014_u16.to_be_bytes())].concat());
    assert_eq!(next_frame(&mut client), (CLOSE, 1014_u16.to_be_bytes().to_vec()));
    drop(client);
    event_loop.until(|| closed.is_filled());
    assert_eq!(closed.take().code, 1014);
    assert_eq!(event_loop.wait(ours.next_message()).unwrap().unwrap().as_bytes(), b"last");
    assert!(event_loop.wait(ours.next_message()).unwrap().is_none());
}

#[test]
fn a_dropped_next_message_loses_none() {
    let event_loop = TestLoop::new();
    let (ours, mut client, _) = open(&event_loop);
    let never_taken = [ours.next_message(), ours.next_message()];
    client.send([frame(TEXT, b"1"), frame(TEXT, b"2")].concat()).expect_silence();
    drop(never_taken);
    for expected in [b"1", b"2"] {
        assert_eq!(event_loop.wait(ours.next_message()).unwrap().unwrap().as_bytes(), expected);
    }
}

#[test]
fn memory_follows_neither_an_announced_length_nor_a_flood_of_pings() {
    let event_loop = TestLoop::new();
    let ((ours, mut announcer, _), (_, mut pinger, _)) = (open(&event_loop), open(&event_loop));
    ours.on_message(|_| ());
    let (pings, growth) = (frame(PING, &[0; 125]).repeat(500), growth_from_now());
    let header = [&[BINARY, 0xff][..], &(16_u64 << 20).to_be_bytes(), &[0; 4]].concat();
    announcer.send(header).expect_silence();
    (0..300).for_each(|_| _ = pinger.send(&pings));
    assert!(growth() < MIB);
}

#[test]
fn a_message_that_finds_no_room_in_the_budget_closes_with_1013() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(4 * MIB);
    let ((first, mut oldest, _), (_, mut later, closed)) = (open(&event_loop), open(&event_loop));
    let message = frame(BINARY, &pattern(3 * MIB));
    oldest.send(&message[..3 * MIB]);
    event_loop.until(|| inspect::memory().bodies > 3 * MIB - KIB);
    later.send(&message[..700 * KIB]);
    event_loop.until(|| inspect::memory().waiting == 1);
    event_loop.pass(secs(10));
    let (kind, payload) = next_frame(&mut later);
    assert_eq!((kind, &payload[..2]), (CLOSE, &1013_u16.to_be_bytes()[..]));
    drop(later);
    event_loop.until(|| closed.is_filled());
    assert_eq!(closed.take().error.unwrap().kind(), std::io::ErrorKind::OutOfMemory);

    oldest.send(&message[3 * MIB..]);
    assert!(event_loop.wait(first.next_message()).unwrap().unwrap().as_bytes() == pattern(3 * MIB));
    event_loop.settle();
    assert_eq!(inspect::memory().bodies, 0);
}

#[test]
fn a_slow_reader_gets_all_that_came_while_closing() {
    let event_loop = TestLoop::new();
    let (ours, mut client, closed) = open(&event_loop);
    ours.close(1014, "");
    assert_eq!(next_frame(&mut client), (CLOSE, 1014_u16.to_be_bytes().to_vec()));
    (0..200).for_each(|n| _ = client.send(frame(BINARY, &[n; KIB])));
    client.send(frame(CLOSE, b"")).half_close();
    event_loop.until(|| closed.is_filled());
    for n in 0..200 {
        assert_eq!(event_loop.wait(ours.next_message()).unwrap().unwrap().as_bytes(), [n; KIB]);
        event_loop.pass(secs(60));
        assert_eq!(inspect::memory().bodies, 0);
    }
    assert!(event_loop.wait(ours.next_message()).unwrap().is_none());
}

#[test]
fn messages_that_nobody_comes_for_take_bounded_memory() {
    let event_loop = TestLoop::new();
    let (wire, growth) =
        ([frame(BINARY, &pattern(4 * MIB)), frame(CLOSE, b"")].concat(), growth_from_now());
    let leave_one = |_| {
        let (ours, mut client, closed) = open(&event_loop);
        client.send(&wire).half_close();
        event_loop.until(|| closed.is_filled());
        event_loop.pass(secs(30));
        ours
    };
    let all: Vec<_> = (0..16).map(leave_one).collect();
    assert!(growth() < 34 * MIB, "{} bytes", growth());
    assert!(event_loop.wait(all[0].next_message()).is_err());
    assert!(event_loop.wait(all[15].next_message()).unwrap().is_some());
}

#[test]
fn a_loop_that_sends_ends_when_the_close_begins() {
    let event_loop = TestLoop::new();
    let (ours, _client, _) = open(&event_loop);
    event_loop.wait(ours.drained()).unwrap();
    ours.close(1000, "");
    assert_eq!(event_loop.wait(ours.drained()).unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
}

#[test]
#[cfg(target_os = "linux")]
fn messages_that_were_held_back_outlive_a_reset() {
    let event_loop = TestLoop::new();
    let (ours, mut client, closed) = open(&event_loop);
    client.send(frame(TEXT, b"m").repeat(5000)).expect_silence();
    client.reset();
    event_loop.until(|| closed.is_filled());
    let reads = std::iter::repeat_with(|| event_loop.wait(ours.next_message()));
    assert_eq!(reads.take_while(|read| matches!(read, Ok(Some(_)))).count(), 5000);
    assert!(event_loop.wait(ours.next_message()).is_err());
}
