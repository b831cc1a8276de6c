//! Explains a mistake in a condition in one line, with its column.

use std::sync::LazyLock;

use cel::ParseErrors;
use regex::Regex;

/// A pattern whose first group is the mistake, and its hint.
const HINTS: [(&str, &str); 16] = [
    (r"\d([,_])\d{3}\b", "write a number without separators, such as 10000"),
    (r"([$€£¥])", "write a number without a currency sign, such as 100"),
    (r"(===|!==)", "use == or != to compare"),
    (r"(=>|=<|≥|≤)", "use >= or <= to compare"),
    (r"(<>|≠)", "use != to compare"),
    (r"(?:^|[^=!<>])(=)(?:[^=<>]|$)", "use == to compare"),
    (r"(?i)(?:^|[^.\w])(and)\b", "use && for and"),
    (r"(?i)(?:^|[^.\w])(or)\b", "use || for or"),
    (r"(?i)(?:^|[^.\w])(not\s+in)\b", "write !(item in list)"),
    (r"(?i)(?:^|[^.\w])(not)\b", "use ! for not"),
    (r"(?:^|[^.\w])(is)\b", "use == or != to compare"),
    (r"(?:^|[^&])(&)(?:[^&]|$)", "use && for and"),
    (r"(?:^|[^|])(\|)(?:[^|]|$)", "use || for or"),
    (r"([“”‘’])", "use straight quotes around a string"),
    (r"\b(\d{19,})\b", "write an integer beyond 64 bits as a string, in quotes"),
    (r"\b\d+([kKmM]\b|%\s*(?:$|[&|)]))", "write a plain number, such as 10000 or 0.1"),
];

static HINT_PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    HINTS.iter().filter_map(|(pattern, hint)| Some((Regex::new(pattern).ok()?, *hint))).collect()
});

/// Replaces the content of string literals with spaces, preserving byte offsets. It also returns
/// the offset of an unclosed quote.
fn mask_strings(source: &str) -> (String, Option<usize>) {
    let (mut masked, mut open_quote, mut is_escaped) = (String::new(), None, false);
    for (offset, char) in source.char_indices() {
        match open_quote {
            Some((_, quote)) if char == quote && !is_escaped => open_quote = None,
            Some(_) => {
                is_escaped = char == '\\' && !is_escaped;
                masked.extend(std::iter::repeat_n(' ', char.len_utf8()));
                continue;
            }
            None if matches!(char, '"' | '\'') => open_quote = Some((offset, char)),
            None => {}
        }
        masked.push(char);
    }
    (masked, open_quote.map(|(offset, _)| offset))
}

/// Formats the one-based position of the byte at `offset`.
fn format_position(source: &str, offset: usize) -> String {
    let before = source.get(..offset).unwrap_or(source);
    let column = before.chars().rev().take_while(|char| *char != '\n').count() + 1;
    match before.matches('\n').count() {
        0 => format!("column {column}"),
        newline_count => format!("line {}, column {column}", newline_count + 1),
    }
}

/// Converts the parser's one-based line and column to a byte offset.
fn find_offset(source: &str, (line, column): (isize, isize)) -> usize {
    let to_index = |position: isize| usize::try_from(position - 1).unwrap_or(0);
    let line_start: usize = source.split_inclusive('\n').take(to_index(line)).map(str::len).sum();
    let chars = source.get(line_start..).unwrap_or_default().chars();
    line_start + chars.take(to_index(column)).map(char::len_utf8).sum::<usize>()
}

pub(super) fn explain_syntax_error(source: &str, errors: &ParseErrors) -> String {
    let first_error = errors.errors.iter().min_by_key(|error| error.pos);
    let error_offset = first_error.map_or(0, |error| find_offset(source, error.pos));
    let (masked, unclosed_quote) = mask_strings(source);
    // The parser reports a mistake at its own token or at the next one.
    let is_at_error = |found: &regex::Match| {
        let gap = masked.get(found.end()..error_offset);
        found.start() <= error_offset && gap.is_none_or(|gap| gap.trim().is_empty())
    };
    let hinted = HINT_PATTERNS.iter().find_map(|(pattern, hint)| {
        let mut found = pattern.captures_iter(&masked).filter_map(|captures| captures.get(1));
        found.find(is_at_error).map(|found| (found, hint))
    });
    let rest = source.get(error_offset..).unwrap_or_default();
    let (offset, explanation) = match (hinted, unclosed_quote, rest.split_whitespace().next()) {
        (Some((found, hint)), ..) => {
            (found.start(), format!("unexpected {:?}; {hint}", found.as_str()))
        }
        (None, Some(offset), _) => (offset, "the string has no closing quote".into()),
        (None, None, None) => {
            (error_offset, "unexpected end; an operand or a closing bracket is missing".into())
        }
        (None, None, Some(token)) => match first_error.map(|error| &error.msg) {
            Some(message) if !message.starts_with("Syntax error") => {
                (error_offset, message.lines().next().unwrap_or_default().into())
            }
            _ => (error_offset, format!("unexpected {:?}", format!("{token:.20}"))),
        },
    };
    format!("is not valid CEL at {}: {explanation}", format_position(source, offset))
}

/// Prefixes `message` with the position of the identifier `token`.
pub(super) fn explain_mistake(source: &str, token: &str, message: &str) -> String {
    let masked = mask_strings(source).0;
    let is_name_char = |char: char| char.is_alphanumeric() || char == '_';
    let occurrences = masked.match_indices(token).filter_map(|(offset, _)| {
        let (before, after) = (masked.get(..offset)?, masked.get(offset + token.len()..)?);
        let is_field = before.ends_with('.') && !after.starts_with('(');
        let is_whole = !before.ends_with(is_name_char) && !after.starts_with(is_name_char);
        (is_whole && !is_field).then_some(offset)
    });
    let position = format_position(source, occurrences.min().unwrap_or(0));
    format!("is not valid CEL at {position}: {message}")
}
