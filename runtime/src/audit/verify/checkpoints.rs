//! Verifies checkpoints against a Merkle tree, and reports what their signatures establish.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chap_core::Timestamp;
use chap_core::crypto::KeyUse;
use chap_core::proof::{Anchor, Checkpoint, Node};

use super::options::VerifyOptions;
use super::report::{VerificationReport, create_input_error};
use crate::audit::error::LogError;
use crate::integrations::timestamp::TimestampAuthority;

/// The verifier's own checkpoints, and those enclosed with the log.
pub(super) struct CheckpointSet<'a> {
    options: &'a VerifyOptions,
    /// With a timestamp token, if there is one.
    enclosed: Vec<(Checkpoint, Option<String>)>,
    /// Whether `enclosed[0]` is the export's or bundle's own checkpoint, and not an anchor.
    has_primary: bool,
}

impl<'a> CheckpointSet<'a> {
    pub fn new(
        options: &'a VerifyOptions,
        primary: Option<&str>,
        anchors: &[Anchor],
    ) -> Result<Self, LogError> {
        for (keys, key_use, role) in [
            (&options.keys, KeyUse::Log, "a log's"),
            (&options.witnesses, KeyUse::Witness, "a witness's"),
        ] {
            if let Some(key) = keys.iter().find(|key| key.key_use != key_use) {
                return Err(create_input_error(format!("{} is not {role} key", key.name)));
            }
        }
        let anchored =
            anchors.iter().map(|anchor| (anchor.checkpoint.as_str(), anchor.timestamp.clone()));
        let parse_checkpoint = |(text, token): (&str, _)| {
            Ok((
                text.parse().map_err(|cause| {
                    create_input_error(format!("An enclosed checkpoint is {cause}"))
                })?,
                token,
            ))
        };
        let enclosed = primary
            .map(|primary| (primary, None))
            .into_iter()
            .chain(anchored)
            .map(parse_checkpoint)
            .collect::<Result<_, LogError>>()?;
        Ok(Self { options, enclosed, has_primary: primary.is_some() })
    }

    fn iter_all(&self) -> impl Iterator<Item = &Checkpoint> {
        self.options
            .checkpoints
            .iter()
            .chain(self.enclosed.iter().map(|(checkpoint, _)| checkpoint))
    }

    pub fn get_primary_size(&self) -> Option<u64> {
        self.enclosed.first().filter(|_| self.has_primary).map(|(primary, _)| primary.size)
    }

    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.iter_all().map(|checkpoint| checkpoint.size)
    }

    /// Returns the number of entries covered by evidence that the log's holder cannot forge.
    pub fn check(
        &self,
        origin: Option<&str>,
        length: u64,
        get_root: &dyn Fn(u64) -> Option<Node>,
        report: &mut VerificationReport,
    ) -> Result<u64, LogError> {
        for (index, Checkpoint { origin: checkpoint_origin, size, root, .. }) in
            self.iter_all().enumerate()
        {
            let label = if index < self.options.checkpoints.len() {
                "Your checkpoint"
            } else {
                "The enclosed checkpoint"
            };
            return Err(create_input_error(match get_root(*size) {
                _ if origin != Some(checkpoint_origin) => {
                    format!(
                        "{label} is of another log, {checkpoint_origin}, or the log's id was changed"
                    )
                }
                None if *size > length => format!(
                    "{label} covers {size} entries, and the log has {length}: it was cut short"
                ),
                None => format!(
                    "{label} covers {size} entries, and nothing here ties it to this tree; pass it to chap prove"
                ),
                Some(found) if found != *root => format!(
                    "{label} does not match the first {size} entries: one of them was changed"
                ),
                Some(_) => continue,
            }));
        }
        let mut covered_count = self
            .options
            .checkpoints
            .iter()
            .map(|checkpoint| checkpoint.size)
            .max()
            .unwrap_or_default();
        if covered_count > 0 {
            report.established.push(format!("The checkpoint that you kept covers the first {covered_count} entries: nothing in them has changed."));
        }
        self.check_log_key(report)?;
        for witness in &self.options.witnesses {
            let cosigned = self.iter_all().map(|checkpoint| {
                Ok(checkpoint
                    .note
                    .verify_signature(witness)
                    .map_err(create_input_error)?
                    .map(|time| (checkpoint.size, time)))
            });
            let latest =
                cosigned.collect::<Result<Vec<_>, LogError>>()?.into_iter().flatten().max();
            let (size, seconds) = latest.ok_or_else(|| {
                create_input_error(format!(
                    "The witness {} has cosigned no checkpoint here",
                    witness.name
                ))
            })?;
            let time = Timestamp(0).plus_millis((seconds as i64).saturating_mul(1000));
            report.established.push(format!(
                "The witness {} cosigned the first {size} entries at {time}.",
                witness.name
            ));
            covered_count = covered_count.max(size);
        }
        if !self.options.witnesses.is_empty() && self.options.checkpoints.is_empty() {
            report.not_established.push("Truncation to an earlier cosigned size cannot be ruled out; ask a witness for its latest checkpoint.".into());
        }
        self.check_timestamp(report).map(|()| covered_count)
    }

    fn check_log_key(&self, report: &mut VerificationReport) -> Result<(), LogError> {
        if self.options.keys.is_empty() {
            return Ok(());
        }
        let mut signed_size = None;
        // Anchors may predate a key rotation, so only the newest checkpoint and the verifier's own
        // must be signed by a pinned key.
        let newest =
            self.enclosed.iter().map(|(checkpoint, _)| checkpoint).take(self.has_primary.into());
        for checkpoint in self.options.checkpoints.iter().chain(newest) {
            let signatures = self
                .options
                .keys
                .iter()
                .map(|key| checkpoint.note.verify_signature(key).map_err(create_input_error));
            if !signatures.collect::<Result<Vec<_>, _>>()?.iter().any(Option::is_some) {
                return Err(create_input_error(format!(
                    "The checkpoint of {} entries is not signed by a key that you pinned",
                    checkpoint.size
                )));
            }
            signed_size = signed_size.max(Some(checkpoint.size));
        }
        let size = signed_size.ok_or_else(|| {
            create_input_error("There is no checkpoint to verify with the pinned key")
        })?;
        report
            .established
            .push(format!("The key that you pinned signed the first {size} entries."));
        Ok(())
    }

    fn check_timestamp(&self, report: &mut VerificationReport) -> Result<(), LogError> {
        let Some(pem) = &self.options.timestamp_authority else { return Ok(()) };
        let authority = TimestampAuthority::from_pem(pem).ok_or_else(|| {
            create_input_error("The authority's file contains no PEM certificate")
        })?;
        let mut cause = "no checkpoint has a timestamp token".to_owned();
        for (checkpoint, token) in self
            .enclosed
            .iter()
            .filter_map(|(checkpoint, token)| Some((checkpoint, token.as_ref()?)))
        {
            let response = BASE64_STANDARD.decode(token).unwrap_or_default();
            match authority.verify_token(&checkpoint.note.body, &response) {
                Ok(time) => {
                    report.established.push(format!("The timestamp authority attests that the first {} entries existed by {time}.", checkpoint.size));
                    return Ok(());
                }
                Err(error) => cause = error.to_string(),
            }
        }
        Err(create_input_error(format!("There is no timestamp from that authority: {cause}")))
    }

    pub fn describe_missing_evidence(&self) -> &'static str {
        match self.options.keys.is_empty() {
            true => {
                "With no outside head, checkpoint or pinned key, truncation or a rewrite of the whole log cannot be ruled out."
            }
            false => {
                "With no outside checkpoint, truncation, or a rewrite by the key's holder, cannot be ruled out."
            }
        }
    }
}
