use std::io::{ErrorKind, Read, Write};

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use tidewheel::http::{self, Client, ClientOptions, ClientResponse};

use super::{Scripted, url_of};
use crate::http::serve;
use crate::support::{KIB, MIB, Record, TestLoop, pattern, seeded};

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    all_of(GzEncoder::new(bytes, Compression::fast()))
}

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    all_of(ZlibEncoder::new(bytes, Compression::fast()))
}

pub fn deflate(bytes: &[u8]) -> Vec<u8> {
    all_of(DeflateEncoder::new(bytes, Compression::fast()))
}

type Encode = fn(&[u8]) -> Vec<u8>;

const CODINGS: &[(&str, Encode)] = &[
    ("gzip", gzip),
    ("deflate", zlib),
    ("deflate", deflate),
    ("deflate, gzip", |bytes| gzip(&zlib(bytes))),
    #[cfg(feature = "brotli")]
    ("br", |bytes| all_of(brotli::CompressorReader::new(bytes, 4096, 1, 20))),
    #[cfg(feature = "zstd")]
    ("zstd", |bytes| zstd::encode_all(bytes, 1).unwrap()),
];

fn fetch_coded(
    event_loop: &TestLoop,
    client: &Client,
    coding: &'static str,
    body: Vec<u8>,
) -> ClientResponse {
    let server = serve(move |_, res| res.header("Content-Encoding", coding).end(&body));
    event_loop.wait(client.fetch(url_of(server))).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_stack_of_codings_is_undone_in_any_split(
        stack in prop::collection::vec(prop::sample::select(CODINGS), 1..=2),
        length in 0..200 * KIB,
        piece_length in 1..200usize,
    ) {
        let event_loop = TestLoop::new();
        let wire = stack.iter().fold(pattern(length), |bytes, (_, encode)| encode(&bytes));
        let fields: String = stack.iter().map(|(name, _)| format!("Content-Encoding: {name}\r\n")).collect();
        let (mut peer, response) = Scripted::new(&event_loop).exchange(format!("HTTP/1.1 200 OK\r\n{fields}\r\n"));
        let body = response.unwrap().bytes();
        for piece in wire.chunks(piece_length) {
            peer.send(piece);
            event_loop.step();
        }
        peer.half_close();
        prop_assert!(event_loop.wait(body).unwrap() == pattern(length));
    }
}

#[test]
fn each_coding_fails_when_cut_and_stops_at_the_limit() {
    let event_loop = TestLoop::new();
    let client = Client::new(ClientOptions { max_body: MIB, ..Default::default() });
    for (name, encode) in CODINGS {
        let whole = encode(&pattern(100 * KIB));
        for (body, kind) in [
            (whole[..1].to_vec(), ErrorKind::InvalidData),
            (whole[..whole.len() / 2].to_vec(), ErrorKind::InvalidData),
            (whole[..whole.len() - 1].to_vec(), ErrorKind::InvalidData),
            ([&whole[..], b"and then some more"].concat(), ErrorKind::InvalidData),
            (encode(&vec![0; MIB + 1]), ErrorKind::FileTooLarge),
        ] {
            let outcome = event_loop.wait(fetch_coded(&event_loop, &client, name, body).bytes());
            assert_eq!(
                outcome.map(|body| body.len()).map_err(|error| error.kind()),
                Err(kind),
                "{name}"
            );
        }
    }
}

#[test]
fn what_a_server_has_flushed_arrives_before_the_end() {
    fn flushed<W: Write>(mut encoder: W, output: fn(&W) -> &Vec<u8>) -> Vec<u8> {
        encoder.write_all(b"event\n").and(encoder.flush()).unwrap();
        output(&encoder).clone()
    }
    use flate2::write::{GzEncoder, ZlibEncoder};
    let event_loop = TestLoop::new();
    for (name, start) in [
        ("gzip", flushed(GzEncoder::new(Vec::new(), Compression::fast()), |it| it.get_ref())),
        ("deflate", flushed(ZlibEncoder::new(Vec::new(), Compression::fast()), |it| it.get_ref())),
        #[cfg(feature = "brotli")]
        ("br", flushed(brotli::CompressorWriter::new(Vec::new(), 4096, 1, 20), |it| it.get_ref())),
        #[cfg(feature = "zstd")]
        ("zstd", flushed(zstd::Encoder::new(Vec::new(), 1).unwrap(), |it| it.get_ref())),
    ] {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {name}\r\n\r\n");
        let (_peer, response) = Scripted::new(&event_loop).exchange([head.into(), start].concat());
        let (response, record) = (response.unwrap(), Record::default());
        let lines = record.clone();
        response.on_line(move |line| lines.push(line.text()));
        event_loop.until(|| record.has("event"));
    }
}

#[test]
fn a_body_that_unfolds_without_giving_anything_is_refused() {
    let (event_loop, client) = (TestLoop::new(), Client::new(ClientOptions::default()));
    let padded = gzip(&[gzip(b"ok"), vec![0; 2 * MIB]].concat());
    let body = fetch_coded(&event_loop, &client, "gzip, gzip", padded).bytes();
    assert!(event_loop.wait(body).unwrap_err().to_string().contains("decodes to nothing"));
}

#[cfg(feature = "zstd")]
#[test]
fn zstd_may_have_several_frames_and_a_window_of_8_mib() {
    let (event_loop, client) = (TestLoop::new(), Client::new(ClientOptions::default()));
    for (window_bits, expected) in [(23, Some("okok")), (24, None)] {
        // A frame's mark, no flags, its window, and a last block of two literal bytes.
        let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, (window_bits - 10) << 3, 17, 0, 0, b'o', b'k'];
        let text = fetch_coded(&event_loop, &client, "zstd", frame.repeat(2)).text();
        assert_eq!(event_loop.wait(text).ok().as_deref(), expected);
    }
}

#[test]
fn what_is_not_undone_keeps_its_field_and_is_not_text() {
    let event_loop = TestLoop::new();
    for (decompress, coding) in [(true, "compress, gzip"), (false, "gzip")] {
        let client = Client::new(ClientOptions { decompress, ..Default::default() });
        let [first, second] =
            [(); 2].map(|()| fetch_coded(&event_loop, &client, coding, gzip(b"a")));
        assert_eq!(first.header("content-encoding"), Some(coding));
        assert_eq!(event_loop.wait(first.bytes()).unwrap(), gzip(b"a"));
        assert_eq!(event_loop.wait(second.text()).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn text_goes_by_the_declared_character_set() {
    let event_loop = TestLoop::new();
    for (media_type, body, expected) in [
        ("text/plain", "müde".as_bytes(), "müde"),
        ("text/html;CHARSET=\"ISO-8859-1\";", b"m\xFCde \x80", "müde €"),
        ("text/plain; a=\"\\\";charset=koi8-r\"; charset=shift_jis", b"\x92\xaa", "潮"),
        ("text/plain; charset=utf-16le", b"o\0k\0", "ok"),
        ("text/plain; charset=latin1", "\u{feff}müde".as_bytes(), "müde"),
        ("text/plain; charset=unheard-of", b"m\xFCde", "m\u{fffd}de"),
    ] {
        let url = url_of(serve(move |_, res| res.header("Content-Type", media_type).end(body)));
        assert_eq!(event_loop.wait(super::text_of(http::fetch(url))).unwrap(), expected);
    }
}
