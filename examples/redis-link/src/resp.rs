//! Redis's protocol as two pipeline stages, over redis-protocol.

use std::io;

use redis_protocol::resp2::types::{OwnedFrame, Resp2Frame};
use redis_protocol::resp2::{decode::decode, encode::encode};
use tidewheel::pipeline::{FrameDecoder, FrameEncoder};

use crate::Command;

/// Room for the largest that the examples send: a roster of every user of a chat process.
const MAX_FRAME_BYTES: usize = 8 * 1024 * 1024;

#[derive(Default)]
pub struct Resp {
    unfinished: Vec<u8>,
}

impl FrameDecoder for Resp {
    type Out = OwnedFrame;

    fn decode(&mut self, input: &mut &[u8]) -> io::Result<Option<OwnedFrame>> {
        let earlier = self.unfinished.len();
        if earlier > 0 {
            self.unfinished.extend_from_slice(input);
        }
        let decoded = decode(if earlier > 0 { &self.unfinished } else { input });
        if let Some((frame, length)) =
            decoded.map_err(|_| io::Error::other("it does not speak Redis's protocol"))?
        {
            *input = &input[length - earlier..];
            self.unfinished = Vec::new();
            return Ok(Some(frame));
        }
        if earlier == 0 {
            self.unfinished.extend_from_slice(input);
        }
        *input = &[];
        if self.unfinished.len() > MAX_FRAME_BYTES {
            Err(io::Error::other(format!("a reply is over {MAX_FRAME_BYTES} bytes")))
        } else {
            Ok(None)
        }
    }
}

impl FrameEncoder<Command> for Resp {
    fn encode(&mut self, command: Command, output: &mut Vec<u8>) -> io::Result<()> {
        let words = command.into_iter().map(|word| OwnedFrame::BulkString(word.into()));
        self.encode(OwnedFrame::Array(words.collect()), output)
    }
}

impl FrameEncoder<OwnedFrame> for Resp {
    fn encode(&mut self, frame: OwnedFrame, output: &mut Vec<u8>) -> io::Result<()> {
        let start = output.len();
        output.resize(start + frame.encode_len(false), 0);
        encode(&mut output[start..], &frame, false).map(drop).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_being_cut_anywhere(
            commands in prop::collection::vec(prop::collection::vec("(?s).{0,12}", 1..4), 1..4),
            piece_length in 1..40_usize,
        ) {
            let (mut resp, mut wire, mut decoded) = (Resp::default(), Vec::new(), Vec::new());
            commands.iter().for_each(|command| resp.encode(command.clone(), &mut wire).unwrap());
            for mut piece in wire.chunks(piece_length) {
                while !piece.is_empty() {
                    if let Some(OwnedFrame::Array(words)) = resp.decode(&mut piece).unwrap() {
                        decoded.push(words.iter().filter_map(Resp2Frame::to_string).collect::<Command>());
                    }
                }
            }
            prop_assert_eq!(decoded, commands);
        }
    }
}
