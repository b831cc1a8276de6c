//! Copies workspaces between stores unchanged, with their tokens, cursors and anchors.

use std::ops::ControlFlow;

use chap_core::proof::ChainVerifier;
use chap_core::storage::{
    Head, ReadView, Row, Store, StoreError, StoreResult, Transaction, WriteBatch,
};
use chap_core::{Caller, Json, OPERATOR, Options, RpcError};

use super::scan::ProgressCallback;
use crate::client::{LocalClient, Session};

/// Bounds the memory of a write batch, which also holds at most one object, of any size.
const MAX_BATCH_ROWS: usize = 256;

/// Copies a consistent snapshot of a workspace atomically, and returns its head.
pub fn copy_workspace(
    source: &dyn Store,
    target: &dyn Store,
    workspace: &str,
    progress: ProgressCallback<'_>,
) -> StoreResult<Head> {
    source.with_read_view(workspace, |view| {
        target.with_transaction(workspace, |transaction| {
            if transaction.head() != Head::default() {
                return Err(StoreError(format!("The store has the workspace {workspace} already")));
            }
            copy_entries(view, transaction, progress)?;
            copy_rows(view, transaction).map(|()| view.head())
        })
    })
}

fn copy_entries(
    view: &dyn ReadView,
    transaction: &mut dyn Transaction,
    progress: ProgressCallback<'_>,
) -> StoreResult<()> {
    let (head, mut chain, mut result) = (view.head(), ChainVerifier::default(), Ok(()));
    let convert_chain_error =
        |error: chap_core::proof::ChainError| StoreError(format!("Nothing was copied: {error}"));
    view.scan_entries(0..head.length, &mut |entry| {
        if entry.seq.is_multiple_of(4096) {
            progress(entry.seq, head.length);
        }
        let mut batch = WriteBatch::with_head(Head { length: entry.seq + 1, ..head });
        result = chain.push(&entry).map_err(convert_chain_error).and_then(|_| {
            batch.entries.push(entry);
            transaction.apply(batch)
        });
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    result?;
    chain.finish(Some((head.length, head.link))).map(drop).map_err(convert_chain_error)
}

fn copy_rows(view: &dyn ReadView, transaction: &mut dyn Transaction) -> StoreResult<()> {
    let create_batch = || WriteBatch::with_head(view.head());
    let mut batch = create_batch();
    view.scan_rows(&mut |row| {
        match row {
            Row::Object(kind, id) => {
                let create_missing_error = || {
                    StoreError(format!(
                        "corrupt store: cannot read object kind={} id={id}",
                        kind.name()
                    ))
                };
                batch.objects.push((
                    kind,
                    id.clone(),
                    Some(view.get_object(kind, &id)?.ok_or_else(create_missing_error)?),
                ))
            }
            Row::IndexEntry(index_key, item) => batch.index_inserts.push((index_key, item)),
        }
        let is_full = !batch.objects.is_empty() || batch.index_inserts.len() >= MAX_BATCH_ROWS;
        if is_full {
            transaction.apply(std::mem::replace(&mut batch, create_batch()))
        } else {
            Ok(())
        }
    })?;
    transaction.apply(batch)
}

/// Records in each workspace's log that the store was restored. Returns the number of workspaces.
pub fn mark_restored(store: std::sync::Arc<dyn Store>) -> Result<usize, RpcError> {
    let workspaces = store.list_workspaces()?;
    let operator = LocalClient::new(store, Options::default()).for_caller(Caller::Operator);
    for workspace in &workspaces {
        Session::new(operator.clone(), workspace.clone(), OPERATOR)
            .call::<Json>("workspace.mark_restored", Ok(Json::EMPTY_OBJECT))?;
    }
    Ok(workspaces.len())
}
