//! Replies that bend the rules, as real servers do. `real_peers` gives the same ones to curl and Node.

use tidewheel::http;

use super::codings::{deflate, gzip, zlib};
use super::{OK, Scripted, text_of};
use crate::support::TestLoop;

pub enum Expected {
    /// The body is "ok".
    Read,
    Empty,
    /// An error with these words.
    Refused(&'static str),
    /// The same, although curl and Node may both go on, since they risk a wrong result.
    RefusedAlone(&'static str),
}
use Expected::*;

const CHUNKS: &str = "2\r\nok\r\n0\r\n\r\n";

/// Each is sent whole, and then the connection ends.
pub fn table() -> Vec<(&'static str, Vec<u8>, Expected)> {
    let status = |line: &str| format!("{line}\r\nContent-Length: 2\r\n\r\nok").into_bytes();
    let framed = |fields: &str, body: &str| {
        format!("HTTP/1.1 200 OK\r\n{fields}\r\n\r\n{body}").into_bytes()
    };
    let field = |line: &str| framed(&format!("{line}\r\nContent-Length: 2"), "ok");
    let chunked = |body: &str| framed("Transfer-Encoding: chunked", body);
    let coded = |name: &str, body: &[u8]| {
        let fields = format!("Content-Encoding: {name}\r\nContent-Length: {}", body.len());
        [&framed(&fields, ""), body].concat()
    };
    let gzip_and = |more: &[u8]| coded("gzip", &[&gzip(b"ok"), more].concat());
    let both = "Content-Length: 9\r\nTransfer-Encoding: chunked";
    vec![
        ("no reason", status("HTTP/1.1 200"), Read),
        ("spaces in the status line", status("HTTP/1.1  200  OK"), Read),
        ("a reason that is not ASCII", status("HTTP/1.1 200 Très bien"), Read),
        ("a control character in the reason", status("HTTP/1.1 200 O\x01K"), Read),
        ("status 999", status("HTTP/1.1 999 Denied"), Read),
        ("a status of four digits", status("HTTP/1.1 2000 OK"), Refused("status")),
        ("a blank line first", status("\r\nHTTP/1.1 200 OK"), Read),
        ("no head", b"ok\r\n\r\n".into(), Refused("HTTP version")),
        ("bare line feeds", OK.replace('\r', "").into(), Read),
        (
            "early hints",
            status("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK"),
            Read,
        ),
        (
            "a 100 that was not asked for",
            status("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"),
            Read,
        ),
        ("a redirect with no location", status("HTTP/1.1 302 Found"), Read),
        ("a redirect with an empty location", status("HTTP/1.1 302 Found\r\nLocation:"), Read),
        ("a folded field", field("X-Note: high\r\n water"), Read),
        ("a folded length", framed("Content-Length:\r\n\t2", "ok"), Read),
        ("a space before the colon", field("Name : value"), Read),
        ("a space in a name", field("Cache Control: none"), Read),
        ("an empty name", field(": value"), Read),
        ("a line with no colon", field("Warning from a script"), Refused("field name")),
        ("an indented first field", field(" Name: value"), Refused("field name")),
        ("a control character in a value", field("Set-Cookie: a=\x01b"), Read),
        ("NUL in a value", field("Name: a\0b"), Refused("field value")),
        ("a length twice", field("Content-Length: 2"), Read),
        ("a length as a list", framed("Content-Length: 2, 2", "ok"), Read),
        ("a length with zeros and spaces", framed("Content-Length:  002 ", "ok"), Read),
        ("two lengths", field("Content-Length: 1"), Refused("Content-Length")),
        ("a list of two lengths", framed("Content-Length: 2, 1", "ok"), Refused("Content-Length")),
        ("a negative length", framed("Content-Length: -1", "ok"), Refused("Content-Length")),
        ("more than the length", framed("Content-Length: 2", "ok\r\n"), Read),
        ("less than the length", framed("Content-Length: 3", "ok"), Refused("ended in the middle")),
        ("chunks and a length", framed(both, CHUNKS), Read),
        (
            "chunked twice",
            framed("Transfer-Encoding: chunked\r\nTransfer-Encoding: Chunked", CHUNKS),
            Read,
        ),
        (
            "chunks in HTTP/1.0",
            format!("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{CHUNKS}").into(),
            Read,
        ),
        ("the identity transfer coding", framed("Transfer-Encoding: identity", "ok"), Read),
        (
            "an unknown transfer coding",
            framed("Transfer-Encoding: rot13, chunked", CHUNKS),
            RefusedAlone("transfer coding"),
        ),
        (
            "chunk extensions and trailers",
            chunked("002;a=\"b\"\r\nok\r\n0\r\nSum: 1\r\n\r\n"),
            Read,
        ),
        ("a space after a chunk's size", chunked("2 \r\nok\r\n0\r\n\r\n"), Refused("chunk")),
        ("chunks with bare line feeds", chunked("2\nok\n0\n\n"), Refused("chunk")),
        ("no last chunk", chunked("2\r\nok\r\n"), RefusedAlone("ended in the middle")),
        (
            "a 204 with both framings",
            format!("HTTP/1.1 204 No Content\r\n{both}\r\n\r\n").into(),
            Empty,
        ),
        ("a 204 with a body", status("HTTP/1.1 204 No Content"), Empty),
        (
            "a 304 with a bad length",
            b"HTTP/1.1 304 Not Modified\r\nContent-Length: x\r\n\r\n".into(),
            Empty,
        ),
        ("x-gzip", coded("X-Gzip", &gzip(b"ok")), Read),
        ("gzip and a newline", gzip_and(b"\r\n"), Read),
        ("gzip and zeros", gzip_and(&[0; 20]), Read),
        ("gzip and other text", gzip_and(b"<!-- cached page -->"), RefusedAlone("gzip")),
        ("gzip in two members", coded("gzip", &[gzip(b"o"), gzip(b"k")].concat()), Read),
        (
            "gzip with no checksum",
            coded("gzip", gzip(b"ok").split_last_chunk::<8>().unwrap().0),
            RefusedAlone("gzip"),
        ),
        ("gzip that is not", coded("gzip", b"plain text after all"), Refused("gzip")),
        ("gzip of nothing", coded("gzip", b""), Empty),
        ("gzip twice", coded("gzip\r\nContent-Encoding: gzip", &gzip(&gzip(b"ok"))), Read),
        ("deflate in zlib", coded("deflate", &zlib(b"ok")), Read),
        ("bare deflate", coded("deflate", &deflate(b"ok")), Read),
        ("deflate and a newline", coded("deflate", &[zlib(b"ok"), b"\n".into()].concat()), Read),
        ("deflate and then gzip", coded("deflate, identity, gzip", &gzip(&zlib(b"ok"))), Read),
        ("the identity coding", coded("identity", b"ok"), Read),
        ("a character set as a coding", coded("UTF-8", b"ok"), Read),
        ("an unknown coding", coded("compress", b"\x1f\x9d"), Refused("compress, was not undone")),
        ("six codings", coded(&["gzip"; 6].join(","), b"x"), Refused("more than 5")),
    ]
}

#[test]
fn each_is_read_or_refused_alike_in_any_split() {
    let event_loop = TestLoop::new();
    for (name, wire, expected) in table() {
        for piece_length in [1, 7, wire.len()] {
            let server = Scripted::new(&event_loop);
            let (text, (peer, _)) = (text_of(http::fetch(&server.url)), server.accept());
            for piece in wire.chunks(piece_length) {
                let _ = std::io::Write::write(&mut &peer.stream, piece); // The client may have left.
                event_loop.step();
            }
            drop(peer);
            match (&expected, event_loop.wait(text)) {
                (Read, Ok(text)) => assert_eq!(text, "ok", "{name}"),
                (Empty, Ok(text)) => assert_eq!(text, "", "{name}"),
                (Refused(cause) | RefusedAlone(cause), Err(error)) => {
                    assert!(error.to_string().contains(cause), "{name}: {error}")
                }
                (_, outcome) => panic!("{name}, in pieces of {piece_length}: {outcome:?}"),
            }
        }
    }
}

#[test]
fn odd_fields_come_out_fit_to_be_passed_on() {
    let event_loop = TestLoop::new();
    for (sent, expected) in [
        ("X-Note: high \r\n\t water\r\nName : value", "X-Note=high water Name=value"),
        ("A: b\rc\r\nNo Name: d\r\nContent-Length: 0, 0", "A=b c Content-Length=0"),
        ("Content-Length: 9\r\nTransfer-Encoding: chunked", "Transfer-Encoding=chunked"),
    ] {
        let wire = format!("HTTP/1.1 200 OK\r\n{sent}\r\n\r\n");
        let response = Scripted::new(&event_loop).exchange(wire).1.unwrap();
        let fields: Vec<_> =
            response.headers().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(fields.join(" "), expected);
    }
}

#[test]
fn a_connection_is_closed_after_a_reply_whose_end_is_in_doubt() {
    let event_loop = TestLoop::new();
    for (method, rest) in [
        (
            "GET",
            format!("200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n{CHUNKS}"),
        ),
        ("GET", "204 No Content\r\nContent-Length: 5\r\n\r\n".into()),
        ("GET", "204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n".into()),
        ("HEAD", "200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".into()),
    ] {
        let server = Scripted::new(&event_loop);
        let text = text_of(http::request(method, &server.url).send(""));
        server.accept().0.send(format!("HTTP/1.1 {rest}")).expect_close();
        event_loop.wait(text).unwrap();
    }
}

proptest::proptest! {
    #![proptest_config(crate::support::seeded(2000))]

    #[test]
    fn a_head_of_odd_parts_parses_alike_in_any_split_and_has_only_clean_values(
        parts in proptest::collection::vec(proptest::sample::select(&[
            "\r\nA: b", "\r\nContent-Length: 2", "\r\nTransfer-Encoding: chunked", "\r\n ", ", 2",
            " ", "\t", ":", "\r", "\n", "\x01", "\0", "é",
        ][..]), 0..10),
        piece_length in 1..20usize,
    ) {
        let wire = format!("HTTP/1.1 200 OK{}\r\n\r\nrest", parts.concat());
        let parse = |piece_length| {
            let (mut reader, mut head) = (http::h1::HeadReader::default(), Default::default());
            let mut offered = 0;
            for mut piece in wire.as_bytes().chunks(piece_length) {
                offered += piece.len();
                if reader.read_response(&mut piece, Default::default(), &mut head)? {
                    assert!(head.fields().iter().all(|(_, value)| !value.contains(['\r', '\n', '\0'])));
                    return Ok::<_, http::h1::Malformed>((format!("{head:?}"), offered - piece.len()));
                }
            }
            panic!("the head did not end");
        };
        assert_eq!(parse(piece_length), parse(wire.len()));
    }
}
