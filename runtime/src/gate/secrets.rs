//! Removes the values that a reviewer never saw from a run's result or error.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;

use chap_core::Json;
use chap_core::json::{JsonError, Limits, Writer};
use regex::Regex;
use serde::{Deserialize, Serialize};

const REPLACEMENT: &str = "[REDACTED]";
/// A shorter string or number occurs in ordinary text by chance.
const MIN_STRING_CHARS: usize = 3;
const MIN_NUMBER_CHARS: usize = 4;
/// A shorter value is replaced only as a whole word.
const MIN_SUBSTRING_CHARS: usize = 8;
/// Keeps a pattern under the size limit of `regex`. A longer value is matched in parts.
const MAX_PATTERN_CHARS: usize = 1024;
/// An error may quote a value in part, as pydantic does, so it is also searched for short parts.
const FRAGMENT_CHARS: usize = 12;

/// Scalars that were passed to the action and are not part of the artefact.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SecretValues(Vec<Json>);

impl fmt::Debug for SecretValues {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Secrets({} values)", self.0.len())
    }
}

impl SecretValues {
    pub(super) fn redact_json(&self, artefact: &Json, value: Json) -> Result<Json, JsonError> {
        self.create_redactor(artefact, value.as_str(), MAX_PATTERN_CHARS).redact_json(value)
    }

    pub(super) fn redact_message(&self, artefact: &Json, message: &str) -> String {
        [MAX_PATTERN_CHARS, FRAGMENT_CHARS].into_iter().fold(message.into(), |text, part_chars| {
            self.create_redactor(artefact, &text, part_chars).redact_text(&text)
        })
    }

    /// Skips the secrets that `artefact` has put on the log already, and those absent from `output`.
    fn create_redactor(&self, artefact: &Json, output: &str, part_chars: usize) -> Redactor {
        let mut secrets: Vec<_> = self.0.iter().filter_map(get_secret_text).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let patterns = secrets
            .iter()
            .filter(|secret| part_chars == MAX_PATTERN_CHARS || secret.len() <= MAX_PATTERN_CHARS)
            .flat_map(|secret| split_into_parts(secret, part_chars))
            .filter(|secret| contains_words(output, secret))
            .filter_map(|secret| compile_pattern(&secret))
            .filter(|pattern| !pattern.is_match(artefact.as_str()));
        Redactor(patterns.collect())
    }
}

fn get_secret_text(value: &Json) -> Option<Cow<'_, str>> {
    let is_number = value.as_str().starts_with(|first: char| first == '-' || first.is_numeric());
    match value.text() {
        Some(text) => (text.trim().chars().count() >= MIN_STRING_CHARS).then_some(text),
        None => {
            (is_number && value.as_str().len() >= MIN_NUMBER_CHARS).then(|| value.as_str().into())
        }
    }
}

/// The last part overlaps the one before it, so that every part has `part_chars` characters.
fn split_into_parts(secret: &str, part_chars: usize) -> Vec<String> {
    let characters: Vec<_> = secret.trim().chars().collect();
    let last_part = characters.rchunks(part_chars).next();
    characters.chunks_exact(part_chars).chain(last_part).map(String::from_iter).collect()
}

/// No escaping changes ASCII letters and digits, so this rules a secret out without a pattern.
fn contains_words(output: &str, secret: &str) -> bool {
    let mut words = secret.split(|character: char| !character.is_ascii_alphanumeric());
    words.all(|word| output.contains(word))
}

/// Matches `secret` as it is, percent-encoded, or escaped as in JSON and Python's `repr`.
fn compile_pattern(secret: &str) -> Option<Regex> {
    let body: String = secret.chars().map(build_character_pattern).collect();
    let is_short = secret.chars().count() < MIN_SUBSTRING_CHARS;
    // An escape before the word, such as `%3D` or `\n`, ends in a word character.
    let (start, end) = match is_short {
        true => (r"(^|[^0-9A-Za-z]|%[0-9A-F]{2}|\\[nrt])", r"(?-u:\b{end-half})"),
        false => ("()", ""),
    };
    Regex::new(&format!("{start}{body}{end}")).ok()
}

fn build_character_pattern(character: char) -> String {
    if character.is_ascii_alphanumeric() {
        return character.into();
    }
    let text = character.to_string();
    let encode_bytes =
        |prefix| text.bytes().map(|byte| format!("{prefix}{byte:02x}")).collect::<String>();
    let utf16: String = text.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
    let short_form = match character {
        ' ' => r"|\+",
        '\n' => r"|\\+n",
        '\r' => r"|\\+r",
        '\t' => r"|\\+t",
        _ => "",
    };
    let (literal, percent, hex) = (regex::escape(&text), encode_bytes("%"), encode_bytes(r"\\+x"));
    let code_point = format!(r"\\+[xu]0*{:x}", u32::from(character));
    format!(r"(?:\\*{literal}|(?i-u:{percent}|{hex}|{utf16}|{code_point}){short_form})")
}

struct Redactor(Vec<Regex>);

impl Redactor {
    fn redact_text(&self, text: &str) -> String {
        // All patterns search the original text, because the parts of a secret overlap.
        let mut ranges: Vec<_> = (self.0.iter().flat_map(|pattern| pattern.captures_iter(text)))
            .filter_map(|captures| Some((captures.get(1)?.end(), captures.get(0)?.end())))
            .collect();
        ranges.sort_unstable();
        let (mut redacted, mut offset) = (String::new(), 0);
        for (start, end) in ranges {
            if let Some(gap) = text.get(offset..start) {
                redacted.extend([gap, REPLACEMENT]);
            }
            offset = offset.max(end);
        }
        redacted + text.get(offset..).unwrap_or_default()
    }

    fn redact_json(&self, value: Json) -> Result<Json, JsonError> {
        if self.0.is_empty() {
            return Ok(value);
        }
        Writer::build(Limits::NONE, |writer| self.write_redacted(&value, writer))
    }

    fn write_redacted(&self, value: &Json, writer: &mut Writer) -> Result<(), JsonError> {
        if value.is_object() {
            writer.begin_object()?;
            for (name, member) in value.members() {
                writer.key(&self.redact_text(&name))?;
                self.write_redacted(&member, writer)?;
            }
            writer.end_object()
        } else if value.is_array() {
            writer.begin_array()?;
            value.items().try_for_each(|item| self.write_redacted(&item, writer))?;
            writer.end_array()
        } else if let Some(text) = value.text() {
            writer.string(&self.redact_text(&text))
        } else if self.redact_text(value.as_str()) == REPLACEMENT {
            writer.string(REPLACEMENT)
        } else {
            writer.json(value)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_json(text: &str) -> Json {
        Json::parse(text, Limits::NONE).unwrap()
    }

    fn redact_text(secret: &str, text: &str) -> String {
        SecretValues(vec![Json::string(secret)]).redact_message(&Json::NULL, text)
    }

    #[test]
    fn secret_is_replaced_in_each_encoding() {
        for encoded in [
            "p@ss wörd/\"1\"",
            "p%40ss%20w%C3%B6rd/%221%22",
            "p%40ss+w%c3%b6rd%2F%221%22",
            r#"p@ss w\u00f6rd\/\"1\""#,
            r#"p@ss w\xc3\xb6rd/"1""#,
        ] {
            assert_eq!(redact_text("p@ss wörd/\"1\"", &format!("?k={encoded}&")), "?k=[REDACTED]&");
        }
    }

    #[test]
    fn short_secret_is_replaced_only_as_a_word() {
        assert_eq!(
            redact_text("pro", "pro pro, improve promptly, pin%3Dpro"),
            "[REDACTED] [REDACTED], improve promptly, pin%3D[REDACTED]"
        );
        assert_eq!(redact_text("eu", "eu"), "eu");
    }

    #[test]
    fn truncated_secret_is_replaced() {
        let secret = "aaaaaaaaaaa1bbbbbbbbbbb2ccccccccccc3ddddddddddd4";
        let message = "input_value='aaaaaaaaaaa1bbbbbbbbbbb2...ddddddddddd4'";
        assert_eq!(redact_text(secret, message), "input_value='[REDACTED][REDACTED]...[REDACTED]'");
    }

    #[test]
    fn long_secret_is_replaced() {
        let secret: String = (1000..1700).map(|number| format!("k{number}")).collect();
        assert!(!redact_text(&secret, &format!("bad key {secret}!")).contains("k1"));
        let secret = "line-of-a-key/\n".repeat(200) + "end";
        assert!(!redact_text(&secret, &format!("bad key {secret}!")).contains("line-of"));
    }

    #[test]
    fn json_keeps_values_that_the_artefact_contains() {
        let secrets =
            SecretValues(parse_json(r#"["INV-7","key-12345",4821,3,true]"#).items().collect());
        let result = parse_json(r#"{"key-12345":["INV-7 key-12345",4821,48210,3,true]}"#);
        assert_eq!(
            secrets.redact_json(&parse_json(r#"{"id":"INV-7"}"#), result).unwrap().as_str(),
            r#"{"[REDACTED]":["INV-7 [REDACTED]","[REDACTED]",48210,3,true]}"#
        );
    }
}
