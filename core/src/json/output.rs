//! A writer's output buffer. Short values are copied as fixed-size blocks, which avoids a `memcpy`
//! call, so the buffer is longer than its content.
#![expect(clippy::indexing_slicing, reason = "every index is within the reserved range")]

use super::simd::{LANES, Lanes};

#[derive(Default)]
pub(super) struct Output {
    buffer: Vec<u8>,
    end: usize,
}

impl Output {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.end
    }

    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.end]
    }

    #[inline(always)]
    pub fn truncate(&mut self, length: usize) {
        self.end = self.end.min(length);
    }

    #[inline(always)]
    fn reserve(&mut self, size: usize) -> &mut [u8] {
        #[cold]
        fn grow(buffer: &mut Vec<u8>, min_length: usize) {
            // Zeroing commits memory, so the slack is capped. `Vec` still amortises reallocation.
            buffer.resize(min_length + (min_length / 2).min(1 << 20) + 256, 0);
        }
        let range = self.end..self.end + size;
        if self.buffer.get(range.clone()).is_none() {
            grow(&mut self.buffer, range.end);
        }
        &mut self.buffer[range]
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len()).copy_from_slice(bytes);
        self.end += bytes.len();
    }

    /// Appends the first `length` bytes of `block`.
    #[inline(always)]
    pub fn push_prefix<const SIZE: usize>(&mut self, block: &[u8; SIZE], length: usize) {
        self.reserve(SIZE).copy_from_slice(block);
        self.end += length;
    }

    /// Appends `text` as a JSON string, followed by `separator`. `start` contains the first bytes
    /// of `text`.
    #[inline(always)]
    pub fn push_quoted(&mut self, text: &str, start: Lanes, separator: u8) {
        let length = start.plain_length().min(LANES);
        if length != text.len() {
            return self.push_long_or_escaped(text.as_bytes(), separator);
        }
        let slot = self.reserve(LANES + 3);
        slot[0] = b'"';
        slot[1..=LANES].copy_from_slice(&start.bytes());
        (slot[length + 1], slot[length + 2]) = (b'"', separator);
        self.end += length + 3;
    }

    fn push_long_or_escaped(&mut self, mut rest: &[u8], separator: u8) {
        self.push(b"\"");
        loop {
            let lanes = Lanes::load(rest);
            let plain_length = lanes.plain_length();
            self.push_prefix(&lanes.bytes(), plain_length);
            rest = match &rest[plain_length..] {
                [] => break,
                tail if plain_length == LANES => tail,
                [byte, tail @ ..] => {
                    self.push_escape(*byte);
                    tail
                }
            };
        }
        self.push(&[b'"', separator]);
    }

    #[inline(always)]
    fn push_escape(&mut self, byte: u8) {
        let letter = match byte {
            b'"' | b'\\' => byte,
            b'\n' => b'n',
            b'\r' => b'r',
            b'\t' => b't',
            0x08 => b'b',
            0x0c => b'f',
            _ => {
                self.push(b"\\u00");
                return self.push(const_hex::Buffer::<1>::new().format(&[byte]).as_bytes());
            }
        };
        self.push(&[b'\\', letter]);
    }
}
