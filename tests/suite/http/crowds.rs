//! Clients that are slow, many or gone, on default settings but for a smaller budget or cap.

use tidewheel::{inspect, stream};

use super::{GET, Manual, client_of, hello, post_head, serve};
use crate::support::{KIB, MIB, Peer, Record, Slot, TestLoop, pattern, secs};

#[test]
fn unfinished_uploads_stay_within_the_budget_while_small_requests_are_served() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(16 * MIB);
    let server = serve(async_length);
    let connect = || Peer::connect(&event_loop, server.local_addr());
    let mut crowd: Vec<_> = (0..20).map(|_| connect()).collect();
    crowd.iter_mut().for_each(|client| _ = client.send(post_head(4 * MIB, "")));
    let (block, mut sent) = (pattern(64 * KIB), [0; 20]);
    for _ in 0..200 {
        for (client, sent) in crowd.iter().zip(&mut sent).filter(|(_, sent)| **sent < 3 * MIB) {
            *sent += client.try_send(&block);
        }
        event_loop.step();
        assert!(inspect::memory().bodies <= 16 * MIB + 3 * MIB);
    }
    assert!(inspect::memory().waiting > 0);
    assert_eq!(connect().send(post_head(2, "") + "hi").reply().text(), "2");

    event_loop.until(|| {
        event_loop.pass(secs(10));
        inspect::memory().bodies == 0
    });
    let statuses: Vec<_> = crowd.iter_mut().map(|client| client.reply().status).collect();
    assert!(statuses.contains(&503), "{statuses:?}");
    assert!(statuses.iter().all(|status| [408, 503].contains(status)), "{statuses:?}");
}

fn async_length(req: tidewheel::http::Request, res: tidewheel::http::Response) {
    req.bytes().then(move |body| _ = body.map(|body| res.end(body.len().to_string())));
}

#[test]
fn an_upload_that_had_to_wait_for_room_arrives_whole() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(4 * MIB);
    let server = serve(async_length);
    let [mut first, mut second] = [(); 2].map(|()| Peer::connect(&event_loop, server.local_addr()));
    first.send(post_head(3 * MIB + 1, "")).send(pattern(3 * MIB));
    event_loop.until(|| inspect::memory().bodies >= 3 * MIB);
    second.send(post_head(MIB, "")).send(pattern(MIB));
    event_loop.until(|| inspect::memory().waiting == 1);
    assert_eq!(first.send("x").reply().text(), (3 * MIB + 1).to_string());
    assert_eq!(second.reply().text(), MIB.to_string());
}

#[test]
fn unread_replies_stay_within_the_budget() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    stream::set_memory_budget(40 * MIB);
    let (server, reply) = (Manual::new(&event_loop), pattern(16 * MIB));
    let mut crowd = Vec::new();
    for _ in 0..10 {
        let (client, _req, res) = server.ask(GET);
        res.end(&reply);
        event_loop.settle();
        assert!(inspect::memory().backlogs <= 40 * MIB);
        crowd.push(client);
    }
    assert!(inspect::memory().backlogs > 16 * MIB);
    let (mut small, _req, res) = server.ask(GET);
    res.on_abort(record.note("abort"));
    res.end("small");
    assert_eq!((small.reply().text(), record.len()), ("small", 0));
}

#[test]
fn a_client_that_reads_outlasts_those_that_have_stalled() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(40 * MIB);
    let server = Manual::new(&event_loop);
    let ask_for = |length| {
        let (client, _req, res) = server.ask(GET);
        res.end_shared(pattern(length));
        event_loop.pass(secs(1));
        client
    };
    let _stalled = [ask_for(16 * MIB), ask_for(16 * MIB)];
    assert!(ask_for(20 * MIB).reply().body == pattern(20 * MIB));
}

#[test]
fn one_reply_may_be_larger_than_the_budget() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(MIB);
    let mut client = client_of(&event_loop, |_, res| res.end(pattern(32 * MIB)));
    assert!(client.get("/").body == pattern(32 * MIB));
}

#[test]
fn a_trickled_body_gets_408_whether_it_is_collected_or_discarded() {
    for is_collected in [true, false] {
        let event_loop = TestLoop::new();
        let (mut client, req, res) = Manual::new(&event_loop).ask(post_head(1000, ""));
        let body = is_collected.then(|| Slot::of(req.bytes()));
        if !is_collected {
            res.end("");
            client.reply();
        }
        for _ in 0..2 {
            event_loop.pass(secs(14));
            client.send("x").expect_silence();
        }
        event_loop.pass(secs(3));
        if let Some(body) = body {
            assert_eq!(client.reply().status, 408);
            assert_eq!(body.take().unwrap_err().kind(), std::io::ErrorKind::TimedOut);
        }
        client.expect_close();
    }
}

#[test]
fn at_the_cap_an_idle_connection_yields_to_a_newcomer() {
    let event_loop = TestLoop::new();
    let server = serve(hello).set_max_connections(2);
    let connect = || Peer::connect(&event_loop, server.local_addr());
    let (mut oldest, mut newer) = (connect(), connect());
    oldest.get("/");
    event_loop.pass(secs(1));
    newer.get("/");
    assert_eq!(connect().get("/").text(), "hello");
    oldest.expect_close();
    assert_eq!(newer.get("/").text(), "hello");
}

#[test]
fn a_handler_whose_client_has_left_counts_against_the_cap() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    server.server.set_max_connections(1);
    let (client, req, res) = server.ask(GET);
    client.reset();
    let mut next = server.connect();
    next.send(GET).expect_silence();
    assert_eq!(server.waiting(), 0);
    drop((req, res));
    server.next().1.end("now");
    assert_eq!(next.reply().text(), "now");
}

#[test]
fn a_long_poll_hears_of_its_clients_end_and_may_still_answer() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
    res.on_abort(record.note("abort"));
    client.half_close();
    event_loop.until(|| record.has("abort"));
    res.end("late");
    assert_eq!((client.reply().text(), record.len()), ("late", 1));
}

#[test]
fn a_refusal_reaches_a_client_whose_upload_was_paused() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |req, res| {
        let request = req.clone();
        req.on_data(move |_| {
            request.pause();
            res.status(400).end("no");
        });
    });
    client.send(post_head(40 * MIB, "")).send(pattern(40 * MIB));
    assert_eq!(client.reply().status, 400);
}

#[test]
fn a_request_behind_one_that_destroyed_the_socket_is_not_handled() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let note = record.note("handled");
    let mut client = client_of(&event_loop, move |req, res| {
        note();
        res.end("");
        req.socket().destroy();
    });
    client.send(GET.repeat(2)).rest();
    assert_eq!(record.len(), 1);
}

#[test]
fn a_reply_that_is_half_read_counts_for_all_the_memory_that_it_holds() {
    let event_loop = TestLoop::new();
    let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
    res.end_shared(pattern(32 * MIB));
    client.take(12 * MIB);
    assert!(inspect::memory().backlogs >= 32 * MIB);
}

#[test]
#[cfg(feature = "self-signed")]
fn the_cap_holds_under_tls() {
    use tidewheel::{net, tls};

    let event_loop = TestLoop::new();
    let (identity, certificate) = tls::Identity::self_signed(&["127.0.0.1"]).unwrap();
    let trust = tls::ClientConfig::trusting(certificate).unwrap();
    let server = net::create_server(|socket| _ = socket.write("hi"))
        .set_max_connections(2)
        .listen_tls("127.0.0.1:0", &tls::ServerConfig::new(identity))
        .unwrap();
    let connect = || tls::connect(server.local_addr().unwrap(), &trust);
    let served = connect();
    event_loop.wait(served.next_chunk()).unwrap();
    // A client that has not begun its handshake takes a place too.
    let silent = Peer::connect(&event_loop, server.local_addr());
    let greetings = [connect(), connect()].map(|client| Slot::of(client.next_chunk()));
    let greeted = || greetings.iter().filter(|it| it.is_filled()).count();
    event_loop.pass(secs(1));
    assert_eq!(greeted(), 0);
    drop(silent);
    event_loop.until(|| greeted() > 0);
    event_loop.pass(secs(1));
    assert_eq!(greeted(), 1);
    served.destroy();
    event_loop.until(|| greeted() == 2);
    assert!(greetings.iter().all(|it| it.take().unwrap().unwrap() == "hi"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_close_waits_for_a_reply_in_the_kernel_though_its_reader_sends_more() {
    let event_loop = TestLoop::new();
    let server = serve(|_, res| res.end(pattern(2 * MIB)));
    let mut client = Peer::connect(&event_loop, server.local_addr());
    client.send(GET);
    event_loop.settle();
    let report = server.close();
    (0..5).for_each(|_| event_loop.pass(secs(1)));
    assert!(client.send(GET).reply().body == pattern(2 * MIB));
    drop(client);
    assert_eq!(event_loop.wait(report).cut, 0);
}
