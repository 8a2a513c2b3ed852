//! Reading a block of fields (RFC 7541, 3 and 6).

use super::table::{DEFAULT_SIZE, Field, Table};
use super::{HUFFMAN, INDEXED, LITERAL_TO_INDEX, TABLE_SIZE, fault, huffman, integer};
use crate::http::h2::Fault;
use crate::http::h2::limits::too_much;

/// More than this is not kept between blocks, so that an idle connection stays small.
const KEPT_SCRATCH_BYTES: usize = 1024;

/// A literal can take its name from the table, so two bytes can make us copy and check 4 KiB. A block's
/// literals may unfold to this many times its length, plus that of a table.
const MAX_EXPANSION: usize = 16;

/// Reads one side's blocks, in the order that they were sent.
#[derive(Debug, Default)]
pub struct Decoder {
    table: Table,
    /// The name and value of the literal field that is being read.
    scratch: Vec<u8>,
}

impl Decoder {
    /// Passes each field of a whole block to `take`. After an error the decoder is of no more use.
    #[inline]
    pub fn decode(
        &mut self,
        mut block: &[u8],
        mut take: impl FnMut(Field<'_>),
    ) -> Result<(), Fault> {
        while let Some(TABLE_SIZE..LITERAL_TO_INDEX) = block.first() {
            match integer::read(5, &mut block)? {
                size @ ..=DEFAULT_SIZE => self.table.resize(size),
                _ => return Err(fault("the table would be larger than we have allowed")),
            }
        }
        let mut literal_bytes_left = MAX_EXPANSION * (block.len() + DEFAULT_SIZE);
        while let Some(&first) = block.first() {
            let field = match first {
                INDEXED.. => look_up(&self.table, integer::read(7, &mut block)?)?,
                LITERAL_TO_INDEX.. => self.read_literal(&mut block, true)?,
                TABLE_SIZE.. => return Err(fault("the table's size changes after a field")),
                _ => self.read_literal(&mut block, false)?,
            };
            if first < INDEXED {
                let left = literal_bytes_left.checked_sub(field.name.len() + field.value.len());
                literal_bytes_left = left.ok_or(too_much("a block of fields unfolds too far"))?;
            }
            take(field);
        }
        if self.scratch.capacity() > KEPT_SCRATCH_BYTES {
            self.scratch = Vec::new();
        }
        Ok(())
    }

    fn read_literal(&mut self, block: &mut &[u8], add_to_table: bool) -> Result<Field<'_>, Fault> {
        self.scratch.clear();
        match integer::read(if add_to_table { 6 } else { 4 }, block)? {
            0 => read_string(block, &mut self.scratch)?,
            index => self.scratch.extend_from_slice(look_up(&self.table, index)?.name),
        }
        let name_length = self.scratch.len();
        read_string(block, &mut self.scratch)?;
        let (name, value) = self.scratch.split_at(name_length);
        let field = Field::new(name, value);
        if add_to_table {
            self.table.add(field);
        }
        Ok(field)
    }
}

#[inline]
fn look_up(table: &Table, index: usize) -> Result<Field<'_>, Fault> {
    table.get(index).ok_or(fault("an index is not in the table"))
}

fn read_string(block: &mut &[u8], output: &mut Vec<u8>) -> Result<(), Fault> {
    let is_huffman = block.first().is_some_and(|first| first & HUFFMAN != 0);
    let length = integer::read(7, block)?;
    let bytes = block.split_off(..length).ok_or(fault("a block ends inside a string"))?;
    if is_huffman {
        return huffman::decode(bytes, output);
    }
    output.extend_from_slice(bytes);
    Ok(())
}
