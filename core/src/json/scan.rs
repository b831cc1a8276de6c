//! Finds the values in canonical text without deserialising them.
//!
//! Canonical text has no whitespace, so a value ends at the first unmatched comma or bracket.
//! Corrupt text yields incorrect slices or none, and never panics.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::simd::{LANES, Lanes, split_blocks};

/// The index just past the string that opens at `start`.
#[inline(always)]
pub(super) fn find_string_end(bytes: &[u8], start: usize) -> usize {
    let mut offset = start + 1;
    while let Some(rest) = bytes.get(offset..) {
        let lanes = Lanes::load(rest);
        let (quotes, slashes) = (lanes.match_byte(b'"'), lanes.match_byte(b'\\'));
        match (quotes | slashes).trailing_zeros() as usize {
            LANES.. => offset += LANES,
            first if quotes >> first & 1 == 1 => return offset + first + 1,
            first => offset += first + 2,
        }
    }
    bytes.len()
}

fn is_opening_bracket(bytes: &[u8], offset: usize) -> bool {
    matches!(bytes.get(offset), Some(b'{' | b'['))
}

/// The length of the array or object that `bytes` starts with.
fn measure_container(bytes: &[u8]) -> usize {
    let mut depth = 0_isize;
    for block in split_blocks(bytes) {
        for offset in block.brackets() {
            depth += if is_opening_bracket(bytes, offset) { 1 } else { -1 };
            if depth == 0 {
                return offset + 1;
            }
        }
    }
    bytes.len()
}

/// The index just past the value that starts at `start`.
#[inline(always)]
pub(super) fn find_value_end(bytes: &[u8], start: usize) -> usize {
    match bytes.get(start..).unwrap_or_default() {
        [b'"', ..] => find_string_end(bytes, start),
        rest @ [b'{' | b'[', ..] => start + measure_container(rest),
        rest => start + rest.iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']')).count(),
    }
}

/// Returns the number of values in `text`, including itself, and their maximum depth.
pub(super) fn measure_count_and_depth(text: &str) -> (usize, usize) {
    let (mut count, mut depth, mut max_depth) = (1, 1_usize, 1);
    let bytes = if text.starts_with(['{', '[']) { text.as_bytes() } else { &[] };
    for block in split_blocks(bytes) {
        count += block.commas().count_ones() as usize;
        for offset in block.brackets() {
            let is_opening = is_opening_bracket(bytes, offset);
            depth = if is_opening { depth + 1 } else { depth.saturating_sub(1) };
            if is_opening && !matches!(bytes.get(offset + 1), Some(b'}' | b']')) {
                count += 1;
                max_depth = max_depth.max(depth);
            }
        }
    }
    (count, max_depth)
}

/// Passes each item of an array, or each `key:value` member of an object, to `visit_child`. It calls
/// `report_brackets` for every block, so that the caller can bound the work.
pub(crate) fn split_container<'a, E>(
    text: &'a str,
    mut report_brackets: impl FnMut(usize) -> Result<(), E>,
    mut visit_child: impl FnMut(&'a str) -> Result<(), E>,
) -> Result<(), E> {
    let bytes = text.as_bytes();
    let (mut depth, mut child_start) = (0_isize, 1);
    let mut end_child = |end: usize| {
        let child = text.get(std::mem::replace(&mut child_start, end + 1)..end);
        child.filter(|child| !child.is_empty()).map_or(Ok(()), &mut visit_child)
    };
    for block in split_blocks(bytes) {
        let (mut commas, mut brackets, mut bracket_count) = (block.commas(), block.brackets(), 0);
        loop {
            let bracket = brackets.next();
            let preceding = bracket.map_or(u64::MAX, |offset| (1 << (offset - block.start)) - 1);
            let mut separators = if depth == 1 { commas & preceding } else { 0 };
            commas &= !preceding;
            while separators != 0 {
                end_child(block.start + separators.trailing_zeros() as usize)?;
                separators &= separators - 1;
            }
            let Some(offset) = bracket else { break };
            depth += if is_opening_bracket(bytes, offset) { 1 } else { -1 };
            bracket_count += 1;
        }
        report_brackets(bracket_count)?;
    }
    end_child(text.len().saturating_sub(1))
}

/// Splits a `key:value` member into its quoted key and its value.
pub(crate) fn split_member(member: &str) -> (&str, &str) {
    let key_end = find_string_end(member.as_bytes(), 0);
    (member.get(..key_end).unwrap_or_default(), member.get(key_end + 1..).unwrap_or_default())
}

/// A position inside an array or an object.
pub(crate) struct Cursor<'a> {
    /// Starts at the bracket, comma or colon before the next token, or at the closing bracket.
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    /// Starts at the opening bracket of `text`.
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// Consumes the text up to `end`, and returns it without its leading delimiter.
    #[inline(always)]
    fn take(&mut self, end: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(end)?;
        self.rest = rest;
        taken.get(1..)
    }

    /// Returns the next member's key with its quotes. Call `next_value` or `enter_object` next. At
    /// the end of the object, it consumes the closing bracket.
    #[inline(always)]
    pub fn next_key(&mut self) -> Option<&'a str> {
        if let [b'{' | b',', b'"', ..] = self.rest.as_bytes() {
            return self.take(find_string_end(self.rest.as_bytes(), 1));
        }
        self.rest = self.rest.strip_prefix('{').unwrap_or(self.rest).get(1..)?;
        None
    }

    #[inline(always)]
    pub fn next_value(&mut self) -> Option<&'a str> {
        self.take(find_value_end(self.rest.as_bytes(), 1))
    }

    #[inline(always)]
    pub fn next_member(&mut self) -> Option<(&'a str, &'a str)> {
        Some((self.next_key()?, self.next_value()?))
    }

    /// If the next value is an object, iterates over its members and then resumes the current
    /// object. This avoids a second pass over large members.
    pub fn enter_object(&mut self) -> bool {
        let object = self.rest.strip_prefix(':').filter(|value| value.starts_with('{'));
        object.inspect(|object| self.rest = object).is_some()
    }
}

/// The raw keys and values of an object; empty for any other value.
#[inline(always)]
pub(crate) fn members(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut cursor = Cursor::new(if text.starts_with('{') { text } else { "" });
    std::iter::from_fn(move || cursor.next_member())
}

/// The items of an array; empty for any other value.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut cursor = Cursor::new(if text.starts_with('[') { text } else { "" });
    std::iter::from_fn(move || match cursor.rest.as_bytes() {
        [b'[', b']', ..] => None,
        [b'[' | b',', _, ..] => cursor.next_value(),
        _ => None,
    })
}

/// The content of a quoted string; `None` for any other value.
#[inline(always)]
pub(crate) fn unquote(text: &str) -> Option<Cow<'_, str>> {
    #[cold]
    fn unescape(text: &str) -> Option<Cow<'_, str>> {
        serde_json::from_str(text).ok().map(Cow::Owned)
    }
    let [b'"', inner @ .., b'"'] = text.as_bytes() else { return None };
    let mut rest = inner;
    while Lanes::load(rest).match_byte(b'\\') == 0 {
        let Some(tail @ [_, ..]) = rest.get(LANES..) else {
            return text.get(1..=inner.len()).map(Cow::Borrowed);
        };
        rest = tail;
    }
    unescape(text)
}

/// Compares keys by UTF-16 code units, as RFC 8785 requires.
pub(super) fn compare_utf16(left: &str, right: &str) -> Ordering {
    if left.is_ascii() { left.cmp(right) } else { left.encode_utf16().cmp(right.encode_utf16()) }
}
