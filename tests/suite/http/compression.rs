use std::io::{Read, Write};

use tidewheel::{http, inspect, stream};

use super::{Manual, serve};
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Record, TestLoop, logged};

fn get(accepted: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: {accepted}\r\n\r\n")
}

/// Text that shrinks by only half.
fn noise(length: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1_u64), |it| {
        Some(it.wrapping_mul(6_364_136_223_846_793_005) + 1)
    });
    states.take(length).map(|state| b'a' + (state >> 60) as u8).collect()
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[test]
fn the_head_says_what_was_done_and_only_text_that_the_client_wants_is_compressed() {
    let event_loop = TestLoop::new();
    let (server, text) = (Manual::new(&event_loop), noise(2 * KIB));
    let answer = |accepted, status, (name, value): (&str, &str), body: &[u8]| {
        let (mut client, _req, res) = server.ask(get(accepted));
        res.compress().status(status).header("ETag", "\"1\"").header(name, value).end(body);
        client.reply()
    };
    let reply = answer("identity;q=0.5, GZIP ; q=0.9", 200, ("Content-Length", "2048"), &text);
    let fields = ["content-encoding", "vary", "etag"].map(|name| reply.header(name).unwrap());
    assert_eq!(
        (fields, gunzip(&reply.body)),
        (["gzip", "Accept-Encoding", "W/\"1\""], text.clone())
    );
    assert_eq!(reply.header("content-length").unwrap(), reply.body.len().to_string());

    for (accepted, status, field, body, varies) in [
        ("gzip;q=0", 200, ("A", "b"), &text[..], true),
        ("identity, gzip;q=0.1", 200, ("A", "b"), &text, true),
        ("", 200, ("Content-Type", "application/ld+json"), &text, true),
        ("gzip", 200, ("A", "b"), b"small", false),
        ("gzip", 206, ("A", "b"), &text, false),
        ("gzip", 200, ("Content-Type", "image/png"), &text, false),
        ("gzip", 200, ("Cache-Control", "public, no-transform"), &text, false),
        ("gzip", 200, ("Content-Encoding", "br"), &text, false),
    ] {
        let reply = answer(accepted, status, field, body);
        assert!(reply.body == body && reply.header("vary").is_some() == varies, "{}", reply.head);
    }
}

#[test]
fn each_coding_carries_a_large_body_whether_it_is_written_whole_or_in_pieces() {
    let event_loop = TestLoop::new();
    let server = http::create_async_server(|req, res| async move {
        let piece_length = req.path()[1..].parse()?;
        res.compress().trailer("x-done", "yes");
        for piece in noise(300 * KIB).chunks(piece_length) {
            res.write(piece);
            res.drained().await?;
        }
        res.end("");
        Ok(())
    });
    let address = server.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
    let codings =
        [("gzip", true), ("br", cfg!(feature = "brotli")), ("zstd", cfg!(feature = "zstd"))];
    for (coding, _) in codings.into_iter().filter(|(_, is_built)| *is_built) {
        for piece_length in [1000, MIB] {
            let request = http::request("GET", format!("http://{address}/{piece_length}"));
            let response =
                event_loop.wait(request.header("Accept-Encoding", coding).send("")).unwrap();
            assert!(event_loop.wait(response.bytes()).unwrap() == noise(300 * KIB));
            assert_eq!(response.trailers().unwrap().get("x-done"), Some("yes"));
        }
        let mut client = crate::support::Peer::connect(&event_loop, Some(address));
        let reply = client.send(get(coding).replace(" / ", " /1000 ")).reply();
        assert!(reply.header("content-encoding") == Some(coding) && reply.body.len() < 220 * KIB);
    }
}

#[test]
fn each_event_of_a_stream_can_be_read_at_once() {
    let event_loop = TestLoop::new();
    let (mut client, _req, res) = Manual::new(&event_loop).ask(get("gzip"));
    res.compress().header("Content-Type", "text/event-stream").flush_headers();
    assert_eq!(client.head().header("content-encoding"), Some("gzip"));
    let mut decoder = flate2::write::GzDecoder::new(Vec::new());
    for event in ["data: one\n\n", "data: two\n\n"] {
        res.write(event);
        decoder.write_all(&client.chunk().unwrap()).and_then(|()| decoder.flush()).unwrap();
        assert_eq!(std::mem::take(decoder.get_mut()), event.as_bytes());
    }
}

#[test]
fn a_client_that_does_not_read_stops_the_writer_and_its_leaving_frees_everything() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (same_record, block) = (record.clone(), noise(200 * KIB));
    let server = serve(move |_, res| {
        let (record, block) = (same_record.clone(), block.clone());
        res.compress().on_abort(record.note("abort"));
        let fill = move |res: &http::Response| {
            while res.write(&block) {}
            record.push("write");
        };
        fill(&res);
        res.on_drain(fill);
    });
    let (mut client, growth) =
        (crate::support::Peer::connect(&event_loop, server.local_addr()), growth_from_now());
    socket2::SockRef::from(&client.stream).set_recv_buffer_size(16 * KIB).unwrap();
    event_loop.until(|| server.connections() == 1);
    client.send(get("gzip"));
    event_loop.until(|| {
        server.net().sockets()[0].queued_bytes() >= 64 * KIB && {
            let writes = record.len();
            event_loop.settle();
            record.len() == writes
        }
    });
    assert!(growth() < 2 * MIB, "{}", growth());
    client.reset();
    event_loop.until(|| record.has("abort"));
    assert_eq!((inspect::memory().backlogs, logged("dropped")), (0, 0));
}

#[test]
fn encoders_and_their_queues_stay_within_the_memory_budget() {
    let event_loop = TestLoop::new();
    stream::set_memory_budget(8 * MIB);
    let server = Manual::new(&event_loop);
    let mut streams = [(); 8].map(|()| server.ask(get("gzip")));
    streams.iter().for_each(|(_, _, res)| res.compress().flush_headers());
    let compressed =
        streams.iter_mut().filter_map(|it| it.0.head().header("content-encoding").map(drop));
    assert_eq!(compressed.count(), 5);
    streams.iter().for_each(|(_, _, res)| _ = res.write(vec![b'a'; 2 * MIB]));
    assert!(inspect::memory().backlogs <= 8 * MIB);
}

#[test]
fn a_small_body_keeps_its_trailers() {
    let (event_loop, text) = (TestLoop::new(), noise(2 * KIB));
    let (mut client, _req, res) = Manual::new(&event_loop).ask(get("gzip"));
    res.compress().trailer("x-done", "yes").end(&text);
    let reply = client.reply();
    assert_eq!((&*reply.trailers, gunzip(&reply.body)), ("x-done: yes\r\n", text));
}

#[test]
fn head_and_304_describe_the_body_that_get_would_bring() {
    let event_loop = TestLoop::new();
    let server = serve(|req, res| {
        let status = if req.header("If-None-Match").is_some() { 304 } else { 200 };
        res.compress().status(status).header("ETag", "\"1\"").header("Content-Length", "2048");
        res.end(noise(2 * KIB));
    });
    let mut client = crate::support::Peer::connect(&event_loop, server.local_addr());
    let revalidate = |tag| get(&format!("gzip\r\nIf-None-Match: {tag}"));
    for (request, expected) in [
        (get("gzip").replace("GET", "HEAD"), [Some("gzip"), Some("W/\"1\""), None]),
        (get("identity").replace("GET", "HEAD"), [None, Some("\"1\""), Some("2048")]),
        (revalidate("\"0\", W/\"1\""), [None, Some("W/\"1\""), None]),
        (revalidate("\"1\""), [None, Some("\"1\""), Some("2048")]),
    ] {
        let head = client.send(&request).head();
        let fields = ["content-encoding", "etag", "content-length"].map(|name| head.header(name));
        assert_eq!((fields, head.header("vary")), (expected, Some("Accept-Encoding")), "{request}");
    }
    client.expect_silence();
}
