//! What RFC 9113 and RFC 7541 require of a server that a client can see, with the section of each.
//!
//! The rules for all that a server sends are checked by `client`, and those for windows in `flow`.

use super::frames::*;
use super::{Client, manual, site};
use crate::support::TestLoop;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    /// The connection ends with this code.
    Connection(u32),
    /// Stream 3 is reset with this code, and no other is harmed.
    Stream(u32),
    /// Stream 3 is answered with this status.
    Status(u16),
    /// Nothing is harmed, and stream 3 gets no answer.
    Nothing,
}
use Outcome::{Connection, Nothing, Status, Stream};

const BROKEN: Outcome = Connection(PROTOCOL_ERROR);
const WRONG_SIZE: Outcome = Connection(FRAME_SIZE_ERROR);
const UNDECODABLE: Outcome = Connection(COMPRESSION_ERROR);
const MALFORMED: Outcome = Stream(PROTOCOL_ERROR);
const OK: Outcome = Status(200);

/// The rule, the frames to send while stream 1 is open, and what must come of them.
type Row = (&'static str, Vec<Vec<u8>>, Outcome);

/// Sends each row whole, and a byte at a time unless it is long.
fn check(rows: Vec<Row>) {
    let (event_loop, server) = (TestLoop::new(), site());
    for (rule, frames, expected) in rows {
        let wire = frames.concat();
        for piece_length in [wire.len(), 1 + wire.len() / 400] {
            let mut client = Client::connect(&event_loop, server);
            client.send(post(1, "/echo", &[])).send(data(1, "by")).sync();
            for piece in wire.chunks(piece_length) {
                client.send(piece);
                event_loop.step();
            }
            assert_eq!(outcome(client.sync()), expected, "{rule}, in pieces of {piece_length}");
            if client.go_aways.is_empty() {
                assert_eq!(client.send(last_data(1, "stander")).reply(1).text(), "bystander");
                assert_eq!(client.get(101, "/").text(), "hello", "{rule}");
            }
        }
    }
}

fn outcome(client: &mut Client<'_>) -> Outcome {
    match (client.stream(3).reset, client.stream(3).status) {
        _ if !client.go_aways.is_empty() => Connection(client.closed().1),
        (Some(code), _) => Stream(code),
        (None, 0) => Nothing,
        (None, status) => Status(status),
    }
}

fn open() -> Vec<u8> {
    post(3, "/hold", &[])
}

fn half_closed() -> Vec<u8> {
    get(3, "/hold")
}

fn plain_block() -> Vec<u8> {
    request_block("GET", "/", &[])
}

#[test]
#[rustfmt::skip]
fn frames_of_every_kind() {
    let whole = plain_block();
    let (start, rest) = whole.split_at(5);
    let (begun, finished) = (frame(HEADERS, END_STREAM, 3, start), frame(CONTINUATION, END_HEADERS, 3, rest));
    let between = |other| vec![begun.clone(), other, finished.clone()];
    let head = |flags, before: &[u8], after: &[u8]| vec![frame(HEADERS, END_BOTH | flags, 3, &[before, &whole, after].concat())];
    check(vec![
        ("4.1 an unknown kind is ignored", vec![frame(0xfe, 0xff, 0, b"?"), frame(0xfe, 0, 1, b"?"), frame(0xfe, 0, 3, b"")], Nothing),
        ("4.1 unused flags are ignored", head(0xd2, b"", b""), OK),
        ("4.1 the reserved bit is ignored", vec![get(3 | 1 << 31, "/")], OK),
        ("4.2 16,384 bytes are taken", vec![post(3, "/length", &[]), last_data(3, [0; MAX_PAYLOAD])], OK),
        ("4.2 DATA is too long", vec![open(), data(3, [0; MAX_PAYLOAD + 1])], WRONG_SIZE),
        ("4.2 HEADERS is too long", head(0, b"", &[0x82; MAX_PAYLOAD]), WRONG_SIZE),
        ("4.2 HEADERS is too short for its priority", vec![frame(HEADERS, END_BOTH | HAS_PRIORITY, 3, &[0; 4])], WRONG_SIZE),
        ("4.2 DATA is too short for its padding's length", vec![frame(DATA, PADDED, 1, &[])], WRONG_SIZE),
        ("4.3 DATA inside a block", between(data(1, "x")), BROKEN),
        ("4.3 another stream's block inside a block", between(get(5, "/")), BROKEN),
        ("4.3 PRIORITY inside a block", between(frame(PRIORITY, 0, 3, &[0; 5])), BROKEN),
        ("5.5 an unknown kind inside a block", between(frame(0xfe, 0, 3, b"")), BROKEN),
        ("6.1 DATA on stream 0", vec![data(0, "x")], BROKEN),
        ("6.1 padding is not part of the body", vec![frame(DATA, PADDED, 1, &[2, 0, 0])], Nothing),
        ("6.1 more padding than payload", vec![frame(DATA, PADDED, 1, &[3, 0, 0])], BROKEN),
        ("6.2 HEADERS on stream 0", vec![get(0, "/")], BROKEN),
        ("6.2 padding and a priority", head(PADDED | HAS_PRIORITY, &[2, 0x80, 0, 0, 1, 9], &[0, 0]), OK),
        ("6.2 more padding than payload", head(PADDED, &[200], b""), BROKEN),
        ("6.3 PRIORITY on stream 0", vec![frame(PRIORITY, 0, 0, &[0, 0, 0, 1, 0])], BROKEN),
        ("6.3 PRIORITY has the wrong length", vec![open(), frame(PRIORITY, 0, 3, &[0; 4])], Stream(FRAME_SIZE_ERROR)),
        ("6.3 PRIORITY opens no stream", vec![frame(PRIORITY, 0, 9, &[0; 5]), get(3, "/")], OK),
        ("6.3 PRIORITY on a closed stream", vec![get(3, "/"), frame(PRIORITY, 0, 3, &[0; 5])], OK),
        ("RFC 7540 5.3.1 HEADERS depends on itself", head(HAS_PRIORITY, &[0, 0, 0, 3, 0], b""), MALFORMED),
        ("RFC 7540 5.3.1 PRIORITY depends on itself", vec![open(), frame(PRIORITY, 0, 3, &[0, 0, 0, 3, 0])], MALFORMED),
        ("6.4 RST_STREAM on stream 0", vec![reset(0, CANCEL)], BROKEN),
        ("6.4 RST_STREAM has the wrong length", vec![frame(RST_STREAM, 0, 1, &[0; 3])], WRONG_SIZE),
        ("6.4 an idle stream is never reset", vec![frame(PRIORITY, 0, 3, &[0; 4])], WRONG_SIZE),
        ("6.5 an acknowledgement has a payload", vec![frame(SETTINGS, ACK, 0, &[0; 6])], WRONG_SIZE),
        ("6.5 SETTINGS names a stream", vec![frame(SETTINGS, 0, 1, &[])], BROKEN),
        ("6.5 SETTINGS has the wrong length", vec![frame(SETTINGS, 0, 0, &[0; 7])], WRONG_SIZE),
        ("6.5.2 ENABLE_PUSH is 1", vec![settings(&[(ENABLE_PUSH, 1)])], Nothing),
        ("6.5.2 ENABLE_PUSH is 2", vec![settings(&[(ENABLE_PUSH, 2)])], BROKEN),
        ("6.5.2 the window is too large", vec![settings(&[(INITIAL_WINDOW_SIZE, 1 << 31)])], Connection(FLOW_CONTROL_ERROR)),
        ("6.5.2 MAX_FRAME_SIZE is too small", vec![settings(&[(MAX_FRAME_SIZE, 16_383)])], BROKEN),
        ("6.5.2 MAX_FRAME_SIZE is too large", vec![settings(&[(MAX_FRAME_SIZE, 1 << 24)])], BROKEN),
        ("6.5.2 MAX_FRAME_SIZE at both ends", vec![settings(&[(MAX_FRAME_SIZE, (1 << 24) - 1), (MAX_FRAME_SIZE, 16_384)])], Nothing),
        ("6.5.2 an unknown setting is ignored", vec![settings(&[(0xff, 7)])], Nothing),
        ("6.6, 8.4 a client pushes", vec![frame(PUSH_PROMISE, END_HEADERS, 1, &[&[0, 0, 0, 2], &whole[..]].concat())], BROKEN),
        ("6.7 PING names a stream", vec![frame(PING, 0, 1, &[0; 8])], BROKEN),
        ("6.7 PING has the wrong length", vec![frame(PING, 0, 0, &[0; 6])], WRONG_SIZE),
        ("6.8 GOAWAY names a stream", vec![frame(GOAWAY, 0, 1, &[0; 8])], BROKEN),
        ("6.8 GOAWAY is too short", vec![frame(GOAWAY, 0, 0, &[0; 7])], WRONG_SIZE),
        ("6.9 a stream's increment is zero", vec![open(), increment(3, 0)], MALFORMED),
        ("6.9 the connection's increment is zero", vec![increment(0, 0)], BROKEN),
        ("6.9 WINDOW_UPDATE has the wrong length", vec![frame(WINDOW_UPDATE, 0, 1, &[0; 5])], WRONG_SIZE),
        ("6.9 an increment on a half-closed stream", vec![half_closed(), increment(3, 1)], Nothing),
        ("6.9 an increment on a closed stream", vec![get(3, "/"), increment(3, 1)], OK),
        ("6.9.1 a stream's window overflows", vec![open(), increment(3, MAX_WINDOW)], Stream(FLOW_CONTROL_ERROR)),
        ("6.9.1 the connection's window overflows", vec![increment(0, MAX_WINDOW)], Connection(FLOW_CONTROL_ERROR)),
        ("6.9.1 a stream's window is overrun", vec![open(), data(3, [0; MAX_PAYLOAD]).repeat(4)], Stream(FLOW_CONTROL_ERROR)),
        ("6.9.2 a setting overflows a window", vec![open(), increment(3, 1), settings(&[(INITIAL_WINDOW_SIZE, MAX_WINDOW)])], Connection(FLOW_CONTROL_ERROR)),
        ("6.10 a block in three frames", between(frame(CONTINUATION, 0, 3, &[])), OK),
        ("6.10 CONTINUATION on stream 0", between(frame(CONTINUATION, 0, 0, &[])), BROKEN),
        ("6.10 CONTINUATION on another stream", between(frame(CONTINUATION, 0, 1, &[])), BROKEN),
        ("6.10 CONTINUATION after a whole block", vec![open(), finished.clone()], BROKEN),
        ("7 an unknown code in a reset", vec![open(), reset(3, 0xff)], Nothing),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_states_of_a_stream() {
    let trailers = || headers(3, &block(&[("a", "b")]), true);
    check(vec![
        ("5.1 idle: DATA", vec![data(3, "x")], BROKEN),
        ("5.1 idle: RST_STREAM", vec![reset(3, CANCEL)], BROKEN),
        ("5.1 idle: WINDOW_UPDATE", vec![increment(3, 1)], BROKEN),
        ("5.1 idle: CONTINUATION", vec![frame(CONTINUATION, END_HEADERS, 3, &plain_block())], BROKEN),
        ("5.1 half-closed: DATA", vec![half_closed(), data(3, "x")], Stream(STREAM_CLOSED)),
        ("5.1 half-closed: HEADERS", vec![half_closed(), trailers()], Stream(STREAM_CLOSED)),
        ("5.1 closed: DATA", vec![get(3, "/"), data(3, "x")], Stream(STREAM_CLOSED)),
        ("5.1 closed: HEADERS", vec![get(3, "/"), get(3, "/")], Connection(STREAM_CLOSED)),
        ("5.1 closed: RST_STREAM", vec![get(3, "/"), reset(3, CANCEL)], OK),
        ("5.1 reset by the client: DATA", vec![open(), reset(3, CANCEL), data(3, "x")], Stream(STREAM_CLOSED)),
        ("5.1 reset by the server: what was on its way is ignored", vec![open(), increment(3, 0), data(3, "x"), trailers(), increment(3, 1)], MALFORMED),
        ("5.1.1 an even number", vec![get(2, "/")], BROKEN),
        ("5.1.1 a lower number", vec![get(5, "/"), get(3, "/")], BROKEN),
        ("5.4.2 a reset is not answered with a reset", vec![open(), reset(3, CANCEL), reset(3, CANCEL)], Nothing),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_fields_of_a_request() {
    let only = |fields: Fields<'_>| vec![headers(3, &block(fields), true)];
    let with = |name, value| vec![get_with(3, "/", &[(name, value)])];
    let sized = |length| post(3, "/length", &[("content-length", length)]);
    let trailers = |fields: Fields<'_>, ends| vec![post(3, "/length", &[]), data(3, "x"), headers(3, &block(fields), ends)];
    let [method, scheme, authority, path] = [(":method", "GET"), (":scheme", "http"), (":authority", "test"), (":path", "/")];
    let connect = (":method", "CONNECT");
    check(vec![
        ("8.1 trailers", trailers(&[("a", "b")], true), OK),
        ("8.1 trailers do not end the stream", trailers(&[("a", "b")], false), MALFORMED),
        ("8.1 a pseudo-field in trailers", trailers(&[path], true), MALFORMED),
        ("8.1.1 the body is as long as announced", vec![sized("2"), data(3, "x"), last_data(3, "y")], OK),
        ("8.1.1 the body is too long", vec![sized("1"), data(3, "xy")], MALFORMED),
        ("8.1.1 the body is too short", vec![sized("2"), last_data(3, "x")], MALFORMED),
        ("8.1.1 the body is too short at its trailers", vec![sized("2"), headers(3, &block(&[("a", "b")]), true)], MALFORMED),
        ("8.1.1 the body is missing", with("content-length", "1"), MALFORMED),
        ("8.1.1 the length is no number", vec![sized("+1")], MALFORMED),
        ("8.1.1 two lengths", vec![post(3, "/", &[("content-length", "1"), ("content-length", "2")])], MALFORMED),
        ("8.2.1 upper case in a name", with("Tide", "x"), MALFORMED),
        ("8.2.1 a space in a name", with("a b", "x"), MALFORMED),
        ("8.2.1 a control character in a name", with("a\x7f", "x"), MALFORMED),
        ("8.2.1 a name beyond ASCII", with("é", "x"), MALFORMED),
        ("8.2.1 a colon in a name", with("a:b", "x"), MALFORMED),
        ("8.2.1 an empty name", with("", "x"), MALFORMED),
        ("8.2.1 NUL in a value", with("a", "b\0c"), MALFORMED),
        ("8.2.1 CR in a value", with("a", "b\rc"), MALFORMED),
        ("8.2.1 LF in a value", with("a", "b\nc"), MALFORMED),
        ("8.2.1 LF in a trailer", trailers(&[("a", "b\nc")], true), MALFORMED),
        ("8.2.1 a value begins with a space", with("a", " b"), MALFORMED),
        ("8.2.1 a value ends with a tab", with("a", "b\t"), MALFORMED),
        ("8.2.1 an empty value", with("a", ""), OK),
        ("8.2.2 Connection", with("connection", "close"), MALFORMED),
        ("8.2.2 Keep-Alive", with("keep-alive", "1"), MALFORMED),
        ("8.2.2 Proxy-Connection", with("proxy-connection", "close"), MALFORMED),
        ("8.2.2 Transfer-Encoding", with("transfer-encoding", "chunked"), MALFORMED),
        ("8.2.2 Upgrade", with("upgrade", "websocket"), MALFORMED),
        ("8.2.2 TE is not `trailers`", with("te", "trailers, gzip"), MALFORMED),
        ("8.2.2 TE is `trailers`", with("te", "trailers"), OK),
        ("8.3 an unknown pseudo-field", with(":protocol", "websocket"), MALFORMED),
        ("8.3 a response's pseudo-field", with(":status", "200"), MALFORMED),
        ("8.3 a pseudo-field after a regular one", only(&[method, scheme, authority, ("a", "b"), path]), MALFORMED),
        ("8.3 two methods", with(":method", "GET"), MALFORMED),
        ("8.3 two schemes", with(":scheme", "http"), MALFORMED),
        ("8.3 two authorities", with(":authority", "test"), MALFORMED),
        ("8.3 two paths", with(":path", "/"), MALFORMED),
        ("8.3.1 no method", only(&[scheme, authority, path]), MALFORMED),
        ("8.3.1 no scheme", only(&[method, authority, path]), MALFORMED),
        ("8.3.1 no path", only(&[method, scheme, authority]), MALFORMED),
        ("8.3.1 no authority", only(&[method, scheme, path]), MALFORMED),
        ("8.3.1 no fields", vec![frame(HEADERS, END_BOTH, 3, &[])], MALFORMED),
        ("8.3.1 Host for an authority", only(&[method, scheme, path, ("host", "test")]), OK),
        ("8.3.1 Host agrees with the authority", with("host", "TEST"), OK),
        ("8.3.1 Host differs from the authority", with("host", "other"), MALFORMED),
        ("8.3.1 a user in the authority", only(&[method, scheme, (":authority", "me@test"), path]), MALFORMED),
        ("8.3.1 a space in the method", only(&[(":method", "GET /"), scheme, authority, path]), MALFORMED),
        ("8.3.1 an empty path", vec![get(3, "")], MALFORMED),
        ("8.3.1 a relative path", vec![get(3, "a")], MALFORMED),
        ("8.3.1 a space in the path", vec![get(3, "/ HTTP/1.1")], MALFORMED),
        ("8.3.1 GET *", vec![get(3, "*")], MALFORMED),
        ("8.3.1 OPTIONS *", only(&[(":method", "OPTIONS"), scheme, authority, (":path", "*")]), OK),
        ("8.5 CONNECT", only(&[connect, (":authority", "test:443")]), OK),
        ("8.5 CONNECT with a scheme", only(&[connect, scheme, (":authority", "test:443")]), MALFORMED),
        ("8.5 CONNECT with a path", only(&[connect, (":authority", "test:443"), path]), MALFORMED),
        ("8.5 CONNECT without a port", only(&[connect, authority]), MALFORMED),
        ("8.5 CONNECT without an authority", only(&[connect]), MALFORMED),
        ("10.5.1 a head is too large", vec![get_with(3, "/", &[("a", &"x".repeat(70_000))])], Status(431)),
        ("RFC 9110 10.1.1 an unknown expectation", with("expect", "miracles"), Status(417)),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_compression_of_fields() {
    let around = |before: &[u8], after: &[u8]| vec![headers(3, &[before, &plain_block(), after].concat(), true)];
    let then = |after: &[u8]| around(b"", after);
    let added = |value: &str| [vec![0x40], string("a"), string(value)].concat();
    let newest = 0x80 | 62;
    check(vec![
        ("9113 4.3 a block ends inside a field", then(&[0x40, 5, b'a']), UNDECODABLE),
        ("9113 4.3 a malformed request still adds to the table", vec![headers(3, &added("b"), true), headers(5, &[plain_block(), vec![newest]].concat(), true)], MALFORMED),
        ("9113 5.1 an ignored block still adds to the table", vec![open(), increment(3, 0), headers(3, &added("b"), true), headers(5, &[plain_block(), vec![newest]].concat(), true)], MALFORMED),
        ("2.3.2 the table takes duplicates", then(&[added("b"), added("b"), vec![newest + 1]].concat()), OK),
        ("2.3.3 an index beyond the table", then(&[newest]), UNDECODABLE),
        ("2.3.3 a name's index beyond the table", then(&[0x40 | 62, 0]), UNDECODABLE),
        ("4.2 two changes of size begin a block", around(&[0x20, 0x3f, 0xe1, 0x1f], b""), OK),
        ("4.2 a change of size follows a field", then(&[0x20]), UNDECODABLE),
        ("4.3 a smaller table evicts", vec![headers(3, &[plain_block(), added("b")].concat(), true), headers(5, &[0x20, newest], true)], UNDECODABLE),
        ("4.4 a field that fills the table stays", then(&[added(&"x".repeat(4063)), vec![newest]].concat()), OK),
        ("4.4 a field that is too large empties the table", then(&[added("b"), added(&"x".repeat(4064)), vec![newest]].concat()), UNDECODABLE),
        ("4.4 a field takes the name of one that it evicts", then(&[added(&"x".repeat(4063)), vec![0x40 | 62, 0, newest]].concat()), OK),
        ("5.1 an integer is too large", then(&[0xff; 12]), UNDECODABLE),
        ("5.2 padding of a whole byte", then(&[0, 1, b'a', 0x82, 0x1f, 0xff]), UNDECODABLE),
        ("5.2 padding that is not all ones", then(&[0, 1, b'a', 0x81, 0x18]), UNDECODABLE),
        ("5.2 the end mark in a string", then(&[0, 1, b'a', 0x84, 0xff, 0xff, 0xff, 0xff]), UNDECODABLE),
        ("5.2 a string in Huffman's code", then(&[0, 1, b'a', 0x81, 0x1f]), OK),
        ("6.1 index zero", then(&[0x80]), UNDECODABLE),
        ("6.2.2 a literal is not added", then(&[0, 1, b'a', 0, newest]), UNDECODABLE),
        ("6.2.3 one that is never to be indexed is not added", then(&[0x10, 1, b'a', 0, newest]), UNDECODABLE),
        ("6.3 a size above the setting", around(&[0x3f, 0xe2, 0x1f], b""), UNDECODABLE),
    ]);
}

#[test]
fn the_preface_must_be_exact_and_settings_must_follow_it() {
    let (event_loop, server) = (TestLoop::new(), site());
    let after_preface = [ping(), get(1, "/"), frame(SETTINGS, ACK, 0, &[])];
    let wires = after_preface.map(|frame| [PREFACE, &frame].concat());
    for wire in wires.into_iter().chain([b"PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n".to_vec()]) {
        let mut client = Client::silent(&event_loop, server.local_addr());
        assert_eq!(client.send(wire).closed(), (0, PROTOCOL_ERROR), "3.4");
    }
}

#[test]
fn settings_and_pings_are_acknowledged_and_acknowledgements_are_not() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send(settings(&[]).repeat(2)).send(frame(PING, ACK, 0, b"no echo!")).send(ping()).sync();
    assert_eq!(client.settings_acks, 3, "6.5.3");
    assert_eq!((&client.ping_acks[0][..], client.ping_acks.len()), (&b"tide-pin"[..], 3), "6.7");
}

#[test]
fn a_stream_beyond_the_announced_limit_is_refused_and_never_reaches_the_handler() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    let limit = client.settings.as_ref().unwrap()[&MAX_CONCURRENT_STREAMS];
    streams(limit + 1).for_each(|id| _ = client.send(get(id, "/")));
    assert_eq!(client.reset_of(2 * limit + 1), REFUSED_STREAM, "5.1.2");
    assert_eq!(server.waiting(), limit as usize, "8.7");
    server.next().1.end("");
    client.reply(1);
    client.send(get(2 * limit + 3, "/")).sync();
    assert_eq!(server.waiting(), limit as usize);
}

#[test]
fn a_connection_error_names_the_last_stream_that_may_have_been_processed() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send([get(1, "/"), get(7, "/hold"), data(0, "x"), get(9, "/")].concat());
    assert_eq!(client.closed(), (7, PROTOCOL_ERROR), "5.4.1, 6.8");
    assert_eq!((client.reply(1).status, client.stream(9).status), (200, 0));
}

#[test]
fn a_smaller_table_is_announced_at_the_start_of_the_next_block_and_respected() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.get(1, "/");
    client.send(settings(&[(HEADER_TABLE_SIZE, 0), (HEADER_TABLE_SIZE, 4096)])).get(3, "/");
    assert_eq!(client.blocks[1][..4], [0x20, 0x3f, 0xe1, 0x1f], "7541 4.2: smallest, then final");
    client.send(settings(&[(HEADER_TABLE_SIZE, 0)])).decoder.set_max_allowed_table_size(0);
    for id in [5, 7] {
        assert_eq!(client.get(id, "/").header("content-type"), Some("text/plain"));
    }
    assert_eq!(client.blocks[2][0], 0x20, "9113 4.3.1");
}

#[test]
fn a_whole_conversation_may_be_cut_at_any_byte() {
    let (event_loop, server) = (TestLoop::new(), site());
    let head = request_block("POST", "/echo", &[]);
    let wire = [
        PREFACE.to_vec(),
        settings(&[(ENABLE_PUSH, 0)]),
        frame(HEADERS, 0, 1, &head[..9]),
        frame(CONTINUATION, END_HEADERS, 1, &head[9..]),
        frame(DATA, PADDED, 1, b"\x02high\0\0"),
        get(3, "/"),
        last_data(1, " tide"),
    ]
    .concat();
    for cut in 1..wire.len() {
        let mut client = Client::silent(&event_loop, server.local_addr());
        client.send(&wire[..cut]);
        event_loop.settle();
        client.send(&wire[cut..]);
        assert_eq!([client.reply(1).text(), client.reply(3).text()], ["high tide", "hello"]);
    }
}
