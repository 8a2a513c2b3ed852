//! tower's and futures-io's traits, with nothing but those traits. `examples/axum` tests a real router.

use std::future::{Ready, poll_fn, ready};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_io::{AsyncRead, AsyncWrite};
use http_types::{Request, Response};
use tidewheel::http::{self, RequestBody};
use tidewheel::{sleep, spawn, spawn_sendable};

use crate::http::post_head;
use crate::net::pair;
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Peer, Slot, TestLoop, logged, pattern, secs};

#[derive(Clone)]
struct Echo;

impl tower_service::Service<Request<RequestBody>> for Echo {
    type Response = Response<RequestBody>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let peer = request.extensions().get::<std::net::SocketAddr>().unwrap().ip();
        let seen =
            format!("{} {} {} {peer}", request.method(), request.uri(), request.headers().len());
        ready(match request.uri().path() {
            "/fail" => Err("it broke"),
            _ => Ok(Response::builder()
                .status(201)
                .header("x-seen", seen)
                .body(request.into_body())
                .unwrap()),
        })
    }
}

#[test]
fn a_service_gets_the_head_and_streams_both_ways() {
    let event_loop = TestLoop::new();
    let server = http::create_tower_server(Echo).listen("127.0.0.1:0").unwrap();
    let mut client = Peer::connect(&event_loop, server.local_addr());
    let reply = client.get("/a?b");
    assert_eq!(
        (reply.status, reply.header("x-seen"), reply.header("content-length")),
        (201, Some("GET /a?b 1 127.0.0.1"), Some("0"))
    );
    assert_eq!(
        (client.get("/fail").status, logged("it broke"), client.get("/a<b").status),
        (500, 1, 400)
    );
    assert!(
        client.send(post_head(3 * MIB, "")).send(pattern(3 * MIB)).reply().body == pattern(3 * MIB)
    );
    let reply = client.send("POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nsum: 2\r\n\r\n").reply();
    assert_eq!((reply.text(), &*reply.trailers), ("hi", "sum: 2\r\n"));

    let (block, growth) = (pattern(251 * KIB), growth_from_now());
    client.send(post_head(1 << 40, "")).flood(&block);
    assert!(growth() < MIB, "{} bytes are held", growth());
    client.reset();
    server.close();
    event_loop.finish();
}

#[test]
fn a_sendable_future_waits_for_the_loop() {
    fn must_be_send<F: Send>(future: F) -> F {
        future
    }
    let event_loop = TestLoop::new();
    assert_eq!(
        event_loop.block_on(must_be_send(spawn_sendable(|| sleep(secs(1)).map(|()| 42)))).unwrap(),
        42
    );
    assert!(
        event_loop
            .block_on(spawn_sendable(|| tidewheel::promise::<()>().0))
            .unwrap_err()
            .to_string()
            .contains("abandoned")
    );
}

async fn copy_back(mut socket: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<usize> {
    let (mut buffer, mut total) = ([0; 5000], 0);
    while let count @ 1.. =
        poll_fn(|context| Pin::new(&mut socket).poll_read(context, &mut buffer)).await?
    {
        total +=
            poll_fn(|context| Pin::new(&mut socket).poll_write(context, &buffer[..count])).await?;
    }
    poll_fn(|context| Pin::new(&mut socket).poll_flush(context)).await?;
    poll_fn(|context| Pin::new(&mut socket).poll_close(context)).await?;
    Ok(total)
}

#[test]
fn async_code_reads_and_writes_a_socket_with_back_pressure() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let (copied, block, growth) =
        (Slot::of(spawn(copy_back(socket.into_async()))), pattern(251 * KIB), growth_from_now());
    let sent = peer.flood(&block);
    assert!(growth() < MIB);
    assert!(peer.half_close().rest() == pattern(sent));
    event_loop.finish();
    assert_eq!(copied.take().unwrap(), sent);
}

#[test]
fn async_code_sees_a_reset_and_a_drop_ends_the_socket() {
    let event_loop = TestLoop::new();
    let ((first, resetting), (second, mut waiting)) = (pair(&event_loop), pair(&event_loop));
    let copied = spawn(copy_back(first.into_async()));
    resetting.reset();
    assert_eq!(event_loop.wait(copied).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    second.write("bye");
    drop(second.into_async());
    assert_eq!(waiting.rest(), b"bye");
}

#[test]
fn async_code_reads_all_that_came_before_a_reset() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let (mut socket, mut buffer) = (socket.into_async(), [0; 9]);
    peer.send("one").expect_silence();
    peer.send("two");
    peer.reset();
    event_loop.settle();
    let mut all = Vec::new();
    let error = loop {
        let read = poll_fn(|context| Pin::new(&mut socket).poll_read(context, &mut buffer));
        match event_loop.block_on(read).unwrap() {
            Ok(0) => panic!("a reset passed for the end"),
            Ok(count) => all.extend_from_slice(&buffer[..count]),
            Err(error) => break error,
        }
    };
    assert_eq!((&all[..], error.kind()), (&b"onetwo"[..], std::io::ErrorKind::ConnectionReset));
}

#[test]
fn multer_reads_an_upload_directly() {
    use crate::http::{Manual, post_head};

    let event_loop = TestLoop::new();
    let body = "--b\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\nthe file\r\n--b--\r\n";
    let (mut client, req, _res) = Manual::new(&event_loop).ask(post_head(body.len(), ""));
    let field = spawn(async move {
        multer::Multipart::new(req.reader(), "b").next_field().await?.unwrap().text().await
    });
    body.as_bytes().chunks(7).for_each(|piece| client.send(piece).expect_silence());
    assert_eq!(event_loop.wait(field).unwrap(), "the file");
}

/// Answers with the status that the path names, and echoes on a connection that it is given.
#[derive(Clone)]
struct Switching;

impl tower_service::Service<Request<RequestBody>> for Switching {
    type Response = Response<String>;
    type Error = http_types::Error;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let upgrade = request.extensions().get::<http::OnUpgrade>();
        if let Some(upgrade) = upgrade.filter(|_| request.uri().query().is_none()) {
            upgrade.socket().then(|socket| _ = socket.map(|socket| socket.pipe(socket)));
        }
        let response = Response::builder().status(&request.uri().path()[1..]);
        ready(response.header("upgrade", "echo").body(String::new()))
    }
}

#[test]
fn a_services_304_has_no_length_and_its_101_is_an_upgrade() {
    let event_loop = TestLoop::new();
    let server = http::create_tower_server(Switching).listen("127.0.0.1:0").unwrap();
    let ask = |target: &str| {
        let mut client = Peer::connect(&event_loop, server.local_addr());
        client.send(format!(
            "GET {target} HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n"
        ));
        (client.head(), client)
    };
    let (head, _) = ask("/304");
    assert_eq!((head.status, head.header("content-length")), (304, None));
    let (head, mut client) = ask("/101");
    assert_eq!((head.status, client.send("ping").take(4)), (101, b"ping".to_vec()));
    ask("/101?untaken").1.expect_close();
}

#[test]
fn a_reader_that_is_dropped_half_way_through_the_last_chunk_loses_nothing() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    peer.send("abcdef").half_close();
    let (mut reader, mut buffer) = (socket.reader(), [0; 2]);
    let read = poll_fn(|context| Pin::new(&mut reader).poll_read(context, &mut buffer));
    assert_eq!(event_loop.block_on(read).unwrap().unwrap(), 2);
    event_loop.settle();
    drop(reader);
    assert_eq!(event_loop.wait(socket.text()).unwrap(), "cdef");
}

/// Sends one HTTP/2 frame on stream 1.
fn send_frame(client: &mut Peer, kind: u8, flags: u8, payload: &[u8]) {
    client.send([0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1]).send(payload);
}

#[test]
fn over_http2_a_service_gets_a_whole_uri_and_the_trailers_after_a_length() {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const END_STREAM: u8 = 1;
    const END_HEADERS: u8 = 4;

    let event_loop = TestLoop::new();
    let server = http::create_tower_server(Echo).listen("127.0.0.1:0").unwrap();
    for body in ["hi", ""] {
        let mut client = Peer::connect(&event_loop, server.local_addr());
        let (mut encoder, mut decoder) = (loona_hpack::Encoder::new(), loona_hpack::Decoder::new());
        let mut encode = |fields: &[(&str, &str)]| {
            encoder.encode(fields.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())))
        };
        client.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
        let head = encode(&[
            (":method", "POST"),
            (":scheme", "http"),
            (":authority", "h:1"),
            (":path", "/a?b"),
            ("content-length", &body.len().to_string()),
        ]);
        send_frame(&mut client, HEADERS, END_HEADERS, &head);
        send_frame(&mut client, DATA, 0, body.as_bytes());
        event_loop.settle();
        send_frame(&mut client, HEADERS, END_HEADERS | END_STREAM, &encode(&[("sum", "2")]));

        let (mut fields, mut echoed) = (Vec::new(), Vec::new());
        loop {
            let header = client.take(9);
            let payload = client.take(header[2].into());
            match header[3] {
                DATA => echoed.extend(payload),
                HEADERS => fields.extend(decoder.decode(&payload).unwrap()),
                _ => continue,
            }
            if header[4] & END_STREAM != 0 {
                break;
            }
        }
        assert!(fields.contains(&("x-seen".into(), "POST http://h:1/a?b 2 127.0.0.1".into())));
        assert_eq!(
            (&echoed[..], fields.pop()),
            (body.as_bytes(), Some(("sum".into(), "2".into())))
        );
    }
}
