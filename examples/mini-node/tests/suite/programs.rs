//! The classic programs, each under both runtimes.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;

use crate::support::under_both;
use crate::support::{Runtime, Server, ask, connect, folder_with, in_package, read_all, reply};

pub fn trials() -> Vec<Trial> {
    under_both![
        hello_answers,
        delayed_db_waits_for_everyone_at_once,
        a_handler_that_never_returns_stops_everyone,
        a_response_that_is_never_ended_waits_alone,
        greeter_greets_and_hangs_up,
        chat_passes_bytes_to_the_others,
        upstream_fetches_json,
    ]
}

fn start(runtime: Runtime, program: &str, more: &[&str]) -> Server {
    runtime.serve(&in_package("programs").join(program), more)
}

#[track_caller]
fn assert_silent(mut stream: &TcpStream) {
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn hello_answers(runtime: Runtime) {
    let server = start(runtime, "hello.js", &[]);
    assert_eq!(reply(ask(&server.address, "/")), "200 text/plain Hello world!");

    let mut stream = connect(&server.address);
    let requests = "GET / HTTP/1.1\r\nHost: a\r\n\r\nPOST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi\
        HEAD / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    stream.write_all(requests.as_bytes()).unwrap();
    let replies = read_all(stream);
    assert_eq!(
        (replies.matches("200 OK").count(), replies.matches("Hello world!").count()),
        (3, 2)
    );
}

fn delayed_db_waits_for_everyone_at_once(runtime: Runtime) {
    let server = start(runtime, "delayed-db.js", &[]);
    let began = Instant::now();
    // One after another, these would outlast the test's patience.
    let waiting: Vec<_> = (0..100).map(|_| ask(&server.address, "/")).collect();
    for stream in waiting.into_iter().rev() {
        assert_eq!(reply(stream), "200 text/plain Hello world!");
        assert!(began.elapsed() >= Duration::from_millis(2990));
    }
}

fn a_handler_that_never_returns_stops_everyone(runtime: Runtime) {
    let server = start(runtime, "blocked.js", &[]);
    assert_eq!(reply(ask(&server.address, "/")), "200 - Hello world!");
    let blocker = ask(&server.address, "/block");
    assert_eq!(server.next_line(), "blocking");
    assert_silent(&ask(&server.address, "/"));
    assert_silent(&blocker);
}

fn a_response_that_is_never_ended_waits_alone(runtime: Runtime) {
    let source = "const server = require('http').createServer((req, res) => req.url === '/' ? res.end('ok') : console.log('forgotten'));
        server.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${server.address().port}`));";
    let folder = folder_with(&[("main.js", source)]);
    let server = runtime.serve(&folder.path().join("main.js"), &[]);
    let forgotten = ask(&server.address, "/forget");
    assert_eq!(server.next_line(), "forgotten");
    assert_eq!(reply(ask(&server.address, "/")), "200 - ok");
    assert_silent(&forgotten);
}

fn greeter_greets_and_hangs_up(runtime: Runtime) {
    let server = start(runtime, "greeter.js", &[]);
    assert_eq!(read_all(connect(&server.address)), "hello\nworld\n");
    assert_eq!(read_all(ask(&server.address, "/talks-first")), "hello\nworld\n");
}

fn chat_passes_bytes_to_the_others(runtime: Runtime) {
    let server = start(runtime, "chat.js", &[]);
    let [mut ann, mut bob, mut cyd] = [1, 2, 3].map(|count| {
        let client = connect(&server.address);
        assert_eq!(server.next_line(), format!("{count} here"));
        client
    });
    let hear = |client: &mut TcpStream, expected: &[u8]| {
        let mut heard = vec![0; expected.len()];
        client.read_exact(&mut heard).unwrap();
        assert_eq!(heard, expected);
    };
    let every_byte = Vec::from_iter(0..=255);
    ann.write_all(&every_byte).unwrap();
    hear(&mut bob, &every_byte);
    hear(&mut cyd, &every_byte);

    drop(cyd);
    assert_eq!(server.next_line(), "2 here");
    bob.write_all(b"no echo came first\n").unwrap();
    hear(&mut ann, b"no echo came first\n");
}

fn upstream_fetches_json(runtime: Runtime) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/todos/1", upstream.local_addr().unwrap());
    let server = start(runtime, "upstream.mjs", &[&url]);
    for (status, body, expected) in [
        (200, r#"{"id":1,"title":"süß"}"#, r#"200 application/json {"title":"süß"}"#),
        (503, "", "502 text/plain The upstream failed: status 503"),
    ] {
        let client = ask(&server.address, "/");
        let (mut call, _) = upstream.accept().unwrap();
        let head = Vec::from_iter(
            std::io::BufRead::lines(std::io::BufReader::new(&call))
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty()),
        );
        assert_eq!(head[0], "GET /todos/1 HTTP/1.1");
        let length = body.len();
        write!(
            call,
            "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )
        .unwrap();
        assert_eq!(reply(client), expected);
    }
}
