//! Each known way to exhaust a server meets a limit, and busy honest clients meet none.

use std::time::Instant;

use super::frames::*;
use super::{Client, manual, site};
use crate::support::allocator::growth_from_now;
use crate::support::{MIB, TestLoop, logged, secs};

/// Sends `start` and then `next` of each odd number from 3, reading nothing, until the server logs that
/// it has closed the connection for `reason`. That must take little time, memory and input.
#[track_caller]
fn is_stopped(reason: &str, start: Vec<u8>, next: impl Fn(u32) -> Vec<u8>) {
    let (event_loop, server, started) = (TestLoop::new(), site(), Instant::now());
    let mut client = Client::connect(&event_loop, server);
    let (growth, before, mut ids) = (growth_from_now(), logged(reason), (3..).step_by(2));
    client.send(start);
    while logged(reason) == before {
        client.send(ids.by_ref().take(20).flat_map(&next).collect::<Vec<_>>());
        event_loop.step();
        assert!(growth() < 4 * MIB, "{} bytes are held", growth());
        assert!(started.elapsed() < secs(20), "it goes on");
    }
    assert_eq!(client.closed().1, ENHANCE_YOUR_CALM);
    assert_eq!(Client::connect(&event_loop, server).get(1, "/").status, 200);
    // The close waits for the kernel's queue, which drains in real time.
    event_loop.until(|| {
        event_loop.pass(secs(1));
        server.connections() == 0
    });
}

#[test]
fn rapid_and_provoked_resets() {
    let reason = "too many streams were reset";
    is_stopped(reason, vec![], |id| [post(id, "/echo", &[]), reset(id, CANCEL)].concat());
    is_stopped(reason, vec![], |id| [post(id, "/echo", &[]), increment(id, 0)].concat());
    is_stopped(reason, vec![], |id| [post(id, "/echo", &[]), increment(id, MAX_WINDOW)].concat());
    is_stopped(reason, vec![], |id| [get(id, "/hold"), data(id, "x")].concat());
    is_stopped(reason, vec![], |id| get(id, "malformed"));
    is_stopped(reason, vec![], |id| get(id, "/hold"));
}

#[test]
fn frames_that_do_nothing() {
    let (reason, open) = ("too many frames did nothing", post(1, "/hold", &[]));
    let priority = frame(PRIORITY, 0, 1, &[0; 5]);
    let acks = [frame(SETTINGS, ACK, 0, &[]), frame(PING, ACK, 0, &[9; 8])];
    let others = [ping(), settings(&[]), data(1, ""), increment(0, 1), priority, go_away(0)];
    for frame in others.into_iter().chain(acks).chain([frame(0xfe, 0, 0, &[]), reset(1, CANCEL)]) {
        is_stopped(reason, open.clone(), |_| frame.clone());
    }
    let reset_by_the_server = [open, increment(1, 0)].concat();
    for frame in [data(1, "x"), last_data(1, ""), get(1, "/")] {
        is_stopped(reason, reset_by_the_server.clone(), |_| frame.clone());
    }
}

#[test]
fn a_window_that_opens_a_byte_at_a_time() {
    let start = [settings(&[(INITIAL_WINDOW_SIZE, 0)]), get(1, "/bytes?1000000")].concat();
    is_stopped("too many frames did nothing", start, |_| increment(1, 1));
}

#[test]
fn a_block_that_never_ends() {
    for fragment in [&[][..], &[0x82; MAX_PAYLOAD]] {
        let next = |_| frame(CONTINUATION, 0, 1, fragment);
        is_stopped("has too many frames", frame(HEADERS, 0, 1, &[0x82]), next);
    }
}

#[test]
fn requests_whose_answers_are_never_read() {
    is_stopped("reads none of our answers", get(1, "/bytes?1500000"), |id| {
        headers(id, &request_block("HEAD", "/", &[]), true)
    });
}

#[test]
fn a_long_name_that_is_copied_from_the_table_again_and_again() {
    let long_name = [vec![0x40], string("n".repeat(4000)), string("")].concat();
    let bomb = [long_name, [0x40 | 62, 0].repeat(6000)].concat();
    is_stopped("unfolds too far", vec![], |id| headers(id, &bomb, true));
}

#[test]
fn a_block_that_unfolds_to_half_a_gigabyte_gets_431() {
    let (event_loop, started) = (TestLoop::new(), Instant::now());
    let mut client = Client::connect(&event_loop, site());
    let growth = growth_from_now();
    for (id, name, length) in [(1, "a", 4000), (3, "cookie", 4000), (5, "cookie", 0), (7, "a", 0)] {
        let field = [vec![0x40], string(name), string("x".repeat(length))].concat();
        let bomb = [request_block("GET", "/", &[]), field, vec![0x80 | 62; 130_000]].concat();
        assert_eq!(client.send(headers(id, &bomb, true)).reply(id).status, 431);
        assert!(growth() < MIB && started.elapsed() < secs(10), "{}", growth());
    }
    assert_eq!(client.get(9, "/").status, 200);
}

#[test]
fn slow_resets_cannot_pile_up_handlers_on_one_connection() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    let mut ids = streams(3000);
    while client.go_aways.is_empty() {
        for _ in 0..30 {
            let id = ids.next().expect("it goes on");
            client.send([get(id, "/"), reset(id, CANCEL)].concat());
        }
        client.sync();
        event_loop.pass(secs(1));
    }
    assert_eq!((client.closed().1, server.waiting()), (NO_ERROR, 1001));
}

#[test]
fn what_useful_frames_have_earned_cannot_be_saved_up_without_limit() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send(post(1, "/hold", &[])).send(data(1, "x").repeat(60_000));
    assert_eq!(client.send(frame(0xfe, 0, 0, &[]).repeat(110_000)).closed().1, ENHANCE_YOUR_CALM);
}

#[test]
fn a_busy_proxy_may_cancel_half_of_its_requests() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    for id in (1..8000).step_by(4) {
        client.send([post(id, "/echo", &[]), reset(id, CANCEL)].concat());
        assert_eq!(client.get(id + 2, "/").status, 200);
    }
}

#[test]
fn a_client_may_answer_every_frame_of_a_download_with_two_increments_and_a_ping() {
    let event_loop = TestLoop::new();
    let (server, mut client) = manual(&event_loop);
    client.send(get(1, "/"));
    let res = server.next().1;
    for _ in 0..100 {
        (0..100).for_each(|_| _ = res.write("event"));
        client.sync();
    }
    for _ in 0..100 {
        client.send([increment(0, 5), increment(1, 5), ping()].concat().repeat(100)).sync();
    }
    res.end("");
    assert_eq!(client.reply(1).body.len(), 50_000);
}

#[test]
fn a_quiet_stream_may_be_kept_alive_with_pings_for_ever() {
    let event_loop = TestLoop::new();
    let mut client = Client::connect(&event_loop, site());
    client.send(get(1, "/hold"));
    for _ in 0..100 {
        client.send(ping().repeat(50)).sync();
        event_loop.pass(secs(1));
    }
    assert_eq!(client.get(3, "/").status, 200);
}
