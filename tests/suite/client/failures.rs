//! Failures that come late, twice or together, for programs in either style.

use std::io::ErrorKind;

use tidewheel::http::{self, Client, ClientOptions};

use super::codings::gzip;
use super::{OK, Scripted, text_of};
use crate::support::{KIB, MIB, Record, Slot, TestLoop, logged, pattern, secs};

#[test]
fn a_timeout_around_the_whole_job_closes_the_connection() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    let url = server.url.clone();
    let job = tidewheel::timeout(secs(1), async { http::fetch(url).await?.text().await });
    let (outcome, (mut peer, _)) = (Slot::of(tidewheel::spawn(job)), server.accept());
    peer.send(&OK[..OK.len() - 1]);
    event_loop.pass(secs(1));
    assert_eq!(outcome.take().unwrap_err().kind(), ErrorKind::TimedOut);
    peer.expect_close();
    event_loop.finish();
    assert_eq!(logged(""), 0);
}

#[test]
fn a_deadline_stops_a_writer_that_waits_for_room() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    let request = http::request("PUT", &server.url);
    let response = request.timeout(secs(1)).response();
    let writer = tidewheel::spawn(async move {
        loop {
            request.write([0; 64 * KIB]);
            if let Err(error) = request.drained().await {
                request.end("too late");
                return (error.kind(), request.drained().await.unwrap_err().kind());
            }
        }
    });
    let _peer = server.accept();
    event_loop.pass(secs(1));
    assert_eq!(event_loop.wait(writer), (ErrorKind::TimedOut, ErrorKind::TimedOut));
    assert_eq!(event_loop.wait(response).unwrap_err().kind(), ErrorKind::TimedOut);
    event_loop.finish();
}

#[test]
fn a_compressed_body_that_is_cut_gives_what_came_and_then_the_same_error_to_all_who_ask() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (server, whole) = (Scripted::new(&event_loop), gzip(&pattern(MIB)));
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
        whole.len()
    );
    let (mut peer, response) = server.exchange(head);
    peer.send(&whole[..whole.len() - 4]).half_close();
    let response = response.unwrap();
    let mut received = Vec::new();
    let error = loop {
        match event_loop.wait(response.next_chunk()) {
            Ok(chunk) => received.extend(chunk.unwrap()),
            Err(error) => break error.to_string(),
        }
    };
    assert!(received == pattern(MIB) && error.contains(&server.url), "{error}");
    let closed = record.clone();
    response.on_end(record.note("end"));
    response.on_close(move |error| closed.push(error.unwrap()));
    assert_eq!(event_loop.wait(response.text()).unwrap_err().to_string(), error);
    event_loop.finish();
    assert_eq!(record.all(), [error]);
}

#[test]
fn a_finished_request_leaves_no_deadline_on_its_connection() {
    let (event_loop, _keeps_it_turning) = (TestLoop::new(), tidewheel::remote());
    let server = Scripted::new(&event_loop);
    let client = Client::new(ClientOptions { timeout: secs(1), ..Default::default() });
    let first = client.request("GET", &server.url);
    let (text, (mut peer, _)) = (text_of(first.send("")), server.accept());
    peer.send(OK);
    assert_eq!(event_loop.wait(text).unwrap(), "ok");

    let second = client.request("GET", &server.url);
    let response = second.header("Upgrade", "other").send("");
    peer.take_through("\r\n\r\n");
    first.cancel();
    peer.send("HTTP/1.1 101 Switching Protocols\r\n\r\n");
    let socket = event_loop.wait(response).unwrap().take_socket().unwrap();
    event_loop.pass(secs(100));
    socket.write("still here");
    assert_eq!(peer.take(10), b"still here");
}

#[test]
fn a_loop_can_be_dropped_at_any_stage_of_a_request() {
    for sent in ["", &OK[..OK.len() - 1], OK] {
        let event_loop = TestLoop::new();
        let server = Scripted::new(&event_loop);
        let request = http::request("GET", &server.url);
        let (text, (mut peer, _)) = (text_of(request.timeout(secs(1)).send("")), server.accept());
        peer.send(sent);
        event_loop.settle();
        let mut stream = peer.stream;
        drop(event_loop);
        request.timeout(secs(1)).cancel();
        drop((request, text));
        stream.set_nonblocking(false).unwrap();
        assert_eq!(std::io::Read::read(&mut stream, &mut [0]).unwrap(), 0);
    }
}
