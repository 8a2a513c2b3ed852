//! Random frames and random handlers against the whole server. Whatever happens, nothing panics, all
//! that is sent obeys the protocol, no body is wrong, every exchange finishes and no memory is left.

use std::cell::RefCell;
use std::rc::Rc;

use proptest::prelude::*;
use tidewheel::http::{Request, Response};
use tidewheel::inspect;

use super::Client;
use super::frames::*;
use crate::http::serve;
use crate::support::{Record, TestLoop, pattern, secs, seeded};

/// What to do, to which of the latest streams, and how much.
type Step = (u8, u32, usize);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let amount = prop_oneof![0..4_usize, 0..300_usize, 0..=MAX_PAYLOAD];
    prop::collection::vec((0..40_u8, 0..3_u32, amount), 1..120)
}

fn act_as_handler((req, res): &(Request, Response), action: u8, amount: usize) {
    match action {
        0 => _ = res.write(pattern(amount * 9)),
        1 => res.end_shared(pattern(amount * 9)),
        2 => res.trailer("a", "b").end(""),
        3 => res.destroy(),
        4 => req.pause(),
        5 => req.resume(),
        _ => req.on_data(|_| {}),
    }
}

fn run(steps: Vec<Step>, window: u32) {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let held = Rc::new(RefCell::new(Vec::new()));
    let (to_hold, seen, mut routes) = (Rc::clone(&held), record.clone(), super::routes());
    let server = serve(move |req, res| {
        seen.push("begun");
        let note = seen.note("finished");
        res.on_finish(move |_| note());
        if req.path() == "/manual" {
            to_hold.borrow_mut().push((req, res))
        } else {
            routes(req, res)
        }
    });
    let mut client = Client::with_window(&event_loop, server.local_addr(), window);
    let (mut last, mut wire, mut echoes) = (1, get(1, "/"), std::collections::BTreeMap::new());
    for (action, back, amount) in steps {
        let id = last - (2 * back).min(last - 1);
        last += if action < 7 { 2 } else { 0 };
        match action {
            0..=2 => {
                wire.extend(post(last, "/echo", &[]));
                echoes.insert(last, (Vec::new(), false));
            }
            3 => wire.extend(post(last, ["/manual", "/length", "/"][amount % 3], &[])),
            4 => wire.extend(post(last, "/manual", &[("expect", "100-continue")])),
            5 => wire.extend(get(last, &format!("/bytes?{}", amount * 20))),
            6 => wire.extend(headers(
                last,
                &request_block(["GET", "HEAD"][amount % 2], "/manual", &[]),
                true,
            )),
            7..=15 => {
                let ends = action >= 13;
                wire.extend(frame(DATA, ends.into(), id, &pattern(amount)));
                if let Some((body, has_ended @ false)) = echoes.get_mut(&id) {
                    body.extend(pattern(amount));
                    *has_ended = ends;
                }
            }
            16..=20 => wire.extend(increment(id, amount as u32)),
            21 => wire.extend(reset(id, CANCEL)),
            22 => wire.extend(settings(&[(INITIAL_WINDOW_SIZE, amount as u32)])),
            23 => wire.extend(settings(&[(HEADER_TABLE_SIZE, amount as u32)])),
            24 if amount % 4 == 1 && !echoes.contains_key(&id) => {
                wire.extend(frame(
                    (amount / 4 % 11) as u8,
                    (amount / 44) as u8,
                    id,
                    &pattern(amount % 9),
                ));
            }
            25 if amount == 3 => _ = server.close(),
            26 => event_loop.pass(secs(amount as u64 % 40)),
            27..=33 => {
                if let Some(exchange) = held.borrow().iter().rev().nth(back as usize) {
                    act_as_handler(exchange, action - 27, amount);
                }
            }
            _ => {
                // An error means that the server has closed, which the next read shows.
                let count = std::io::Write::write(&mut client.peer.stream, &wire).unwrap_or(0);
                wire.drain(..count);
                event_loop.step();
                client.poll();
            }
        }
    }
    for _ in 0..20 {
        event_loop.step();
        client.poll();
    }
    for (id, (sent, _)) in echoes {
        let stream = client.stream(id);
        if stream.status == 200 {
            assert!(sent.starts_with(&stream.body) && (!stream.has_ended || sent == stream.body));
        }
        assert!(stream.reset != Some(NO_ERROR) || stream.has_ended, "stream {id} was cut short");
    }
    client.peer.reset();
    server.close();
    event_loop.until(|| server.connections() == 0);
    event_loop.settle();
    assert_eq!((record.count("finished"), inspect::memory().backlogs), (record.count("begun"), 0));
    held.take();
    event_loop.finish();
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_server_survives_anything(steps in steps(), window in prop_oneof![Just(0), 0..100_000_u32]) {
        run(steps, window);
    }
}
