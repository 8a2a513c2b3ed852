use std::io;

use proptest::prelude::*;
use tidewheel::http::codec::{self, WholeRequest, WholeResponse};
use tidewheel::pipeline::{
    self, Channel, Handler, LengthPrefixed, Lines, Log, Pipeline, TestBed, Utf8,
};
use tidewheel::{OnPanic, http, net};

use crate::http::{GET, post_head};
use crate::net::pair;
use crate::support::allocator::growth_from_now;
use crate::support::{MIB, Peer, Record, Slot, TestLoop, logged, secs, seeded};

pub fn shouting() -> Pipeline<String> {
    pipeline::from_bytes(Lines::default())
        .decode(Utf8)
        .decode(Log("shout"))
        .handle_with(|channel: Channel<String>, line| _ = channel.write(line.to_uppercase()))
        .encode(Log("shout"))
        .encode(Utf8)
        .to_bytes(Lines::default())
}

fn frame_echo() -> Pipeline<Vec<u8>> {
    pipeline::from_bytes(LengthPrefixed::up_to(300))
        .handle_with(|channel, frame| _ = channel.write(frame))
        .to_bytes(LengthPrefixed::default())
}

/// Records all that it is told, and obeys a few words.
struct Recorder(Record);

impl Handler<String> for Recorder {
    type Out = String;

    fn active(&mut self, _: Channel<String>) {
        self.0.push("active");
    }

    fn message(&mut self, channel: Channel<String>, line: String) {
        self.0.push(&line);
        match &*line {
            "pause" => channel.pause(),
            "close" => channel.close(),
            "switch" => _ = channel.switch(frame_echo()),
            "forge" => _ = channel.write("two\nlines".into()),
            "panic" => panic!("in a handler"),
            _ => {}
        }
    }

    fn idle(&mut self, _: Channel<String>) {
        self.0.push("idle");
    }

    fn error(&mut self, channel: Channel<String>, error: &io::Error) {
        self.0.push(error);
        channel.write("sorry".into());
    }

    fn inactive(&mut self, _: Channel<String>) {
        self.0.push("inactive");
    }
}

pub fn recording(record: &Record) -> Pipeline<String> {
    pipeline::from_bytes(Lines::up_to(10))
        .decode(Utf8)
        .idle(secs(10))
        .handle(Recorder(record.clone()))
        .encode(Utf8)
        .to_bytes(Lines::crlf())
}

fn recorded() -> (TestBed<String>, Record) {
    let record = Record::default();
    (TestBed::new(recording(&record)).unwrap(), record)
}

#[test]
fn a_handler_sees_a_whole_life() {
    let (bed, record) = recorded();
    bed.feed("one\r\nt");
    bed.advance(secs(9));
    bed.feed("w"); // Bytes are not messages.
    bed.advance(secs(1));
    bed.feed("o\n");
    bed.advance(secs(9));
    bed.feed("last");
    bed.end();
    assert_eq!(record.all(), ["active", "one", "idle", "two", "last", "inactive"]);
}

#[test]
fn a_pause_and_a_close_take_effect_between_messages() {
    let (bed, record) = recorded();
    bed.feed("pause\nclose\nunheard\n");
    bed.advance(secs(100));
    assert_eq!(record.all(), ["active", "pause"]);
    bed.channel().resume();
    bed.feed("");
    assert!(bed.is_closed() && !bed.channel().write("late".into()));
    bed.advance(secs(30));
    assert_eq!(record.all(), ["active", "pause", "close", "inactive"]);
}

#[test]
fn a_bad_frame_is_an_error_that_names_the_cause() {
    for (wire, cause, answer) in [
        (&b"01234567890"[..], "limit of 10", "sorry\r\n"),
        (b"\xff\n", "not UTF-8", "sorry\r\n"),
        (b"forge\n", "line break", ""),
    ] {
        let (bed, record) = recorded();
        assert_eq!(bed.feed(wire), answer.as_bytes());
        assert!(
            bed.is_closed() && record.all().iter().any(|event| event.contains(cause)),
            "{:?}",
            record.all()
        );
    }
    drop(TestLoop::new()); // Starts the capture of the log.
    for (wire, cause) in
        [([0, 0, 1, 45], "301 bytes is over the limit of 300"), ([0, 0, 0, 1], "middle of a frame")]
    {
        let bed = TestBed::new(frame_echo()).unwrap();
        assert_eq!(([bed.feed(wire), bed.end()].concat().len(), logged(cause)), (0, 1));
    }
}

#[test]
fn a_switch_loses_no_buffered_bytes() {
    let (bed, record) = recorded();
    assert_eq!(bed.feed(b"switch\n\0\0\0\x02hi\0\0"), b"\0\0\0\x02hi");
    assert_eq!((bed.feed(b"\0\x01\n"), record.len()), (b"\0\0\0\x01\n".to_vec(), 2));
    drop(bed);

    let (bed, _) = recorded();
    bed.feed("half a ");
    bed.channel().switch(shouting());
    assert_eq!(bed.feed("line\n"), b"HALF A LINE\n");
}

#[test]
fn a_client_and_a_server_talk_and_each_message_is_logged() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let server = pipeline::create_server(shouting).listen("127.0.0.1:0").unwrap();
    let client = recording(&record).attach(net::connect(server.local_addr().unwrap()));
    client.write("close?".into());
    event_loop.until(|| record.len() == 2);
    client.close();
    server.close();
    event_loop.finish();
    assert_eq!(record.all(), ["active", "CLOSE?", "inactive"]);
    assert_eq!((logged("shout in: \"close?\""), logged("shout out: \"CLOSE?\"")), (1, 1));
}

#[test]
fn back_pressure_passes_through() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    frame_echo().attach(socket);
    let (block, growth) = ([&[0, 0, 1, 0][..], &[7; 256]].concat().repeat(500), growth_from_now());
    let whole_frames = peer.flood(&block) / 260;
    assert!(growth() < MIB, "{} bytes are held", growth());
    assert!(peer.take(whole_frames * 260) == block[..260].repeat(whole_frames));
}

#[test]
fn a_panic_closes_the_connection() {
    let (event_loop, record) = (TestLoop::with(OnPanic::Contain), Record::default());
    let (socket, mut peer) = pair(&event_loop);
    recording(&record).attach(socket);
    peer.send("panic\nunheard\n").expect_close();
    assert_eq!(record.all(), ["active", "panic", "a stage panicked", "inactive"]);
}

#[test]
fn the_http_codec_keeps_the_servers_rules() {
    let exchange = |wire: &str| {
        let (decoder, encoder) =
            codec::pair_with(http::Limits { max_body: 5, ..Default::default() });
        let echo = |channel: Channel<_>, request: WholeRequest| {
            _ = channel.write(WholeResponse::new(
                200,
                [request.head.path().as_bytes(), &request.body].concat(),
            ))
        };
        let bed = TestBed::new(pipeline::from_bytes(decoder).handle_with(echo).to_bytes(encoder))
            .unwrap();
        let written =
            String::from_utf8(wire.bytes().flat_map(|byte| bed.feed([byte])).collect()).unwrap();
        (
            written
                .split("\r\n")
                .filter(|line| !line.starts_with("Date"))
                .collect::<Vec<_>>()
                .join("|"),
            bed.is_closed(),
        )
    };
    let chunked =
        "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let expected = "HTTP/1.1 200 OK|Content-Length: 1||HTTP/1.1 200 OK|Content-Length: 3||/hi";
    assert_eq!(exchange(&(GET.replace("GET", "HEAD") + chunked)), (expected.into(), false));
    assert_eq!(
        exchange(&post_head(2, "Expect: 100-continue\r\n")),
        ("HTTP/1.1 100 Continue||".into(), false)
    );
    assert_eq!(
        exchange(&format!("GET / HTTP/1.0\r\n\r\n{GET}")),
        ("HTTP/1.1 200 OK|Content-Length: 1|Connection: close||/".into(), true)
    );
    for (wire, status) in [
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), "400"),
        (post_head(6, "Expect: 100-continue\r\n"), "413"),
    ] {
        let (written, closed) = exchange(&wire);
        assert!(closed && written[9..].starts_with(status), "{written}");
    }
}

#[test]
fn a_handler_can_take_the_bare_socket() {
    let (event_loop, taken) = (TestLoop::new(), Slot::new());
    let ((socket, mut peer), fill) = (pair(&event_loop), taken.filler());
    pipeline::from_bytes(Lines::default())
        .handle_with(move |channel: Channel<Vec<u8>>, _| fill(channel.detach()))
        .to_bytes(Lines::default())
        .attach(socket);
    peer.send("go\nraw").half_close();
    event_loop.until(|| taken.is_filled());
    assert_eq!(event_loop.wait(taken.take().bytes_up_to(9)).unwrap(), b"raw");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn frames_survive_any_split(frames in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..6), piece_length in 1..400_usize) {
        let wire: Vec<u8> = frames.iter().flat_map(|frame| [&(frame.len() as u32).to_be_bytes()[..], frame].concat()).collect();
        let bed = TestBed::new(frame_echo()).unwrap();
        prop_assert_eq!(wire.chunks(piece_length).flat_map(|piece| bed.feed(piece)).collect::<Vec<_>>(), wire);
    }
}

fn serve_lines(
    event_loop: &TestLoop,
    handle: impl Fn(Channel<Vec<u8>>, Vec<u8>) + Clone + 'static,
) -> (net::Server, Peer<'_>) {
    let server = pipeline::create_server(move || {
        pipeline::from_bytes(Lines::default())
            .handle_with(handle.clone())
            .to_bytes(Lines::default())
    });
    (server, Peer::connect(event_loop, server.listen("127.0.0.1:0").unwrap().local_addr()))
}

#[test]
fn replies_that_come_later_push_back_too() {
    let event_loop = TestLoop::new();
    let (server, peer) = serve_lines(&event_loop, |channel, line| {
        tidewheel::set_immediate(move || _ = channel.write(line));
    });
    peer.flood(format!("{}\n", "x".repeat(4000)).as_bytes());
    assert!(server.sockets()[0].queued_bytes() < MIB);
}

#[test]
fn a_write_after_the_end_does_not_pause_the_connection_for_ever() {
    let event_loop = TestLoop::new();
    let (server, mut peer) = serve_lines(&event_loop, |channel, line| {
        channel.socket().end();
        channel.write(line);
    });
    peer.send("one\n").expect_close();
    drop(peer);
    event_loop.until(|| server.connections() == 0);
}

#[test]
fn a_channel_that_has_switched_cannot_switch_again() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (socket, mut peer) = pair(&event_loop);
    let old = shouting().attach(socket);
    old.switch(frame_echo());
    old.switch(recording(&record));
    assert_eq!(peer.send(b"\0\0\0\x01\n").take(5), b"\0\0\0\x01\n");
    assert_eq!(record.len(), 0);
}

#[test]
fn the_idle_limit_also_ends_a_connection_that_is_never_made() {
    let (event_loop, failure) = (TestLoop::new(), Slot::new());
    let (socket, fill) = (net::Socket::connecting(), failure.filler());
    recording(&Record::default()).attach(socket);
    socket.on_close(move |error| fill(error.map(io::Error::kind)));
    event_loop.pass(secs(10));
    assert_eq!(failure.take(), Some(io::ErrorKind::TimedOut));
}
