//! Case-insensitive comparison of human URIs.

use std::borrow::Cow;

/// Returns a human URI in lower case, and any other URI unchanged.
pub fn fold_address(uri: &str) -> Cow<'_, str> {
    if uri.starts_with("human:") && uri.chars().any(|character| fold_char(character) != character) {
        Cow::Owned(uri.chars().map(fold_char).collect())
    } else {
        Cow::Borrowed(uri)
    }
}

pub fn is_same_address(left: &str, right: &str) -> bool {
    left == right || fold_address(left) == fold_address(right)
}

/// Folds only one-to-one case pairs, so that a lookalike such as the Kelvin sign stays distinct.
fn fold_char(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_lowercase();
    }
    let lowercase = character.to_lowercase().next().unwrap_or(character);
    if lowercase.to_uppercase().eq([character]) { lowercase } else { character }
}

#[cfg(test)]
mod tests {
    use super::is_same_address;

    #[test]
    fn only_human_uris_are_case_insensitive() {
        assert!(is_same_address("human:Émile@Example.org", "human:émile@example.ORG"));
        assert!(!is_same_address("agent:Payer", "agent:payer"));
        assert!(!is_same_address("human:\u{212a}im", "human:kim"));
    }
}
