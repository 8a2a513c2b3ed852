//! Frames and blocks of fields as bytes, made without any of the library's code.

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const PRIORITY: u8 = 2;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const ACK: u8 = 0x1;
pub const END_STREAM: u8 = 0x1;
pub const END_HEADERS: u8 = 0x4;
pub const END_BOTH: u8 = END_STREAM | END_HEADERS;
pub const PADDED: u8 = 0x8;
pub const HAS_PRIORITY: u8 = 0x20;

pub const NO_ERROR: u32 = 0;
pub const PROTOCOL_ERROR: u32 = 1;
pub const INTERNAL_ERROR: u32 = 2;
pub const FLOW_CONTROL_ERROR: u32 = 3;
pub const STREAM_CLOSED: u32 = 5;
pub const FRAME_SIZE_ERROR: u32 = 6;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;
pub const COMPRESSION_ERROR: u32 = 9;
pub const ENHANCE_YOUR_CALM: u32 = 11;
pub const HTTP_1_1_REQUIRED: u32 = 13;

pub const HEADER_TABLE_SIZE: u16 = 1;
pub const ENABLE_PUSH: u16 = 2;
pub const MAX_CONCURRENT_STREAMS: u16 = 3;
pub const INITIAL_WINDOW_SIZE: u16 = 4;
pub const MAX_FRAME_SIZE: u16 = 5;

pub const FIRST_WINDOW: usize = 65_535;
pub const MAX_WINDOW: u32 = u32::MAX >> 1;
pub const MAX_PAYLOAD: usize = 16_384;

pub type Fields<'a> = &'a [(&'a str, &'a str)];

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A string as HPACK writes it without Huffman's code.
pub fn string(text: impl AsRef<[u8]>) -> Vec<u8> {
    let text = text.as_ref();
    [&loona_hpack::encoder::encode_integer(text.len(), 7), text].concat()
}

/// Literals that leave the table alone, so a block means the same whatever came before it.
pub fn block(fields: Fields<'_>) -> Vec<u8> {
    fields
        .iter()
        .flat_map(|(name, value)| [vec![0], string(name), string(value)].concat())
        .collect()
}

pub fn request_block(method: &str, path: &str, more: Fields<'_>) -> Vec<u8> {
    let first = [(":method", method), (":scheme", "http"), (":authority", "test"), (":path", path)];
    [block(&first), block(more)].concat()
}

/// A block of any length, in as many frames as it takes.
pub fn headers(stream: u32, block: &[u8], end_stream: bool) -> Vec<u8> {
    let last = block.len().div_ceil(MAX_PAYLOAD) - 1;
    let fragment = |(index, piece)| {
        let end_headers = if index == last { END_HEADERS } else { 0 };
        match index {
            0 => frame(HEADERS, end_headers | u8::from(end_stream), stream, piece),
            _ => frame(CONTINUATION, end_headers, stream, piece),
        }
    };
    block.chunks(MAX_PAYLOAD).enumerate().flat_map(fragment).collect()
}

pub fn get(stream: u32, path: &str) -> Vec<u8> {
    get_with(stream, path, &[])
}

pub fn get_with(stream: u32, path: &str, more: Fields<'_>) -> Vec<u8> {
    headers(stream, &request_block("GET", path, more), true)
}

/// The head alone, which leaves the stream open.
pub fn post(stream: u32, path: &str, more: Fields<'_>) -> Vec<u8> {
    headers(stream, &request_block("POST", path, more), false)
}

pub fn data(stream: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    frame(DATA, 0, stream, bytes.as_ref())
}

pub fn last_data(stream: u32, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    frame(DATA, END_STREAM, stream, bytes.as_ref())
}

pub fn reset(stream: u32, code: u32) -> Vec<u8> {
    frame(RST_STREAM, 0, stream, &code.to_be_bytes())
}

pub fn settings(settings: &[(u16, u32)]) -> Vec<u8> {
    let encode = |(id, value): &(u16, u32)| [&id.to_be_bytes()[..], &value.to_be_bytes()].concat();
    frame(SETTINGS, 0, 0, &settings.iter().flat_map(encode).collect::<Vec<_>>())
}

pub fn ping() -> Vec<u8> {
    frame(PING, 0, 0, b"tide-pin")
}

pub fn increment(stream: u32, bytes: u32) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, stream, &bytes.to_be_bytes())
}

pub fn go_away(code: u32) -> Vec<u8> {
    frame(GOAWAY, 0, 0, &[[0; 4], code.to_be_bytes()].concat())
}

/// The numbers of a client's first `count` streams.
pub fn streams(count: u32) -> impl Iterator<Item = u32> {
    (0..count).map(|index| 2 * index + 1)
}
