//! Verifies a proof bundle's inclusion and consistency proofs.

use std::collections::BTreeMap;

use chap_core::proof::{
    Bundle, ChainError, Checkpoint, InclusionProof, check_consistency, check_inclusion,
};

use super::checkpoints::CheckpointSet;
use super::history::BundleHistory;
use super::options::VerifyOptions;
use super::report::{VerificationReport, create_input_error};
use crate::audit::error::LogError;

pub(super) fn verify_bundle(
    bundle: &Bundle,
    options: &VerifyOptions,
) -> Result<VerificationReport, LogError> {
    if bundle.chap_proof > Bundle::VERSION {
        return Err(create_input_error(format!(
            "The bundle has the newer format {}, and this build supports up to {}; upgrade chap",
            bundle.chap_proof,
            Bundle::VERSION
        )));
    }
    if options.head.is_some() {
        return Err(create_input_error(
            "A bundle holds only part of the chain, so a head cannot check it; use a checkpoint",
        ));
    }
    let Checkpoint { origin, size, root, .. } = bundle
        .checkpoint
        .parse()
        .map_err(|cause| create_input_error(format!("The bundle's checkpoint is {cause}")))?;
    let mut roots = BTreeMap::new();
    for earlier in &bundle.earlier {
        if !check_consistency((earlier.size, earlier.root), (size, root), &earlier.proof) {
            return Err(create_input_error(format!(
                "The log does not extend its tree of {} entries",
                earlier.size
            )));
        }
        roots.insert(earlier.size, earlier.root);
    }
    roots.insert(size, root);
    let (mut history, mut last_seq) = (BundleHistory::default(), None);
    for InclusionProof { entry, proof } in &bundle.entries {
        if !check_inclusion(entry, proof, size, root) || last_seq >= Some(entry.seq) {
            return Err(ChainError::new(
                entry.seq,
                "the entry is not in the checkpoint's tree, or is out of order",
            )
            .into());
        }
        if let Some(workspace) =
            entry.workspace().filter(|workspace| *workspace != bundle.workspace)
        {
            return Err(ChainError::new(
                entry.seq,
                format!("the entry is of another workspace than the bundle: expected {}, found {workspace}", bundle.workspace),
            )
            .into());
        }
        last_seq = Some(entry.seq);
        history.apply_entry(entry).map_err(|cause| ChainError::new(entry.seq, cause))?;
    }
    let last_seq = last_seq.ok_or_else(|| {
        create_input_error("The bundle holds no entries, so there is nothing to verify")
    })?;
    if let Some(task_id) = bundle.task_id.as_ref().filter(|id| !history.tasks.contains(id)) {
        return Err(create_input_error(format!("No entry of the bundle is about {task_id}")));
    }
    let count = bundle.entries.len() as u64;
    let mut report =
        VerificationReport { ok: true, entries: count, ..VerificationReport::default() };
    report
        .established
        .push(format!("All {count} entries are in the log {origin}, of {size} entries."));
    report.established.extend(history.lines);

    let checkpoints = CheckpointSet::new(options, Some(&bundle.checkpoint), &bundle.anchors)?;
    match checkpoints.check(
        Some(&origin),
        u64::MAX,
        &|size| roots.get(&size).copied(),
        &mut report,
    )? {
        0 => report.not_established.push(checkpoints.describe_missing_evidence().into()),
        covered_count if covered_count <= last_seq => report
            .not_established
            .push(format!("Entries from seq {covered_count} on are later than your evidence.")),
        _ => {}
    }
    report.not_established.push("A bundle cannot show that no entry was left out, or that the workspace's rule was met; an export can.".into());
    Ok(report)
}
