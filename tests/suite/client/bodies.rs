use std::io::Read;

use tidewheel::fs;
use tidewheel::http::{self, Client, ClientOptions};

use super::codings::gzip;
use super::{OK, Scripted, url_of};
use crate::http::{echo, serve};
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Record, Slot, TestLoop, pattern, secs};

fn gzip_server(body: Vec<u8>) -> String {
    url_of(serve(move |_, res| res.header("Content-Encoding", "gzip").end(&body)))
}

#[test]
fn gzip_is_undone_however_it_arrives_unless_turned_off() {
    let event_loop = TestLoop::new();
    let two_members = [gzip(&pattern(251 * KIB)), gzip(&pattern(10))].concat();
    let (mut peer, response) =
        Scripted::new(&event_loop).exchange("HTTP/1.1 200 OK\r\nContent-Encoding: GZIP\r\n\r\n");
    let response = response.unwrap();
    let body = response.bytes();
    for piece in two_members.chunks(3) {
        peer.send(piece);
        event_loop.step();
    }
    peer.half_close();
    assert!(
        event_loop.wait(body).unwrap() == pattern(251 * KIB + 10)
            && response.header("content-encoding").is_none()
    );

    let literal = Client::new(ClientOptions { decompress: false, ..Default::default() });
    let response = event_loop.wait(literal.fetch(gzip_server(two_members.clone()))).unwrap();
    assert_eq!(
        (event_loop.wait(response.bytes()).unwrap(), response.header("content-encoding")),
        (two_members, Some("gzip"))
    );
}

#[test]
fn gzip_that_is_cut_or_damaged_inside_whole_framing_is_an_error() {
    let (event_loop, whole) = (TestLoop::new(), gzip(&pattern(100 * KIB)));
    let wrong_checksum = [&whole[..whole.len() - 8], &[0; 8]].concat();
    for body in [&whole[..4], &whole[..whole.len() / 2], &whole[..whole.len() - 1], &wrong_checksum]
    {
        let response = event_loop.wait(http::fetch(gzip_server(body.to_vec()))).unwrap();
        assert!(event_loop.wait(response.bytes()).unwrap_err().to_string().contains("gzip"));
    }
}

#[test]
fn the_limit_counts_decoded_bytes_and_a_paused_body_stays_folded() {
    let (event_loop, bomb) = (TestLoop::new(), gzip(&vec![0; 16 * MIB]));
    let (url, client) =
        (gzip_server(bomb), Client::new(ClientOptions { max_body: MIB, ..Default::default() }));
    let response = event_loop.wait(client.fetch(&url)).unwrap();
    assert!(
        event_loop.wait(response.bytes()).unwrap_err().to_string().contains("limit of 1048576")
    );

    let (growth, pieces) = (growth_from_now(), Record::default());
    let response = event_loop.wait(client.fetch(&url)).unwrap();
    let (handle, note) = (response.clone(), pieces.note("piece"));
    response.on_data(move |_| (note(), handle.pause()).1);
    event_loop.settle();
    assert!(pieces.len() == 1 && growth() < MIB);
    response.destroy();
}

#[test]
fn a_body_waits_without_a_time_limit_and_pushes_back() {
    let event_loop = TestLoop::new();
    let _keeps_the_loop_turning = tidewheel::remote();
    let (mut peer, response) = Scripted::new(&event_loop).exchange("HTTP/1.1 200 OK\r\n\r\n");
    let (block, growth) = (pattern(251 * KIB), growth_from_now());
    let sent = peer.flood(&block);
    assert!(growth() < MIB);
    event_loop.pass(secs(1000));
    let body = response.unwrap().bytes();
    peer.half_close();
    assert!(event_loop.wait(body).unwrap() == pattern(sent));
}

#[test]
fn a_body_streams_up_and_down_at_once() {
    let event_loop = TestLoop::new();
    let request = http::request("POST", url_of(serve(echo)));
    let sent =
        Slot::of(fs::stream_from(std::io::repeat(7).take(32 << 20), "sevens").pipe(&request));
    let body = event_loop.wait(event_loop.wait(request.response()).unwrap().bytes()).unwrap();
    assert!(body == vec![7; 32 * MIB]);
    event_loop.until(|| sent.is_filled());
    assert_eq!(sent.take().unwrap(), 32 << 20);
}

#[test]
fn an_early_refusal_is_delivered_and_stops_the_upload() {
    let event_loop = TestLoop::new();
    let url = url_of(serve(|_, res| res.status(413).end("too large")));
    let (request, endless) =
        (http::request("POST", &url), fs::stream_from(std::io::repeat(7), "sevens"));
    let sent = endless.pipe(&request);
    for response in [request.response(), http::request("POST", &url).send(pattern(20 * MIB))] {
        assert_eq!(event_loop.wait(super::text_of(response)).unwrap(), "too large");
    }
    assert!(event_loop.wait(sent).is_err() && endless.is_closed());
}

#[test]
fn lines_and_trailers_come_through() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let response = event_loop
        .wait(http::fetch(url_of(serve(|_, res| res.trailer("Sum", "2").end("a\nb\n")))))
        .unwrap();
    let (lines, closed) = (record.clone(), record.clone());
    response.on_line(move |line| lines.push(line.text()));
    response.on_close(move |error| closed.push(error.is_none()));
    event_loop.until(|| record.len() == 3);
    assert_eq!(
        (record.all().join(" "), response.trailers().unwrap().get("sum")),
        ("a b true".into(), Some("2"))
    );
}

#[test]
fn a_pipe_into_a_request_resolves_whenever_the_response_comes() {
    for early_answer in ["", &OK[..OK.len() - 1], OK] {
        let event_loop = TestLoop::new();
        let (server, (source, mut sender)) =
            (Scripted::new(&event_loop), crate::net::pair(&event_loop));
        let request = http::request("POST", &server.url);
        let sent = source.pipe(&request);
        sender.send("body");
        let (mut peer, _) = server.accept();
        peer.send(early_answer);
        event_loop.settle();
        sender.half_close();
        assert_eq!(peer.take_through("0\r\n\r\n"), "4\r\nbody\r\n0\r\n\r\n");
        assert_eq!(event_loop.wait(sent).unwrap(), 4);
    }
}

#[test]
fn a_body_that_arrived_before_a_reset_can_still_be_read() {
    let (event_loop, _keeps_it_turning) = (TestLoop::new(), tidewheel::remote());
    let (mut peer, response) = Scripted::new(&event_loop).exchange(&OK[..OK.len() - 2]);
    peer.send("ok");
    peer.reset();
    event_loop.settle();
    assert_eq!(event_loop.wait(response.unwrap().text()).unwrap(), "ok");
}

#[test]
fn no_bytes_are_an_empty_body_even_if_called_gzip() {
    let event_loop = TestLoop::new();
    let wire =
        "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
    let (_peer, response) = Scripted::new(&event_loop).exchange(wire);
    assert_eq!(event_loop.wait(response.unwrap().text()).unwrap(), "");
}
