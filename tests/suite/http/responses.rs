use tidewheel::http::Response;

use super::{GET, Manual, client_of, hello};
use crate::support::{KIB, MIB, Record, TestLoop, pattern, secs};

/// The bytes that `respond` puts on the wire, without the date.
fn on_the_wire(method: &str, respond: fn(&Response)) -> String {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, move |_, res| respond(&res));
    let wire = client.send(format!("{method} / HTTP/1.1\r\nHost: h\r\n\r\n")).half_close().rest();
    let lines: Vec<_> = str::from_utf8(&wire)
        .unwrap()
        .split("\r\n")
        .filter(|line| !line.ends_with(" GMT"))
        .collect();
    lines.join("|")
}

fn stream(res: &Response) {
    res.write("ab");
    res.write("");
    res.end("0123456789abcdef");
}

#[test]
fn a_bare_end_has_a_length_and_a_stream_is_chunked() {
    assert_eq!(
        on_the_wire("GET", |res| res.status(404).end("no")),
        "HTTP/1.1 404 Not Found|Content-Length: 2||no"
    );
    assert_eq!(
        on_the_wire("GET", |res| res.status(599).end("")),
        "HTTP/1.1 599 |Content-Length: 0||"
    );
    assert_eq!(
        on_the_wire("GET", stream),
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ab|10|0123456789abcdef|0||"
    );
    assert_eq!(
        on_the_wire("GET", |res| stream(res.header("content-length", "18"))),
        "HTTP/1.1 200 OK|Content-Length: 18||ab0123456789abcdef"
    );
    assert_eq!(
        on_the_wire("GET", |res| res.trailer("Sum", "1").end("a")),
        "HTTP/1.1 200 OK|Transfer-Encoding: chunked||1|a|0|Sum: 1||"
    );
    assert_eq!(
        on_the_wire("GET", |res| res.header("Connection", "close").end("")),
        "HTTP/1.1 200 OK|Content-Length: 0|Connection: close||"
    );
}

#[test]
fn head_204_and_304_have_no_body() {
    assert_eq!(on_the_wire("HEAD", |res| res.end("hello")), "HTTP/1.1 200 OK|Content-Length: 5||");
    assert_eq!(
        on_the_wire("HEAD", |res| res.header("Content-Length", "5").end("")),
        "HTTP/1.1 200 OK|Content-Length: 5||"
    );
    assert_eq!(on_the_wire("HEAD", |res| res.end("")), "HTTP/1.1 200 OK||");
    assert_eq!(on_the_wire("HEAD", stream), "HTTP/1.1 200 OK||");
    assert_eq!(on_the_wire("HEAD", |res| while res.write("endless") {}), "HTTP/1.1 200 OK||");
    assert_eq!(
        on_the_wire("GET", |res| res.status(204).header("Content-Length", "1").end("x")),
        "HTTP/1.1 204 No Content||"
    );
    assert_eq!(on_the_wire("GET", |res| stream(res.status(304))), "HTTP/1.1 304 Not Modified||");
    assert_eq!(
        on_the_wire("GET", |res| res.status(304).end_shared(pattern(MIB))),
        "HTTP/1.1 304 Not Modified||"
    );
}

#[test]
fn a_field_is_added_unless_it_can_have_only_one_value() {
    let wire = on_the_wire("GET", |res| {
        res.header("Content-Type", "a/b")
            .header("Set-Cookie", "a=1")
            .header("X-Gone", "1")
            .header("Date", "today");
        res.header("content-type", "c/d")
            .header("Set-Cookie", "b=2")
            .remove_header("x-gone")
            .end("");
    });
    assert_eq!(
        wire,
        "HTTP/1.1 200 OK|Set-Cookie: a=1|Date: today|content-type: c/d|Set-Cookie: b=2|Content-Length: 0||"
    );
}

#[test]
fn the_date_follows_the_clock() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    let mut date = || httpdate::parse_http_date(client.get("/").header("date").unwrap()).unwrap();
    let first = date();
    assert!(first.elapsed().unwrap() < secs(60));
    event_loop.pass(secs(5));
    assert_eq!(date(), first + secs(5));
}

#[test]
fn a_drain_listener_alone_can_stream_a_large_body() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| {
        let mut blocks = 0;
        let mut write_some = move |res: &Response| {
            while blocks < 200 {
                blocks += 1;
                if !res.write_shared(pattern(251 * 200)) {
                    return;
                }
            }
            res.end("");
        };
        write_some(&res);
        res.on_drain(write_some);
    });
    assert!(client.get("/").body == pattern(251 * 200 * 200));
    assert_eq!(client.get("/").status, 200);
}

#[test]
fn a_quiet_event_stream_stays_open_and_notices_its_client_leave() {
    for leaves_by in ["reset", "close, then a write", "close, then silence"] {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
        res.on_abort(record.note("abort"));
        res.flush_headers();
        assert_eq!(client.head().header("transfer-encoding"), Some("chunked"));
        event_loop.pass(secs(86_400));
        res.write("data: 1\n\n");
        assert_eq!((client.chunk().unwrap().len(), record.len()), (9, 0));

        if leaves_by == "reset" {
            client.reset()
        } else {
            drop(client)
        }
        event_loop.settle();
        match leaves_by {
            "close, then a write" => _ = res.write("data: 2\n\n"),
            "close, then silence" => event_loop.pass(secs(60)),
            _ => {}
        }
        event_loop.until(|| record.has("abort"));
        assert!(res.is_finished() && !res.write(pattern(KIB)));
        res.end("harmless");
        res.on_abort(record.note("late abort"));
        event_loop.settle();
        assert_eq!(record.all(), ["abort", "late abort"], "{leaves_by}");
    }
}

#[test]
fn a_completed_response_is_never_aborted() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (mut client, _req, res) = Manual::new(&event_loop).ask(GET);
    res.on_abort(record.note("abort"));
    res.end("done");
    assert_eq!(client.reply().text(), "done");
    client.reset();
    event_loop.settle();
    assert_eq!(record.len(), 0);
}
