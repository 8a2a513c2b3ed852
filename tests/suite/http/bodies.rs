use super::{GET, Manual, client_of, echo, hello, post_head};
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Record, Slot, TestLoop, pattern};

const CHUNKED: &str = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn a_body_waits_until_it_is_asked_for() {
    let event_loop = TestLoop::new();
    let (_client, req, _res) =
        Manual::new(&event_loop).ask(format!("{CHUNKED}2\r\nhi\r\n0\r\nSum: 7\r\n\r\n"));
    event_loop.settle();
    assert_eq!(event_loop.wait(req.bytes()).unwrap(), b"hi");
    assert_eq!(req.trailers().unwrap().get("sum"), Some("7"));
    assert!(event_loop.wait(req.bytes()).unwrap_err().to_string().contains("gone"));
}

#[test]
fn a_paused_body_delivers_nothing_until_resumed() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (_client, req, _res) =
        Manual::new(&event_loop).ask(format!("{CHUNKED}1\r\na\r\n1\r\nb\r\n0\r\n\r\n"));
    let (seen, handle) = (record.clone(), req.clone());
    req.on_text(move |text| {
        seen.push(text);
        handle.pause();
    });
    req.on_end(record.note("end"));
    for expected in [&["a"][..], &["a", "b"], &["a", "b", "end"]] {
        event_loop.settle();
        assert_eq!(record.all(), expected);
        req.resume();
    }
}

#[test]
fn a_body_that_was_asked_for_is_delivered_after_the_response_has_ended() {
    let event_loop = TestLoop::new();
    let (mut client, req, res) = Manual::new(&event_loop).ask(post_head(2 * MIB, ""));
    let body = req.bytes();
    res.status(202).end("");
    assert_eq!(client.reply().header("connection"), None);
    client.send(pattern(2 * MIB));
    assert!(event_loop.wait(body).unwrap() == pattern(2 * MIB));
}

#[test]
fn an_echo_streams_and_pushes_back() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, echo);
    client.send(post_head(1 << 40, "") + "a").head();
    assert_eq!(client.chunk().unwrap(), b"a");
    let (block, growth) = (pattern(251 * KIB), growth_from_now());
    let sent = client.flood(&block);
    assert!(growth() < MIB, "{} bytes are held", growth());
    let mut echoed = Vec::new();
    while echoed.len() < sent {
        echoed.extend(client.chunk().unwrap());
    }
    assert!(echoed == pattern(sent));
}

#[test]
fn continue_is_sent_when_the_body_is_asked_for_or_a_stream_begins() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    for streams_first in [false, true] {
        let (mut client, req, res) = server.ask(post_head(2, "Expect: 100-continue\r\n"));
        client.expect_silence();
        if streams_first {
            res.flush_headers();
        }
        req.pipe(&res);
        assert_eq!(client.head().status, 100);
        let reply = client.send("hi").reply();
        assert_eq!((reply.text(), reply.header("connection")), ("hi", None));
    }
}

#[test]
fn an_unwanted_body_that_is_large_or_unsent_ends_the_connection() {
    let event_loop = TestLoop::new();
    for head in [post_head(2, "Expect: 100-continue\r\n"), post_head(MIB + 1, "")] {
        let mut client = client_of(&event_loop, hello);
        let reply = client.send(head).reply();
        assert_eq!((reply.status, reply.header("connection")), (200, Some("close")));
        client.expect_close();
    }
    let mut client = client_of(&event_loop, hello);
    assert_eq!(client.send(post_head(MIB, "")).send(pattern(MIB)).reply().status, 200);
    assert_eq!(
        client.send(format!("{CHUNKED}200000\r\n")).send(pattern(2 * MIB)).reply().status,
        200
    );
    client.expect_close();
}

#[test]
fn a_refusal_during_a_large_upload_is_read() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| res.status(413).end("too large"));
    assert_eq!(
        client.send(post_head(10_000_000, "")).send(pattern(10_000_000)).reply().status,
        413
    );
}

#[test]
fn a_cut_off_body_is_an_error_and_has_no_end() {
    for reset in [true, false] {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let (mut client, req, res) = Manual::new(&event_loop).ask(post_head(10, "") + "half");
        req.on_end(record.note("end"));
        res.on_abort(record.note("abort"));
        let body = Slot::of(req.bytes());
        if reset {
            client.reset()
        } else {
            assert_eq!(client.half_close().reply().status, 400)
        }
        event_loop.until(|| body.is_filled() && record.len() > 0);
        assert!(body.take().is_err());
        assert_eq!(record.all(), ["abort"]);
    }
}

#[test]
fn pipelining_without_reading_cannot_grow_memory() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| res.end([0; KIB]));
    let (block, growth) = (GET.repeat(1000), growth_from_now());
    client.flood(block.as_bytes());
    assert!(growth() < MIB, "{} bytes are held", growth());
    (0..20_000).for_each(|_| assert_eq!(client.reply().body.len(), KIB));
}

#[test]
fn aborted_proxied_downloads_close_their_upstreams() {
    let event_loop = TestLoop::new();
    let upstream = tidewheel::net::create_server(|socket| _ = socket.write("a beginning"))
        .listen("127.0.0.1:0")
        .unwrap();
    let proxy = super::serve(move |_, res| {
        _ = tidewheel::net::connect(upstream.local_addr().unwrap()).pipe(res)
    });
    for _ in 0..100 {
        let mut client = crate::support::Peer::connect(&event_loop, proxy.local_addr());
        client.send(GET).head();
        client.reset();
    }
    upstream.unref();
    proxy.unref();
    event_loop.finish();
    assert_eq!((upstream.connections(), proxy.connections()), (0, 0));
}

#[test]
fn answering_while_the_body_is_paused_promises_no_keep_alive() {
    let event_loop = TestLoop::new();
    let (mut client, req, res) = Manual::new(&event_loop).ask(post_head(2, ""));
    req.on_data(|_| {});
    req.pause();
    res.status(504).end("");
    assert_eq!(client.reply().header("connection"), Some("close"));
}

#[test]
fn ticks_run_between_body_listeners_that_were_added_late() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (_client, req, _res) = Manual::new(&event_loop).ask(GET);
    let tick = record.note("tick");
    req.on_end(|| tidewheel::next_tick(tick));
    req.on_end(record.note("second"));
    event_loop.settle();
    assert_eq!(record.all(), ["tick", "second"]);
}
