//! Escapes untrusted text, so that it cannot control the terminal or hide characters.

use std::fmt::Write as _;

use chap_core::Json;
use unicode_general_category::{GeneralCategory, get_general_category};

fn is_invisible(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    // Variation selectors and Hangul fillers are invisible, but are categorized as marks and
    // letters.
    let is_blank = matches!(character, '\u{fe00}'..='\u{fe0e}' | '\u{e0100}'..='\u{e01ef}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}');
    is_blank
        || matches!(
            get_general_category(character),
            Control | Format | LineSeparator | ParagraphSeparator
        )
}

/// Replaces control and invisible characters with JSON escapes. JSON input keeps its value.
pub fn escape_control_chars(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, ' '..='~') || !is_invisible(character) {
            escaped.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        }
    }
    escaped
}

pub fn escape_lines(text: &str) -> String {
    text.lines().map(escape_control_chars).collect::<Vec<_>>().join("\n")
}

/// Formats `value` as indented, escaped JSON that parses to the same value.
pub fn format_json(value: &Json) -> String {
    let parsed = serde_json::from_str::<serde_json::Value>(value.as_str());
    escape_lines(&parsed.map_or_else(|_| value.to_string(), |parsed| format!("{parsed:#}")))
}

/// Truncates `text` to `width` characters and escapes it.
pub fn truncate_escaped(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", escape_control_chars(text.split_at(end).0)),
        None => escape_control_chars(text),
    }
}
