//! What must hold for any input to the parsers. The fuzz targets and the property tests share it.

use tidewheel::http::h1::{
    BodyDecoder, Framing, HeadLimits, HeadReader, Malformed, RequestHead, ResponseHead,
};
use tidewheel::stream::LineDecoder;

/// Small, so that short inputs reach them.
const LIMITS: HeadLimits = HeadLimits { max_bytes: 200, max_fields: 6 };

/// The messages in some input, and what stopped the parser, if anything did.
pub type Parsed = (Vec<Message>, Option<Malformed>);

#[derive(Debug, Default, PartialEq)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
    pub trailers: String,
    pub complete: bool,
}

/// Parses requests, or with `body` given, begins in the middle of one.
pub fn parse_requests(wire: &[u8], piece_length: usize, body: Option<Framing>) -> Parsed {
    let (mut reader, mut head) = (HeadReader::default(), RequestHead::default());
    let mut messages: Vec<_> = body.iter().map(|_| Message::default()).collect();
    let mut body = body.map(BodyDecoder::new);
    let mut feed = |mut piece: &[u8]| {
        while !piece.is_empty() {
            if let Some(decoder) = &mut body {
                messages.last_mut().unwrap().body.extend(decoder.decode(&mut piece, LIMITS)?);
            } else if reader.read_request(&mut piece, LIMITS, &mut head)? {
                assert!(!head.method().is_empty() && !head.path().is_empty());
                let head_text = format!(
                    "{head:?} {:?} {:?} {}",
                    head.query(),
                    head.framing(),
                    head.keep_alive()
                );
                messages.push(Message { head: head_text, ..Message::default() });
                body = Some(BodyDecoder::new(head.framing()));
            }
            if let Some(mut decoder) = body.take_if(|decoder| decoder.is_done()) {
                let message = messages.last_mut().unwrap();
                (message.complete, message.trailers) =
                    (true, format!("{:?}", decoder.take_trailers()));
            }
        }
        Ok(())
    };
    let fault = wire.chunks(piece_length).try_for_each(&mut feed).err();
    (messages, fault)
}

pub fn requests_parse_alike_in_any_split(wire: &[u8], piece_length: usize, body: Option<Framing>) {
    // A split head is not parsed again for every piece, so a fault in an unfinished one may be
    // noticed later. Blank lines finish whatever is open.
    let wire = [wire, b"\r\n\r\n\r\n"].concat();
    assert_eq!(parse_requests(&wire, piece_length, body), parse_requests(&wire, wire.len(), body));
}

pub fn lines_parse_alike_in_any_split(wire: &[u8], piece_length: usize) {
    let parse = |piece_length: usize| {
        let (mut decoder, mut lines) = (LineDecoder::new(20), Vec::new());
        for mut piece in wire.chunks(piece_length) {
            while !piece.is_empty() {
                if decoder.decode(&mut piece, |line| lines.push(line.raw().to_vec())).is_err() {
                    return (lines, false);
                }
            }
        }
        decoder.finish(|line| lines.push(line.raw().to_vec()));
        assert_eq!(lines.concat(), wire);
        (lines, true)
    };
    assert_eq!(parse(piece_length), parse(usize::MAX));
}

pub fn response_heads_parse_alike_in_any_split(wire: &[u8], piece_length: usize) {
    let wire = [wire, b"\r\n\r\n"].concat();
    let parse = |piece_length: usize| {
        let (mut reader, mut head) = (HeadReader::default(), ResponseHead::default());
        for mut piece in wire.chunks(piece_length) {
            if reader.read_response(&mut piece, LIMITS, &mut head)? {
                return Ok(Some(format!("{head:?} {:?}", head.framing("GET"))));
            }
        }
        Ok::<_, Malformed>(None)
    };
    assert_eq!(parse(piece_length), parse(wire.len()));
}
