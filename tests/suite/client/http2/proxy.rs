//! The `proxy` example between any two versions.

use tidewheel::http::{Client, h2};

use super::frames::*;
use super::{Bed, prior_knowledge, stress};
use crate::client::{OK, Scripted, direct, url_of};
use crate::http::serve;
use crate::support::{Example, MIB, Peer, TestLoop, pattern};

const POST: [(&str, &str); 4] =
    [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")];

fn connect<'a>(event_loop: &'a TestLoop, proxy: &Example) -> Frames<'a> {
    let mut peer = Peer::connect(event_loop, proxy.address);
    peer.send(h2::PREFACE);
    let mut frames = Frames::over(event_loop, peer);
    frames.allow(0);
    frames
}

#[test]
fn bodies_and_trailers_pass_between_any_two_versions() {
    for (scheme, version) in [("http", "HTTP/1.1"), ("h2c", "HTTP/2.0")] {
        let event_loop = TestLoop::new();
        let url = url_of(serve(|req, res| {
            let (from, to) = (req.clone(), res.clone());
            req.on_end(move || _ = to.trailer("Sum", from.trailers().unwrap().get("sum").unwrap()));
            req.pipe(res.header("Version", req.version()));
        }));
        let proxy = Example::start("proxy", &[&url.replace("http", scheme)]);
        for (options, size) in
            [direct(), prior_knowledge()].iter().flat_map(|it| [(it, 0), (it, 3 * MIB)])
        {
            let request = Client::new(options.clone())
                .request("POST", format!("http://{}", proxy.address.unwrap()));
            let response =
                event_loop.wait(request.trailer("Sum", "7").send(pattern(size))).unwrap();
            assert!(event_loop.wait(response.bytes()).unwrap() == pattern(size));
            assert_eq!(response.header("version"), Some(version));
            assert_eq!(response.trailers().unwrap().get("sum"), Some("7"));
        }
    }
}

#[test]
fn many_streams_pass_through_it_at_once() {
    for scheme in ["http", "h2c"] {
        let event_loop = TestLoop::new();
        let proxy =
            Example::start("proxy", &[&url_of(serve(crate::http::echo)).replace("http", scheme)]);
        let url = format!("http://{}", proxy.address.unwrap());
        stress::run(&event_loop, &Client::new(prior_knowledge()), &url, 5, 60);
    }
}

#[test]
fn a_head_that_is_the_whole_response_stays_one_frame() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let proxy = Example::start("proxy", &[&bed.server.url.replace("http", "h2c")]);
    let mut client = connect(&event_loop, &proxy);
    client.head(1, &[&POST[..], &[("te", "trailers")]].concat(), true);
    let mut upstream = bed.accept(9);
    assert!(upstream.expect(HEADERS, 1).has("te: trailers"));
    upstream.head(1, &[(":status", "200"), ("grpc-status", "5")], true);
    let head = client.expect(HEADERS, 1);
    assert!(head.ends && head.has("grpc-status: 5"), "{head:?}");
}

#[test]
fn a_head_that_http1_would_misread_never_reaches_the_upstream() {
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    let proxy = Example::start("proxy", &[&upstream.url]);
    let mut client = connect(&event_loop, &proxy);
    let cases: [&[(&str, &str)]; 12] = [
        &[("transfer-encoding", "chunked")],
        &[("Transfer-Encoding", "chunked")],
        &[("connection", "content-length")],
        &[("content-length", "1"), ("content-length", "2")],
        &[("content-length", "+1")],
        &[("a", "b\r\ntransfer-encoding: chunked")],
        &[("a", "b\nc")],
        &[("a: b\r\nc", "d")],
        &[("host", "other")],
        &[(":method", "GET / HTTP/1.1\r\n\r\nGET")],
        &[(":path", "/ HTTP/1.1\r\n\r\nGET /second")],
        &[(":path", "@other/")],
    ];
    for (stream, changes) in (1..).step_by(2).zip(cases) {
        let kept = POST.iter().filter(|(name, _)| *name != changes[0].0);
        let fields: Vec<_> = kept.chain(changes).copied().collect();
        client.head(stream, &fields, false).expect_reset(stream, PROTOCOL_ERROR);
    }
    upstream.expect_no_connection();
}

#[test]
fn a_body_never_passes_for_a_second_request() {
    const HIDDEN: &str = "0\r\n\r\nGET /hidden HTTP/1.1\r\nHost: a\r\n\r\n";
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    let proxy = Example::start("proxy", &[&upstream.url]);
    let mut client = connect(&event_loop, &proxy);
    let with_length = |length| [&POST[..], &[("content-length", length)]].concat();

    // Too long, and too short. The upstream's connection ends, so nothing can complete the request.
    for (stream, length) in [(1, "2"), (3, "99")] {
        client.head(stream, &with_length(length), false).data(stream, "a", false);
        let (mut server, _) = upstream.accept();
        assert_eq!(server.take(1), b"a");
        client.data(stream, HIDDEN, true).expect_reset(stream, PROTOCOL_ERROR);
        server.expect_close();
    }

    client.head(5, &with_length("0"), false);
    let (mut server, _) = upstream.accept();
    client.data(5, HIDDEN, true).expect_reset(5, PROTOCOL_ERROR);
    server.expect_close();

    // With no length it is one chunk, even in a GET, and its trailers cannot rewrite the head.
    client.head(7, &[&[(":method", "GET")], &POST[1..]].concat(), false).data(7, HIDDEN, false);
    client.head(
        7,
        &[("content-length", "0"), ("host", "b"), ("x-forwarded-for", "c"), ("sum", "1")],
        true,
    );
    let (mut server, head) = upstream.accept();
    assert!(head.contains("Transfer-Encoding: chunked") && !head.contains("Length"), "{head}");
    assert_eq!((server.chunk().unwrap(), server.chunk()), (HIDDEN.into(), None));
    assert_eq!(server.take_through("\r\n\r\n"), "sum: 1\r\n\r\n");
    server.send(OK);
    assert!(client.expect(HEADERS, 7).has(":status: 200") && client.body(7) == b"ok");

    // A line break in a trailer leaves the body without its last chunk.
    client.head(9, &POST, false).data(9, "a", false);
    server.take_through("\r\n\r\n1\r\na\r\n");
    client
        .head(9, &[("sum", "1\r\n\r\nGET /hidden HTTP/1.1")], true)
        .expect_reset(9, PROTOCOL_ERROR);
    server.expect_close();
}

#[test]
fn an_early_answer_arrives_whole_though_the_upstream_stops_the_upload() {
    for options in [direct(), prior_knowledge()] {
        let event_loop = TestLoop::new();
        let bed = Bed::new(&event_loop);
        let proxy = Example::start("proxy", &[&bed.server.url.replace("http", "h2c")]);
        let request =
            Client::new(options).request("PUT", format!("http://{}", proxy.address.unwrap()));
        request.write("unfinished");
        let mut upstream = bed.accept(9);
        upstream.expect(HEADERS, 1);
        upstream.ok(1);
        pattern(60_000).chunks(15_000).for_each(|piece| _ = upstream.data(1, piece, false));
        upstream.head(1, &[("grpc-status", "8")], true).reset(1, NO_ERROR);
        let response = event_loop.wait(request.response()).unwrap();
        assert!(event_loop.wait(response.bytes()).unwrap() == pattern(60_000));
        assert_eq!(response.trailers().unwrap().get("grpc-status"), Some("8"));
    }
}
