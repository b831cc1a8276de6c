//! The table of all methods. Dispatch, schemas, generated types and the method reference derive
//! from [`METHODS`].

use schemars::SchemaGenerator;

use super::{
    audit, control, decide, deliberation, evidence, gate, handoff, keys, membership, note, proof,
    reassign, restore, review, routing, scitt, snapshot, successor, task, task_reads, whisper,
    workspace,
};
use crate::engine::{Method, declare_read, declare_write};
use crate::protocol::{Access, ErrorCode};

#[rustfmt::skip]
pub static METHODS: &[Method] = &[
    declare_write::<task::TaskCreate>("task.create").with_refresh(task::refresh_task_state),
    declare_write::<task::TaskUpdate>("task.update"),
    declare_write::<task::TaskComplete>("task.complete"),

    declare_write::<review::RequestReview>("review.request").with_profile("review"),
    declare_write::<review::ReviewAcknowledge>("review.acknowledge").with_profile("review"),
    declare_write::<reassign::ReviewReassign>("review.reassign").with_profile("review").with_access(Access::Admin).require_step_up().require_passkey(),
    declare_write::<restore::ReviewReopen>("review.reopen").with_profile("review"),
    declare_write::<decide::DecideApprove>("decide.approve").with_profile("review").require_passkey(),
    declare_write::<decide::DecideReject>("decide.reject").with_profile("review").require_passkey(),
    declare_write::<decide::DecideOverride>("decide.override").with_profile("review").require_passkey(),
    declare_write::<decide::AbstainDeclare>("abstain.declare").with_profile("review").require_passkey(),
    declare_write::<successor::EscalateRaise>("escalate.raise").with_profile("review").require_passkey(),

    declare_read::<task_reads::TaskDescribe>("task.describe"),
    declare_read::<task_reads::ListTasks>("task.list"),
    declare_read::<task_reads::TaskWait>("task.wait"),
    declare_write::<gate::ClaimApproval>("task.claim"),
    declare_write::<gate::TaskSettle>("task.settle").allow_while_paused(),
    declare_write::<gate::TaskResolve>("task.resolve").allow_while_paused().require_passkey(),
    declare_write::<gate::TaskWithdraw>("task.withdraw").allow_while_paused(),
    declare_write::<task::ReleaseKey>("task.release_key").allow_while_paused(),
    declare_write::<gate::RevokeApproval>("decide.revoke").allow_while_paused().require_passkey(),

    declare_write::<workspace::WorkspaceCreate>("workspace.create").with_access(Access::Unregistered).allow_while_paused(),
    declare_read::<workspace::WorkspaceDescribe>("workspace.describe"),
    declare_read::<workspace::WorkspacePending>("workspace.pending"),
    declare_write::<workspace::SetProfiles>("workspace.set_profiles").with_access(Access::Admin).require_step_up(),
    declare_write::<workspace::SetPolicy>("workspace.set_policy").with_access(Access::Admin).require_step_up().require_passkey(),
    declare_write::<restore::MarkRestored>("workspace.mark_restored").with_access(Access::Admin).require_step_up().allow_while_paused(),
    declare_write::<membership::WorkspaceInvite>("workspace.invite").with_access(Access::Admin).require_step_up().require_passkey(),
    declare_write::<membership::WorkspaceEvict>("workspace.evict").with_access(Access::Admin).require_step_up().allow_while_paused().require_passkey(),
    declare_write::<membership::ParticipantJoin>("participant.join").with_access(Access::Unregistered).allow_while_paused(),
    declare_write::<membership::ParticipantLeave>("participant.leave").allow_while_paused().require_passkey(),
    declare_write::<keys::AddKey>("participant.add_key").require_step_up().require_passkey(),
    declare_write::<keys::RotateKey>("participant.rotate_key").with_access(Access::Anyone).require_step_up().require_passkey(),
    declare_write::<keys::RevokeKey>("participant.revoke_key").with_access(Access::Anyone).require_step_up().allow_while_paused().require_passkey(),

    declare_read::<audit::AuditRead>("audit.read"),
    declare_write::<note::AuditNote>("audit.note"),
    declare_read::<audit::VerifyChain>("audit.verify_chain").with_access(Access::Anyone),
    declare_read::<proof::AuditExport>("audit.export").with_merkle_tree(),
    declare_read::<proof::AuditCheckpoint>("audit.checkpoint").with_merkle_tree(),
    declare_read::<proof::AuditProve>("audit.prove").with_merkle_tree(),
    declare_read::<scitt::SubmitToScitt>("audit.submit_to_scitt").with_profile("audit-scitt"),
    declare_read::<scitt::VerifyReceipt>("audit.verify_receipt").with_access(Access::Anyone),

    declare_write::<evidence::EvidenceAppend>("evidence.append"),
    declare_read::<evidence::EvidenceRead>("evidence.read"),
    declare_read::<evidence::EvidenceDescribe>("evidence.describe"),
    declare_read::<evidence::EvidenceSessions>("evidence.sessions"),

    declare_write::<whisper::WhisperAsk>("whisper.ask").with_profile("whisper"),
    declare_write::<whisper::WhisperAnswer>("whisper.answer").with_profile("whisper").require_passkey(),
    declare_read::<whisper::WhisperDescribe>("whisper.describe"),

    declare_write::<deliberation::DeliberateOpen>("deliberate.open").with_profile("deliberation"),
    declare_write::<deliberation::AddComment>("deliberate.comment").with_profile("deliberation"),
    declare_write::<deliberation::CastVote>("deliberate.vote").with_profile("deliberation").require_passkey(),
    declare_write::<deliberation::DeliberateClose>("deliberate.close").with_profile("deliberation"),

    declare_write::<handoff::HandoffPropose>("handoff.propose").with_profile("handoff"),
    declare_write::<handoff::HandoffAccept>("handoff.accept").with_profile("handoff"),
    declare_write::<handoff::HandoffDecline>("handoff.decline").with_profile("handoff"),

    declare_write::<control::ControlPause>("control.pause").with_profile("control").require_step_up(),
    declare_write::<control::ControlResume>("control.resume").with_profile("control").require_step_up().allow_while_paused(),
    declare_write::<control::ControlCancel>("control.cancel").with_profile("control").require_step_up(),
    declare_write::<successor::ControlSupersede>("control.supersede").with_profile("control").require_step_up(),
    declare_write::<snapshot::TakeSnapshot>("control.snapshot").with_profile("control").require_step_up(),
    declare_write::<snapshot::ControlRollback>("control.rollback").with_profile("control").require_step_up(),
    declare_write::<control::SetModeCeiling>("control.set_mode_ceiling").with_profile("control").require_step_up(),

    declare_write::<routing::TaskRoute>("task.route").with_profile("routing"),
    declare_write::<routing::ReviewDepth>("review.depth").with_profile("routing"),
    declare_write::<routing::AutoEscalate>("escalate.auto").with_profile("routing"),
];

pub fn find_method(name: &str) -> Option<&'static Method> {
    METHODS.iter().find(|method| method.name == name)
}

/// Builds the catalogue of `chap schema`: every method with its JSON Schemas, and every error code.
pub fn build_catalogue() -> serde_json::Value {
    let mut schemas = SchemaGenerator::default();
    let methods: Vec<_> = (METHODS.iter())
        .map(|method| {
            serde_json::json!({
                "name": method.name,
                "profile": method.profile,
            "access": method.access.name(),
                "writes": method.writes,
                "privileged": method.privileged,
                "personal": method.requires_passkey,
                "while_paused": method.while_paused,
                "params": (method.params_schema)(&mut schemas),
                "result": (method.result_schema)(&mut schemas),
            })
        })
        .collect();
    let errors: Vec<_> = (ErrorCode::ALL.iter())
        .map(|(name, code, description)| serde_json::json!({ "name": name, "code": code, "meaning": description }))
        .collect();
    serde_json::json!({ "methods": methods, "errors": errors, "$defs": schemas.definitions() })
}
