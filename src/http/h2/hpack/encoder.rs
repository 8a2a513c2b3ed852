//! Writing a block of fields, and choosing which are worth a place in the table (RFC 7541, 6 and 7.1).

use super::table::{DEFAULT_SIZE, Field, Table, find_fixed_name};
use super::{
    HUFFMAN, INDEXED, LITERAL, LITERAL_NEVER_TO_INDEX, LITERAL_TO_INDEX, TABLE_SIZE, huffman,
    integer,
};

/// Whoever can add fields of their own could guess a value that is in the table, by watching the size
/// of the block. So these stay out of it, and out of the table of any proxy on the way.
const SECRET: [&str; 4] = ["authorization", "cookie", "proxy-authorization", "set-cookie"];

/// These are rarely the same twice, and would only push others out.
const UNIQUE: [&str; 5] = [":path", "content-range", "etag", "last-modified", "location"];

/// Writes one side's blocks. They must be sent in the order that they were written.
#[derive(Debug, Default)]
pub struct Encoder {
    table: Table,
    /// The smallest that the table has been since the last block, if its size has changed.
    smallest_size: Option<usize>,
}

impl Encoder {
    /// Applies the peer's limit on the table. Call it only between blocks.
    pub fn set_max_table_size(&mut self, limit: usize) {
        let size = limit.min(DEFAULT_SIZE);
        if size != self.table.max_size() {
            self.table.resize(size);
            self.smallest_size =
                Some(self.smallest_size.map_or(size, |smallest| smallest.min(size)));
        }
    }

    /// Appends one field to `block`, with its name in lower case.
    #[inline]
    pub fn encode(&mut self, name: &[u8], value: &[u8], block: &mut Vec<u8>) {
        if let Some(smallest) = self.smallest_size.take() {
            integer::write(TABLE_SIZE, 5, smallest, block);
            if smallest < self.table.max_size() {
                integer::write(TABLE_SIZE, 5, self.table.max_size(), block);
            }
        }
        match self.table.find(name, value) {
            Some(index) => integer::write(INDEXED, 7, index, block),
            None => self.encode_new(name, value, block),
        }
    }

    fn encode_new(&mut self, name: &[u8], value: &[u8], block: &mut Vec<u8>) {
        let is_among =
            |names: &[&str]| names.iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()));
        let is_large = Field { name, value, is_valid: true }.size() > self.table.max_size() / 2;
        let (kind, bits) = if is_among(&SECRET) {
            (LITERAL_NEVER_TO_INDEX, 4)
        } else if is_large || is_among(&UNIQUE) {
            (LITERAL, 4)
        } else {
            (LITERAL_TO_INDEX, 6)
        };
        let name_index = find_fixed_name(name);
        integer::write(kind, bits, name_index.unwrap_or(0), block);
        if name_index.is_none() {
            write_string(&name.to_ascii_lowercase(), block);
        }
        write_string(value, block);
        if kind == LITERAL_TO_INDEX {
            self.table.add(Field { name, value, is_valid: true });
        }
    }
}

fn write_string(text: &[u8], block: &mut Vec<u8>) {
    let coded_length = huffman::encoded_length(text);
    if coded_length < text.len() {
        integer::write(HUFFMAN, 7, coded_length, block);
        huffman::encode(text, block);
    } else {
        integer::write(0, 7, text.len(), block);
        block.extend_from_slice(text);
    }
}
