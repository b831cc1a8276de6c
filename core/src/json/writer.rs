use std::borrow::Cow;
use std::cell::Cell;

use super::error::{JsonError, JsonErrorKind, push_token};
use super::output::Output;
use super::scan;
use super::simd::{LANES, Lanes};
use super::value::Json;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// A value is written up to this multiple of the size limit, so that the error has its exact size.
const MEASURED_SIZE_FACTOR: usize = 4;

/// The limits that a [`Writer`] enforces.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// The maximum nesting depth. The outermost value has depth 1.
    pub depth: usize,
    pub bytes: usize,
    pub integers_only: bool,
}

impl Limits {
    /// The size of an artefact or a result that always fits in a call, as canonical JSON.
    pub const PAYLOAD_BYTES: usize = 16 << 20;
    /// The default limits on one call: a payload, and 1 MiB for everything else.
    pub const CALL: Self =
        Self { depth: 64, bytes: Self::PAYLOAD_BYTES + (1 << 20), integers_only: false };
    /// For values that contain calls, such as entries and replies. `depth` only prevents stack
    /// overflow.
    pub const NONE: Self = Self { depth: 120, bytes: usize::MAX, integers_only: false };
}

/// An array or object that is still open.
#[derive(Clone, Copy)]
struct Container {
    /// The offset of the opening bracket in the output.
    start: usize,
    /// The index of the first member in `Writer::members`.
    first_member: usize,
    /// The `Writer::last_rank` of the enclosing object.
    outer_last_rank: u128,
}

/// The span of one member of an open object in the output.
#[derive(Clone, Copy)]
struct MemberSpan {
    /// The key's first 16 bytes as a sort key; zero if they are not ASCII.
    rank: u128,
    start: usize,
    /// Set when the object closes.
    end: usize,
}

/// The value of `Writer::last_rank` once an object's keys may be out of order.
const UNSORTED: u128 = u128::MAX;

/// Writes RFC 8785 text from a stream of values. An object's keys may arrive in any order.
///
/// Members are written as they arrive and sorted when their object closes, so callers need not
/// build a tree or sort keys. Every value is followed by a comma, which a closing bracket removes.
#[derive(Default)]
pub struct Writer {
    output: Output,
    open_containers: Vec<Container>,
    members: Vec<MemberSpan>,
    /// The rank of the innermost object's last key.
    last_rank: u128,
    scratch: Vec<u8>,
    limits: Limits,
    /// The size at which writing stops.
    max_measured_bytes: usize,
    /// Set when the value just written was an absent `Option`.
    pub(super) wrote_none: bool,
}

/// Each thread caches its last writer, unless the buffer's capacity exceeds this.
const MAX_CACHED_BYTES: usize = 256 << 10;

/// A member of up to this many bytes is copied as one fixed-size block, without a `memcpy` call.
const SHORT_MEMBER_BYTES: usize = 48;

thread_local! {
    static CACHED_WRITER: Cell<Option<Box<Writer>>> = const { Cell::new(None) };
}

type WriteResult = Result<(), JsonError>;

impl Writer {
    /// Runs `write`, which must write one value, and returns that value.
    #[inline]
    pub fn build(
        limits: Limits,
        write: impl FnOnce(&mut Self) -> WriteResult,
    ) -> Result<Json, JsonError> {
        let mut writer = CACHED_WRITER.take().unwrap_or_default();
        writer.limits = limits;
        writer.max_measured_bytes = limits.bytes.saturating_mul(MEASURED_SIZE_FACTOR);
        write(&mut writer)?;
        writer.remove_trailing_comma();
        if writer.output.len() > limits.bytes {
            return Err(JsonError::from_excess_size(writer.output.len(), true, limits.bytes));
        }
        let json = Json::from_canonical(decode_utf8(writer.output.bytes())?);
        if writer.output.capacity() <= MAX_CACHED_BYTES {
            writer.output.truncate(0);
            writer.wrote_none = false;
            CACHED_WRITER.set(Some(writer));
        }
        Ok(json)
    }

    #[inline]
    pub fn null(&mut self) -> WriteResult {
        self.canonical("null")
    }

    #[inline]
    pub fn boolean(&mut self, value: bool) -> WriteResult {
        if value { self.canonical("true") } else { self.canonical("false") }
    }

    #[inline]
    pub fn integer(&mut self, value: i64) -> WriteResult {
        if value.unsigned_abs() > MAX_SAFE_INTEGER {
            return self.reject_value(JsonErrorKind::NumberOutOfRange);
        }
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(value).as_bytes();
        self.begin_value(digits.len())?;
        match digits.len() {
            length @ ..=LANES => self.output.push_prefix(&Lanes::load(digits).bytes(), length),
            _ => self.output.push(digits),
        }
        self.output.push(b",");
        Ok(())
    }

    pub fn float(&mut self, value: f64) -> WriteResult {
        if !value.is_finite() {
            self.reject_value(JsonErrorKind::NotFinite)
        } else if value.fract() == 0.0 {
            // The cast saturates, and `integer` then rejects the value.
            self.integer(value as i64)
        } else if self.limits.integers_only {
            self.reject_value(JsonErrorKind::Fraction)
        } else {
            self.canonical(ryu_js::Buffer::new().format_finite(value))
        }
    }

    #[inline]
    pub fn string(&mut self, value: &str) -> WriteResult {
        self.begin_value(value.len())?;
        self.output.push_quoted(value, Lanes::load(value.as_bytes()), b',');
        Ok(())
    }

    /// Writes a value that is already canonical.
    pub fn json(&mut self, value: &Json) -> WriteResult {
        self.canonical(value.as_str())
    }

    #[inline]
    pub fn begin_array(&mut self) -> WriteResult {
        self.begin_container(b'[')
    }

    #[inline]
    pub fn end_array(&mut self) -> WriteResult {
        self.end_container(b']')
    }

    #[inline]
    pub fn begin_object(&mut self) -> WriteResult {
        self.begin_container(b'{')
    }

    /// Starts a member of the open object; its value comes next.
    #[inline]
    pub fn key(&mut self, key: &str) -> WriteResult {
        self.check_size(key.len())?;
        let start = Lanes::load(key.as_bytes());
        let rank = start.rank();
        self.last_rank = if rank > self.last_rank { rank } else { UNSORTED };
        self.members.push(MemberSpan { rank, start: self.output.len(), end: 0 });
        self.output.push_quoted(key, start, b':');
        Ok(())
    }

    #[inline]
    pub fn end_object(&mut self) -> WriteResult {
        if self.last_rank == UNSORTED {
            self.reorder_members()?;
        }
        self.end_container(b'}')
    }

    /// Returns an error of `kind` at the path of the next value.
    #[cold]
    pub fn reject_value(&mut self, kind: JsonErrorKind) -> WriteResult {
        self.begin_value(0)?;
        Err(self.build_error(kind))
    }

    #[inline(always)]
    pub(super) fn canonical(&mut self, text: impl AsRef<[u8]>) -> WriteResult {
        self.begin_value(text.as_ref().len())?;
        self.output.push(text.as_ref());
        self.output.push(b",");
        Ok(())
    }

    /// Removes the most recently written member.
    pub(super) fn retract_member(&mut self) {
        if let Some(member) = self.members.pop() {
            self.output.truncate(member.start);
        }
    }

    #[inline(always)]
    fn begin_container(&mut self, bracket: u8) -> WriteResult {
        self.begin_value(1)?;
        let (start, first_member) = (self.output.len(), self.members.len());
        self.open_containers.push(Container {
            start,
            first_member,
            outer_last_rank: self.last_rank,
        });
        self.last_rank = 0;
        self.output.push(&[bracket]);
        Ok(())
    }

    #[inline(always)]
    fn end_container(&mut self, bracket: u8) -> WriteResult {
        if let Some(container) = self.open_containers.pop() {
            self.members.truncate(container.first_member);
            self.last_rank = container.outer_last_rank;
        }
        self.remove_trailing_comma();
        self.output.push(&[bracket, b',']);
        Ok(())
    }

    #[inline(always)]
    fn remove_trailing_comma(&mut self) {
        if self.output.bytes().ends_with(b",") {
            self.output.truncate(self.output.len() - 1);
        }
    }

    #[inline(always)]
    fn begin_value(&mut self, size: usize) -> WriteResult {
        if self.open_containers.len() >= self.limits.depth {
            return Err(self.build_error(JsonErrorKind::TooDeep(self.limits.depth)));
        }
        self.check_size(size)
    }

    #[inline(always)]
    fn check_size(&self, size: usize) -> WriteResult {
        let total_bytes = self.output.len().wrapping_add(size);
        if total_bytes > self.max_measured_bytes {
            return Err(JsonError::from_excess_size(total_bytes, false, self.limits.bytes));
        }
        Ok(())
    }

    /// Sorts the members of the innermost object.
    fn reorder_members(&mut self) -> WriteResult {
        let Some(&object) = self.open_containers.last() else { return Ok(()) };
        let members = self.members.get_mut(object.first_member..).unwrap_or_default();
        members.iter_mut().rfold(self.output.len(), |end, member| {
            member.end = end;
            member.start
        });
        if let Err(key) = sort_members(members, self.output.bytes()) {
            self.open_containers.pop();
            self.members.truncate(object.first_member);
            self.output.truncate(object.start);
            return Err(self.build_error(JsonErrorKind::DuplicateKey(key)));
        }
        let base = object.start + 1;
        self.scratch.clear();
        self.scratch.extend_from_slice(self.output.bytes().get(base..).unwrap_or_default());
        self.scratch.extend_from_slice(&[0; SHORT_MEMBER_BYTES]);
        self.output.truncate(base);
        for member in members {
            let length = member.end - member.start;
            let text = self.scratch.get(member.start - base..).unwrap_or_default();
            match text.first_chunk::<SHORT_MEMBER_BYTES>() {
                Some(block) if length <= SHORT_MEMBER_BYTES => {
                    self.output.push_prefix(block, length)
                }
                _ => self.output.push(text.get(..length).unwrap_or_default()),
            }
        }
        Ok(())
    }

    /// Builds an error of `kind` at the path of the value being written.
    #[cold]
    fn build_error(&self, kind: JsonErrorKind) -> JsonError {
        let (text, mut path) = (self.output.bytes(), String::new());
        let inner =
            self.open_containers.iter().skip(1).map(|inner| (inner.start, inner.first_member));
        let ends = inner.chain([(text.len(), self.members.len())]);
        for (container, (end, end_member)) in self.open_containers.iter().zip(ends) {
            let written = text.get(container.start..end).unwrap_or_default();
            match self.members.get(container.first_member..end_member).and_then(<[_]>::last) {
                Some(member) => push_token(&mut path, &read_key(text, member)),
                None if written.starts_with(b"[") => {
                    let index = scan::items(decode_utf8(written).unwrap_or_default()).count();
                    push_token(&mut path, &index.to_string());
                }
                None => {}
            }
        }
        JsonError::new(kind, path)
    }
}

#[inline]
fn decode_utf8(bytes: &[u8]) -> Result<&str, JsonError> {
    simdutf8::basic::from_utf8(bytes).map_err(serde::ser::Error::custom)
}

/// Sorts `members` by their keys in `text`. The error is a duplicate key.
#[inline]
fn sort_members(members: &mut [MemberSpan], text: &[u8]) -> Result<(), String> {
    members.sort_unstable_by_key(|member| member.rank);
    let mut ranks = members.iter().map(|member| member.rank);
    if ranks.try_fold(0, |before, rank| (before < rank).then_some(rank)).is_some() {
        return Ok(());
    }
    let mut keyed: Vec<_> =
        members.iter().map(|member| (read_key(text, member), *member)).collect();
    keyed.sort_unstable_by(|(left, _), (right, _)| scan::compare_utf16(left, right));
    members.iter_mut().zip(&keyed).for_each(|(slot, (_, member))| *slot = *member);
    let mut pairs = keyed.iter().zip(keyed.iter().skip(1));
    pairs
        .find(|((left, _), (right, _))| left == right)
        .map_or(Ok(()), |((key, _), _)| Err(key.to_string()))
}

fn read_key<'a>(text: &'a [u8], member: &MemberSpan) -> Cow<'a, str> {
    let quoted = text.get(member.start..scan::find_string_end(text, member.start));
    quoted.and_then(|key| decode_utf8(key).ok()).and_then(scan::unquote).unwrap_or_default()
}
