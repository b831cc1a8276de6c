use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    AgentScope, Context, Handler, HandlerResult, REMOTE_PAGE_BYTES, SeqRange, filter_non_empty,
    reject_call, reject_param,
};
use crate::json::{Json, object};
use crate::model::{Index, IndexKey};
use crate::primitives::{Text, string_enum};
use crate::proof::{ChainReport, verify_stored_chain};
use crate::protocol::{Entry, ErrorCode};
use crate::storage::{ReadView, ScanRange, StoreResult};

/// The maximum number of entries in one reply to a remote caller.
const REMOTE_PAGE_ENTRIES: usize = 1000;
/// For an agent, a page also ends after this many unreadable entries, or bytes of them.
const MAX_SKIPPED_ENTRIES: usize = 20_000;
const MAX_SKIPPED_BYTES: usize = 64 << 20;
/// The number of index entries in one scan.
const SCAN_BATCH_SIZE: usize = 256;

string_enum! {
    #[schemars(rename = "Acceptance")]
    enum EntryOutcome { Accepted = "accepted", Refused = "refused" }
}

#[derive(Deserialize, JsonSchema, Default)]
struct AuditFilter {
    method: Option<Text>,
    from: Option<Text>,
    /// Matches every entry that created, changed or references the task.
    task_id: Option<Text>,
    outcome: Option<EntryOutcome>,
}

/// Reads log entries. Without `range`, an embedded coordinator returns all of them and a server
/// paginates. An authenticated agent receives only the entries that it may read.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AuditRead {
    range: Option<SeqRange>,
    filter: Option<AuditFilter>,
    limit: Option<usize>,
    newest_first: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    pub entries: Vec<Entry>,
    /// The `from_seq` of the next page, or its `to_seq` if `newest_first` is set.
    pub next_seq: u64,
    /// Present and true if `range` may contain more matching entries than this reply.
    pub truncated: Option<bool>,
}

impl Handler for AuditRead {
    type Response = AuditPage;

    fn run(self, context: &mut Context) -> HandlerResult<AuditPage> {
        let seqs = SeqRange::resolve(self.range, context.seq());
        let (mut max_entries, mut bytes_left) = (self.limit.unwrap_or(usize::MAX), usize::MAX);
        if context.environment.caller.is_remote() {
            (max_entries, bytes_left) = (max_entries.min(REMOTE_PAGE_ENTRIES), REMOTE_PAGE_BYTES);
        }
        let (filter, backwards) =
            (self.filter.unwrap_or_default(), self.newest_first == Some(true));
        let next_seq = if backwards { seqs.start } else { seqs.end };
        let mut page = AuditPage { entries: Vec::new(), next_seq, truncated: None };
        let hides_refusals = filter.outcome == Some(EntryOutcome::Accepted);
        let scope = AgentScope::from_context(context);
        let (mut skipped_count, mut skipped_bytes, mut failure) = (0, 0, None);
        let mut collect_entry = |entry: Entry| {
            if hides_refusals && entry.refused.is_some() {
                return ControlFlow::Continue(());
            }
            let is_scan_exhausted =
                skipped_count >= MAX_SKIPPED_ENTRIES || skipped_bytes >= MAX_SKIPPED_BYTES;
            match scope.as_ref().map_or(Ok(true), |scope| scope.can_read_entry(&entry)) {
                Ok(false) if !is_scan_exhausted => {
                    skipped_count += 1;
                    skipped_bytes += entry.call.as_str().len();
                    return ControlFlow::Continue(());
                }
                Ok(_) => {}
                Err(error) => {
                    failure = Some(error);
                    return ControlFlow::Break(());
                }
            }
            if page.entries.len() >= max_entries || bytes_left == 0 || is_scan_exhausted {
                (page.next_seq, page.truncated) = (entry.seq + u64::from(backwards), Some(true));
                return ControlFlow::Break(());
            }
            bytes_left = bytes_left.saturating_sub(entry.call.as_str().len());
            page.entries.push(entry);
            ControlFlow::Continue(())
        };
        match filter.into_index_keys().as_slice() {
            [] if !backwards => context.view().scan_entries(seqs, &mut collect_entry)?,
            [] => {
                for seq in seqs.rev() {
                    if collect_entry(context.view().get_entry(seq)?).is_break() {
                        break;
                    }
                }
            }
            index_keys => {
                let range = ScanRange {
                    positions: seqs.start as i64..seqs.end as i64,
                    limit: SCAN_BATCH_SIZE,
                    backwards,
                };
                scan_indexed_entries(context.view(), index_keys, range, collect_entry)?;
            }
        }
        failure.map_or(Ok(page), |error| Err(error.into()))
    }
}

impl AuditFilter {
    fn into_index_keys(self) -> Vec<IndexKey> {
        let refused = (self.outcome == Some(EntryOutcome::Refused))
            .then(|| Index::RefusedEntries.with_key(""));
        let keys = [
            (Index::EntriesByTask, self.task_id),
            (Index::EntriesByMethod, self.method),
            (Index::EntriesBySender, self.from),
        ];
        keys.into_iter()
            .filter_map(|(index, key)| Some(index.with_key(filter_non_empty(key)?)))
            .chain(refused)
            .collect()
    }
}

fn scan_indexed_entries(
    view: &dyn ReadView,
    index_keys: &[IndexKey],
    mut range: ScanRange,
    mut visit: impl FnMut(Entry) -> ControlFlow<()>,
) -> StoreResult<()> {
    loop {
        let items = view.intersect_indexes(index_keys, &range)?;
        for item in &items {
            if visit(view.get_entry(item.position as u64)?).is_break() {
                return Ok(());
            }
            range.skip_past(item.position);
        }
        if items.len() < range.limit {
            return Ok(());
        }
    }
}

/// Recomputes the whole hash chain. The error identifies the first invalid entry.
#[derive(Deserialize, JsonSchema)]
pub(super) struct VerifyChain {
    #[schemars(skip)]
    from_seq: Option<Json>,
    #[schemars(skip)]
    to_seq: Option<Json>,
}

impl Handler for VerifyChain {
    type Response = ChainReport;

    fn run(self, context: &mut Context) -> HandlerResult<ChainReport> {
        if !context.require_workspace()?.rules.enable_chain {
            return reject_call(ErrorCode::PARAMS, "Chain not enabled for this workspace");
        }
        if self.from_seq.or(self.to_seq).is_some() {
            return reject_param(
                "from_seq",
                "Range verification is not implemented; omit from_seq and to_seq",
            );
        }
        verify_stored_chain(context.view())?.map_err(|error| {
            ErrorCode::PARAMS
                .with_message(error.to_string())
                .with_data(object! { "seq": error.seq })
                .into()
        })
    }
}
