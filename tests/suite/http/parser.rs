//! The protocol without I/O.

#[path = "../../fuzz/properties.rs"]
mod properties;

use properties::{
    lines_parse_alike_in_any_split, parse_requests, requests_parse_alike_in_any_split,
};
use proptest::prelude::*;

use crate::support::seeded;

/// A valid request, and its body.
fn request() -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    let pieces = prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..4);
    let start = "(\r\n)?(GET|POST|M-SEARCH) /[a-z?=%]{0,12} HTTP/1\\.1\r\nHost: a\r\n([A-Z]: [ -~]{0,12}\r\n){0,3}";
    (start, pieces, any::<bool>(), "(;[a-z=]{1,5})?", "(T: [a-z]{0,4}\r\n){0,2}").prop_map(
        |(start, pieces, chunked, extension, trailers)| {
            let (mut wire, body) = (start.into_bytes(), pieces.concat());
            if chunked {
                wire.extend(b"Transfer-Encoding: chunked\r\n\r\n");
                for piece in pieces {
                    wire.extend(
                        [format!("{:x}{extension}\r\n", piece.len()).as_bytes(), &piece, b"\r\n"]
                            .concat(),
                    );
                }
                wire.extend(format!("0\r\n{trailers}\r\n").bytes());
            } else {
                wire.extend(
                    format!("Content-Length: {}\r\n\r\n", body.len()).bytes().chain(body.clone()),
                );
            }
            (wire, body)
        },
    )
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn valid_requests_give_their_bodies_in_any_split(requests in prop::collection::vec(request(), 1..4), piece_length in 1..80_usize) {
        let (wires, bodies): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
        let (messages, fault) = parse_requests(&wires.concat(), piece_length, None);
        prop_assert!(fault.is_none() && messages.iter().all(|message| message.complete));
        prop_assert_eq!(messages.into_iter().map(|message| message.body).collect::<Vec<_>>(), bodies);
    }

    #[test]
    fn damaged_requests_fail_alike_in_any_split(
        (mut wire, _) in request(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\r\n :;0f\0\xff"[..])), 0..3),
        piece_length in 1..40_usize,
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut wire) = byte;
        }
        requests_parse_alike_in_any_split(&wire, piece_length, None);
        lines_parse_alike_in_any_split(&wire, piece_length);
        let fields = wire.splitn(2, |byte| *byte == b'\n').last().unwrap();
        properties::response_heads_parse_alike_in_any_split(&[b"HTTP/1.1 200 OK\r\n", fields].concat(), piece_length);
    }
}
