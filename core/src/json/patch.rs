//! JSON Patch (RFC 6902) with CHAP's limits.
//!
//! Only the containers on an operation's path are parsed. All other values stay canonical text, so
//! changing one field of a large artefact costs little more than copying it.

use std::borrow::Cow;

use super::error::JsonError;
use super::scan;
use super::value::Json;
use super::writer::{Limits, Writer};
use crate::primitives::Text;

pub(super) const MAX_OPERATIONS: usize = 1000;
/// A patched document may have this many values, or twice as many as the original.
const MAX_VALUES: usize = 100_000;
/// The `copy` and `move` operations of one patch may transfer this multiple of the size limit.
const MAX_TRANSFER_FACTOR: usize = 3;

/// Whether `segment` could cause prototype pollution in a JavaScript peer that replays the log.
pub(crate) fn is_forbidden_segment(segment: &str) -> bool {
    matches!(segment, "__proto__" | "constructor" | "prototype")
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PatchError(String);

impl From<JsonError> for PatchError {
    fn from(error: JsonError) -> Self {
        Self(error.to_string())
    }
}

type PatchResult<T> = Result<T, PatchError>;

fn reject_patch<T>(message: impl Into<String>) -> PatchResult<T> {
    Err(PatchError(message.into()))
}

/// Applies `patch`, a list of operations, to `document`.
pub fn apply_patch(document: &Json, patch: &Json, max_bytes: usize) -> PatchResult<Json> {
    if !patch.is_array() {
        return reject_patch("A patch must be a list of operations");
    }
    let operations: smallvec::SmallVec<_, 4> = scan::items(patch.as_str()).collect();
    let count = operations.len();
    if count > MAX_OPERATIONS {
        return reject_patch(format!("Patch has too many operations ({count} > {MAX_OPERATIONS})"));
    }
    let root = PatchNode::Text(document.as_str());
    let mut target = PatchTarget { size: root.size()?, root, transferred_bytes: 0 };
    let max_values = MAX_VALUES.max(2 * target.size.value_count);
    for operation in operations {
        target.apply(operation)?;
        if target.size.value_count > max_values {
            return reject_patch(format!("Patched document exceeds the node limit ({max_values})"));
        }
        if target.size.bytes > max_bytes {
            return reject_patch(format!(
                "Patched document exceeds the size limit ({max_bytes} bytes): {} bytes",
                target.size.bytes
            ));
        }
        if target.transferred_bytes > max_bytes.saturating_mul(MAX_TRANSFER_FACTOR) {
            return reject_patch(format!(
                "Patch copies and moves too much: {} bytes, limit {}",
                target.transferred_bytes,
                max_bytes.saturating_mul(MAX_TRANSFER_FACTOR)
            ));
        }
    }
    target.root.to_json()
}

#[derive(Clone)]
enum PatchNode<'a> {
    Text(&'a str),
    Array(Vec<Self>),
    /// In canonical order.
    Object(Vec<(Cow<'a, str>, Self)>),
}

impl PatchNode<'_> {
    fn expand(&mut self) -> &mut Self {
        match *self {
            Self::Text(text) if text.starts_with('[') => {
                *self = Self::Array(scan::items(text).map(Self::Text).collect());
            }
            Self::Text(text) if text.starts_with('{') => {
                let mut expanded = Vec::with_capacity(8);
                for (key, value) in scan::members(text) {
                    expanded.push((scan::unquote(key).unwrap_or_default(), Self::Text(value)));
                }
                *self = Self::Object(expanded);
            }
            _ => {}
        }
        self
    }

    fn to_json(&self) -> PatchResult<Json> {
        Ok(Writer::build(Limits::NONE, |writer| self.write(writer))?)
    }

    fn size(&self) -> PatchResult<Size> {
        match self {
            Self::Text(text) => Ok(Size::from_text(text)),
            expanded => Ok(Size::from_text(expanded.to_json()?.as_str())),
        }
    }

    fn write(&self, writer: &mut Writer) -> Result<(), JsonError> {
        match self {
            Self::Text(text) => writer.canonical(text),
            Self::Array(items) => {
                writer.begin_array()?;
                items.iter().try_for_each(|item| item.write(writer))?;
                writer.end_array()
            }
            Self::Object(members) => {
                writer.begin_object()?;
                for (key, value) in members {
                    writer.key(key)?;
                    value.write(writer)?;
                }
                writer.end_object()
            }
        }
    }

    fn descend(&mut self, path: &Pointer, segments: &[Text]) -> PatchResult<&mut Self> {
        segments.iter().try_fold(self, |node, segment| {
            let child = match node.expand() {
                Self::Array(items) => items.get_mut(parse_index(segment)?),
                Self::Object(members) => search_members(members, segment)
                    .ok()
                    .and_then(|index| members.get_mut(index))
                    .map(|(_, child)| child),
                Self::Text(_) => None,
            };
            child.ok_or_else(|| path.not_found_error())
        })
    }
}

/// A value's contribution to the document's size. `bytes` excludes the separators around it.
#[derive(Clone, Copy)]
struct Size {
    value_count: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn from_text(text: &str) -> Self {
        let (value_count, depth) = scan::measure_count_and_depth(text);
        Self { value_count, bytes: text.len(), depth }
    }
}

struct Pointer<'a> {
    text: Cow<'a, str>,
    segments: Vec<Text>,
}

impl<'a> Pointer<'a> {
    fn parse(field: &str, value: &'a str) -> PatchResult<Self> {
        let Some(text) = scan::unquote(value) else {
            return reject_patch(format!("An operation requires '{field}', as a string"));
        };
        if !text.is_empty() && !text.starts_with('/') {
            return reject_patch(format!("JSON Pointer must start with '/': {text:?}"));
        }
        let segments = split_pointer(&text);
        match segments.iter().find(|segment| is_forbidden_segment(segment)) {
            Some(segment) => reject_patch(format!("Refusing unsafe path segment {segment:?}")),
            None => Ok(Self { text, segments }),
        }
    }

    fn not_found_error(&self) -> PatchError {
        PatchError(format!("Path not found: {}", self.text))
    }
}

fn split_pointer(pointer: &str) -> Vec<Text> {
    let unescape = |token: &str| match token.contains('~') {
        true => token.replace("~1", "/").replace("~0", "~").into(),
        false => token.into(),
    };
    pointer.split('/').skip(1).map(unescape).collect()
}

fn search_members(members: &[(Cow<str>, PatchNode)], key: &str) -> Result<usize, usize> {
    members.binary_search_by(|(member_key, _)| scan::compare_utf16(member_key, key))
}

fn parse_index(segment: &str) -> PatchResult<usize> {
    let is_canonical =
        segment == "0" || segment.starts_with(|first: char| ('1'..='9').contains(&first));
    match segment.parse() {
        Ok(index) if is_canonical => Ok(index),
        _ => reject_patch(format!("Array index expected at {segment:?}")),
    }
}

struct PatchTarget<'a> {
    root: PatchNode<'a>,
    size: Size,
    transferred_bytes: usize,
}

impl<'a> PatchTarget<'a> {
    fn apply(&mut self, operation: &'a str) -> PatchResult<()> {
        let (mut name, mut path, mut from, mut value) = ("", "", "", None);
        for (key, member) in scan::members(operation) {
            match key {
                r#""op""# => name = member,
                r#""path""# => path = member,
                r#""from""# => from = member,
                r#""value""# => value = Some(member),
                _ => {}
            }
        }
        let (name, path) = (scan::unquote(name).unwrap_or_default(), Pointer::parse("path", path)?);
        let value = || value.ok_or_else(|| PatchError(format!("'{name}' requires 'value'")));
        match &*name {
            "add" => self.add(&path, PatchNode::Text(value()?)),
            "remove" => self.remove(&path).map(drop),
            "replace" => self.replace(&path, PatchNode::Text(value()?)),
            "test" if self.get(&path)?.to_json()?.as_str() == value()? => Ok(()),
            "test" => reject_patch(format!("'test' failed at {}", path.text)),
            "copy" | "move" => {
                let from = Pointer::parse("from", from)?;
                let is_inside = path.segments.len() > from.segments.len()
                    && path.segments.starts_with(&from.segments);
                let value = match &*name {
                    "copy" => self.get(&from)?.clone(),
                    _ if is_inside => {
                        return reject_patch("'move' cannot move a location into its own child.");
                    }
                    _ => self.remove(&from)?,
                };
                self.transferred_bytes += value.size()?.bytes;
                self.add(&path, value)
            }
            _ => reject_patch(format!("Unsupported op: {name:?}")),
        }
    }

    fn get(&mut self, path: &Pointer) -> PatchResult<&mut PatchNode<'a>> {
        self.root.descend(path, &path.segments)
    }

    fn replace(&mut self, path: &Pointer, value: PatchNode<'a>) -> PatchResult<()> {
        self.grow(path, value.size()?)?;
        let old = std::mem::replace(self.get(path)?, value);
        self.shrink(&old)
    }

    fn add(&mut self, path: &Pointer, value: PatchNode<'a>) -> PatchResult<()> {
        let Some((last, parents)) = path.segments.split_last() else {
            return self.replace(path, value);
        };
        let size = value.size()?;
        match self.root.descend(path, parents)?.expand() {
            PatchNode::Object(members) => match search_members(members, last) {
                Ok(_) => return self.replace(path, value),
                Err(index) => {
                    members.insert(index, (last.to_string().into(), value));
                    self.size.bytes += last.len();
                }
            },
            PatchNode::Array(items) if last == "-" => items.push(value),
            PatchNode::Array(items) if parse_index(last)? <= items.len() => {
                items.insert(parse_index(last)?, value)
            }
            _ => return Err(path.not_found_error()),
        }
        self.grow(path, size)
    }

    fn remove(&mut self, path: &Pointer) -> PatchResult<PatchNode<'a>> {
        let Some((last, parents)) = path.segments.split_last() else {
            return reject_patch("Cannot remove root.");
        };
        let old = match self.root.descend(path, parents)?.expand() {
            PatchNode::Object(members) => search_members(members, last).ok().map(|index| {
                self.size.bytes = self.size.bytes.saturating_sub(last.len());
                members.remove(index).1
            }),
            PatchNode::Array(items) if parse_index(last)? < items.len() => {
                Some(items.remove(parse_index(last)?))
            }
            _ => None,
        };
        let old = old.ok_or_else(|| path.not_found_error())?;
        self.shrink(&old).map(|()| old)
    }

    fn grow(&mut self, path: &Pointer, added: Size) -> PatchResult<()> {
        if path.segments.len() + added.depth > Limits::CALL.depth {
            return reject_patch(format!(
                "Patched document nests deeper than {} levels",
                Limits::CALL.depth
            ));
        }
        self.size.value_count += added.value_count;
        self.size.bytes += added.bytes;
        Ok(())
    }

    fn shrink(&mut self, old: &PatchNode) -> PatchResult<()> {
        let removed = old.size()?;
        self.size.value_count = self.size.value_count.saturating_sub(removed.value_count);
        self.size.bytes = self.size.bytes.saturating_sub(removed.bytes);
        Ok(())
    }
}
