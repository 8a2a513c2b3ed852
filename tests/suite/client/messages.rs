use std::io::ErrorKind;

use tidewheel::http;

use super::{OK, Scripted, text_of};
use crate::support::{KIB, TestLoop};

#[test]
fn a_request_has_the_usual_fields_and_the_right_framing() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    let host = server.url.trim_start_matches("http://");
    let _get = http::fetch(format!(" {}/é b/../c?q=1 2#part ", server.url));
    let agent = concat!("tidewheel/", env!("CARGO_PKG_VERSION"));
    let br = if cfg!(feature = "brotli") { ", br" } else { "" };
    let zstd = if cfg!(feature = "zstd") { ", zstd" } else { "" };
    let expected = format!(
        "GET /c?q=1%202 HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\nAccept: */*\r\nAccept-Encoding: gzip, deflate{br}{zstd}\r\n\r\n"
    );
    let (_first, head) = server.accept();
    assert_eq!(head, expected);

    http::request("POST", &server.url).header("accept", "a/b").end("");
    let (_second, head) = server.accept();
    assert!(
        head.contains("Content-Length: 0") && head.contains("accept: a/b") && !head.contains("*/*"),
        "{head}"
    );

    let streamed = http::request("PUT", &server.url);
    streamed.write("ab");
    streamed.end("c");
    let (mut third, head) = server.accept();
    assert!(head.contains("Transfer-Encoding: chunked"));
    assert_eq!(third.take_through("0\r\n\r\n"), "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n");
}

#[test]
fn every_framing_is_read_in_any_split() {
    let event_loop = TestLoop::new();
    for (method, wire, expected) in [
        ("GET", OK, "ok"),
        (
            "GET",
            "HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1;x\r\nk\r\n0\r\nA: b\r\n\r\n",
            "ok",
        ),
        ("GET", "HTTP/1.0 200 OK\r\n\r\n\u{feff}until the end", "until the end"),
        (
            "GET",
            &format!(
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n{OK}"
            ),
            "ok",
        ),
        ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", ""),
        ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nContent-Encoding: gzip\r\n\r\n", ""),
    ] {
        for piece_length in [1, 7, wire.len()] {
            let server = Scripted::new(&event_loop);
            let (text, (mut peer, _)) =
                (text_of(http::request(method, &server.url).send("")), server.accept());
            for piece in wire.as_bytes().chunks(piece_length) {
                peer.send(piece);
                event_loop.step();
            }
            peer.half_close();
            assert_eq!(event_loop.wait(text).unwrap(), expected, "{wire}");
        }
    }
}

#[test]
fn a_bad_response_is_an_error_that_names_the_cause_and_the_host() {
    let event_loop = TestLoop::new();
    for (wire, cause) in [
        ("", "ended in the middle"),
        ("SSH-2.0-server\r\n", "HTTP version"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nabc", "cannot read the body"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "ended in the middle"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nz\r\n", "chunk"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "Content-Length"),
        ("HTTP/1.1 101 Switching Protocols\r\n\r\n", "interim"),
        (&"HTTP/1.1 100 Continue\r\n\r\n".repeat(101), "interim"),
        (&format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(64 * KIB)), "too large"),
    ] {
        let server = Scripted::new(&event_loop);
        let (text, (mut peer, _)) = (text_of(http::fetch(&server.url)), server.accept());
        peer.send(wire).half_close();
        let error = event_loop.wait(text).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(&server.url), "{wire:.60}: {error}");
    }
    event_loop.finish();
}

#[test]
fn a_bad_request_is_an_error_and_nothing_is_sent() {
    let event_loop = TestLoop::new();
    let url = &Scripted::new(&event_loop).url;
    let dropped = http::request("POST", url).response();
    for (response, cause) in [
        (http::fetch("example.test/path"), "must begin with http://"),
        (http::fetch("file:///etc/hosts"), "must begin with http://"),
        (http::fetch("http://127.0.0.1:99999/"), "port"),
        (http::fetch("http://user:secret@127.0.0.1:99999/"), "port"),
        (http::fetch("http://user:secret/@127.0.0.1/"), "port"),
        (http::fetch("user:secret@127.0.0.1"), "must begin with http://"),
        (http::request("GET / HTTP/1.1\r\nX:", url).send(""), "method"),
        (
            http::request("GET", url).header("A", "b\r\nInjected: yes").send(""),
            "\"A\" has an invalid",
        ),
        (http::request("PUT", url).header("Content-Length", "1").send("ab"), "longer than"),
        (dropped, "dropped before its end"),
    ] {
        let error = event_loop.wait(response).unwrap_err();
        assert!(
            error.to_string().contains(cause) && !error.to_string().contains("secret"),
            "{error}"
        );
        assert_ne!(error.kind(), ErrorKind::ConnectionRefused);
    }
    event_loop.finish();
}
