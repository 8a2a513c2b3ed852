//! `on_finish`, `on_error`, reading fields back, and cancelling a handler.

use std::io;

use tidewheel::http::{self, Finished, Response};
use tidewheel::{set_timeout, sleep};

use super::{GET, Manual, client_of, post_head};
use crate::support::{MIB, OnDrop, Peer, Record, TestLoop, logged, pattern, secs};

fn log_finish(res: &Response, record: &Record) {
    let record = record.clone();
    res.on_finish(move |Finished { status, body_bytes, duration, error, .. }| {
        record.push(format!("{status} {body_bytes} {duration:?} {}", error.is_some()));
    });
}

#[test]
fn on_finish_tells_the_status_the_size_and_the_time_even_when_asked_late() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
    log_finish(&res, &record);
    res.status(201).write("ab");
    event_loop.pass(secs(2));
    res.end("c");
    assert_eq!(client.reply().text(), "abc");
    log_finish(&res, &record);
    event_loop.settle();
    assert_eq!(record.all(), ["201 3 2s false"; 2]);
}

#[test]
fn on_finish_does_not_turn_a_forgotten_response_into_a_hang() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let same_record = record.clone();
    let mut client = client_of(&event_loop, move |_, res| log_finish(&res, &same_record));
    assert_eq!(client.get("/").status, 500);
    assert_eq!(record.all(), ["500 22 0ns true"]);
}

#[test]
fn on_finish_hears_of_a_client_that_left_of_head_and_of_an_upgrade() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let server = Manual::new(&event_loop);
    let (client, _req, res) = server.ask(GET);
    log_finish(&res, &record);
    client.reset();
    event_loop.until(|| record.len() == 1);

    let (client, _req, res) = server.ask(GET);
    log_finish(&res, &record);
    res.end(pattern(32 * MIB));
    client.reset();
    event_loop.until(|| record.len() == 2);

    let (_client, _req, res) = server.ask(GET.replace("GET", "HEAD"));
    log_finish(&res, &record);
    res.end("left out");
    event_loop.until(|| record.len() == 3);

    let (_client, _req, res) =
        server.ask("GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n");
    log_finish(&res, &record);
    res.upgrade("x").unwrap();
    event_loop.settle();
    let expected =
        ["499 0 0ns true", "200 33554432 0ns true", "200 0 0ns false", "101 0 0ns false"];
    assert_eq!(record.all(), expected);
}

#[test]
fn fields_can_be_read_back_before_and_after_they_are_sent() {
    let event_loop = TestLoop::new();
    let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
    res.header("X-A", "1: one").header("x-a", "2").header("Content-Length", "2");
    assert_eq!(res.get_header("X-a").unwrap(), "1: one");
    res.end("ok");
    client.reply();
    assert_eq!(
        (res.get_header("content-length").unwrap(), res.get_header("x")),
        ("2".into(), None)
    );
    assert_eq!(res.headers().len(), 3);
}

fn failing_server() -> http::Server {
    let server = http::create_async_server(|req, res| async move {
        res.header("X-Request-Id", "7").header("Content-Length", "99");
        if req.path() == "/late" {
            res.write("begun");
        }
        sleep(secs(0)).await;
        let kind =
            if req.path() == "/other" { io::ErrorKind::Other } else { io::ErrorKind::NotFound };
        Err(io::Error::new(kind, "no such note").into())
    });
    server.listen("127.0.0.1:0").unwrap()
}

fn not_found(error: &(dyn std::error::Error + 'static), _: &http::Request, res: &Response) {
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::NotFound) {
        res.status(404).end(error.to_string());
    }
}

#[test]
fn a_hook_answers_the_errors_that_it_knows_and_the_rest_are_logged_once() {
    let event_loop = TestLoop::new();
    let mut client = Peer::connect(&event_loop, failing_server().on_error(not_found).local_addr());
    let reply = client.get("/");
    assert_eq!((reply.status, reply.text()), (404, "no such note"));
    assert_eq!((reply.header("x-request-id"), logged("no such note")), (Some("7"), 0));

    assert_eq!(client.get("/other").status, 500);
    assert_eq!((logged("the handler failed: no such note"), logged("was dropped")), (1, 0));

    client.send(GET.replace(" / ", " /late "));
    assert_eq!((client.head().status, client.rest()), (200, b"begun".to_vec()));
    assert_eq!(logged("the handler failed: no such note"), 2);
}

#[test]
fn a_panic_is_not_also_logged_as_a_dropped_response() {
    let event_loop = TestLoop::with(tidewheel::OnPanic::Contain);
    let mut client = client_of(&event_loop, |_, _res| panic!("on purpose"));
    assert_eq!((client.get("/").status, logged("on purpose"), logged("was dropped")), (500, 1, 0));
}

#[test]
fn the_servers_own_answers_keep_the_fields_that_are_not_about_the_handlers() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |req, res| {
        res.header("Access-Control-Allow-Origin", "*")
            .header("Set-Cookie", "a=b")
            .header("ETag", "1");
        req.bytes_up_to(1).then(move |_| drop(res));
    });
    let reply = client.send(post_head(2, "") + "ab").reply();
    let fields =
        ["access-control-allow-origin", "set-cookie", "etag"].map(|name| reply.header(name));
    assert_eq!((reply.status, fields), (413, [Some("*"), None, None]));
}

#[test]
fn an_error_that_a_hook_expects_is_not_logged_though_the_client_has_left() {
    let event_loop = TestLoop::new();
    let server = Manual::new(&event_loop);
    server.server.on_error(not_found);
    for (kind, reports) in [(io::ErrorKind::NotFound, 0), (io::ErrorKind::Other, 1)] {
        let (client, _req, res) = server.ask(GET);
        client.reset();
        event_loop.until(|| res.is_finished());
        res.fail(io::Error::from(kind));
        event_loop.settle();
        assert_eq!(logged("the handler failed"), reports);
    }
}

#[test]
fn a_hook_may_answer_later_and_callbacks_reach_it_through_fail() {
    let event_loop = TestLoop::new();
    let server = super::serve(|_, res| res.fail("out of ink")).on_error(|error, _, res| {
        let (res, text) = (res.clone(), error.to_string());
        set_timeout(secs(1), move || res.end(text));
    });
    let mut client = Peer::connect(&event_loop, server.local_addr());
    client.send(GET).expect_silence();
    event_loop.pass(secs(1));
    let reply = client.reply();
    assert_eq!((reply.status, reply.text()), (500, "out of ink"));
}

#[test]
fn a_handler_is_cancelled_when_its_client_leaves_only_if_the_server_asks_for_that() {
    for (cancels, path, outcome) in [
        (true, "/", &["dropped"][..]),
        (false, "/", &["finished", "dropped"]),
        (true, "/answered", &["finished", "dropped"]),
    ] {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let same_record = record.clone();
        let server = http::create_async_server(move |req, res| {
            let record = same_record.clone();
            async move {
                let _guard = OnDrop(record.note("dropped"));
                (req.path() == "/answered").then(|| res.end(""));
                sleep(secs(5)).await;
                record.push("finished");
                Ok(())
            }
        });
        server.set_cancel_on_abort(cancels).listen("127.0.0.1:0").unwrap();
        let mut client = Peer::connect(&event_loop, server.local_addr());
        client.send(GET.replace(" / ", &format!(" {path} ")));
        event_loop.settle();
        drop(client);
        event_loop.pass(secs(5));
        assert_eq!(record.all(), outcome);
        assert_eq!(logged("dropped"), 0);
    }
}

#[test]
fn a_client_that_leaves_or_is_refused_is_not_the_handlers_failure() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let same_record = record.clone();
    let server = http::create_async_server(move |req, res| {
        let ended = OnDrop(same_record.note("ended"));
        async move {
            let _ended = ended;
            req.bytes_up_to(10).await?;
            loop {
                res.write(pattern(MIB));
                res.drained().await?;
            }
        }
    });
    let address = server.listen("127.0.0.1:0").unwrap().local_addr();
    assert_eq!(Peer::connect(&event_loop, address).send(post_head(11, "")).reply().status, 413);
    let mut client = Peer::connect(&event_loop, address);
    client.send(GET).take(MIB);
    client.reset();
    event_loop.until(|| record.len() == 2);
    assert_eq!(logged("the handler failed"), 0);
}

#[test]
fn a_hook_that_fails_in_its_turn_is_not_asked_again() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let same_record = record.clone();
    let server = super::serve(|_, res| res.fail("out of ink")).on_error(move |error, _, res| {
        same_record.push(error);
        if same_record.len() < 10 {
            res.fail("no error page");
        }
    });
    let mut client = Peer::connect(&event_loop, server.local_addr());
    assert_eq!([client.get("/").status, client.get("/").status], [500; 2]);
    assert_eq!(record.all(), ["out of ink"; 2]);
    assert_eq!(logged("the handler failed: no error page"), 2);
}

#[test]
fn an_end_right_after_fail_does_not_pass_for_a_whole_response() {
    let event_loop = TestLoop::new();
    let server = super::serve(|req, res| {
        (req.path() == "/late").then(|| res.write("begun"));
        res.fail(io::Error::from(io::ErrorKind::NotFound));
        res.status(200).end("all is well");
    });
    let mut client = Peer::connect(&event_loop, server.on_error(not_found).local_addr());
    assert_eq!(client.get("/").status, 404);
    client.send(GET.replace(" / ", " /late ")).head();
    assert_eq!(client.rest(), b"5\r\nbegun\r\n");
}

#[test]
fn a_head_request_for_an_endless_stream_is_not_the_handlers_failure() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let same_record = record.clone();
    let server = http::create_async_server(move |_, res| {
        let ended = OnDrop(same_record.note("ended"));
        async move {
            let _ended = ended;
            loop {
                res.write(pattern(MIB));
                res.drained().await?;
            }
        }
    });
    let mut client = Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
    assert_eq!(client.send(GET.replace("GET", "HEAD")).head().status, 200);
    event_loop.until(|| record.has("ended"));
    assert_eq!(logged("the handler failed"), 0);
}

#[test]
fn a_source_that_breaks_under_a_pipe_is_not_blamed_on_the_client() {
    let event_loop = TestLoop::new();
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = upstream.local_addr().unwrap();
    let server = http::create_async_server(move |_, res| async move {
        tidewheel::net::connect(address).pipe(res).await?;
        Ok(())
    });
    let mut client = Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
    client.send(GET);
    let mut source = Peer::accept(&event_loop, &upstream);
    source.send("begun");
    client.head();
    source.reset();
    assert_eq!(client.rest(), b"5\r\nbegun\r\n");
    assert_eq!(logged("the handler failed"), 1);
}

#[test]
fn a_handler_is_cancelled_when_its_client_leaves_before_the_body_is_whole() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let same_record = record.clone();
    let server = http::create_async_server(move |_, res| {
        let guard = OnDrop(same_record.note("dropped"));
        async move {
            let _guard = guard;
            sleep(secs(5)).await;
            res.end("");
            Ok(())
        }
    });
    server.set_cancel_on_abort(true).listen("127.0.0.1:0").unwrap();
    Peer::connect(&event_loop, server.local_addr()).send(post_head(10, ""));
    event_loop.pass(secs(1));
    assert_eq!(record.all(), ["dropped"]);
}

#[test]
fn a_timeout_around_a_whole_handler_reaches_the_hook() {
    let event_loop = TestLoop::new();
    let server = http::create_async_server(|_, res| async move {
        let work = async move {
            sleep(secs(5)).await;
            res.end("");
        };
        Ok(tidewheel::timeout(secs(1), work).await?)
    });
    server.on_error(|_, _, res| res.status(503).end("")).listen("127.0.0.1:0").unwrap();
    let mut client = Peer::connect(&event_loop, server.local_addr());
    client.send(GET);
    event_loop.pass(secs(1));
    assert_eq!((client.reply().status, logged("was dropped")), (503, 0));
}

#[test]
fn a_client_with_a_pipelined_request_is_missed_however_late_it_leaves() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (client, _req, res) = Manual::new(&event_loop).ask(GET.repeat(2));
    res.on_abort(record.note("abort"));
    let wait_long = || (0..3).for_each(|_| event_loop.pass(http::Limits::PROGRESS_TIMEOUT));
    wait_long();
    assert_eq!(record.len(), 0);
    drop(client);
    wait_long();
    assert_eq!(record.all(), ["abort"]);
}

#[test]
fn the_error_of_a_pipe_that_has_sent_nothing_reaches_the_hook_if_it_is_passed_on() {
    let event_loop = TestLoop::new();
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = upstream.local_addr().unwrap();
    let server = http::create_async_server(move |req, res| async move {
        let piped = tidewheel::net::connect(address).pipe(res).await;
        if req.path() == "/passed" {
            piped?;
        }
        Ok(())
    });
    server.on_error(|_, _, res| res.status(502).end("")).listen("127.0.0.1:0").unwrap();
    let mut client = Peer::connect(&event_loop, server.local_addr());
    for (path, status) in [(" /passed ", 502), (" /kept ", 500)] {
        client.send(GET.replace(" / ", path));
        Peer::accept(&event_loop, &upstream).reset();
        assert_eq!(client.reply().status, status);
    }
    assert_eq!((logged("the handler failed"), logged("was dropped")), (0, 0));
}
