use tidewheel::http::{HeadLimits, Limits};

use super::{GET, Manual, client_of, hello, post_head, serve};
use crate::support::{MIB, Peer, Record, Slot, TestLoop, ms, pattern, secs};

#[test]
fn a_head_has_thirty_seconds_however_it_trickles() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    client.get("/");
    event_loop.pass(secs(70));
    client.send("GET / HTTP/1.1\r\nA: ");
    for _ in 0..29 {
        event_loop.pass(secs(1));
        client.send("a").expect_silence();
    }
    event_loop.pass(secs(1));
    assert_eq!(client.reply().status, 408);
    client.expect_close();
}

#[test]
fn a_silent_or_blank_connection_has_thirty_seconds_too() {
    let event_loop = TestLoop::new();
    let (mut silent, mut blank) = (client_of(&event_loop, hello), client_of(&event_loop, hello));
    blank.send("\r\n\r\n");
    event_loop.pass(ms(29_999));
    silent.expect_silence();
    blank.send("\r\n").expect_silence();
    event_loop.pass(ms(1));
    assert_eq!(silent.reply().status, 408);
    assert_eq!(blank.reply().status, 408);
}

#[test]
fn an_idle_connection_is_kept_for_seventy_five_seconds_from_its_last_use() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    for _ in 0..3 {
        client.send(post_head(1, "") + "x\r\n").reply(); // With the blank line that some clients add.
        event_loop.pass(ms(74_999));
        client.expect_silence();
    }
    event_loop.pass(ms(1));
    client.expect_close();
}

#[test]
fn a_request_that_arrives_during_a_stall_is_served() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    for (before, after) in [("", GET), GET.split_at(9)] {
        client.send(before).expect_silence();
        client.send(after);
        event_loop.advance(secs(100));
        assert_eq!(client.reply().status, 200);
    }
}

#[test]
fn a_body_may_be_slow_but_may_not_stand_still() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (mut client, req, res) = Manual::new(&event_loop).ask(post_head(MIB, ""));
    res.on_abort(record.note("abort"));
    event_loop.pass(secs(1000)); // Nobody has asked for it, so the client is not to blame.
    let body = Slot::of(req.bytes());
    for _ in 0..3 {
        client.send(pattern(30_000)).expect_silence();
        event_loop.pass(secs(59));
    }
    client.expect_silence();
    event_loop.pass(secs(1));
    assert_eq!((client.reply().status, record.len()), (408, 1));
    assert_eq!(body.take().unwrap_err().kind(), std::io::ErrorKind::TimedOut);
    client.expect_close();
}

#[test]
fn a_response_that_is_not_read_is_aborted() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let server = Manual::new(&event_loop);
    let (_client, _req, res) = server.ask(GET);
    res.on_abort(record.note("abort"));
    res.end_shared(pattern(32 * MIB));
    event_loop.pass(secs(59));
    assert_eq!(record.len(), 0);
    server.server.unref();
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["abort"]);
}

#[test]
fn bytes_answers_413_for_an_announced_or_a_streamed_excess() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (mut client, req, _res) = server.ask(post_head(32 * MIB + 1, "Expect: 100-continue\r\n"));
    assert!(
        event_loop.wait(req.bytes()).unwrap_err().to_string().contains("limit of 33554432 bytes")
    );
    assert_eq!(client.reply().status, 413);
    client.expect_close();

    let (mut client, req, _res) = server
        .ask("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n");
    assert!(event_loop.wait(req.bytes_up_to(4)).is_err());
    assert_eq!(client.reply().status, 413);
}

#[test]
fn try_bytes_leaves_the_refusal_to_the_handler() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let chunked = "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n";
    for request in [post_head(5, "Expect: 100-continue\r\n"), chunked.to_owned()] {
        let (mut client, req, res) = server.ask(request);
        let error = event_loop.wait(req.try_bytes_up_to(4)).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::FileTooLarge);
        client.expect_silence();
        res.status(422).end("in my own words");
        assert_eq!(client.reply().status, 422);
        client.expect_close();
    }
    let (_client, req, _res) = server.ask(post_head(4, "") + "fits");
    assert_eq!(event_loop.wait(req.try_bytes_up_to(4)).unwrap(), b"fits");
}

#[test]
fn every_limit_can_be_set() {
    let event_loop = TestLoop::new();
    let server = serve(|req, res| req.bytes().then(move |_| res.end("ok"))).set_limits(Limits {
        head: HeadLimits { max_bytes: 4000, max_fields: 300 },
        head_timeout: secs(1),
        keep_alive_timeout: secs(2),
        progress_timeout: secs(3),
        max_body: 1,
        ..Limits::default()
    });
    let with_fields = |count: usize, value: &str| {
        format!("GET / HTTP/1.1\r\nHost: h\r\n{}\r\n", format!("A: {value}\r\n").repeat(count - 1))
    };
    for (request, wait, status) in [
        (with_fields(300, "b"), 0, 200),
        (with_fields(301, "b"), 0, 431),
        (with_fields(2, &"b".repeat(4000)), 0, 431),
        (post_head(2, ""), 0, 413),
        ("GET".into(), 1, 408),
        (post_head(1, ""), 3, 408),
    ] {
        let mut client = Peer::connect(&event_loop, server.local_addr());
        client.send(request);
        event_loop.pass(secs(wait));
        assert_eq!(client.reply().status, status);
        event_loop.pass(secs(2));
        client.expect_close();
    }
}

#[test]
fn a_client_that_leaves_unread_input_behind_is_noticed_too() {
    for request in [post_head(2, "") + "hi", GET.repeat(2)] {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let (client, _req, res) = Manual::new(&event_loop).ask(request);
        res.on_abort(record.note("abort"));
        event_loop.pass(secs(1000));
        drop(client);
        event_loop.pass(secs(59));
        assert_eq!(record.len(), 0);
        event_loop.pass(secs(1));
        assert_eq!(record.all(), ["abort"]);
    }
}

#[test]
fn each_of_many_idle_connections_closes_at_its_own_exact_time() {
    let event_loop = TestLoop::new();
    let address = super::serve(super::hello).local_addr();
    let mut clients = [(); 3].map(|()| {
        let mut client = crate::support::Peer::connect(&event_loop, address);
        client.get("/");
        event_loop.pass(secs(7));
        client
    });
    (0..47).for_each(|_| event_loop.pass(secs(1)));
    for client in &mut clients {
        event_loop.pass(secs(7) - crate::support::ms(1));
        client.expect_silence();
        event_loop.pass(crate::support::ms(1));
        client.expect_close();
    }
}
