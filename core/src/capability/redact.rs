//! Redacts secrets from evidence, by key name and by value pattern.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_automata::meta::Regex;

use super::patterns::compile_patterns;
use super::stable::is_fraction;
use crate::json::{Json, JsonError, Limits, Writer, object};
use crate::primitives::Text;

const PLACEHOLDER: &str = "[REDACTED]";
const MAX_STRING_CHARS: usize = 4096;
const MAX_EVIDENCE_BYTES: usize = 64 << 10;
/// Leaves nesting depth for the enclosing call.
const MAX_DEPTH: usize = 40;

const SECRET_NAMES: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "signingkey",
    "credential",
    "authorization",
    "cookie",
    "sessionkey",
];

/// In each pattern, the last participating capture group is the secret.
const SECRET_PATTERNS: [&str; 10] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z))",
    r"(?:\b|\\[nrt]|\[[0-9;]*m)((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AIza|ya29\.|npm_|pypi-|hf_|whsec_)[\w.-]{16}[\w.-]*|A[KS]IA[0-9A-Z]{16}|(?:eyJ|chap_)[\w-]+\.[\w-]{8}[\w-]*\.[\w-]+)",
    r#"(?i)(?:authorization|cookie)\\?["']?[ \t]*[:=][ \t]*\\?["']?((?:basic|bearer|token|digest)[ \t]+[^\s"'\\]+|[^\s"'\\]+(?:[ \t][\w-]+=[^\s"'\\]*)*)|\bbearer[ \t]+([\w.~+/=-]{8}[\w.~+/=-]*)"#,
    r#"://(?:[^\s/:@"']*:([^\s/"']+)|([\w-]{16}[\w-]*))@|hooks\.slack\.com/services/([\w/]+)"#,
    r#"(?i)<(?:password|secret|token|api_?key)>([^<]+)|"auth"\s*:\s*"([^"]+)|\blogin\s+\S+\s+password\s+(\S+)"#,
    r#"(?i)\bset\s+\S*(?:password|secret|token|_key)[ \t]+["']?([^\s"';&|]+)"#,
    r#"(?i)(?:(?:pass(?:word|wd|phrase)?|pwd|secret\w*|token|credentials?|(?:api|access|account|private)key|[_-]key|[?&](?:key|sig|signature))\\?["']?[ \t]*[:=][ \t]*|--[\w-]*(?:password|secret|token|(?:api|secret|access)-key)[ \t]+)(?:\\"([^"\\\n]+)|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"';&|]+))"#,
    r#"\bcurl\s[^\n;|]*?(?:-u|--user)[ =]*["']?[^\s:"']*:([^\s"']+)"#,
    r#"\b(?:(?:mysql\w*|mariadb)\s[^\n;|]*?-p|sshpass\s+-p\s*|redis-cli\s(?:[^\n;|]*?\s)?-a\s+|login\s[^\n;|]*?-p\s+)(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"';&|]+))"#,
    // Text that resembles a placeholder is redacted too, so that it is never restored as one.
    r"(\[REDACTED:)",
];

static PATTERN: LazyLock<Option<Regex>> =
    LazyLock::new(|| compile_patterns(&SECRET_PATTERNS, false));

/// Compiles the patterns eagerly, instead of on first use.
pub fn prepare_redaction() {
    LazyLock::force(&PATTERN);
}

/// Whether a member named `key` usually holds a credential.
pub fn is_secret_name(key: &str, value: &Json) -> bool {
    let letters = key.chars().filter(char::is_ascii_alphanumeric);
    let name: Text = letters.map(|letter| letter.to_ascii_lowercase()).collect();
    let is_named = SECRET_NAMES.iter().any(|secret| name.contains(secret))
        || matches!(name.as_str(), "pass" | "pwd" | "auth");
    let is_blank = || matches!(value.as_str(), "null" | "true" | "false" | r#""""#);
    let is_count = || {
        (name.contains("tokens") || name.contains("tokencount"))
            && value.text().is_none()
            && !value.is_array()
    };
    is_named && !is_blank() && !is_count()
}

fn mask_secrets<'a>(
    text: &'a str,
    make_placeholder: &mut dyn FnMut(&Json) -> String,
) -> Cow<'a, str> {
    // No pattern matches shorter text, so small values skip the regex.
    if text.len() < 5 {
        return text.into();
    }
    let Some(pattern) = PATTERN.as_ref() else { return PLACEHOLDER.into() };
    if !pattern.is_match(text) {
        return text.into();
    }
    let (mut masked, mut offset) = (String::new(), 0);
    for secret in
        pattern.captures_iter(text.as_bytes()).filter_map(|found| found.iter().flatten().last())
    {
        masked.push_str(text.get(offset..secret.start).unwrap_or_default());
        masked.push_str(&make_placeholder(&Json::string(
            text.get(secret.range()).unwrap_or_default(),
        )));
        offset = secret.end;
    }
    (masked + text.get(offset..).unwrap_or_default()).into()
}

pub fn redact_text(text: &str) -> String {
    mask_secrets(text, &mut |_| PLACEHOLDER.into()).into_owned()
}

struct Redactor<'a> {
    make_placeholder: &'a mut dyn FnMut(&Json) -> String,
    /// Also truncates strings, and converts fractions to strings.
    is_evidence: bool,
}

impl Redactor<'_> {
    fn redact_value(mut self, value: &Json) -> Result<Json, JsonError> {
        Writer::build(Limits::NONE, |writer| self.write(writer, value, 0))
    }

    fn write(&mut self, writer: &mut Writer, value: &Json, depth: usize) -> Result<(), JsonError> {
        if self.is_evidence && depth > MAX_DEPTH {
            writer.string("[TOO DEEP]")
        } else if value.is_object() {
            writer.begin_object()?;
            let label = || value.get_text("name").or_else(|| value.get_text("key"));
            for (index, (key, member)) in value.members().enumerate() {
                let mut masked_key = mask_secrets(&key, self.make_placeholder);
                // Two keys may redact to the same text.
                if masked_key != key && masked_key.contains(PLACEHOLDER) {
                    *masked_key.to_mut() += &format!(" {index}");
                }
                writer.key(&masked_key)?;
                let label = (key == "value").then(label).flatten();
                match is_secret_name(label.as_deref().unwrap_or(&key), &member) {
                    true => writer.string(&(self.make_placeholder)(&member))?,
                    false => self.write(writer, &member, depth + 1)?,
                }
            }
            writer.end_object()
        } else if value.is_array() {
            writer.begin_array()?;
            let mut follows_flag = false;
            for item in value.items() {
                match follows_flag {
                    true => writer.string(&(self.make_placeholder)(&item))?,
                    false => self.write(writer, &item, depth + 1)?,
                }
                follows_flag = item.text().is_some_and(|word| {
                    word.starts_with("--")
                        && !word.contains(['=', ' '])
                        && is_secret_name(&word, &item)
                });
            }
            writer.end_array()
        } else if let Some(text) = value.text() {
            let masked = mask_secrets(&text, self.make_placeholder);
            let is_long = self.is_evidence && masked.len() > MAX_STRING_CHARS;
            let truncated =
                is_long.then(|| masked.get(..masked.char_indices().nth(MAX_STRING_CHARS)?.0));
            match truncated.flatten() {
                Some(start) => writer.string(&format!("{start}… [{} bytes in all]", text.len())),
                None => writer.string(&masked),
            }
        } else if self.is_evidence && is_fraction(value) {
            writer.string(value.as_str())
        } else {
            writer.json(value)
        }
    }
}

pub fn redact(value: &Json) -> Result<Json, JsonError> {
    Redactor { make_placeholder: &mut |_| PLACEHOLDER.into(), is_evidence: false }
        .redact_value(value)
}

/// Redacts secrets, converts fractions to strings, and truncates the result to fit any log.
pub fn redact_for_evidence(value: &Json) -> Result<Json, JsonError> {
    let redacted = Redactor { make_placeholder: &mut |_| PLACEHOLDER.into(), is_evidence: true }
        .redact_value(value)?;
    if redacted.as_str().len() <= MAX_EVIDENCE_BYTES {
        return Ok(redacted);
    }
    object! { "truncated": true, "bytes": value.as_str().len(), "preview": redacted.as_str().chars().take(MAX_STRING_CHARS).collect::<String>() }
}

/// The secrets extracted from a payload before review, which are restored in the approved payload.
#[derive(Default)]
pub struct Secrets(Vec<(String, Json)>);

impl Secrets {
    pub fn extract(payload: &Json) -> Result<(Json, Self), JsonError> {
        let mut secrets = Self::default();
        let mut make_placeholder = |secret: &Json| {
            // An agent could disguise a command as a secret, so the placeholder warns the reviewer
            // if that is possible.
            let could_be_code = secret.text().is_none_or(|text| {
                text.contains(|character: char| {
                    character.is_whitespace() || "$`;|&<>()".contains(character)
                })
            });
            let placeholder = format!(
                "[REDACTED:{}{}]",
                secrets.0.len() + 1,
                if could_be_code { ", hides spaces or shell symbols" } else { "" }
            );
            secrets.0.push((placeholder.clone(), secret.clone()));
            placeholder
        };
        Ok((
            Redactor { make_placeholder: &mut make_placeholder, is_evidence: false }
                .redact_value(payload)?,
            secrets,
        ))
    }

    /// Redacts every occurrence of these secrets in `output`, a handler's result or error.
    pub fn redact_occurrences(&self, output: &Json) -> Result<Json, JsonError> {
        if let Some(text) = output.text() {
            let secrets = self
                .0
                .iter()
                .filter_map(|(_, secret)| secret.text())
                .filter(|secret| secret.len() >= 4);
            Ok(Json::string(
                &secrets
                    .fold(text.into_owned(), |text, secret| text.replace(&*secret, PLACEHOLDER)),
            ))
        } else {
            map_children(output, &|child| self.redact_occurrences(child), &|key| Ok(key.into()))
        }
    }

    pub fn restore(&self, approved: &Json) -> Result<Json, JsonError> {
        if let Some(text) = approved.text() {
            let mut restored = String::new();
            let mut rest = &*text;
            while let Some((before, from_placeholder)) =
                rest.find("[REDACTED:").and_then(|offset| rest.split_at_checked(offset))
            {
                let Some((placeholder, secret)) = self
                    .0
                    .iter()
                    .find(|(placeholder, _)| from_placeholder.starts_with(placeholder))
                else {
                    break;
                };
                if *placeholder == text {
                    return Ok(secret.clone());
                }
                restored.extend([before, &secret.text().unwrap_or(secret.as_str().into())]);
                rest = from_placeholder.get(placeholder.len()..).unwrap_or_default();
            }
            Ok(Json::string(&(restored + rest)))
        } else {
            map_children(approved, &|child| self.restore(child), &|key| {
                Ok(self.restore(&Json::string(key))?.text().unwrap_or(key.into()).into_owned())
            })
        }
    }
}

/// Maps the keys and values of an array or object. Any other value is returned unchanged.
fn map_children(
    value: &Json,
    map_value: &dyn Fn(&Json) -> Result<Json, JsonError>,
    map_key: &dyn Fn(&str) -> Result<String, JsonError>,
) -> Result<Json, JsonError> {
    if value.is_array() {
        Json::from_value(
            &value.items().map(|item| map_value(&item)).collect::<Result<Vec<_>, _>>()?,
        )
    } else if value.is_object() {
        let members = value
            .members()
            .map(|(key, member)| Ok((map_key(&key)?, map_value(&member)?)))
            .collect::<Result<Vec<_>, JsonError>>()?;
        Json::object(members.iter().map(|(key, member)| (key, member)))
    } else {
        Ok(value.clone())
    }
}
