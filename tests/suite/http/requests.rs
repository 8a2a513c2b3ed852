use tidewheel::{http, next_tick, sleep};

use super::{GET, Manual, hello, serve};
use crate::support::{Peer, Record, TestLoop, ms};

#[test]
fn a_request_shows_its_head() {
    let event_loop = TestLoop::new();
    let wire = b"PATCH /a%20b?q=high+tide&e=%F0%9F%8C%8A&flag&q=2 HTTP/1.1\r\nHost: h\r\nX-A:  1 \r\nx-a: caf\xe9\r\n\r\n";
    let (client, req, _res) = Manual::new(&event_loop).ask(wire);
    assert_eq!((req.method(), req.path(), req.version()), ("PATCH", "/a%20b", "HTTP/1.1"));
    assert_eq!(req.target(), format!("{}?{}", req.path(), req.query().unwrap()));
    assert_eq!(
        ["q", "e", "flag", "none"].map(|name| req.query_param(name)),
        [Some("high tide".into()), Some("🌊".into()), Some("".into()), None]
    );
    assert_eq!(req.query_params().count(), 4);
    assert_eq!((req.header("x-A"), req.header("absent")), (Some("1"), None));
    assert_eq!(
        req.headers().collect::<Vec<_>>(),
        [("Host", "h"), ("X-A", "1"), ("x-a", "caf\u{fffd}")]
    );
    assert_eq!(req.fields().iter_raw().last().unwrap().1, b"caf\xe9");
    assert_eq!(req.peer_addr(), client.stream.local_addr().ok());
}

#[test]
fn the_path_of_every_form_of_target() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    for (target, path, query) in [
        ("http://h/a/b?c", "/a/b", Some("c")),
        ("http://h?x=/y", "/", Some("x=/y")),
        ("/go/http://h/x", "/go/http://h/x", None),
        ("*", "*", None),
    ] {
        let (_client, req, _res) =
            server.ask(format!("OPTIONS {target} HTTP/1.1\r\nHost: h\r\n\r\n"));
        assert_eq!((req.path(), req.query()), (path, query));
    }
}

#[test]
fn a_kept_request_is_not_overwritten_by_the_next() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (mut client, first, first_res) =
        server.ask("GET /1 HTTP/1.1\r\nHost: h\r\n\r\nGET /2 HTTP/1.1\r\nHost: h\r\n\r\n");
    event_loop.settle();
    assert_eq!(server.waiting(), 0, "one request at a time");
    first_res.end("one");
    let (second, second_res) = server.next();
    first_res.end("stale");
    second_res.end("two");
    assert_eq!((first.path(), second.path()), ("/1", "/2"));
    assert_eq!((client.reply().text(), client.reply().text()), ("one", "two"));
}

#[test]
fn events_and_ticks_come_in_order_for_pipelined_requests() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (in_handler, connection, request) =
        (record.clone(), record.note("connection"), record.note("request"));
    let server = serve(move |req, res| {
        next_tick(in_handler.note("tick"));
        in_handler.push("handler");
        hello(req, res);
    });
    server.on_connection(move |_| connection());
    server.on_request(move |_, res| {
        request();
        res.header("X-Seen", "yes");
    });
    let mut client = Peer::connect(&event_loop, server.local_addr());
    assert_eq!(client.send(GET.repeat(2)).reply().header("x-seen"), Some("yes"));
    client.reply();
    assert_eq!(
        record.all(),
        ["connection", "request", "handler", "tick", "request", "handler", "tick"]
    );
}

#[test]
fn a_late_answer_reaches_a_client_that_has_finished_sending() {
    let event_loop = TestLoop::new();
    let server = http::create_async_server(|req, res| async move {
        sleep(ms(50)).await;
        res.end(req.bytes().await?);
        Ok(())
    });
    let mut client = Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
    client.send(super::post_head(4, "") + "body").half_close().expect_silence();
    event_loop.pass(ms(50));
    assert_eq!(client.reply().text(), "body");
    client.expect_close();
}

#[test]
fn a_pipelining_client_gets_only_a_share_of_each_turn() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let served = record.note("served");
    let mut client = super::client_of(&event_loop, move |req, res| {
        served();
        std::thread::sleep(ms(1)); // A slow handler: shares are measured in real time.
        hello(req, res);
    });
    client.send(GET.repeat(100));
    event_loop.until(|| record.len() > 0);
    assert!(record.len() <= 4, "{} requests in one turn", record.len());
    (0..100).for_each(|_| assert_eq!(client.reply().status, 200));
}
