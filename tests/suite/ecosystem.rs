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
use crate::support::{KIB, MIB, Peer, Record, Slot, TestLoop, logged, pattern, secs};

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

/// Takes a second to agree to an upgrade, or to fail, and records what becomes of it.
#[derive(Clone)]
struct SlowToSwitch(Record);

impl tower_service::Service<Request<RequestBody>> for SlowToSwitch {
    type Response = Response<String>;
    type Error = http_types::Error;
    type Future = tidewheel::Promise<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let (upgrade, record) = (request.extensions().get::<http::OnUpgrade>(), self.0.clone());
        upgrade.unwrap().socket().then(move |socket| record.push(socket.is_ok()));
        sleep(secs(1)).map(move |()| Switching.call(request).into_inner())
    }
}

#[test]
fn a_service_hears_that_its_upgrade_is_off_and_a_client_that_left_is_not_logged() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let server = http::create_tower_server(SlowToSwitch(record.clone()));
    let address = server.listen("127.0.0.1:0").unwrap().local_addr();
    let ask = |target: &str| {
        let mut client = Peer::connect(&event_loop, address);
        let fields = "Host: a\r\nConnection: upgrade\r\nUpgrade: echo";
        client.send(format!("GET {target}?slow HTTP/1.1\r\n{fields}\r\n\r\n")).expect_silence();
        client
    };
    ask("/101").reset();
    drop(ask("/101"));
    event_loop.settle();
    event_loop.pass(secs(2));
    assert_eq!((record.count("false"), logged("GET /101")), (2, 0));
    let mut client = ask("/no-status");
    event_loop.pass(secs(2));
    assert_eq!((client.reply().status, record.count("false")), (500, 3));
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

/// `examples/postgres` tests this with the real libraries.
#[cfg(feature = "tokio-compat")]
mod tokio_compat {
    use std::convert::Infallible;
    use std::io::ErrorKind;

    use hyper_util::rt::TokioIo;
    use tidewheel::spawn_blocking;
    use tidewheel::tokio_compat::{LoopTimer, SendSocket, runtime, with_tokio};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::support::ms;

    /// Echoes on tokio's thread.
    fn echo_elsewhere(socket: SendSocket) -> tokio::task::JoinHandle<std::io::Result<u64>> {
        let (mut reader, mut writer) = tokio::io::split(socket);
        runtime().spawn(async move { tokio::io::copy(&mut reader, &mut writer).await })
    }

    #[test]
    fn a_send_socket_works_on_another_thread_with_back_pressure() {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let copied = spawn(echo_elsewhere(socket.into_send()));
        let sent = peer.flood(&pattern(251 * KIB));
        assert!(socket.queued_bytes() < MIB);
        assert!(peer.half_close().rest() == pattern(sent));
        assert_eq!(event_loop.wait(copied).unwrap().unwrap(), sent as u64);
        event_loop.finish();
    }

    #[test]
    fn a_send_socket_gives_what_came_before_a_reset_and_then_its_cause_each_time() {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let (mut socket, mut all) = (socket.into_send(), Vec::new());
        peer.send("one").expect_silence();
        peer.reset();
        let errors = event_loop.block_on(async {
            let first = socket.read_to_end(&mut all).await.unwrap_err();
            let write = socket.write_all(&pattern(MIB)).await.unwrap_err();
            [first, write, socket.read_u8().await.unwrap_err()].map(|error| error.kind())
        });
        assert_eq!((errors.unwrap(), &all[..]), ([ErrorKind::ConnectionReset; 3], &b"one"[..]));
        event_loop.finish();
    }

    #[test]
    fn a_send_socket_reads_after_its_shutdown_and_closes_after_its_drop() {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let mut send_socket = socket.into_send();
        let answer = spawn(async move {
            send_socket.write_all(b"question").await?;
            send_socket.shutdown().await?;
            let answer = send_socket.read_u8().await;
            spawn_blocking(|| drop(send_socket)).await?;
            answer
        });
        assert_eq!(peer.rest(), b"question");
        peer.send("!");
        assert_eq!(event_loop.wait(answer).unwrap(), b'!');
        event_loop.settle();
        event_loop.pass(tidewheel::net::Limits::LINGER + secs(5));
        assert!(socket.is_closed());
    }

    #[test]
    fn the_loop_waits_until_a_slow_thread_has_read_and_written_all() {
        use std::io::{Read, Write};

        // Just more than the pipe holds, so that the socket is over while the last bytes wait.
        let length = tidewheel::net::Limits::HIGH_WATER_MARK + 1;
        for reads_last in [true, false] {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let peer = std::thread::spawn(move || {
                let (mut stream, mut heard) = (listener.accept()?.0, String::new());
                stream.write_all(&pattern(length))?;
                stream.shutdown(std::net::Shutdown::Write)?;
                stream.read_to_string(&mut heard).map(|_| heard)
            });
            let mut user = None;
            tidewheel::run(|| {
                let socket = tidewheel::net::connect(address).into_send();
                let ((mut reader, mut writer), mut all) = (tokio::io::split(socket), Vec::new());
                let delay = move |is_last| tokio::time::sleep(ms(if is_last { 100 } else { 0 }));
                let read = async move {
                    delay(reads_last).await;
                    reader.read_to_end(&mut all).await
                };
                let write = async move {
                    delay(!reads_last).await;
                    writer.write_all(b"bye").await.and(writer.shutdown().await)
                };
                user = Some(runtime().spawn(futures::future::try_join(read, write)));
                Ok(())
            })
            .unwrap();
            assert_eq!(futures::executor::block_on(user.unwrap()).unwrap().unwrap().0, length);
            assert_eq!(peer.join().unwrap().unwrap(), "bye");
        }
    }

    #[cfg(feature = "self-signed")]
    #[test]
    fn both_forms_work_over_tls() {
        use tidewheel::{net, tls};

        let event_loop = TestLoop::new();
        let (identity, certificate) = tls::Identity::self_signed(&["127.0.0.1"]).unwrap();
        let server = net::create_server(|socket| drop(echo_elsewhere(socket.into_send())));
        let server = server.listen_tls("127.0.0.1:0", &tls::ServerConfig::new(identity)).unwrap();
        let config = tls::ClientConfig::trusting(certificate).unwrap();
        let socket = tls::connect(server.local_addr().unwrap(), &config).into_async();
        let ((mut reader, mut writer), mut all) = (tokio::io::split(socket), Vec::new());
        spawn(async move { writer.write_all(&pattern(MIB)).await.and(writer.shutdown().await) });
        let echoed = spawn(async move { reader.read_to_end(&mut all).await.map(|_| all) });
        assert!(event_loop.wait(echoed).unwrap() == pattern(MIB));
    }

    #[test]
    fn bytes_that_a_send_socket_could_not_send_fail_its_shutdown_or_else_are_logged() {
        let event_loop = TestLoop::new();
        for shuts_down in [true, false] {
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let socket = tidewheel::net::connect(listener.local_addr().unwrap());
            Peer::accept(&event_loop, &listener).reset();
            let mut socket = socket.into_send();
            event_loop.wait(spawn(async move {
                socket.write_all(b"lost").await.unwrap();
                assert!(!shuts_down || socket.shutdown().await.is_err());
            }));
            event_loop.finish();
            assert_eq!(logged("was not sent"), usize::from(!shuts_down));
        }
    }

    #[test]
    fn a_send_socket_fails_when_its_loop_has_gone() {
        let mut socket = {
            let event_loop = TestLoop::new();
            pair(&event_loop).0.into_send()
        };
        let error = futures::executor::block_on(socket.read_u8()).unwrap_err();
        assert_eq!(error.to_string(), "the socket's loop has ended");
    }

    #[test]
    fn hyper_serves_a_socket_rests_and_times_out_by_the_loops_clock() {
        let event_loop = TestLoop::new();
        let (socket, mut peer) = pair(&event_loop);
        let hello = async |_| Ok::<_, Infallible>(Response::new("hello".to_owned()));
        let served = spawn(
            hyper::server::conn::http1::Builder::new()
                .timer(LoopTimer)
                .header_read_timeout(secs(100))
                .serve_connection(
                    TokioIo::new(socket.into_async()),
                    hyper::service::service_fn(hello),
                ),
        );
        event_loop.pass(secs(99));
        assert_eq!(peer.get("/").text(), "hello");
        event_loop.pass(secs(99));
        peer.expect_silence();
        event_loop.pass(secs(2));
        assert!(event_loop.wait(served).unwrap_err().is_timeout());
    }

    #[test]
    fn a_wrapped_future_keeps_the_loop_alive_and_is_dropped_with_the_runtime_at_hand() {
        struct SpawnsOnDrop(Option<tokio::sync::oneshot::Sender<()>>);

        impl Drop for SpawnsOnDrop {
            fn drop(&mut self) {
                let sender = self.0.take().unwrap();
                tokio::spawn(async {
                    tokio::time::sleep(ms(20)).await;
                    sender.send(())
                });
            }
        }

        let ((sender, receiver), heard) = (tokio::sync::oneshot::channel(), Slot::new());
        tidewheel::run(|| {
            let guard = SpawnsOnDrop(Some(sender));
            let never = async move { (std::future::pending::<()>().await, drop(guard)) };
            spawn(async { _ = tidewheel::timeout(ms(1), with_tokio(never)).await });
            spawn(receiver).then(heard.filler());
            Ok(())
        })
        .unwrap();
        assert_eq!(heard.take(), Ok(()));
    }

    /// [`Switching`], with hyper's `OnUpgrade`, unless the query asks for ours or for none.
    #[derive(Clone)]
    struct SwitchingAsOnHyper(async_channel::Sender<bool>);

    impl tower_service::Service<Request<RequestBody>> for SwitchingAsOnHyper {
        type Response = Response<String>;
        type Error = http_types::Error;
        type Future = Ready<Result<Self::Response, Self::Error>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, mut request: Request<RequestBody>) -> Self::Future {
            if request.uri().query() == Some("hyper") {
                let (upgrade, report) = (hyper::upgrade::on(&mut request), self.0.clone());
                tokio::spawn(async move {
                    let upgraded = upgrade.await;
                    report.send(upgraded.is_ok()).await.unwrap();
                    let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgraded.ok()?));
                    tokio::io::copy(&mut reader, &mut writer).await.ok()
                });
            }
            Switching.call(request)
        }
    }

    #[test]
    fn a_wrapped_service_may_take_hypers_upgrade_or_ours_or_neither() {
        let event_loop = TestLoop::new();
        let (report, reports) = async_channel::unbounded();
        let server = http::create_tower_server(with_tokio(SwitchingAsOnHyper(report)));
        let address = server.listen("127.0.0.1:0").unwrap().local_addr();
        let ask = |target: &str| {
            let mut client = Peer::connect(&event_loop, address);
            client.send(format!(
                "GET {target} HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n"
            ));
            (client.head().status, client)
        };
        for target in ["/101?hyper", "/101"] {
            let (status, mut client) = ask(target);
            assert_eq!((status, client.send("ping").half_close().rest()), (101, b"ping".to_vec()));
        }
        ask("/101?untaken").1.expect_close();
        let (status, mut client) = ask("/403?hyper");
        assert_eq!((status, client.get("/200").status), (403, 200));
        let upgraded = [(); 2].map(|()| event_loop.block_on(reports.recv()).unwrap().unwrap());
        assert_eq!(upgraded, [true, false]);
        drop(client);
        server.close();
        event_loop.finish();
        assert_eq!(logged("task"), 0);
    }
}
