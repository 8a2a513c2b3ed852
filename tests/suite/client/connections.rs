use std::io::ErrorKind;

use tidewheel::http::{self, Client, ClientOptions};
use tidewheel::{Promise, net};

use super::{OK, Scripted, direct, text_of, url_of};
use crate::http::{hello, serve};
use crate::support::{KIB, Record, Slot, TestLoop, ms, secs};

#[test]
fn connections_are_reused_expire_and_do_not_hold_the_loop() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, connected) = (serve(hello), record.note("connection"));
    server.on_connection(move |socket| (connected(), socket.unref()).0);
    for _ in 0..3 {
        let texts =
            event_loop.wait(Promise::all((0..4).map(|_| text_of(http::fetch(url_of(server))))));
        assert!(texts.into_iter().all(|text| text.unwrap() == "hello"));
    }
    assert_eq!(record.len(), 4);
    server.unref();
    event_loop.finish();
    server.reref();
    event_loop.pass(secs(30));
    event_loop.until(|| server.connections() == 0);
}

#[test]
fn a_connection_that_dies_as_it_is_reused_is_retried_once_but_never_for_a_post() {
    for (method, second_try_fails, expected) in [
        ("GET", false, Some("ok")),
        ("PUT", false, Some("ok")),
        ("GET", true, None),
        ("POST", false, None),
    ] {
        let event_loop = TestLoop::new();
        let server = Scripted::new(&event_loop);
        let (mut pooled, _) = server.exchange(OK);
        let text = text_of(http::request(method, &server.url).send("body"));
        pooled.take_through("body");
        drop(pooled);
        if method != "POST" {
            let (mut fresh, _) = server.accept();
            assert_eq!(fresh.take(4), b"body");
            fresh.send(if second_try_fails { "" } else { OK });
        }
        assert_eq!(event_loop.wait(text).ok().as_deref(), expected, "{method}");
    }
}

#[test]
fn a_post_avoids_a_connection_that_closed_while_the_loop_stood_still() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    drop(server.exchange(OK));
    let text = text_of(http::request("POST", &server.url).send(""));
    server.accept().0.send(OK);
    assert_eq!(event_loop.wait(text).unwrap(), "ok");
}

#[test]
fn a_connection_that_is_out_of_step_or_closing_is_not_pooled() {
    let event_loop = TestLoop::new();
    for wire in [
        format!("{OK}{OK}"),
        OK.replace("OK\r\n", "OK\r\nConnection: close\r\n"),
        OK.replace("1.1", "1.0"),
    ] {
        Scripted::new(&event_loop).exchange(wire).0.expect_close();
    }
}

#[test]
fn a_response_that_is_dropped_unread_is_drained_a_little_or_closed() {
    let event_loop = TestLoop::new();
    net::create_server(|_| {}).listen("127.0.0.1:0").unwrap(); // Draining alone does not keep a loop turning.
    for (length, pooled) in [(10 * KIB, true), (100 * KIB, false)] {
        let server = Scripted::new(&event_loop);
        let (mut peer, response) =
            server.exchange(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"));
        drop(response);
        peer.send(vec![b'x'; length]);
        event_loop.settle();
        let text = text_of(http::fetch(&server.url));
        if pooled {
            peer.take_through("\r\n\r\n");
        } else {
            peer.expect_close();
            peer = server.accept().0;
        }
        peer.send(OK);
        assert_eq!(event_loop.wait(text).unwrap(), "ok");
    }
}

#[test]
fn cancelling_closes_the_connection_at_any_stage() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    let (dropped, (mut peer, _)) = (http::fetch(&server.url), server.accept());
    drop(dropped);
    peer.expect_close();

    let (timed, (mut peer, _)) =
        (Slot::of(http::fetch(&server.url).timeout(secs(1))), server.accept());
    event_loop.pass(secs(1));
    peer.expect_close();
    assert!(timed.take().is_err());

    let request = http::request("GET", &server.url);
    let (text, (mut peer, _)) = (text_of(request.send("")), server.accept());
    peer.send(&OK[..OK.len() - 1]).expect_silence();
    request.cancel();
    peer.expect_close();
    assert!(event_loop.wait(text).unwrap_err().to_string().contains("cancelled"));
    event_loop.finish();
}

#[test]
fn timeouts_name_the_step_and_the_host() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    for (sent, step) in
        [("", "cannot get a response"), (&OK[..OK.len() - 1], "cannot read the body")]
    {
        let (text, (mut peer, _)) = (Slot::of(text_of(http::fetch(&server.url))), server.accept());
        peer.send(sent);
        event_loop.pass(ms(59_999));
        assert!(!text.is_filled());
        event_loop.pass(ms(1));
        assert_eq!(
            text.take().unwrap_err().to_string(),
            format!("{step} from {}: there was no progress for 60s", server.url)
        );
    }

    let (_never, stuck) = std::sync::mpsc::channel::<()>();
    let stuck = std::sync::Mutex::new(stuck);
    net::set_resolver(move |_| {
        Err(std::io::Error::other(stuck.lock().unwrap().recv().unwrap_err()))
    });
    let impatient = Client::new(ClientOptions { connect_timeout: secs(2), ..direct() });
    let patient = Client::new(direct());
    for (response, limit) in
        [(impatient.fetch("http://stuck.test/"), 2), (patient.fetch("http://stuck.test/"), 10)]
    {
        event_loop.pass(secs(limit));
        let error = event_loop.wait(response).unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string()),
            (
                ErrorKind::TimedOut,
                format!("cannot connect to stuck.test: timed out after {limit}s")
            )
        );
    }
    event_loop.finish();
}
