//! Glob patterns in policies.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::primitives::{Text, impl_string_serde};

/// A glob pattern, in which `*` matches any text.
#[derive(Debug, Clone)]
pub struct Glob {
    matcher: globset::GlobMatcher,
    case_insensitive_matcher: OnceLock<globset::GlobMatcher>,
}

/// Stands for a wildcard's text in a sample. Only another wildcard matches it.
const WILDCARD_SAMPLE: char = '\u{1}';
const MAX_SAMPLED_PATTERN_BYTES: usize = 512;
const MAX_SAMPLE_COUNT: usize = 64;

/// Maps strings that differ only in case to one string.
pub(super) fn fold_case(text: &str) -> Text {
    if text.is_ascii() {
        return Text::from(text).to_ascii_lowercase();
    }
    // Upper case comes first because a letter can have two lower-case forms, as sigma does.
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.matcher.is_match(text)
    }

    fn get_pattern(&self) -> &str {
        self.matcher.glob().glob()
    }

    /// Matches without regard to case. `folded_text` is a result of [`fold_case`].
    pub(super) fn matches_folded(&self, folded_text: &str) -> bool {
        let matcher = self.case_insensitive_matcher.get_or_init(|| {
            // `globset` folds only ASCII. Folding that here would alter a range such as `[0-Z]`.
            let pattern: String = (self.get_pattern().split_inclusive(|_| true))
                .map(|char| if char.is_ascii() { char.into() } else { fold_case(char) })
                .collect();
            let glob = globset::GlobBuilder::new(&pattern).case_insensitive(true).build();
            glob.map_or_else(|_| self.matcher.clone(), |glob| glob.compile_matcher())
        });
        matcher.is_match(folded_text)
    }

    /// Returns a folded sample for each alternative of the pattern, for [`Self::covers_sample`].
    /// A pattern that is too complex gives the sample of `*`, which includes it.
    pub(super) fn list_samples(pattern: Option<&Self>) -> Vec<Text> {
        let samples = pattern.and_then(|glob| expand_samples(&fold_case(glob.get_pattern())));
        samples.unwrap_or_else(|| vec![Text::from_iter([WILDCARD_SAMPLE])])
    }

    /// Whether this pattern provably matches all the text that `sample` stands for.
    pub(super) fn covers_sample(&self, sample: &str) -> bool {
        // Unlike `*`, these could match the placeholder without matching all that it stands for.
        let can_match_one_char = self.get_pattern().contains(['?', '[', WILDCARD_SAMPLE]);
        !(can_match_one_char && sample.contains(WILDCARD_SAMPLE)) && self.matches_folded(sample)
    }

    pub(super) fn has_same_pattern(&self, other: &Self) -> bool {
        self.get_pattern() == other.get_pattern()
    }
}

fn expand_samples(pattern: &str) -> Option<Vec<Text>> {
    if pattern.len() > MAX_SAMPLED_PATTERN_BYTES
        || pattern.contains('\\')
        || (pattern.contains("**") && pattern.contains('/'))
    {
        return None;
    }
    let Some(start) = pattern.find(['*', '?', '[', '{']) else { return Some(vec![pattern.into()]) };
    let (prefix, rest) = pattern.split_at(start);
    let (middles, suffix) = if let Some(rest) = rest.strip_prefix('{') {
        let (alternatives, suffix) = rest.split_once('}')?;
        let is_simple = !alternatives.contains(['{', '[']);
        let middles = alternatives
            .split(',')
            .map(|alternative| is_simple.then(|| expand_samples(alternative))?);
        (middles.collect::<Option<Vec<_>>>()?.concat(), suffix)
    } else {
        // A class ends at the first `]` after its first member.
        let length = match rest.as_bytes() {
            [b'[', b'!' | b'^', ..] => rest.get(3..)?.find(']')? + 4,
            [b'[', ..] => rest.get(2..)?.find(']')? + 3,
            _ => 1,
        };
        (vec![Text::from_iter([WILDCARD_SAMPLE])], rest.get(length..)?)
    };
    let suffixes = expand_samples(suffix)?;
    let samples = middles.iter().flat_map(|middle| {
        suffixes.iter().map(move |suffix| Text::from_iter([prefix, middle, suffix]))
    });
    (middles.len() * suffixes.len() <= MAX_SAMPLE_COUNT).then(|| samples.collect())
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        // Such a pattern matches nothing, so its rule would be skipped silently.
        if pattern.is_empty() || pattern.trim() != pattern {
            return Err("must not be empty, or start or end with a space".into());
        }
        let glob = globset::Glob::new(pattern).map_err(|error| error.to_string())?;
        Ok(Self { matcher: glob.compile_matcher(), case_insensitive_matcher: OnceLock::new() })
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.matcher.glob().fmt(f)
    }
}

impl_string_serde!(Glob);
