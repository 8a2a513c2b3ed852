//! Handlers behave as they do over HTTP/1, and what goes wrong for one stream stays with it.

use std::io::ErrorKind;

use tidewheel::group::{self, Layout};
use tidewheel::{OnPanic, http, sleep};

use super::frames::*;
use super::{Client, manual, site};
use crate::http::{hello, serve};
use crate::support::{KIB, MIB, OnDrop, Record, Slot, TestLoop, logged, pattern, secs};

#[test]
fn a_handler_sees_the_head_as_it_would_over_http1() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(get_with(1, "/a?b=c", &[("cookie", "a=1"), ("x-tide", "low"), ("cookie", "b=2")]));
    let (req, res) = server.next();
    assert_eq!(
        (req.method(), req.path(), req.query(), req.version(), req.has_body()),
        ("GET", "/a", Some("b=c"), "HTTP/2.0", false)
    );
    let fields: Vec<_> = req.headers().collect();
    assert_eq!(fields, [("x-tide", "low"), ("cookie", "a=1; b=2"), ("host", "test")], "8.2.3");
    assert_eq!(req.peer_addr(), client.peer.stream.local_addr().ok());
    res.end("");
}

#[test]
fn fields_that_were_written_for_http1_are_made_fit() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(get(1, "/"));
    let (res, large) = (server.next().1, "é".repeat(20 * KIB));
    res.header("Connection", "close").header("Transfer-Encoding", "chunked").header("TE", "gzip");
    res.header("Keep-Alive", "timeout=5").header("X-Tide", " low ").header("X-Large", &large);
    res.status(201).end("made");
    let reply = client.reply(1);
    let names: Vec<_> = reply.fields.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["date", "x-tide", "x-large"]);
    assert_eq!((reply.status, reply.header("x-large"), reply.text()), (201, Some(&*large), "made"));
    assert_eq!(client.sync().go_aways, []);
}

#[test]
fn a_head_may_have_as_many_fields_as_the_limit_and_no_more() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    let limit = http::HeadLimits::default().max_fields;
    for (id, count, status) in [(1, limit, 200), (3, limit + 1, 431)] {
        let reply = client.send(get_with(id, "/", &vec![("a", "b"); count])).reply(id);
        assert_eq!(reply.status, status);
    }
}

#[test]
fn async_handlers_answer_in_any_order_and_errors_reach_the_hook() {
    let event_loop = TestLoop::new();
    let server = http::create_async_server(|req, res| async move {
        let seconds = req.text().await?.parse()?;
        sleep(secs(seconds)).await;
        res.end(seconds.to_string());
        Ok(())
    });
    server.on_error(|error, _, res| res.status(400).end(error.to_string()));
    let mut client = Client::connect(&event_loop, server.listen("127.0.0.1:0").unwrap());
    for (id, body) in [(1, "2"), (3, "1"), (5, "x")] {
        client.send(post(id, "/", &[])).send(last_data(id, body));
    }
    assert_eq!(client.reply(5).status, 400);
    event_loop.pass(secs(1));
    assert_eq!((client.reply(3).text(), client.sync().stream(1).status), ("1", 0));
    event_loop.pass(secs(1));
    assert_eq!(client.reply(1).text(), "2");
}

#[test]
fn a_body_waits_until_it_is_asked_for_and_trailers_go_both_ways() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(post(1, "/", &[])).send(data(1, "high")).send(data(1, " tide"));
    client.send(headers(1, &block(&[("x-sum", "9")]), true)).sync();
    let (req, res) = server.next();
    assert_eq!(event_loop.wait(req.text()).unwrap(), "high tide");
    assert_eq!(req.trailers().unwrap().get("X-Sum"), Some("9"));
    res.trailer("Grpc-Status", "0").end("seen");
    let reply = client.reply(1);
    assert_eq!(
        (reply.text(), &reply.trailers[..]),
        ("seen", &[("grpc-status".into(), "0".into())][..])
    );

    client.send(get(3, "/"));
    server.next().1.trailer("Grpc-Status", "5").end("");
    assert_eq!(client.reply(3).trailers.len(), 1);
}

#[test]
fn a_large_body_is_piped_or_collected_whole() {
    let (event_loop, body) = (TestLoop::new(), pattern(20 * MIB));
    let mut client = Client::connect(&event_loop, site());
    assert_eq!(client.send(post(1, "/length", &[])).upload(1, &body), body.len());
    assert_eq!(client.send(last_data(1, "")).reply(1).text(), body.len().to_string());
    let (mut sent, _) = (0, client.send(post(3, "/echo", &[])));
    client.until(|client| {
        sent += client.upload(3, &body[sent..]);
        sent == body.len()
    });
    assert!(client.send(last_data(3, "")).reply(3).body == body);
}

#[test]
fn a_body_over_the_limit_gets_413_and_is_then_stopped_without_an_error() {
    let event_loop = TestLoop::new();
    let server = site().set_limits(http::Limits { max_body: 10, ..Default::default() });
    let mut client = Client::connect(&event_loop, server);
    client.send(post(1, "/length", &[("content-length", "11")]));
    client.send(post(3, "/length", &[])).send(data(3, "eleven long"));
    for id in [1, 3] {
        assert_eq!((client.reply(id).status, client.reset_of(id)), (413, NO_ERROR), "8.1");
    }
    assert_eq!(client.send(data(3, "more")).get(5, "/").status, 200);
}

#[test]
fn an_unwanted_body_is_dropped_up_to_a_limit() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    assert_eq!(client.send(post(1, "/", &[])).upload(1, &pattern(MIB)), MIB);
    assert_eq!(client.send(last_data(1, "")).sync().reply(1).reset, None);
    assert!(client.send(post(3, "/", &[])).upload(3, &pattern(8 * MIB)) < 3 * MIB);
    assert_eq!((client.reply(3).status, client.reset_of(3)), (200, NO_ERROR));
}

#[test]
fn continue_is_sent_only_when_the_body_is_asked_for() {
    let (event_loop, expect) = (TestLoop::new(), [("expect", "100-continue")]);
    let mut client = Client::connect(&event_loop, site());
    client.send(post(1, "/length", &expect)).until(|it| it.stream(1).interim == [100]);
    assert_eq!(client.send(last_data(1, "abc")).reply(1).text(), "3");
    let reply = client.send(post(3, "/", &expect)).reply(3);
    assert_eq!((reply.interim.len(), client.reset_of(3)), (0, NO_ERROR));
}

#[test]
fn head_204_and_304_have_no_body() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    for (id, method, status, length) in
        [(1, "HEAD", 200, Some("4")), (3, "GET", 204, None), (5, "GET", 304, None)]
    {
        client.send(headers(id, &request_block(method, "/", &[]), true));
        server.next().1.status(status).end("body");
        let reply = client.reply(id);
        assert_eq!(
            (reply.status, reply.header("content-length"), reply.text()),
            (status, length, "")
        );
    }
}

#[test]
fn a_reset_a_fault_or_a_lost_connection_aborts_the_handler() {
    type Leave = fn(Client<'_>) -> Option<Client<'_>>;
    let ways: [(Leave, ErrorKind); 4] = [
        (
            |mut it| (it.send(reset(1, CANCEL)).streams.clear(), Some(it)).1,
            ErrorKind::ConnectionReset,
        ),
        (|mut it| (it.send(increment(1, 0)).streams.clear(), Some(it)).1, ErrorKind::InvalidData),
        (|mut it| (it.send(data(0, "")).streams.clear(), Some(it)).1, ErrorKind::InvalidData),
        (|it| (it.peer.reset(), None).1, ErrorKind::ConnectionReset),
    ];
    for (leave, kind) in ways {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let (server, mut client) = manual(&event_loop);
        client.send(post(1, "/", &[]));
        let ((req, res), finished) = (server.next(), record.clone());
        res.on_abort(record.note("abort"));
        res.on_finish(move |it| finished.push(it.status));
        let _client = leave(client);
        assert_eq!(event_loop.wait(req.bytes()).unwrap_err().kind(), kind);
        assert_eq!((record.all(), res.write("late")), (vec!["abort".into(), "499".into()], false));
    }
}

#[test]
fn a_reset_cancels_only_its_own_async_handler() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let dropped = record.clone();
    let server = http::create_async_server(move |req, res| {
        let guard = OnDrop(dropped.note(req.path().to_owned()));
        async move {
            let _guard = guard;
            sleep(secs(1)).await;
            res.end("slept");
            Ok(())
        }
    });
    server.set_cancel_on_abort(true).listen("127.0.0.1:0").unwrap();
    let mut client = Client::connect(&event_loop, server);
    client.send(get(1, "/1")).send(get(3, "/3")).sync().send(reset(1, CANCEL)).sync();
    assert_eq!(record.all(), ["/1"]);
    event_loop.pass(secs(1));
    assert_eq!(client.reply(3).text(), "slept");
}

#[test]
fn on_finish_waits_for_the_last_byte_to_pass_the_window() {
    let (event_loop, finished) = (TestLoop::new(), Slot::new());
    let (server, mut client) = manual(&event_loop);
    client.send(settings(&[(INITIAL_WINDOW_SIZE, 2)])).send(get(1, "/"));
    let (res, fill) = (server.next().1, finished.filler());
    res.on_finish(move |it| fill((it.status, it.body_bytes, it.error.is_none())));
    res.end("four");
    client.sync();
    assert!(!finished.is_filled());
    client.send(increment(1, 2)).reply(1);
    assert_eq!(finished.take(), (200, 4, true));
}

#[test]
fn a_panic_or_a_dropped_response_is_a_500_or_a_reset_of_that_stream() {
    let event_loop = TestLoop::with(OnPanic::default());
    let server = serve(|req, res| {
        if req.query() == Some("late") {
            res.write("begun");
        }
        match req.path() {
            "/panic" => panic!("on purpose"),
            "/drop" => drop(res),
            "/short" => res.header("Content-Length", "9").end("x"),
            _ => hello(req, res),
        }
    });
    let mut client = Client::connect(&event_loop, server);
    for (id, path) in [(1, "/panic"), (3, "/drop"), (5, "/short")] {
        assert_eq!(client.get(id, path).status, 500);
    }
    for (id, path) in [(7, "/panic?late"), (9, "/drop?late")] {
        assert_eq!(client.send(get(id, path)).reset_of(id), INTERNAL_ERROR);
        assert!(!client.stream(id).has_ended);
    }
    assert_eq!((client.get(11, "/").status, logged("/drop: the response was dropped")), (200, 2));
}

#[test]
fn a_tunnel_sends_the_client_to_http1() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(headers(1, &block(&[(":method", "CONNECT"), (":authority", "test:443")]), false));
    let (req, res) = server.next();
    assert_eq!(
        (req.target(), res.tunnel().unwrap_err().kind()),
        ("test:443", ErrorKind::Unsupported)
    );
    assert_eq!(client.reset_of(1), HTTP_1_1_REQUIRED);
}

#[test]
fn a_group_speaks_it() {
    let event_loop = TestLoop::new();
    let make = |_| Ok(http::create_server(hello));
    let group = group::listen("127.0.0.1:0", Layout::Workers(2), make).unwrap();
    for _ in 0..4 {
        let mut client = Client::with_window(&event_loop, Some(group.local_addr()), 100);
        assert_eq!(client.get(1, "/").text(), "hello");
    }
    assert_eq!(event_loop.wait(group.close()).unwrap().cut, 0);
}

/// Reads a whole response through a small window.
fn download(
    event_loop: &TestLoop,
    server: http::Server,
    request: Vec<u8>,
) -> super::client::Stream {
    let (mut client, mut opened) =
        (Client::with_window(event_loop, server.local_addr(), 10_000), 0);
    client.send(request).until(|client| {
        let received = client.stream(1).body.len();
        if received > opened {
            client.send(increment(1, (received - std::mem::replace(&mut opened, received)) as u32));
        }
        client.stream(1).has_ended
    });
    client.reply(1)
}

#[test]
#[cfg(feature = "compression")]
fn a_compressed_response_arrives_whole() {
    let (event_loop, mut plain) = (TestLoop::new(), Vec::new());
    let text: String = (0..100_000_u64).map(|number| (number * number).to_string()).collect();
    let same_text = text.clone();
    let server =
        serve(move |_, res| res.compress().header("Content-Type", "text/plain").end(&same_text));
    let reply = download(&event_loop, server, get_with(1, "/", &[("accept-encoding", "gzip")]));
    std::io::copy(&mut flate2::read::GzDecoder::new(&reply.body[..]), &mut plain).unwrap();
    assert!(plain == text.as_bytes() && reply.header("content-encoding") == Some("gzip"));
}

#[test]
fn a_folder_serves_whole_files_and_ranges() {
    let (event_loop, root) = (TestLoop::new(), tempfile::tempdir().unwrap());
    std::fs::write(root.path().join("large"), pattern(3 * MIB)).unwrap();
    let folder = http::Folder::open(root.path()).unwrap();
    let server = serve(move |req, res| folder.serve(&req, &res));
    assert!(download(&event_loop, server, get(1, "/large")).body == pattern(3 * MIB));
    let part = download(&event_loop, server, get_with(1, "/large", &[("range", "bytes=1-3")]));
    assert_eq!((part.status, part.body), (206, vec![1, 2, 3]));
    assert_eq!(download(&event_loop, server, get(1, "/missing")).status, 404);
}

#[test]
#[cfg(feature = "tower")]
fn a_tower_service_streams_both_ways_with_trailers() {
    use std::task::{Context, Poll};

    use http_types::{Request, Response, Version};

    #[derive(Clone)]
    struct Echo;

    impl tower_service::Service<Request<http::RequestBody>> for Echo {
        type Response = Response<http::RequestBody>;
        type Error = std::convert::Infallible;
        type Future = std::future::Ready<Result<Self::Response, Self::Error>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, request: Request<http::RequestBody>) -> Self::Future {
            assert_eq!(request.version(), Version::HTTP_2);
            std::future::ready(Ok(Response::new(request.into_body())))
        }
    }

    let event_loop = TestLoop::new();
    let server = http::create_tower_server(Echo).listen("127.0.0.1:0").unwrap();
    let mut client = Client::connect(&event_loop, server);
    client
        .send(post(1, "/", &[]))
        .send(data(1, "first"))
        .until(|it| it.stream(1).text() == "first");
    let reply = client.send(headers(1, &block(&[("x-sum", "5")]), true)).reply(1);
    assert_eq!(reply.trailers, [("x-sum".into(), "5".into())]);
}
