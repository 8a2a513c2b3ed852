//! What is sent again, and what is not.

use super::Bed;
use super::frames::*;
use crate::client::{OK, text_of};
use crate::support::{KIB, TestLoop, pattern};

#[test]
fn goaway_moves_what_was_not_processed_and_lets_the_rest_finish() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let [a, b, c] = ["/a", "/b", "/c"].map(|path| bed.post(path));
    let mut old = bed.accept(2);
    old.expect_request(1, "/a").expect_request(3, "/b").go_away(1, NO_ERROR);
    let mut new = bed.accept(2);
    new.expect_request(1, "/b").expect_request(3, "/c").answer(1, "b").answer(3, "c");
    old.answer(1, "a").expect_goodbye();
    [(a, "a"), (b, "b"), (c, "c")].into_iter().for_each(|it| bed.expect_text(it.0, it.1));
}

#[test]
fn a_server_that_takes_one_request_on_each_connection_gets_them_all() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let texts: Vec<_> = (0..20).map(|n| bed.post(&format!("/{n}"))).collect();
    for (n, text) in texts.into_iter().enumerate() {
        let mut peer = bed.accept(100);
        peer.expect_request(1, &format!("/{n}"));
        event_loop.settle();
        peer.go_away(1, NO_ERROR).answer(1, "ok");
        bed.expect_text(text, "ok");
    }
}

#[test]
fn refusals_are_retried_a_bounded_number_of_times() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (text, mut peer) = (bed.post("/"), bed.accept(9));
    for stream in (1..).step_by(2).take(9) {
        peer.expect_request(stream, "/").reset(stream, REFUSED_STREAM);
    }
    bed.expect_error(text, "(REFUSED_STREAM), and it has been sent 9 times");
    peer.expect_silence();

    let bed = Bed::new(&event_loop);
    let text = bed.post("/");
    let _peers = [(); 9].map(|()| {
        let mut peer = bed.accept(9);
        peer.expect_request(1, "/").go_away(0, NO_ERROR);
        peer
    });
    bed.expect_error(text, "(GOAWAY with NO_ERROR), and it has been sent 9 times");
    bed.server.expect_no_connection();
}

#[test]
fn a_streamed_body_is_sent_again_only_if_it_is_short() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(9);
    let request = bed.request("POST", "/");
    request.write("bo");
    peer.expect(HEADERS, 3);
    assert_eq!(peer.take_data(3, 2), b"bo");
    peer.reset(3, REFUSED_STREAM).expect(HEADERS, 5);
    let text = text_of(request.send("dy"));
    assert_eq!(peer.body(5), b"body");
    peer.reset(5, REFUSED_STREAM).expect_request(7, "/").answer(7, "ok");
    bed.expect_text(text, "ok");

    let request = bed.request("POST", "/");
    request.write(pattern(300 * KIB));
    peer.expect(HEADERS, 9);
    peer.reset(9, REFUSED_STREAM);
    bed.expect_error(request.response(), "cannot be sent again");
    bed.expect_error(request.drained(), "cannot be sent again");
}

#[test]
fn what_may_have_been_processed_is_not_sent_again() {
    let failures: [(Step, &str); 5] = [
        (|peer| _ = peer.reset(3, INTERNAL_ERROR), "reset the stream with INTERNAL_ERROR"),
        (
            |peer| _ = peer.go_away(3, PROTOCOL_ERROR).peer.half_close(),
            "GOAWAY with PROTOCOL_ERROR",
        ),
        (|peer| _ = peer.peer.half_close(), "ended too soon"),
        (|peer| _ = peer.ok(3).reset(3, REFUSED_STREAM), "REFUSED_STREAM"),
        (|peer| _ = peer.ok(3).go_away(1, NO_ERROR), "after it had begun to answer"),
    ];
    for (fail, cause) in failures {
        let event_loop = TestLoop::new();
        let bed = Bed::new(&event_loop);
        let (mut peer, text) = (bed.used_connection(9), bed.post("/"));
        fail(peer.expect_request(3, "/"));
        bed.expect_error(text, cause);
        bed.server.expect_no_connection();
        event_loop.finish();
    }
}

#[test]
fn a_connection_that_was_closed_while_idle_fails_no_request() {
    for is_post in [false, true] {
        let event_loop = TestLoop::new();
        let bed = Bed::new(&event_loop);
        bed.used_connection(9).expect_silence();
        let text = if is_post { bed.post("/") } else { bed.get("/") };
        let mut peer = bed.accept(9);
        peer.expect_request(1, "/").answer(1, "ok");
        bed.expect_text(text, "ok");
    }
}

#[test]
fn http_1_1_required_falls_back_for_a_request_or_for_the_origin() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (text, mut peer) = (bed.post("/old"), bed.accept(9));
    peer.expect_request(1, "/old").reset(1, HTTP_1_1_REQUIRED);
    let (mut plain, head) = bed.server.accept();
    assert!(head.starts_with("POST /old HTTP/1.1") && plain.take(4) == b"body", "{head}");
    plain.send(OK);
    bed.expect_text(text, "ok");

    let text = bed.get("/new");
    peer.expect_request(3, "/new").go_away(1, HTTP_1_1_REQUIRED);
    assert!(plain.take_through("\r\n\r\n").starts_with("GET /new HTTP/1.1"));
    plain.send(OK);
    bed.expect_text(text, "ok");
}
