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
    drop(client);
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

#[test]
fn close_answers_the_clients_in_the_accept_queue() {
    let event_loop = TestLoop::new();
    let server = super::serve(super::hello);
    let mut clients: Vec<_> =
        (0..100).map(|_| Peer::connect(&event_loop, server.local_addr())).collect();
    clients.iter().for_each(|client| assert_eq!(client.try_send(GET.as_bytes()), GET.len()));
    let report = server.close();
    clients.drain(..).for_each(|mut client| assert_eq!(client.reply().text(), "hello"));
    assert_eq!(event_loop.wait(report).cut, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn close_waits_for_a_reply_that_is_still_in_the_kernel() {
    for reads_in_time in [true, false] {
        let event_loop = TestLoop::new();
        let server = Manual::new(&event_loop);
        let (mut client, _req, res) = server.ask(GET);
        res.end(pattern(MIB));
        event_loop.settle();
        let report = server.server.close_within(secs(10));
        (0..5).for_each(|_| event_loop.pass(secs(1)));
        if reads_in_time {
            assert!(client.send(GET).reply().body == pattern(MIB));
            drop(client);
            assert_eq!(event_loop.wait(report).cut, 0);
        } else {
            event_loop.pass(secs(5));
            assert_eq!(event_loop.wait(report).cut, 1);
        }
    }
}

#[test]
fn a_server_lets_go_of_a_socket_that_another_accepts() {
    let event_loop = TestLoop::new();
    let second = tidewheel::net::create_server(|socket| drop(socket.pipe(socket)));
    let first = tidewheel::net::create_server(move |socket| second.accept(socket));
    let mut client = Peer::connect(&event_loop, first.listen("127.0.0.1:0").unwrap().local_addr());
    client.send("a").take(1);
    assert_eq!(event_loop.wait(first.close()).cut, 0);
    assert_eq!(client.send("b").take(1), b"b");
}
