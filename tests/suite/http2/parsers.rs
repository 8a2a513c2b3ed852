//! The frame reader and HPACK without I/O. HPACK is compared with another implementation.

#[path = "../../fuzz/http2.rs"]
mod properties;

use properties::{decode, fields_survive_encoding, frames_parse_alike_in_any_split};
use proptest::prelude::*;
use tidewheel::http::h2::hpack::{Decoder, Encoder};

use super::frames::frame;
use crate::support::seeded;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// Blocks whose fields often repeat, each after any number of changes to the table's size.
fn blocks() -> impl Strategy<Value = Vec<(Vec<usize>, Fields)>> {
    let name =
        "(:status|:path|:method|cookie|etag|date|x-[ab]|[a-z-]{1,30})".prop_map(String::into_bytes);
    let value = prop_oneof![
        4 => "(|200|404|/|GET|a|b|[ -~]{0,60})".prop_map(String::into_bytes),
        2 => prop::collection::vec(any::<u8>(), 0..200),
        // Mostly short codes, so that the long one among them is sent in Huffman's code too.
        2 => any::<u8>().prop_map(|byte| [&[byte][..], &[b'e'; 20]].concat()),
        1 => (0..5000_usize).prop_map(|length| vec![b'x'; length]),
    ];
    let sizes = prop_oneof![4 => Just(vec![]), 1 => prop::collection::vec(prop_oneof![0..200_usize, 0..=4096_usize], 1..3)];
    prop::collection::vec((sizes, prop::collection::vec((name, value), 1..12)), 1..20)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_peer_decodes_what_we_encode(blocks in blocks()) {
        let (mut ours, mut theirs, mut own) = (Encoder::default(), loona_hpack::Decoder::new(), Decoder::default());
        for (sizes, fields) in blocks {
            let mut block = Vec::new();
            sizes.iter().for_each(|size| ours.set_max_table_size(*size));
            fields.iter().for_each(|(name, value)| ours.encode(name, value, &mut block));
            prop_assert_eq!(&theirs.decode(&block).unwrap(), &fields);
            prop_assert_eq!(decode(&mut own, &block), Ok(fields));
        }
    }

    #[test]
    fn we_decode_what_a_peer_encodes(blocks in blocks()) {
        let (mut theirs, mut ours) = (loona_hpack::Encoder::new(), Decoder::default());
        for (sizes, fields) in blocks {
            let mut block = Vec::new();
            for size in sizes {
                theirs.set_max_table_size(size);
                loona_hpack::encoder::encode_integer_into(size, 5, 0x20, &mut block).unwrap();
            }
            block.extend(theirs.encode(fields.iter().map(|(name, value)| (&name[..], &value[..]))));
            prop_assert_eq!(decode(&mut ours, &block), Ok(fields));
        }
    }

    #[test]
    fn a_damaged_block_that_we_accept_means_the_same_to_a_peer(blocks in blocks(), at: prop::sample::Index, byte: u8) {
        let (mut encoder, mut block) = (Encoder::default(), Vec::new());
        blocks[0].1.iter().for_each(|(name, value)| encoder.encode(name, value, &mut block));
        *at.get_mut(&mut block) = byte;
        if let Ok(fields) = decode(&mut Decoder::default(), &block) && !fields.is_empty() {
            prop_assert_eq!(loona_hpack::Decoder::new().decode(&block).unwrap(), fields);
        }
        fields_survive_encoding(&block, 1 + usize::from(byte));
    }

    #[test]
    fn frames_parse_alike_however_they_are_cut(
        frames in prop::collection::vec((0..11_u8, any::<u8>(), 0..3_u32, prop::collection::vec(0..9_u8, 0..14)), 1..8),
        piece_length in 1..30_usize,
    ) {
        let encode = |(kind, flags, stream, payload): &(_, _, _, Vec<_>)| frame(*kind, *flags, *stream, payload);
        frames_parse_alike_in_any_split(&frames.iter().flat_map(encode).collect::<Vec<_>>(), piece_length);
    }
}

#[test]
fn the_tables_stay_in_step_through_many_evictions() {
    let (mut encoder, mut ours, mut theirs) =
        (Encoder::default(), Decoder::default(), loona_hpack::Decoder::new());
    for number in 0..1000 {
        let field =
            |number: usize| (b"x-n".to_vec(), number.to_string().repeat(number % 99).into_bytes());
        let (fields, mut block) = (vec![field(number + 3), field(number)], Vec::new());
        fields.iter().for_each(|(name, value)| encoder.encode(name, value, &mut block));
        assert_eq!(theirs.decode(&block).unwrap(), fields);
        assert_eq!(decode(&mut ours, &block), Ok(fields));
    }
}

#[test]
fn every_fixed_field_is_the_same_as_a_peers() {
    let block: Vec<u8> = (1..=61).map(|index| 0x80 | index).collect();
    let mut theirs = loona_hpack::Decoder::new().decode(&block).unwrap();
    theirs[14].0 = b"accept-charset".to_vec(); // The peer's table has this name wrong.
    assert_eq!(decode(&mut Decoder::default(), &block), Ok(theirs));
}

#[test]
fn a_fixed_field_takes_one_byte_and_a_secret_is_never_indexed() {
    let encode = |name: &str, value: &str| {
        let mut block = Vec::new();
        Encoder::default().encode(name.as_bytes(), value.as_bytes(), &mut block);
        block
    };
    assert_eq!(encode(":status", "200"), [0x88]);
    assert_eq!(encode("Set-Cookie", "a=1")[0] >> 4, 1, "RFC 7541 7.1.3");
}
