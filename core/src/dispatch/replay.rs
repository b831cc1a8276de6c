//! Rebuilds a workspace from its log by running each entry through the handlers again.

use serde::{Deserialize, Serialize};

use super::handle::handle_call;
use crate::crypto::compute_signed_digest;
use crate::engine::{
    CallEnvironment, Context, ExecutionMode, HandlerError, HandlerResult, LAPSE_METHOD, Method,
    Options, find_next_deadline, must_be_signed, reject_call, replay_lapse,
};
use crate::json::Json;
use crate::methods::{find_logged_method, index_refusal_under_task};
use crate::model::{Kind, Object, RulesVersion, SignedCall, Workspace};
use crate::primitives::Text;
use crate::proof::ChainError;
use crate::protocol::{Access, Call, Caller, Entry, ErrorCode};
use crate::rules::{UPGRADE_METHOD, upgrade_rules};
use crate::storage::{EntryKeys, ReadView, StoreResult, Transaction, WriteBatch, WriteBuffer};

/// The key in `assigned` under which an imported entry stores its [`ImportedState`].
pub(crate) const IMPORTED_KEY: &str = "imported";

#[derive(Serialize, Deserialize, Default)]
pub(crate) struct ImportedState {
    /// The ids of the tasks under which the entry is indexed.
    pub tasks: Vec<Text>,
    /// The objects that the entry created, in their state at import time.
    pub objects: Vec<ImportedObject>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ImportedObject {
    pub kind: Text,
    pub body: Json,
}

/// Replays a log, and counts its entries by category.
#[derive(Debug, Clone, Copy, Default)]
pub struct Replay {
    /// Entries imported from another coordinator. They are not validated.
    pub imported: u64,
    /// Calls whose signature matches a key that was active for the sender.
    pub signed: u64,
    /// Signed calls whose sender had no registered key.
    pub unchecked_signatures: u64,
    /// Calls from [`Caller::Operator`].
    pub by_operator: u64,
}

impl Replay {
    /// Applies `entry` to `target` if the handlers reproduce it exactly.
    pub fn push(
        &mut self,
        target: &mut dyn Transaction,
        entry: &Entry,
    ) -> StoreResult<Result<(), ChainError>> {
        let mut buffer = WriteBuffer::new(target);
        match self.replay_entry(&mut buffer, entry) {
            Ok(()) => {}
            Err(HandlerError::Store(error)) => return Err(error),
            Err(HandlerError::Rpc(error)) => {
                return Ok(Err(ChainError::new(
                    entry.seq,
                    format!("the rules refuse this entry: {error}"),
                )));
            }
            Err(HandlerError::NeedsHook(..)) => {
                return Ok(Err(ChainError::new(
                    entry.seq,
                    "the entry's assigned has no response for a hook",
                )));
            }
        }
        match buffer.finish()? {
            Some(batch) if *batch.entries == *std::slice::from_ref(entry) => {
                target.apply(batch).map(Ok)
            }
            batch => {
                Ok(Err(ChainError::new(entry.seq, describe_mismatch(entry, batch.as_deref()))))
            }
        }
    }

    fn replay_entry(&mut self, buffer: &mut WriteBuffer, entry: &Entry) -> HandlerResult<()> {
        if let Some(imported) = entry.get_assigned(IMPORTED_KEY) {
            // Imported entries are not validated, so they are allowed only as a prefix of the log.
            if self.imported != entry.seq {
                return reject_call(
                    ErrorCode::PARAMS,
                    "an imported entry follows one that was not imported",
                );
            }
            self.imported += 1;
            return apply_imported_entry(buffer, entry, imported.deserialize()?);
        }
        if entry.method() == LAPSE_METHOD {
            return Ok(replay_lapse(buffer, entry)?);
        }
        if entry.method() == UPGRADE_METHOD {
            let version: RulesVersion =
                entry.params().get("version").unwrap_or_default().deserialize()?;
            if version > RulesVersion::CURRENT {
                let (found, supported) = (version.0, RulesVersion::CURRENT.0);
                let message = format!(
                    "the log was written under newer rules (version {found}, supported {supported}); upgrade chap"
                );
                return reject_call(ErrorCode::PARAMS, message);
            }
            return Ok(upgrade_rules(buffer, version, entry.arrived)?);
        }
        if buffer.head().is_due(entry.arrived)
            && find_next_deadline(buffer)?.is_some_and(|due| due <= entry.arrived)
        {
            return reject_call(
                ErrorCode::REVIEW_LAPSED,
                "a deadline had passed, and its lapse is not in the log",
            );
        }
        let is_operator = entry.get_assigned("operator").is_some();
        self.by_operator += u64::from(is_operator);
        with_replay_context(
            buffer,
            entry,
            if is_operator { &Caller::Operator } else { &Caller::Embedded },
            None,
            |context, method| match entry.refused {
                None => {
                    self.count_signature(context);
                    handle_call(context, method).map(drop)
                }
                Some(code) => index_refusal_under_task(context)
                    .and_then(|()| context.append_entry(Some(code))),
            },
        )
    }

    fn count_signature(&mut self, context: &Context) {
        if context.call.sig.is_none() || context.call.method.access == Access::Unregistered {
            return;
        }
        // Admission verifies the signature, and fails the replay if it is invalid.
        let is_checked = must_be_signed(context);
        *(if is_checked { &mut self.signed } else { &mut self.unchecked_signatures }) += 1;
    }
}

/// Names the first field in which `logged` differs from the entry that replaying it wrote to `batch`.
fn describe_mismatch(logged: &Entry, batch: Option<&WriteBatch>) -> String {
    let entries = batch.map_or(&[][..], |batch| &batch.entries);
    let [replayed] = entries else {
        return format!("replay mismatch: expected 1 entry, the handler wrote {}", entries.len());
    };
    // `call` and `assigned` can contain artefacts, so only their digests are shown.
    let format_fields = |entry: &Entry| {
        [
            ("seq", entry.seq.to_string()),
            ("arrived", entry.arrived.to_string()),
            ("prev_hash", entry.prev_hash.map_or("none".into(), |hash| hash.to_string())),
            ("outcome.code", entry.refused.map_or("none".into(), |code| code.0.to_string())),
            ("call digest", entry.call.digest().to_string()),
            (
                "assigned digest",
                entry
                    .assigned
                    .as_ref()
                    .map_or("none".into(), |assigned| assigned.digest().to_string()),
            ),
        ]
    };
    let mut fields = format_fields(replayed).into_iter().zip(format_fields(logged));
    match fields.find(|(expected, actual)| expected != actual) {
        Some(((field, expected), (_, actual))) => {
            format!("replay mismatch: {field} expected {expected}, found {actual}")
        }
        None => "replay mismatch".into(),
    }
}

/// Builds a replay `Context` from `entry.assigned` and `entry.arrived`, and passes it to
/// `operation`.
pub(crate) fn with_replay_context(
    buffer: &mut WriteBuffer,
    entry: &Entry,
    caller: &Caller,
    rules_version: Option<RulesVersion>,
    operation: impl FnOnce(&mut Context, &Method) -> HandlerResult<()>,
) -> HandlerResult<()> {
    let (call, method) = Call::parse(&entry.call, find_logged_method)?;
    let assigned = &entry.assigned.clone().unwrap_or_default();
    let workspace = call
        .workspace
        .as_deref()
        .map(Text::from)
        .or_else(|| assigned.get_text("workspace"))
        .unwrap_or_default();
    if let Some(stored) =
        buffer.view().get::<Workspace>("")?.filter(|stored| stored.id != workspace)
    {
        return reject_call(
            ErrorCode::PARAMS,
            format!(
                "the entry belongs to another workspace: expected {}, found {workspace}",
                stored.id
            ),
        );
    }
    let options = Options { default_profiles: Vec::new(), ..Options::default() };
    let mode = ExecutionMode::Replay { assigned, rules_version };
    let environment = CallEnvironment {
        options: &options,
        caller,
        workspace: &workspace,
        now: entry.arrived,
        mode,
    };
    operation(&mut Context::new(buffer, &call, environment)?, method)
}

fn apply_imported_entry(
    buffer: &mut WriteBuffer,
    entry: &Entry,
    imported: ImportedState,
) -> HandlerResult<()> {
    for ImportedObject { kind, body } in imported.objects {
        let Some(kind) = Kind::from_name(&kind).filter(|kind| *kind != Kind::MetadataRecord) else {
            return reject_call(ErrorCode::PARAMS, format!("unknown object kind {kind:?}"));
        };
        let object = kind.decode(&body)?;
        match object {
            Object::Task(_) => buffer.head_mut().task_count += 1,
            Object::Override(_) => buffer.head_mut().override_count += 1,
            _ => {}
        }
        buffer.put_object(object);
    }
    if entry.call.get_text("sig").is_some() {
        buffer.put(SignedCall {
            id: compute_signed_digest(&entry.call)?,
            seq: entry.seq,
            refused: entry.refused,
        });
    }
    buffer.append_entry(entry.clone(), EntryKeys::from_entry(entry, imported.tasks));
    Ok(())
}
