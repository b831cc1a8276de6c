use std::collections::BTreeSet;
use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crypto::{KeyUse, VerifierKey, extract_public_keys};
use crate::engine::{
    AgentScope, Context, Handler, HandlerResult, REMOTE_PAGE_BYTES, load_readable_task,
    reject_call, reject_if_agent, reject_param,
};
use crate::json::Json;
use crate::model::{Index, Task};
use crate::primitives::{Digest, Text};
use crate::proof::{
    Anchor, Bundle, Checkpoint, ConsistencyProof, ExportHeader, InclusionProof, Node, Tree,
};
use crate::protocol::{Entry, ErrorCode};
use crate::storage::{IndexEntry, MetadataNamespace, ScanRange};

/// A bundle covers one decision. A longer history is verified with an export.
const MAX_BUNDLE_ENTRIES: usize = 1000;

/// Signs a checkpoint of the log's first `size` entries, and returns it with its verifier key.
fn sign_checkpoint(context: &Context, size: u64) -> HandlerResult<(Checkpoint, VerifierKey)> {
    let (origin, keys) =
        (Checkpoint::format_origin(&context.require_workspace()?.log_id), context.log_keys()?);
    let newest = keys.first().ok_or("there is no signing key");
    let verifier = newest.and_then(|key| VerifierKey::from_signing_key(key, &origin, KeyUse::Log));
    let checkpoint =
        Checkpoint::sign(origin, size, Tree::new(context.view()).compute_root(size)?, &keys);
    Ok(checkpoint
        .and_then(|checkpoint| Ok((checkpoint, verifier?)))
        .map_err(|cause| ErrorCode::INTERNAL.with_message(cause))?)
}

/// Signs a checkpoint of the log's Merkle tree. Store it where the log's operator cannot modify it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditCheckpoint {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SignedHead {
    /// A C2SP signed note.
    pub checkpoint: Checkpoint,
    pub size: u64,
    pub root: Node,
    pub chain_head: Digest,
    pub verifier_key: VerifierKey,
    /// The latest anchor from each witness and timestamp authority.
    pub anchors: Vec<Anchor>,
}

impl Handler for AuditCheckpoint {
    type Response = SignedHead;

    fn run(self, context: &mut Context) -> HandlerResult<SignedHead> {
        let ((checkpoint, verifier_key), chain_head) =
            (sign_checkpoint(context, context.seq())?, context.view().head().link);
        let Checkpoint { size, root, .. } = checkpoint;
        Ok(SignedHead {
            checkpoint,
            size,
            root,
            chain_head,
            verifier_key,
            anchors: Anchor::load_indexed(context.view())?,
        })
    }
}

impl SignedHead {
    pub fn into_header(self, workspace: Text) -> ExportHeader {
        let Self { size: entries, chain_head, anchors, .. } = self;
        let checkpoint = Some(self.checkpoint.to_string());
        ExportHeader {
            chap_export: ExportHeader::VERSION,
            workspace,
            entries,
            chain_head,
            checkpoint,
            anchors,
        }
    }
}

/// Returns inclusion proofs for entries, and consistency proofs for earlier tree sizes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditProve {
    /// Proves the entries of this task, its predecessors and its successors.
    task_id: Option<Text>,
    /// Proves this entry.
    seq: Option<u64>,
    /// Proves that the log extends its tree of this size, such as that of a saved checkpoint.
    old_size: Option<u64>,
    /// The size of the tree to prove against. By default, the whole log.
    size: Option<u64>,
}

impl Handler for AuditProve {
    type Response = Bundle;

    fn run(self, context: &mut Context) -> HandlerResult<Bundle> {
        let (size, tree) = (self.size.unwrap_or(context.seq()), Tree::new(context.view()));
        for (path, count) in [
            ("size", Some(size)),
            ("old_size", self.old_size),
            ("seq", self.seq.map(|seq| seq + 1)),
        ] {
            if count.is_some_and(|count| !(1..=size.min(context.seq())).contains(&count)) {
                return reject_param(
                    path,
                    format_args!("is outside the log, which holds {} entries", context.seq()),
                );
            }
        }
        let mut entries = self
            .task_id
            .as_ref()
            .map(|id| collect_task_history(context, id))
            .transpose()?
            .unwrap_or_default();
        entries.extend(self.seq.map(|seq| load_readable_entry(context, seq)).transpose()?);
        entries.retain(|entry| entry.seq < size);
        entries.sort_by_key(|entry| entry.seq);
        entries.dedup_by_key(|entry| entry.seq);

        let mut anchors = Anchor::load_indexed(context.view())?;
        anchors.retain(|anchor| anchor.size <= size);
        let old_sizes: BTreeSet<_> =
            anchors.iter().map(|anchor| anchor.size).chain(self.old_size).collect();
        let prove_consistency = |old| {
            Ok(ConsistencyProof {
                size: old,
                root: tree.compute_root(old)?,
                proof: tree.prove_consistency(old, size)?,
            })
        };
        let prove_inclusion = |entry: Entry| {
            Ok(InclusionProof { proof: tree.prove_inclusion(entry.seq, size)?, entry })
        };
        Ok(Bundle {
            chap_proof: Bundle::VERSION,
            workspace: context.environment.workspace.clone(),
            task_id: self.task_id,
            checkpoint: sign_checkpoint(context, size)?.0.to_string(),
            entries: entries.into_iter().map(prove_inclusion).collect::<HandlerResult<_>>()?,
            earlier: old_sizes.into_iter().map(prove_consistency).collect::<HandlerResult<_>>()?,
            anchors,
        })
    }
}

fn load_readable_entry(context: &Context, seq: u64) -> HandlerResult<Entry> {
    let entry = context.view().get_entry(seq)?;
    match AgentScope::from_context(context) {
        Some(scope) if !scope.can_read_entry(&entry)? => reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("seq: entry {seq} does not belong to a task of {}", scope.uri),
        ),
        _ => Ok(entry),
    }
}

/// The accepted entries of a task's successor chain, and the entries that registered its signers'
/// keys.
fn collect_task_history(context: &Context, task_id: &str) -> HandlerResult<Vec<Entry>> {
    let (mut task, mut index_keys) = (load_readable_task(context, task_id)?, Vec::new());
    while let Some(next) = task.successor() {
        task = context.load_task(next)?;
    }
    let mut current = Some(task);
    while let Some(Task { id, supersedes, .. }) = current {
        index_keys.push(Index::EntriesByTask.with_key(id));
        current = supersedes.map(|earlier| context.load_task(&earlier)).transpose()?;
    }
    let mut items = context
        .view()
        .union_indexes(&index_keys, &ScanRange::with_limit(MAX_BUNDLE_ENTRIES + 1))?;
    if items.len() > MAX_BUNDLE_ENTRIES {
        return reject_param(
            "task_id",
            format_args!(
                "the task's history is too long for a bundle (over {MAX_BUNDLE_ENTRIES} entries); verify an export"
            ),
        );
    }
    let read_entry = |item: &IndexEntry| context.view().get_entry(item.position as u64);
    let mut entries = items.iter().map(read_entry).collect::<Result<Vec<_>, _>>()?;
    // Handoffs are omitted, since they disclose other tasks and their summaries.
    entries.retain(|entry| entry.refused.is_none() && !entry.method().starts_with("handoff."));
    if let Some(scope) = AgentScope::from_context(context) {
        for entry in std::mem::take(&mut entries) {
            if scope.can_read_entry(&entry)? {
                entries.push(entry);
            }
        }
    }

    let signed = entries.iter().filter(|entry| entry.call.get("sig").is_some());
    let signers: BTreeSet<_> = signed.filter_map(|entry| entry.params().get_text("from")).collect();
    items.clear();
    for signer in signers {
        for method in ["participant.join", "participant.add_key", "participant.rotate_key"] {
            let index_keys = [
                Index::EntriesBySender.with_key(signer.clone()),
                Index::EntriesByMethod.with_key(method),
            ];
            items.extend(
                context
                    .view()
                    .intersect_indexes(&index_keys, &ScanRange::with_limit(MAX_BUNDLE_ENTRIES))?,
            );
        }
    }
    let key_entries = items.iter().map(read_entry).collect::<Result<Vec<_>, _>>()?;
    entries.extend(
        key_entries
            .into_iter()
            .filter(|entry| entry.refused.is_none() && !extract_public_keys(entry).is_empty()),
    );
    Ok(entries)
}

/// Exports the log as JSON Lines. The first page starts with a header that contains a signed
/// checkpoint.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditExport {
    /// The `rest` of the previous page.
    rest: Option<ExportCursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Unexported")]
pub struct ExportCursor {
    from_seq: u64,
    to_seq: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ExportPage {
    pub lines: String,
    /// Present if this is not the last page.
    pub rest: Option<ExportCursor>,
}

impl Handler for AuditExport {
    type Response = ExportPage;

    fn run(self, context: &mut Context) -> HandlerResult<ExportPage> {
        reject_if_agent(context)?;
        let mut page = ExportPage { lines: String::new(), rest: None };
        if self.rest.is_none() {
            page.lines = format!(
                "{}\n",
                Json::from_value(
                    &AuditCheckpoint {}
                        .run(context)?
                        .into_header(context.environment.workspace.clone())
                )?
            );
        }
        let ExportCursor { from_seq, to_seq } =
            self.rest.unwrap_or(ExportCursor { from_seq: 0, to_seq: context.seq() });
        let (max_bytes, mut failure) = (REMOTE_PAGE_BYTES, None);
        context.view().scan_entries(from_seq..to_seq, &mut |entry| {
            match Json::from_value(&entry) {
                Ok(_) if page.lines.len() > max_bytes => {
                    page.rest = Some(ExportCursor { from_seq: entry.seq, to_seq })
                }
                Ok(current) => page.lines.extend([current.as_str(), "\n"]),
                Err(error) => failure = Some(error),
            }
            if page.rest.is_some() || failure.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        failure.map_or(Ok(page), |error| Err(error.into()))
    }
}
