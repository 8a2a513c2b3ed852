//! A handler's own bugs.

use tidewheel::http::{self, Request, Response};
use tidewheel::{OnPanic, promise, set_immediate};

use super::{GET, Manual, client_of, post_head};
use crate::support::{Peer, Slot, TestLoop, logged};

#[test]
fn a_bug_before_the_head_is_a_logged_500_and_the_connection_goes_on() {
    type Bug = fn(Request, Response);
    let bugs: [(Bug, &str); 9] = [
        (|_, _| {}, "dropped before its end"),
        (|_, res| _ = set_immediate(move || drop(res)), "dropped before its end"),
        (|req, res| req.on_data(move |_| _ = res.write("")), "dropped before its end"),
        (
            |_, res| {
                std::mem::forget(res);
                panic!("secret")
            },
            "secret",
        ),
        (|req, res| req.on_end(move || panic!("later, with {res:?}")), "later"),
        (|_, res| res.header("A", "b\r\nInjected: yes").end("x"), "\"A\" has an invalid"),
        (|_, res| res.header("Injected: yes\nB", "c").end("x"), "B\" has an invalid"),
        (|_, res| res.header("Content-Length", "-1").end("x"), "\"Content-Length\" has an invalid"),
        (|_, res| res.status(99).end("x"), "99 is not a final status"),
    ];
    let event_loop = TestLoop::with(OnPanic::Contain);
    for (bug, log_text) in bugs {
        let (mut client, earlier) = (client_of(&event_loop, bug), logged(log_text));
        for _ in 0..2 {
            let reply = client.get("/");
            assert_eq!(
                (reply.status, reply.text()),
                (500, "Internal Server Error\n"),
                "{log_text}"
            );
            assert!(!reply.head.contains("Injected"));
        }
        assert_eq!(logged(log_text), earlier + 2, "{log_text}");
    }
}

#[test]
fn a_bug_after_the_head_cuts_the_response_short() {
    let bugs: [fn(&Response); 4] =
        [|_| {}, |_| panic!("midway"), Response::destroy, |res| res.trailer("A", "\n").end("")];
    let event_loop = TestLoop::with(OnPanic::Contain);
    for bug in bugs {
        let mut client = client_of(&event_loop, move |_, res| {
            res.write("begun");
            bug(&res);
        });
        assert_eq!(client.send(GET.repeat(2)).head().status, 200);
        assert_eq!(client.rest(), b"5\r\nbegun\r\n");
    }
}

#[test]
fn a_cut_response_that_has_no_framing_ends_in_a_reset() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| _ = res.write("begun"));
    client.send("GET / HTTP/1.0\r\n\r\n").rest();
    assert_eq!(client.ending, Some(Some(std::io::ErrorKind::ConnectionReset)));
}

#[test]
fn a_body_that_does_not_fit_its_length_never_passes_for_a_whole_one() {
    let event_loop = TestLoop::new();
    for (streamed, last) in [(true, "cdefg"), (true, "c"), (false, "abcdefg"), (false, "a")] {
        let mut client = client_of(&event_loop, move |_, res| {
            res.header("Content-Length", "4");
            if streamed {
                res.write("ab");
            }
            res.end(last);
        });
        client.send(GET.repeat(2));
        if streamed {
            assert_eq!((client.head().status, client.rest()), (200, b"ab".to_vec()));
        } else {
            // Nothing had been sent, so the connection is still good for the second request.
            assert_eq!((client.reply().status, client.reply().status), (500, 500));
        }
    }
    assert_eq!(
        (logged("longer than its Content-Length"), logged("shorter than its Content-Length")),
        (3, 3)
    );
}

#[test]
fn an_async_handler_that_fails_panics_or_is_abandoned_gives_500() {
    let event_loop = TestLoop::with(OnPanic::Contain);
    let server = http::create_async_server(|req, res| async move {
        req.bytes().await?;
        match req.path() {
            "/error" => return Err("no database".into()),
            "/panic" => panic!("oh no"),
            "/abandoned" => {
                let (never, _) = promise::<()>();
                never.await;
            }
            _ => {}
        }
        res.end("fine");
        Ok(())
    });
    let mut client = Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
    assert_eq!(
        ["/error", "/panic", "/abandoned", "/"].map(|path| client.get(path).status),
        [500, 500, 500, 200]
    );
    assert_eq!(client.send(post_head(1, "") + "x").reply().text(), "fine");
    assert_eq!((logged("GET /error: the handler failed: no database"), logged("oh no")), (1, 1));
}

#[test]
fn a_change_to_a_sent_head_is_ignored_with_a_warning() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| {
        res.flush_headers();
        res.status(404).header("Late", "yes").end("body");
    });
    let reply = client.get("/");
    assert_eq!(
        (reply.status, reply.header("late"), reply.text(), logged("is ignored")),
        (200, None, "body", 2)
    );
}

#[test]
fn a_panic_in_a_task_is_a_500_even_if_a_clone_of_the_response_lives_on() {
    let (event_loop, kept) = (TestLoop::with(OnPanic::Contain), Slot::new());
    let keep = kept.filler();
    let server = http::create_async_server(move |_, res| {
        keep(res);
        async { panic!("oh no") }
    });
    assert_eq!(
        Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr())
            .get("/")
            .status,
        500
    );
    assert!(kept.take().is_finished());
}

#[test]
fn destroy_does_not_wait_for_a_slow_client() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    let (_client, _req, res) = server.ask(GET);
    res.write(vec![0; 16 << 20]);
    res.destroy();
    event_loop.until(|| server.server.connections() == 0);
}
