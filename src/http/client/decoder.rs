//! Undoing a body's content codings (RFC 9110, 8.4), a piece at a time.
//!
//! Each coding is a *stage* that reads from an [`Input`] of its own and fills the next one's. A
//! stage runs only when those after it have run dry, and gives one piece, so however far a body
//! would unfold, little of it is ever in memory and no step takes long.

use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read};

use super::codings::{Coding, Member};
use crate::error::explain;

const PIECE_BYTES: usize = 64 * 1024;

/// The limit on a body counts what comes out. Input that decodes to nothing would escape it, and
/// one stage can make gigabytes of that for the next. So a stage may take in only this much, and
/// this many bytes for each one of the body. A flush after every single byte costs about seven.
const FREE_INPUT_BYTES: u64 = 1024 * 1024;
const MAX_INPUT_PER_BYTE: u64 = 16;

pub(super) enum Decoder {
    Plain(Input),
    Coded { stages: Vec<Stage>, decoded_bytes: u64 },
}

pub(super) struct Stage {
    coding: Coding,
    state: State,
}

enum State {
    Before(Input),
    Within(Box<dyn Member>),
    /// A member has ended. Padding may follow, or in some codings another member.
    After(Input),
}

/// Bytes that have arrived, as a reader that would block until there are more.
#[derive(Default)]
pub(super) struct Input {
    pub bytes: VecDeque<u8>,
    pub complete: bool,
    consumed: u64,
}

impl Decoder {
    /// `codings` are in the order in which they were applied.
    pub fn new(codings: &[Coding]) -> Self {
        let stage = |&coding| Stage { coding, state: State::Before(Input::default()) };
        match codings {
            [] => Self::Plain(Input::default()),
            _ => {
                Self::Coded { stages: codings.iter().rev().map(stage).collect(), decoded_bytes: 0 }
            }
        }
    }

    /// Where the bytes from the connection go.
    pub fn input(&mut self) -> &mut Input {
        match self {
            Self::Plain(input) => input,
            Self::Coded { stages, .. } => stages[0].input(),
        }
    }

    /// Whether a new piece would come out as it went in, with nothing before it.
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Plain(input) if input.bytes.is_empty())
    }

    /// Fills the start of `piece`. Zero is the end, `WouldBlock` asks for more input, and
    /// `Interrupted` for another call.
    pub fn read_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<usize> {
        let (stages, decoded_bytes) = match self {
            Self::Coded { stages, decoded_bytes } => (stages, decoded_bytes),
            Self::Plain(input) => {
                piece.resize(input.bytes.len().min(PIECE_BYTES), 0);
                return input.read(piece);
            }
        };
        piece.resize(PIECE_BYTES, 0);
        let max_input = FREE_INPUT_BYTES + MAX_INPUT_PER_BYTE * *decoded_bytes;
        for index in (0..stages.len()).rev() {
            let count = match stages[index].read(piece, max_input) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                outcome => outcome?,
            };
            let Some(next) = stages.get_mut(index + 1).map(Stage::input) else {
                *decoded_bytes += count as u64;
                return Ok(count);
            };
            next.bytes.extend(&piece[..count]);
            next.complete = count == 0;
            return Err(ErrorKind::Interrupted.into());
        }
        Err(ErrorKind::WouldBlock.into())
    }
}

impl Stage {
    fn input(&mut self) -> &mut Input {
        match &mut self.state {
            State::Before(input) | State::After(input) => input,
            State::Within(member) => member.input(),
        }
    }

    fn read(&mut self, piece: &mut [u8], max_input: u64) -> io::Result<usize> {
        let outcome = match self.input().consumed > max_input {
            true => Err(io::Error::other("nearly all of it decodes to nothing")),
            false => self.step(piece),
        };
        outcome.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => error,
            _ => explain(
                format_args!("the {} body is damaged or cut short", self.coding.name()),
                io::Error::new(ErrorKind::InvalidData, error),
            ),
        })
    }

    fn step(&mut self, piece: &mut [u8]) -> io::Result<usize> {
        self.state = match &mut self.state {
            State::Before(input) => match input.bytes.len() {
                // No bytes at all are an empty body, whatever it claims to be.
                0 if input.complete => return Ok(0),
                // It takes two to tell the kinds of deflate apart.
                0 | 1 if !input.complete => return Err(ErrorKind::WouldBlock.into()),
                _ => State::Within(self.coding.begin(std::mem::take(input))?),
            },
            State::Within(member) => match member.read(piece)? {
                0 => State::After(std::mem::take(member.input())),
                count => return Ok(count),
            },
            State::After(input) => {
                let is_padding = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace();
                input.consume(input.bytes.iter().take_while(is_padding).count());
                if input.fill_buf()?.is_empty() {
                    return Ok(0);
                } else if !self.coding.may_have_several_members() {
                    return Err(io::Error::other("there is data after its end"));
                }
                State::Before(std::mem::take(input))
            }
        };
        Err(ErrorKind::Interrupted.into())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes.is_empty() && !self.complete {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.bytes.fill_buf()
        }
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
        self.consumed += count as u64;
    }
}
