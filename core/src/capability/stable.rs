//! `chp-stable-v1`, the encoding that evidence hashes cover. It is not RFC 8785.

use std::fmt::Write as _;

use crate::json::Json;

/// Keys in code point order, a space after each comma and colon, and ASCII only.
pub fn to_stable_text(value: &Json) -> Result<String, &'static str> {
    let mut output = String::with_capacity(value.as_str().len() + 32);
    write_value(&mut output, value).map(|()| output)
}

fn write_value(output: &mut String, value: &Json) -> Result<(), &'static str> {
    let text = value.as_str();
    if value.is_object() {
        let mut members: smallvec::SmallVec<_, 8> = value.members().collect();
        members.sort_by(|(left, _), (right, _)| left.cmp(right));
        output.push('{');
        for (index, (key, value)) in members.iter().enumerate() {
            output.push_str(if index > 0 { ", " } else { "" });
            push_string(output, key);
            output.push_str(": ");
            write_value(output, value)?;
        }
        output.push('}');
    } else if value.is_array() {
        output.push('[');
        for (index, item) in value.items().enumerate() {
            output.push_str(if index > 0 { ", " } else { "" });
            write_value(output, &item)?;
        }
        output.push(']');
    } else if let Some(string) = value.text() {
        push_string(output, &string);
    } else if is_fraction(value) {
        return Err("evidence holds no fractions; write them as strings");
    } else {
        output.push_str(text);
    }
    Ok(())
}

/// Canonical text formats every integer with digits only.
pub(super) fn is_fraction(value: &Json) -> bool {
    let text = value.as_str();
    text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && text.contains(['.', 'e'])
}

pub(super) fn push_string(output: &mut String, text: &str) {
    if text.is_ascii() && !text.contains('\x7f') {
        return output.push_str(Json::string(text).as_str());
    }
    for code_unit in Json::string(text).as_str().encode_utf16() {
        match u8::try_from(code_unit) {
            Ok(byte @ ..0x7f) => output.push(byte.into()),
            _ => write!(output, "\\u{code_unit:04x}").unwrap_or_default(),
        }
    }
}
