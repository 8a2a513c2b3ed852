//! RFC 9110 and 9112 on the wire. In these tables `|` stands for CRLF.

use super::{GET, client_of, echo, hello, serve};
use crate::support::{KIB, Peer, TestLoop};

fn wire(text: &str) -> Vec<u8> {
    text.replace('|', "\r\n").chars().map(|character| character as u8).collect()
}

fn get_with(fields: &str) -> String {
    format!("GET / HTTP/1.1|Host: a|{fields}||")
}

fn post_with(fields: &str, body: &str) -> String {
    format!("POST / HTTP/1.1|Host: a|{fields}||{body}")
}

fn chunked(body: &str) -> String {
    post_with("Transfer-Encoding: chunked", body)
}

fn many_fields(count: usize) -> String {
    get_with(&(1..count).map(|n| format!("F{n}: v")).collect::<Vec<_>>().join("|"))
}

#[test]
fn valid_requests_are_served_however_they_are_split() {
    let bodiless = [
        "GET /a%20b/c;p=1?x=1&y=%2F?z HTTP/1.1|Host: a||".into(),
        "GET http://a/b?c HTTP/1.1|Host: a||".into(),
        "OPTIONS * HTTP/1.1|Host: a||".into(),
        "|FROBNICATE / HTTP/1.1|hOsT:[::1]:8080||".into(),
        "GET / HTTP/1.1\nHost: a\n\n".into(),
        "POST / HTTP/1.1|Host: a||".into(),
        format!("GET /{} HTTP/1.1|Host: a||", "a".repeat(8000)),
        get_with("A:|B: |Accept: a/b|Accept: c/d"),
        get_with("Name: caf\u{e9} \u{80}\u{ff}|!#$%&'*+-.^_`~09azAZ: 1"),
        get_with("Connection: Upgrade, HTTP2-Settings|Upgrade: h2c"),
        get_with(&format!("A: {}", "a".repeat(63 * KIB))),
        many_fields(256),
        post_with("Content-Length: 0", ""),
        chunked("0||"),
    ];
    let with_hello = [
        post_with("Content-Length: \t005 \t", "hello"),
        post_with("Content-Length: 5|Content-Length: 5", "hello"),
        get_with("Content-Length: 5") + "hello",
        post_with("transfer-ENCODING: ChUnKeD", "2|he|003|llo|000||"),
        chunked("5 ;a;b=c;d=\"e;f\"|hello|0;z||"),
        chunked("5|hello|0|A: 1|B: 2||"),
    ];
    let others = [
        (chunked("00A|0123456789|b|hello world|0||"), "0123456789hello world"),
        (post_with("Content-Length: 30", GET), GET),
    ];

    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, echo);
    let cases = bodiless
        .map(|request| (request, ""))
        .into_iter()
        .chain(with_hello.map(|request| (request, "hello")))
        .chain(others);
    for (request, body) in cases {
        let bytes = wire(&request);
        for piece_length in [bytes.len(), 1 + bytes.len() / 300, 7 + bytes.len() / 20] {
            for piece in bytes.chunks(piece_length) {
                client.send(piece);
                event_loop.step();
            }
            let reply = client.reply();
            assert_eq!(
                (reply.status, reply.text()),
                (200, body),
                "{request:.80} in pieces of {piece_length}"
            );
        }
    }
    client.expect_silence();
}

#[test]
fn a_malformed_request_is_refused_and_closed_and_no_other_client_notices() {
    let bad = [
        "G(T / HTTP/1.1|Host: a||".into(),
        "GET HTTP/1.1|Host: a||".into(),
        "GET  / HTTP/1.1|Host: a||".into(),
        "GET /a b HTTP/1.1|Host: a||".into(),
        "GET /a\x01b HTTP/1.1|Host: a||".into(),
        "GET ../etc HTTP/1.1|Host: a||".into(),
        "GET * HTTP/1.1|Host: a||".into(),
        "CONNECT / HTTP/1.1|Host: a||".into(),
        "GET / http/1.1|Host: a||".into(),
        "GET / HTTP/7.0|Host: a||".into(),
        "GET / HTTP/1.1||".into(),
        "GET / HTTP/1.1| Host: a||".into(),
        "GET / HTTP/1.1|Host: local host||".into(),
        "POST / HTTP/1.0|Transfer-Encoding: chunked||0||".into(),
        "\x16\x03\x01".into(),
    ];
    let bad_fields = [
        "Host: other",
        "A : b",
        "Nonsense",
        ": b",
        "A[]: b",
        "A: b| c",
        "A: b\0c",
        "A: b\rc",
        "Content-Length: 5|Content-Length: 4",
        "Content-Length: 5, 5",
        "Content-Length: -5",
        "Content-Length: +5",
        "Content-Length:",
        "Content-Length: 18446744073709551621",
        "Transfer-Encoding: chunked|Content-Length: 3",
        "Transfer-Encoding: chunked, gzip",
        "Transfer-Encoding: nonsense",
        "Transfer-Encoding:",
    ];
    let others = [
        (get_with("Transfer-Encoding: gzip, chunked"), 501),
        (get_with("Expect: nonsense"), 417),
        (get_with(&format!("A: {}", "a".repeat(65 * KIB))), 431),
        (many_fields(257), 431),
        (format!("GET /{} HTTP/1.1|Host: a||", "a".repeat(65 * KIB)), 414),
    ];

    let event_loop = TestLoop::new();
    let server = serve(hello);
    let mut bystander = Peer::connect(&event_loop, server.local_addr());
    for (request, status) in
        bad.into_iter().chain(bad_fields.map(get_with)).map(|request| (request, 400)).chain(others)
    {
        let mut client = Peer::connect(&event_loop, server.local_addr());
        client.send([GET.as_bytes(), &wire(&request), GET.as_bytes()].concat());
        assert_eq!(client.reply().status, 200);
        let refusal = client.reply();
        assert_eq!(
            (refusal.status, refusal.header("connection")),
            (status, Some("close")),
            "{request:.80}"
        );
        assert!(refusal.body.len() > 10, "it names no cause");
        client.expect_close();
        assert_eq!(bystander.get("/").status, 200);
    }
}

#[test]
fn a_broken_body_never_passes_for_a_whole_one() {
    let broken = [
        "zz|hello|0||",
        "3|hello|0||",
        "10000000000000005|hello|0||",
        "5\nhello|0||",
        "5|hello\n0||",
        "|",
        ";x|",
        "5 |hello|0||",
        "1;a\nb|x|0||",
        "0|A: 1\n\n",
        "0|A : 1||",
        "5|hel",
    ];
    let event_loop = TestLoop::new();
    for request in broken
        .map(chunked)
        .into_iter()
        .chain([post_with("Content-Length: 10", "hello"), "GET / HT".into()])
    {
        let answer = String::from_utf8(
            client_of(&event_loop, echo).send(wire(&request)).half_close().rest(),
        )
        .unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 400 ")
                || (answer.starts_with("HTTP/1.1 200 ") && !answer.ends_with("0\r\n\r\n")),
            "{request}: {answer}"
        );
    }
}

#[test]
fn the_connection_is_kept_exactly_when_the_response_says_so() {
    let event_loop = TestLoop::new();
    for (request, announced, kept) in [
        (get_with("Connection: close"), Some("close"), false),
        (get_with("Connection: x-a, CLOSE"), Some("close"), false),
        ("GET / HTTP/1.0||".into(), Some("close"), false),
        ("GET / HTTP/1.0|Connection: Keep-Alive||".into(), Some("keep-alive"), true),
        (post_with("Content-Length: 30", GET), None, true),
        (chunked(&format!("1e|{GET}|0||")), None, true),
    ] {
        let mut client = client_of(&event_loop, hello);
        assert_eq!(
            client.send([wire(&request), GET.into()].concat()).reply().header("connection"),
            announced,
            "{request}"
        );
        if kept {
            assert_eq!(client.reply().text(), "hello");
            client.expect_silence();
        } else {
            client.expect_close();
        }
    }
}

#[test]
fn a_stream_to_an_http_1_0_client_ends_with_the_connection() {
    let event_loop = TestLoop::new();
    let reply = client_of(&event_loop, echo)
        .send(wire(
            "POST / HTTP/1.0|Connection: keep-alive|Expect: 100-continue|Content-Length: 2||hi",
        ))
        .reply();
    assert_eq!(
        (reply.status, reply.text(), reply.header("connection")),
        (200, "hi", Some("close"))
    );
}

#[test]
fn pipelined_responses_come_in_order_also_to_a_half_closed_client() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, echo);
    let requests: String = (100..600)
        .map(|n| post_with("Content-Length: 3", &n.to_string()) + &chunked(&format!("3|{n}|0||")))
        .collect();
    client.send(wire(&requests)).half_close();
    for n in (100..600).flat_map(|n| [n, n]) {
        assert_eq!(client.reply().text(), n.to_string());
    }
    client.expect_close();
}

#[test]
fn nothing_is_answered_before_the_head_is_whole() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    client.send(&GET[..GET.len() - 1]).expect_silence();
    assert_eq!(client.send("\n").reply().status, 200);
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_sending() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    client.send(wire(&post_with("Content-Length: x", ""))).send(vec![0; 8192 * KIB]);
    assert_eq!(client.reply().status, 400);
}
