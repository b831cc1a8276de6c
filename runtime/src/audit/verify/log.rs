//! Verifies a whole log in one pass: its hash chain, its Merkle tree, and a replay of its calls.

use std::collections::BTreeMap;
use std::io::BufRead;

use chap_core::dispatch::Replay;
use chap_core::proof::{
    Anchor, ChainError, ChainVerifier, Checkpoint, ExportHeader, Frontier, Node, compute_leaf_hash,
};
use chap_core::storage::{MetadataNamespace, Store, Transaction};
use chap_core::{Entry, Text};

use super::checkpoints::CheckpointSet;
use super::clock::ClockCheck;
use super::options::VerifyOptions;
use super::report::{VerificationReport, create_input_error};
use super::state::{compare_state, with_scratch_workspace};
use crate::audit::error::LogError;
use crate::audit::export::build_unsigned_header;
use crate::audit::reader::ExportReader;
use crate::audit::scan::{ProgressCallback, for_each_entry};

struct LogVerifier<'a> {
    options: &'a VerifyOptions,
    checkpoints: CheckpointSet<'a>,
    chain: ChainVerifier,
    clock: ClockCheck,
    tree: Frontier,
    /// The root at each size that some checkpoint has.
    roots: BTreeMap<u64, Option<Node>>,
    replay: Replay,
    /// Reported after the chain check, which locates a modified entry more precisely.
    replay_error: Option<ChainError>,
    origin: Option<Text>,
    workspace: Option<Text>,
    refusal_count: u64,
    /// How many entries the expected head covers.
    head_covered_count: Option<u64>,
}

impl<'a> LogVerifier<'a> {
    fn new(options: &'a VerifyOptions, header: Option<&ExportHeader>) -> Result<Self, LogError> {
        let export_checkpoint = header.and_then(|header| header.checkpoint.as_deref());
        let checkpoints = CheckpointSet::new(
            options,
            export_checkpoint,
            header.map(|header| header.anchors.as_slice()).unwrap_or_default(),
        )?;
        let (roots, (chain, tree, replay)) =
            (checkpoints.sizes().map(|size| (size, None)).collect(), Default::default());
        Ok(Self {
            options,
            checkpoints,
            chain,
            clock: ClockCheck::default(),
            tree,
            roots,
            replay,
            replay_error: None,
            origin: None,
            workspace: None,
            refusal_count: 0,
            head_covered_count: None,
        })
    }

    fn push(&mut self, transaction: &mut dyn Transaction, entry: &Entry) -> Result<(), LogError> {
        let link = self.chain.push(entry)?;
        self.clock.push(entry);
        self.tree.push(compute_leaf_hash(entry, link));
        if let Some(root) = self.roots.get_mut(&(entry.seq + 1)) {
            *root = Some(self.tree.root());
        }
        if Some(link) == self.options.head && entry.prev_hash.is_some() {
            self.head_covered_count = Some(entry.seq + 1);
        }
        self.refusal_count += u64::from(entry.refused.is_some());
        if entry.seq == 0 {
            self.workspace = entry.workspace();
            self.origin = entry
                .get_assigned("log")
                .and_then(|log| log.get_text("id"))
                .map(|id| Checkpoint::format_origin(&id));
        }
        // A reference coordinator's log records no assigned values, so it cannot be replayed.
        if self.origin.is_some() && self.replay_error.is_none() {
            self.replay_error = self.replay.push(transaction, entry)?.err();
        }
        Ok(())
    }

    fn finish(self, header: Option<&ExportHeader>) -> Result<VerificationReport, LogError> {
        let chain_report =
            self.chain.finish(header.map(|header| (header.entries, header.chain_head)))?;
        let entries = chain_report.entries_total;
        if entries == 0 {
            return Err(create_input_error("The log is empty, so there is nothing to verify"));
        }
        self.replay_error.clone().map_or(Ok(()), Err)?;
        if let (Some(head), None) = (self.options.head, self.head_covered_count) {
            let cause = format!(
                "no entry up to here gives the head {head}: the log was cut short or rewritten"
            );
            return Err(ChainError::new(entries - 1, cause).into());
        }
        let mut report = VerificationReport {
            entries,
            chain_head: Some(chain_report.chain_head),
            ..VerificationReport::default()
        };
        match chain_report.entries_unchecked {
            0 => report
                .established
                .push(format!("All {entries} entries are linked in one hash chain.")),
            count => {
                report.not_established.push(format!("The first {count} entries have no chain."))
            }
        }
        self.report_replay(&mut report);
        report.not_established.extend(self.clock.describe_regressions());
        let get_root = |size| self.roots.get(&size).copied().flatten();
        let covered_count =
            self.checkpoints.check(self.origin.as_deref(), entries, &get_root, &mut report)?;
        if let Some(size) = self.checkpoints.get_primary_size().filter(|size| *size != entries) {
            return Err(
                ChainError::new(size, "the entry is beyond the export's own checkpoint").into()
            );
        }
        if let Some((header, workspace)) = header.zip(self.workspace.as_ref())
            && *workspace != header.workspace
        {
            return Err(create_input_error(format!(
                "The header names another workspace than the entries: {} instead of {workspace}",
                header.workspace
            )));
        }
        report.ok = covered_count >= chain_report.entries_unchecked;

        if let Some(count) = self.head_covered_count {
            report.established.push(format!(
                "The head that you kept covers the calls of the first {count} entries."
            ));
            if covered_count < count {
                report
                    .not_established
                    .push("A head does not cover times or assigned ids; a checkpoint does.".into());
            }
        }
        match covered_count.max(self.head_covered_count.unwrap_or_default()) {
            0 => report.not_established.push(self.checkpoints.describe_missing_evidence().into()),
            count if count < entries => {
                report.not_established.push(format!(
                    "The {} entries after the first {count} could have been rewritten.",
                    entries - count
                ));
            }
            _ => {}
        }
        Ok(report)
    }

    /// Like `finish`, but fails if the log could not be replayed.
    fn finish_replayed(
        self,
        header: Option<&ExportHeader>,
    ) -> Result<VerificationReport, LogError> {
        match self.origin {
            Some(_) => self.finish(header),
            None => Err(ChainError::new(
                0,
                "the first entry has no `assigned.log`, which records the log's rules",
            )
            .into()),
        }
    }

    fn report_replay(&self, report: &mut VerificationReport) {
        let Replay { imported, signed, unchecked_signatures, by_operator } = self.replay;
        let VerificationReport { entries, established, not_established, .. } = report;
        if self.origin.is_none() {
            return not_established.push("The log records no rules, so none were replayed; import it to do that from now on.".into());
        }
        let replayed = *entries - imported;
        let facts = [
            (
                replayed,
                format!(
                    "The rules accept all {replayed} replayed entries: no task completed without its approvals."
                ),
            ),
            (
                signed,
                format!("{signed} signed calls match keys that their senders held at the time."),
            ),
            (
                by_operator,
                format!(
                    "{by_operator} calls were made by the store's operator, with an admin's powers."
                ),
            ),
        ];
        let gaps = [
            (
                self.refusal_count,
                format!(
                    "For {} refused calls, that they were refused is the coordinator's word.",
                    self.refusal_count
                ),
            ),
            (
                imported,
                format!(
                    "{imported} imported entries were checked for integrity only, not against the rules."
                ),
            ),
            (
                unchecked_signatures,
                format!(
                    "{unchecked_signatures} signatures are from senders who had registered no key."
                ),
            ),
            (
                replayed - signed,
                "For a call with no signature, the sender is only the coordinator's word.".into(),
            ),
        ];
        established.extend(facts.into_iter().filter(|(count, _)| *count > 0).map(|(_, fact)| fact));
        not_established
            .extend(gaps.into_iter().filter(|(count, _)| *count > 0).map(|(_, gap)| gap));
    }
}

pub(super) fn verify_export(
    mut reader: ExportReader<impl BufRead>,
    options: &VerifyOptions,
) -> Result<VerificationReport, LogError> {
    let mut next = reader.next_entry()?;
    let header = reader.header.clone();
    if !options.keys.is_empty() && header.as_ref().is_none_or(|header| header.checkpoint.is_none())
    {
        return Err(create_input_error(
            "The export has no checkpoint to verify with the pinned key",
        ));
    }
    with_scratch_workspace(false, |scratch| {
        let mut verifier = LogVerifier::new(options, header.as_ref())?;
        while let Some(entry) = next {
            verifier.push(scratch, &entry)?;
            next = reader.next_entry()?;
        }
        verifier.finish(header.as_ref())
    })
}

/// Replays a log into an empty workspace, with every check that [`verify_export`] makes.
pub(crate) fn replay_into(
    target: &mut dyn Transaction,
    header: Option<&ExportHeader>,
    mut entries: impl Iterator<Item = Result<Entry, LogError>>,
) -> Result<VerificationReport, LogError> {
    let options = VerifyOptions::default();
    let mut verifier = LogVerifier::new(&options, header)?;
    entries.try_for_each(|entry| verifier.push(target, &entry?))?;
    verifier.finish_replayed(header)
}

/// Also checks that the store's objects and indexes are those that its log produces.
pub fn verify_store(
    store: &dyn Store,
    workspace: &str,
    options: &VerifyOptions,
    progress: ProgressCallback<'_>,
) -> Result<VerificationReport, LogError> {
    store.with_read_view(workspace, |view| {
        let header = ExportHeader {
            anchors: Anchor::load_indexed(view)?,
            ..build_unsigned_header(view, workspace)?
        };
        with_scratch_workspace(true, |scratch| {
            let mut verifier = LogVerifier::new(options, Some(&header))?;
            for_each_entry(view, header.entries, progress, |entry| verifier.push(scratch, &entry))?;
            let mut report = verifier.finish_replayed(Some(&header))?;
            let count = compare_state(view, scratch)?;
            report.established.push(format!(
                "The store's {count} objects, and its indexes, are those that the log produces."
            ));
            Ok(report)
        })
    })
}
