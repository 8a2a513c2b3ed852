//! A stream that passes a time limit is ended alone.

use super::frames::*;
use super::{Client, manual, site};
use crate::support::{KIB, Record, TestLoop, secs};

#[test]
fn a_body_that_stands_still_or_trickles_gets_408_and_a_slow_handler_has_no_limit() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send(post(1, "/length", &[])).send(post(3, "/echo", &[])).send(post(5, "/hold", &[]));
    event_loop.pass(secs(29));
    assert_eq!(client.send(data(1, "x")).sync().stream(1).status, 0);
    event_loop.pass(secs(2));
    assert_eq!((client.reply(1).status, client.sync().stream(3).status), (408, 0));
    event_loop.pass(secs(30));
    assert_eq!(client.reply(3).status, 408);
    event_loop.pass(secs(3600));
    assert_eq!((client.get(7, "/").status, client.stream(5).reset), (200, None));
}

#[test]
fn a_streamed_upload_may_be_slow_as_long_as_it_moves() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send(post(1, "/echo", &[]));
    for _ in 0..5 {
        event_loop.pass(secs(50));
        client.send(data(1, "x"));
    }
    assert_eq!(client.send(last_data(1, "")).reply(1).text(), "xxxxx");
}

#[test]
fn a_shut_or_dribbled_window_ends_its_stream_and_a_slow_one_does_not() {
    let event_loop = TestLoop::new();
    let mut client = Client::with_window(&event_loop, site().local_addr(), 0);
    streams(3).for_each(|id| _ = client.send(get(id, "/bytes?100000")));
    for round in 1..=8 {
        event_loop.pass(secs(11));
        client.send(increment(3, 1)).send(increment(5, 2 * KIB as u32)).sync();
        let expected = (round >= 6).then_some(CANCEL);
        assert_eq!([1, 3, 5].map(|id| client.stream(id).reset), [expected, expected, None]);
    }
    assert_eq!(client.send(increment(5, 1 << 20)).reply(5).body.len(), 100_000);
}

#[test]
fn a_shut_window_of_the_connection_ends_the_streams_that_wait_for_it() {
    let event_loop = TestLoop::new();
    let mut client = Client::silent(&event_loop, site().local_addr());
    client.send(PREFACE).send(settings(&[(INITIAL_WINDOW_SIZE, 1 << 30)]));
    client.send(get(1, "/bytes?100000")).send(get(3, "/")).sync();
    event_loop.pass(secs(59));
    assert_eq!(client.sync().stream(1).reset, None);
    event_loop.pass(secs(2));
    assert_eq!([client.reset_of(1), client.reset_of(3)], [CANCEL; 2]);
}

#[test]
fn a_client_that_reads_nothing_loses_its_connection() {
    let (event_loop, server) = (TestLoop::new(), site());
    let mut client = Client::connect(&event_loop, server);
    client.send(get(1, "/bytes?20000000"));
    (0..15).for_each(|_| event_loop.pass(secs(10)));
    assert_eq!(server.connections(), 0);
}

#[test]
fn an_unfinished_preface_or_head_ends_the_connection() {
    let (event_loop, server) = (TestLoop::new(), site());
    let mut without_settings = Client::silent(&event_loop, server.local_addr());
    without_settings.send(PREFACE);
    let mut inside_a_head = Client::connect(&event_loop, server);
    inside_a_head.send(get(1, "/hold")).send(frame(HEADERS, 0, 3, &[0x82]));
    event_loop.pass(secs(29));
    inside_a_head.send(frame(CONTINUATION, 0, 3, &[0x84]));
    event_loop.pass(secs(2));
    assert_eq!([without_settings.closed().1, inside_a_head.closed().1], [ENHANCE_YOUR_CALM; 2]);
}

#[test]
fn an_idle_connection_is_closed_however_much_it_pings() {
    let (event_loop, server) = (TestLoop::new(), site());
    let mut client = Client::connect(&event_loop, server);
    client.get(1, "/");
    event_loop.pass(secs(74));
    assert_eq!(client.sync().go_aways, []);
    (0..4).for_each(|_| event_loop.pass(secs(1)));
    assert_eq!((client.closed(), server.connections()), ((1, NO_ERROR), 0));
}

#[test]
fn after_the_clients_fin_a_response_goes_on_for_as_long_as_it_moves() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, mut client) = manual(&event_loop);
    client.send(get(1, "/")).send(get(3, "/")).send(post(5, "/", &[]));
    let [moving, still, _cut_off] = [(); 3].map(|()| server.next().1);
    still.on_abort(record.note("abort"));
    client.peer.half_close();
    assert_eq!((client.reply(5).status, record.len()), (400, 1));
    for _ in 0..4 {
        event_loop.pass(secs(40));
        moving.write("x");
    }
    moving.end("");
    assert_eq!((client.reply(1).text(), client.reset_of(3)), ("xxxx", CANCEL));
    assert_eq!(client.closed(), (5, NO_ERROR));
}
