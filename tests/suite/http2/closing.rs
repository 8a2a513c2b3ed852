//! Closing, from either side (RFC 9113, 6.8).

use super::frames::*;
use super::{Client, manual, site};
use crate::support::{Peer, Record, Slot, TestLoop, pattern, secs};

#[test]
fn close_answers_every_request_that_was_on_its_way_and_refuses_later_ones() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(get(1, "/"));
    let (first, closed) = (server.next().1, server.server.close());
    client.until(|it| !it.pings.is_empty());
    assert_eq!(client.go_aways, [(MAX_WINDOW, NO_ERROR)]);
    let echo = frame(PING, ACK, 0, &client.pings[0]);
    client.send(post(3, "/", &[])).send(echo).send(get(5, "/"));
    assert_eq!((client.reset_of(5), client.go_aways[1]), (REFUSED_STREAM, (3, NO_ERROR)));
    let (req, res) = server.next();
    req.pipe(res);
    first.end(pattern(5_000_000));
    assert_eq!(client.send(last_data(3, "late")).reply(3).text(), "late");
    assert_eq!((client.closed(), server.waiting()), ((3, NO_ERROR), 0));
    assert!(client.reply(1).body == pattern(5_000_000));
    drop(client);
    assert_eq!(event_loop.wait(closed).cut, 0);
    event_loop.finish();
}

#[test]
fn a_silent_idle_client_delays_a_close_by_two_seconds() {
    let (event_loop, server) = (TestLoop::new(), site());
    let mut client = Client::connect(&event_loop, server);
    let closed = Slot::of(server.close());
    (0..2).for_each(|_| event_loop.pass(secs(1)));
    assert_eq!(client.closed(), (0, NO_ERROR));
    event_loop.pass(secs(1));
    assert_eq!(closed.take().cut, 0);
}

#[test]
fn at_the_deadline_a_connection_is_cut_and_all_its_handlers_hear_of_it() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, mut client) = manual(&event_loop);
    client.send(get(1, "/")).send(get(3, "/"));
    let responses = [server.next().1, server.next().1];
    responses.iter().for_each(|res| res.on_abort(record.note("abort")));
    let closed = Slot::of(server.server.close_within(secs(5)));
    event_loop.pass(secs(5));
    assert_eq!((closed.take().cut, record.len()), (1, 2));
}

#[test]
fn a_clients_goaway_lets_its_streams_finish_whatever_its_code() {
    for code in [NO_ERROR, 0xff] {
        let event_loop = TestLoop::new();
        let (server, mut client) = manual(&event_loop);
        client.send(get(1, "/")).send(go_away(code)).sync();
        server.next().1.end("last");
        assert_eq!((client.reply(1).text(), client.closed()), ("last", (1, NO_ERROR)), "6.8, 7");
    }
}

#[test]
fn closing_idle_connections_spares_a_busy_one() {
    let (event_loop, server) = (TestLoop::new(), site());
    let [mut idle, mut busy] = [(); 2].map(|()| Client::connect(&event_loop, server));
    busy.send(get(1, "/hold")).sync();
    server.close_idle_connections();
    event_loop.pass(secs(1));
    assert_eq!((idle.closed(), busy.sync().go_aways.len()), ((0, NO_ERROR), 0));
}

#[test]
fn at_the_cap_an_idle_connection_makes_way_at_once_and_a_busy_one_does_not() {
    let event_loop = TestLoop::new();
    let server = site().set_max_connections(2);
    let [mut busy, mut idle] = [(); 2].map(|()| Client::connect(&event_loop, server));
    busy.send(get(1, "/hold")).sync();
    idle.get(1, "/");
    idle.sync();
    event_loop.pass(secs(2));
    assert_eq!(Peer::connect(&event_loop, server.local_addr()).get("/").status, 200);
    assert_eq!((idle.closed(), busy.sync().go_aways.len()), ((1, NO_ERROR), 0));
}
