use proptest::prelude::*;
use tidewheel::stream::LineDecoder;

use super::{close_error, pair};
use crate::support::{MIB, Record, TestLoop, seeded};

#[test]
fn lines_and_text_keep_a_split_character_whole() {
    let (event_loop, lines, text) = (TestLoop::new(), Record::default(), Record::default());
    let (socket, mut peer) = pair(&event_loop);
    let (line_record, text_record) = (lines.clone(), text.clone());
    socket.on_line(move |line| line_record.push(format!("{} {}", line.text(), line.is_complete())));
    socket.on_text(move |piece| text_record.push(piece));
    for byte in ["né 🌊\r\n\nbad ".as_bytes(), b"\xff\nlast \xf0\x9f"].concat() {
        peer.send([byte]);
        event_loop.step();
    }
    peer.half_close();
    event_loop.finish();
    assert_eq!(lines.all(), ["né 🌊 true", " true", "bad \u{fffd} true", "last \u{fffd} false"]);
    assert_eq!(text.all().concat(), "né 🌊\r\n\nbad \u{fffd}\nlast \u{fffd}");
}

#[test]
fn a_pause_or_a_change_of_protocol_takes_effect_between_lines() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (socket, mut peer) = pair(&event_loop);
    let seen = record.clone();
    socket.on_line(move |line| {
        seen.push(line.text());
        if line.bytes() == b"pause" {
            socket.pause();
        } else {
            socket.remove_listeners();
            socket.unshift("<");
            socket.pipe(socket);
        }
    });
    peer.send("pause\nswitch\nraw\nbytes").half_close().expect_silence();
    assert_eq!(record.all(), ["pause"]);
    socket.resume();
    assert_eq!(peer.rest(), b"<raw\nbytes");
}

#[test]
fn an_endless_line_closes_the_socket() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let error = close_error(socket);
    socket.on_line(move |line| _ = socket.write(line.bytes().len().to_string()));
    assert_eq!(peer.send("x".repeat(MIB) + "\r\n").take(7), b"1048576");
    peer.send("x".repeat(MIB + 1));
    event_loop.finish();
    assert_eq!(error.take(), "a line is over the limit of 1048576 bytes");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_split_gives_the_same_lines(wire in "[ab\r\n]{0,40}", piece_length in 1..12_usize) {
        const LIMIT: usize = 5;
        let (mut decoder, mut lines, mut refused) = (LineDecoder::new(LIMIT), Vec::new(), false);
        for mut piece in wire.as_bytes().chunks(piece_length) {
            while !refused && !piece.is_empty() {
                refused = decoder.decode(&mut piece, |line| lines.push(line.raw().to_vec())).is_err();
            }
        }
        decoder.finish(|line| lines.push(line.raw().to_vec()));

        let fits = |line: &&str| {
            let line = line.strip_suffix('\n').unwrap_or(line);
            line.strip_suffix('\r').unwrap_or(line).len() <= LIMIT
        };
        let expected: Vec<_> = wire.split_inclusive('\n').take_while(fits).map(|line| line.as_bytes().to_vec()).collect();
        prop_assert_eq!(refused, expected.len() < wire.split_inclusive('\n').count());
        prop_assert_eq!(lines, expected);
    }
}
