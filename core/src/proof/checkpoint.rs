use std::fmt;
use std::str::FromStr;

use super::node::Node;
use crate::crypto::{SignedNote, SigningKey};
use crate::primitives::{Text, impl_string_serde};

/// A signed tree head, in C2SP's tlog-checkpoint format.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    pub origin: Text,
    pub size: u64,
    pub root: Node,
    pub note: SignedNote,
}

impl Checkpoint {
    /// Formats the checkpoint origin of the log `log_id`.
    pub fn format_origin(log_id: &str) -> Text {
        compact_str::format_compact!("chap/{log_id}")
    }

    pub fn sign(
        origin: Text,
        size: u64,
        root: Node,
        keys: &[SigningKey],
    ) -> Result<Self, &'static str> {
        let mut note = SignedNote::unsigned(format!("{origin}\n{size}\n{root}\n"));
        keys.iter().try_for_each(|key| note.sign(key, &origin))?;
        Ok(Self { origin, size, root, note })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.note.fmt(f)
    }
}

impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str =
            "not a checkpoint: expected an origin line, a size line and a root hash line";
        let note: SignedNote = text.parse()?;
        let [origin, size, root] = note.body.lines().take(3).collect::<Vec<_>>()[..] else {
            return Err(MALFORMED);
        };
        let size =
            size.parse().ok().filter(|number: &u64| number.to_string() == size).ok_or(MALFORMED)?;
        Ok(Self { origin: origin.into(), size, root: root.parse().map_err(|_| MALFORMED)?, note })
    }
}

impl_string_serde!(Checkpoint);
