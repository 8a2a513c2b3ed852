//! One stream's windows, time limits and ends, none of which may touch another.

use std::cell::RefCell;
use std::rc::Rc;

use tidewheel::OnPanic;
use tidewheel::http::Client;
use tidewheel::stream::{Endpoint, Event, Events};

use super::frames::*;
use super::{Bed, prior_knowledge};
use crate::client::{direct, text_of, url_of};
use crate::http::{echo, serve};
use crate::support::{KIB, MIB, Record, Slot, TestLoop, pattern, secs};

const WINDOW: usize = 65_535;

#[test]
fn an_unread_body_keeps_its_window_shut_and_holds_up_nothing() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (response, mut peer) = (bed.request("GET", "/").send(""), bed.accept(9));
    peer.expect_request(1, "/").ok(1);
    pattern(WINDOW).chunks(16 * KIB).for_each(|piece| _ = peer.data(1, piece, false));
    let response = event_loop.wait(response).unwrap();
    assert_eq!(peer.expect_silence().granted, 0);
    event_loop.finish();

    let other = bed.get("/other");
    peer.expect_request(3, "/other").answer(3, "ok");
    bed.expect_text(other, "ok");
    let _keeps_it_turning = tidewheel::remote();
    event_loop.pass(secs(600));
    peer.expect_silence().granted = 0;
    let bytes = response.bytes();
    assert_eq!(peer.expect_silence().granted, MIB);
    peer.data(1, "", true);
    assert!(event_loop.wait(bytes).unwrap() == pattern(WINDOW));
}

#[test]
fn an_upload_waits_for_its_window_and_progress_keeps_it_alive() {
    let event_loop = TestLoop::new();
    let (bed, record) = (Bed::new(&event_loop), Record::default());
    let (mut peer, request) = (bed.used_connection(9), bed.request("PUT", "/"));
    let note = record.note("drain");
    request.on_drain(move |_| note());
    assert!(!request.write(pattern(3 * WINDOW)));
    peer.expect(HEADERS, 3);
    let mut body = Vec::new();
    for _ in 0..2 {
        body.extend(peer.take_data(3, WINDOW));
        event_loop.pass(secs(45));
        assert_eq!(record.len(), 0);
        peer.expect_silence().grant(3, WINDOW as u32);
    }
    body.extend(peer.take_data(3, WINDOW));
    assert!(body == pattern(3 * WINDOW) && record.len() == 1);

    let response = request.send("more");
    event_loop.pass(secs(60));
    bed.expect_error(response, "no progress for 60s");
    peer.expect_reset(3, CANCEL);
}

#[test]
fn each_stream_has_its_own_time_limit() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (mut peer, stalled, slow) = (bed.used_connection(9), bed.get("/"), bed.get("/"));
    peer.expect_request(3, "/").expect_request(5, "/").ok(3).ok(5);
    for _ in 0..3 {
        event_loop.pass(secs(25));
        peer.data(5, "a", false);
    }
    bed.expect_error(stalled, "no progress");
    peer.expect_reset(3, CANCEL).data(5, "", true);
    bed.expect_text(slow, "aaa");
}

#[test]
fn cancelling_resets_only_that_stream_and_runs_no_listener_inside_the_call() {
    let event_loop = TestLoop::new();
    let (bed, record) = (Bed::new(&event_loop), Record::default());
    let (mut peer, dropped) = (bed.used_connection(9), bed.request("GET", "/").send(""));
    drop(dropped);
    peer.expect_request(3, "/").expect_reset(3, CANCEL).answer(3, "too late");

    let request = bed.request("GET", "/");
    let response = request.send("");
    peer.expect_request(5, "/").ok(5);
    let (response, note) = (event_loop.wait(response).unwrap(), record.clone());
    response.on_data(|_| {});
    response.on_close(move |error| note.push(error.unwrap()));
    request.cancel();
    request.cancel();
    assert_eq!(record.len(), 0);
    peer.expect_reset(5, CANCEL).expect_silence();
    assert!(record.len() == 1 && record.all()[0].contains("cancelled"));

    let text = bed.get("/");
    peer.expect_request(7, "/").answer(7, "ok");
    bed.expect_text(text, "ok");
    event_loop.finish();
}

#[test]
fn a_body_that_is_dropped_unread_soon_gives_up_its_stream() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (response, mut peer) = (bed.request("GET", "/").send(""), bed.accept(1));
    peer.expect_request(1, "/").ok(1);
    drop(event_loop.wait(response));
    event_loop.finish();
    let _next = bed.get("/next");
    event_loop.pass(secs(1));
    peer.expect_reset(1, CANCEL);
    peer.expect(PING, 0);
    peer.expect_request(3, "/next");
}

#[test]
fn a_cut_body_never_passes_as_whole_however_late_it_is_read() {
    let cuts: [(Option<&str>, Step, &str); 7] = [
        (None, |peer| _ = peer.reset(1, NO_ERROR), "NO_ERROR"),
        (Some("4"), |peer| _ = peer.reset(1, CANCEL), "CANCEL"),
        (None, |peer| _ = peer.go_away(1, NO_ERROR).peer.half_close(), "ended too soon"),
        (Some("9"), |peer| _ = peer.data(1, "", true), "Content-Length"),
        (Some("9"), |peer| _ = peer.head(1, &[("a", "b")], true), "Content-Length"),
        (Some("5"), |peer| _ = peer.data(1, "more", true), "Content-Length"),
        (None, |peer| _ = peer.send(DATA, 0, 0, b"a"), "PROTOCOL_ERROR"),
    ];
    for ((length, cut, cause), is_late) in cuts.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let event_loop = TestLoop::new();
        let _keeps_it_turning = tidewheel::remote();
        let bed = Bed::new(&event_loop);
        let (response, mut peer) = (bed.request("GET", "/").send(""), bed.accept(9));
        let mut fields = vec![(":status", "200")];
        fields.extend(length.map(|length| ("content-length", length)));
        peer.expect_request(1, "/").head(1, &fields, false).data(1, "half", false);
        let response = event_loop.wait(response).unwrap();
        let early = (!is_late).then(|| response.text());
        cut(&mut peer);
        event_loop.settle();
        bed.expect_error(early.unwrap_or_else(|| response.text()), cause);
        bed.expect_error(response.bytes(), cause);
    }
}

#[test]
fn a_whole_response_stands_though_the_rest_of_the_request_is_not_wanted() {
    for (status, resets) in [("200", true), ("413", true), ("413", false)] {
        let event_loop = TestLoop::new();
        let bed = Bed::new(&event_loop);
        let (text, mut peer) = (text_of(bed.request("PUT", "/").send(pattern(MIB))), bed.accept(9));
        peer.expect(HEADERS, 1);
        peer.take_data(1, WINDOW);
        peer.head(1, &[(":status", status)], false).data(1, "enough", true);
        _ = if resets { peer.reset(1, NO_ERROR) } else { peer.expect_reset(1, CANCEL) };
        bed.expect_text(text, "enough");
        event_loop.finish();
    }
}

#[test]
fn an_upload_goes_on_after_an_early_success() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (text, mut peer) = (text_of(bed.request("PUT", "/").send(pattern(MIB))), bed.accept(9));
    peer.expect(HEADERS, 1);
    peer.answer(1, "go on");
    bed.expect_text(text, "go on");
    drop(bed);
    event_loop.settle();
    assert!(event_loop.step(), "the upload keeps the loop alive");
    assert!(peer.grant(1, MIB as u32).body(1) == pattern(MIB));
    event_loop.finish();
}

#[test]
fn a_listener_that_panics_ends_only_its_own_stream() {
    let event_loop = TestLoop::with(OnPanic::Contain);
    let bed = Bed::new(&event_loop);
    let (mut peer, closed) = (bed.used_connection(9), Slot::new());
    let fill = closed.filler();
    bed.request("GET", "/").send("").then(move |response| {
        let response = response.unwrap();
        response.on_data(|_| panic!("on purpose"));
        response.on_close(move |error| fill(error.unwrap().to_string()));
    });
    let other = Slot::of(bed.get("/"));
    peer.expect_request(3, "/").expect_request(5, "/").ok(3).data(3, "a", false).answer(5, "ok");
    while !(other.is_filled() && closed.is_filled()) {
        _ = event_loop.turn(Some(secs(0)));
    }
    assert_eq!((other.take().unwrap(), closed.take()), ("ok".into(), "a listener panicked".into()));
}

#[test]
fn a_response_that_is_dropped_between_two_chunks_is_given_up_in_either_version() {
    for options in [direct(), prior_knowledge()] {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let held = Slot::new();
        let (hold, note) = (held.filler(), record.clone());
        let url = url_of(serve(move |_, res| {
            res.on_abort(note.note("abort"));
            res.flush_headers();
            hold(res);
        }));
        let client = Client::new(options);
        let response = event_loop.wait(client.fetch(url)).unwrap();
        let chunk = tidewheel::spawn(async move { response.next_chunk().await });
        let res = held.take();
        event_loop.settle();
        res.write("a");
        assert_eq!(event_loop.wait(chunk).unwrap().unwrap(), "a");
        res.write(pattern(MIB));
        event_loop.until(|| record.has("abort"));
    }
}

#[test]
fn a_listener_may_end_or_cancel_its_own_request_while_others_wait_for_the_event() {
    for (options, cancels) in
        [direct(), prior_knowledge()].iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let request = Client::new(options.clone()).request("PUT", url_of(serve(echo)));
        let (second, closed) = (record.note("drain"), record.note("close"));
        request.on_drain(move |request| if cancels { request.cancel() } else { request.end("") });
        request.on_drain(move |_| second());
        request.add_listener(Events::CLOSE, Rc::new(RefCell::new(move |_: Event<'_>| closed())));
        request.write(pattern(100 * KIB));
        let _response = request.response();
        event_loop.until(|| record.has("close"));
        assert_eq!(record.all(), ["drain", "close"]);

        let request = Client::new(options.clone()).request("PUT", url_of(serve(echo)));
        request.write("a");
        let response = event_loop.wait(request.response()).unwrap();
        let (canceller, second) = (request.clone(), record.note("data"));
        event_loop.settle();
        response.on_data(move |data| {
            if data == b"b" {
                canceller.cancel()
            }
        });
        response.on_data(move |_| second());
        event_loop.until(|| record.has("data"));
        request.write("b");
        assert!(event_loop.wait(response.closed()).is_err());
        assert_eq!(record.count("data"), 2);
    }
}

#[test]
fn a_writer_that_ignores_back_pressure_fails_before_memory_runs_out() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (_peer, request, piece) = (bed.used_connection(9), bed.request("PUT", "/"), pattern(MIB));
    for _ in 0..66 {
        request.write(&piece);
        event_loop.step();
    }
    bed.expect_error(request.response(), "backlog is over the limit");
}
