//! What must hold for any input to HTTP/2's parsers. The fuzz targets and the property tests share it.

use tidewheel::http::h2::Fault;
use tidewheel::http::h2::frame::FrameReader;
use tidewheel::http::h2::hpack::{Decoder, Encoder};

pub fn frames_parse_alike_in_any_split(wire: &[u8], piece_length: usize) {
    let parse = |piece_length: usize| {
        let (mut reader, mut frames) = (FrameReader::default(), Vec::new());
        for mut piece in wire.chunks(piece_length) {
            while !piece.is_empty() {
                frames.extend(reader.read(&mut piece, |frame| format!("{frame:?}")));
            }
        }
        frames
    };
    assert_eq!(parse(piece_length), parse(usize::MAX));
}

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

pub fn decode(decoder: &mut Decoder, block: &[u8]) -> Result<Fields, Fault> {
    let mut fields = Vec::new();
    decoder.decode(block, |field| fields.push((field.name.to_vec(), field.value.to_vec())))?;
    Ok(fields)
}

/// Decodes `wire` as a series of blocks. Those that are valid must come through the encoder unchanged.
pub fn fields_survive_encoding(wire: &[u8], block_length: usize) {
    let (mut first, mut encoder, mut second) = <(Decoder, Encoder, Decoder)>::default();
    for block in wire.chunks(block_length) {
        let Ok(mut fields) = decode(&mut first, block) else { return };
        let mut encoded = Vec::new();
        encoder.set_max_table_size(usize::from(block[block.len() - 1]) * 20);
        for (name, value) in &mut fields {
            encoder.encode(name, value, &mut encoded);
            name.make_ascii_lowercase();
        }
        assert_eq!(decode(&mut second, &encoded), Ok(fields));
    }
}
