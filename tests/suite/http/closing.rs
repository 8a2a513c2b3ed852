use super::{GET, Manual};
use crate::support::{MIB, Peer, Record, Slot, TestLoop, pattern, secs};

#[test]
fn close_answers_the_busy_and_closes_the_idle_and_the_silent() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (mut silent, (mut idle, _, answered), (mut busy, _, pending)) =
        (server.connect(), server.ask(GET), server.ask(GET));
    answered.end("");
    idle.reply();
    let report = Slot::of(server.server.close());
    idle.expect_close();
    silent.expect_close();
    event_loop.pass(secs(10));
    pending.end("finished");
    let reply = busy.reply();
    assert_eq!((reply.text(), reply.header("connection")), ("finished", Some("close")));
    busy.expect_close();
    event_loop.pass(secs(1)); // The client never hangs up.
    assert_eq!(report.take().cut, 0);
    event_loop.finish();
}

#[test]
fn close_delivers_every_byte_to_a_slow_reader() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (mut client, _req, res) = server.ask(GET);
    res.end(pattern(32 * MIB));
    let report = server.server.close();
    event_loop.pass(secs(5));
    assert!(client.reply().body == pattern(32 * MIB));
    client.expect_close();
    assert_eq!(event_loop.wait(report).cut, 0);
}

#[test]
fn close_serves_a_request_that_has_arrived_but_is_unread() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let mut client = server.connect();
    client.expect_silence();
    client.send(GET);
    server.server.close();
    server.next().1.end("just in time");
    assert_eq!(client.reply().header("connection"), Some("close"));
}

#[test]
fn close_cuts_and_counts_what_is_left_at_the_deadline() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let server = Manual::new(&event_loop);
    let (mut trickling, (mut stuck, _req, res)) = (server.connect(), server.ask(GET));
    trickling.send("GET /").expect_silence();
    res.on_abort(record.note("abort"));
    let report = Slot::of(server.server.close_within(secs(5)));
    event_loop.pass(secs(5));
    assert_eq!((report.take().cut, record.len()), (2, 1));
    stuck.expect_close();
    event_loop.finish();
}

#[test]
fn idle_or_all_connections_can_be_closed_while_the_server_goes_on() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (mut idle, (mut busy, _req, res)) = (server.connect(), server.ask(GET));
    server.server.close_idle_connections();
    idle.expect_close();
    busy.expect_silence();
    server.server.close_all_connections();
    busy.expect_close();
    event_loop.until(|| res.is_finished());
    let (mut newcomer, _req, res) = server.ask(GET);
    res.end("");
    assert_eq!(newcomer.reply().header("connection"), None);
}

#[test]
fn a_client_that_asks_to_close_is_waited_for_only_if_a_reset_could_cost_it_bytes() {
    let event_loop = TestLoop::new();
    let server = super::serve(|req, res| res.end(pattern(req.path()[1..].parse().unwrap())));
    let mut client = Peer::connect(&event_loop, server.local_addr());
    assert_eq!(client.send("GET /100 HTTP/1.0\r\n\r\n").reply().body.len(), 100);
    event_loop.until(|| server.connections() == 0);

    let mut client = Peer::connect(&event_loop, server.local_addr());
    client.send("GET /1000000 HTTP/1.0\r\n\r\n");
    event_loop.settle();
    assert!(client.send("\r\n").reply().body == pattern(1_000_000));
}
