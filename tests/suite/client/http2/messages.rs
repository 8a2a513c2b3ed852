//! Heads, trailers, redirects and codings.

use tidewheel::http::{Client, ClientOptions};

use super::frames::*;
use super::{Bed, prior_knowledge};
use crate::client::{direct, text_of, url_of};
use crate::http::serve;
use crate::support::{TestLoop, logged};

#[test]
fn a_head_has_pseudo_fields_and_nothing_of_http1() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let request = bed.request("post", "/a b?c#d");
    request.header("Host", "other.test").header("Connection", "close").header("Keep-Alive", "1");
    request.header("Cookie", "a=1").header("Cookie", "b=2").header("User-Agent", " me\n");
    let _response = request.header("Accept-Encoding", "gzip").send("");
    let head = bed.accept(9).expect(HEADERS, 1);
    let expected = ":method: POST|:scheme: http|:authority: other.test|:path: /a%20b?c|accept: */*|\
        content-length: 0|cookie: a=1; b=2|user-agent: me|accept-encoding: gzip";
    assert_eq!((&*head.fields.join("|"), head.ends), (expected, true));
}

#[test]
fn a_mistake_in_a_request_fails_it_and_never_ends_its_stream_as_if_whole() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(9);
    bed.expect_error(bed.request("GE T", "/").send(""), "method");
    bed.expect_error(bed.request("PUT", "/").header("Content-Length", "1").send("ab"), "longer");
    bed.expect_error(bed.request("PUT", "/").trailer("a", "b\r\nc: d").send(""), "invalid");
    bed.expect_error(bed.request("PUT", "/").trailer("host", "b").send(""), "cannot be a trailer");
    let request = bed.request("PUT", "/");
    request.header("Content-Length", "5").write("ab");
    bed.expect_error(request.send("c"), "shorter");
    peer.expect(HEADERS, 3);
    assert!(!peer.expect(DATA, 3).ends);
    peer.expect_reset(3, CANCEL);
}

#[test]
fn interim_responses_are_skipped_and_a_bad_head_fails_only_its_request() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(9);
    let [hinted, endless, malformed] = [(); 3].map(|()| bed.get("/"));
    let bodiless = text_of(bed.request("HEAD", "/").send(""));
    (0..101).for_each(|_| _ = peer.head(5, &[(":status", "102")], false));
    peer.head(7, &[(":status", "200"), ("transfer-encoding", "chunked")], false);
    peer.head(3, &[(":status", "103"), ("link", "</a>")], false).answer(3, "ok");
    peer.head(
        9,
        &[(":status", "200"), ("content-length", "9"), ("content-encoding", "gzip")],
        true,
    );
    bed.expect_error(endless, "interim");
    bed.expect_error(malformed, "PROTOCOL_ERROR");
    bed.expect_text(hinted, "ok");
    bed.expect_text(bodiless, "");
}

#[test]
fn a_redirect_and_a_compressed_body_use_the_same_connection() {
    use std::io::Write;
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let (text, mut peer) = (bed.post("/a"), bed.accept(1));
    peer.expect_request(1, "/a").head(1, &[(":status", "307"), ("location", "/b")], false);
    peer.data(1, "moved", true).expect_request(3, "/b");
    peer.head(3, &[(":status", "303"), ("location", "/c")], true);
    assert!(peer.expect(HEADERS, 5).has(":method: GET"));
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(b"unfolded").unwrap();
    peer.head(5, &[(":status", "200"), ("content-encoding", "gzip")], false);
    encoder.finish().unwrap().chunks(3).for_each(|piece| _ = peer.data(5, piece, false));
    peer.data(5, "", true);
    bed.expect_text(text, "unfolded");
}

#[test]
fn trailers_go_both_ways_in_both_versions() {
    for options in [prior_knowledge(), direct()] {
        let event_loop = TestLoop::new();
        let url = url_of(serve(|req, res| {
            req.text().then(move |text| {
                let sum = req.trailers().and_then(|it| it.get("sum")).unwrap_or("none");
                res.trailer("Seen", sum).end(text.unwrap());
            })
        }));
        let is_http2 = options.http2 != ClientOptions::default().http2;
        let client = Client::new(options);
        let streamed = |fields: &[(&str, &str)]| {
            let request = client.request("POST", &url);
            fields.iter().for_each(|(name, value)| _ = request.header(name, value));
            request.write("a");
            request.trailer("Sum", "1").send("b")
        };
        for (response, body, seen) in [
            (client.request("POST", &url).trailer("Sum", "1").send("ab"), "ab", "1"),
            (client.request("GET", &url).trailer("Sum", "1").send(""), "", "1"),
            (streamed(&[]), "ab", "1"),
            (streamed(&[("Content-Length", "2"), ("Trailer", "Sum")]), "ab", "1"),
            (streamed(&[("Content-Length", "2")]), "ab", if is_http2 { "1" } else { "none" }),
        ] {
            let response = event_loop.wait(response).unwrap();
            assert_eq!(event_loop.wait(response.text()).unwrap(), body);
            assert_eq!(response.trailers().unwrap().get("seen"), Some(seen));
        }
        assert_eq!(logged("trailers are left out"), usize::from(!is_http2));
    }
}
