//! Binds execution to approval: only an approved artefact can be claimed, and only once.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Context, Handler, HandlerResult, NewState, filter_non_empty, reject_call, reject_param,
};
use crate::json::{Json, object};
use crate::model::{Claim, DecisionKind, Review, Settlement, Task, TaskState, push_bounded};
use crate::primitives::{Digest, Text};
use crate::protocol::ErrorCode;
use crate::rules::{
    ReviewOutcome, build_decision, check_artefact_digest, compute_review_outcome,
    needs_confirmation, reject_if_claimed, reject_if_sender_paused, require_unclaimed_approval,
    satisfies_review_policy, sender_is_reviewer,
};

/// Returns the approved artefact to the assignee. A task and its successors allow one claim in
/// total.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ClaimApproval {
    task_id: Text,
    /// The digest that the claimant expects. The claim is refused if the artefact differs.
    artefact_digest: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Claimed")]
pub(super) struct ClaimResponse {
    /// The artefact to execute.
    artefact: Json,
    artefact_digest: Digest,
    task_id: Text,
}

impl Handler for ClaimApproval {
    type Response = ClaimResponse;

    fn run(self, context: &mut Context) -> HandlerResult<ClaimResponse> {
        let task = context.load_task(&self.task_id)?;
        if task.assignee != *context.sender_uri() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                format!("Only the assignee, {}, can claim the approval", task.assignee),
            );
        }
        let review = require_unclaimed_approval(context, &task)?;
        reject_if_sender_paused(context)?;
        check_artefact_digest(&task, self.artefact_digest.as_ref())?;
        if !satisfies_review_policy(context, &task, review)? {
            let error = ErrorCode::NOT_APPROVED
                .with_message("The approvals by people do not satisfy the workspace's review rule");
            return Err(error.with_data(object! { "outcome": ReviewOutcome::Rejected }).into());
        }
        if needs_confirmation(context, &task, review)? {
            let error = ErrorCode::NOT_APPROVED.with_message("The approval predates a restore from backup; review.reopen asks people to confirm it");
            return Err(error.with_data(object! { "outcome": ReviewOutcome::Pending, "reason": "the approval needs confirming after a restore", "reopen": true }).into());
        }
        let (artefact, artefact_digest) = (task.artefact(), task.artefact().digest());
        context.assign_value("artefact_digest", &artefact_digest)?;
        context.index_under_task(task.root_task_id());
        context.buffer.put(Claim {
            root_task_id: task.root_task_id().clone(),
            task_id: self.task_id.clone(),
            seq: context.seq(),
            artefact_digest,
            claimed_by: context.sender_uri().clone(),
            claimed_at: context.now(),
            settlement: None,
            late_settlement: None,
            contradicted: false,
        });
        if review.claim_by.is_some() {
            let review = Some(Box::new(Review { claim_by: None, ..review.clone() }));
            context.save_task(Task { review, ..task });
        }
        Ok(ClaimResponse { artefact, artefact_digest, task_id: self.task_id })
    }
}

/// Records the result of the claimed execution. If a person has resolved the claim, it is recorded
/// beside their resolution.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskSettle {
    task_id: Text,
    /// The value that the execution returned.
    result: Option<Json>,
    /// The execution's error. If absent, the execution succeeded.
    error: Option<Json>,
    note: Option<Text>,
    /// The digest of the executed artefact.
    artefact_digest: Option<Text>,
}

impl Handler for TaskSettle {
    type Response = Arc<Claim>;

    fn run(self, context: &mut Context) -> HandlerResult<Arc<Claim>> {
        let Self { result, error, note, .. } = self;
        if result.is_some() && error.is_some() {
            return reject_param(
                "error",
                "result and error are mutually exclusive; send one, not both",
            );
        }
        let accepts_late = context.rules_version().accepts_late_settlement();
        let (_, mut claim) = load_open_claim(context, &self.task_id, |claim, settlement| {
            accepts_late && settlement.by != claim.claimed_by && claim.late_settlement.is_none()
        })?;
        if claim.claimed_by != *context.sender_uri() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Only the claimant can settle a claim; a person uses task.resolve",
            );
        }
        if let Some(declared) =
            self.artefact_digest.filter(|declared| declared.parse() != Ok(claim.artefact_digest))
        {
            return reject_call(
                ErrorCode::SIG_ARTEFACT_DIGEST_MISMATCH,
                format!(
                    "artefact_digest does not match the claimed artefact: expected {}, got {declared}",
                    claim.artefact_digest
                ),
            );
        }
        let (by, at) = (context.sender_uri().clone(), context.now());
        let settlement = Settlement { succeeded: error.is_none(), result, error, note, by, at };
        match &claim.settlement {
            Some(resolution) => {
                claim.contradicted = resolution.succeeded != settlement.succeeded;
                claim.late_settlement = Some(settlement);
            }
            None => claim.settlement = Some(settlement),
        }
        save_claim(context, claim)
    }
}

/// A reviewer or an admin records the result of a claim that was never settled, or whose late settlement contradicts its resolution. It is not executed
/// again.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskResolve {
    task_id: Text,
    /// Whether the action took effect.
    succeeded: bool,
    /// How the result was determined.
    note: Text,
    result: Option<Json>,
}

impl Handler for TaskResolve {
    type Response = Arc<Claim>;

    fn run(self, context: &mut Context) -> HandlerResult<Arc<Claim>> {
        let (task, mut claim) =
            load_open_claim(context, &self.task_id, |claim, _| claim.contradicted)?;
        require_reviewer_or_admin(context, &task, "resolve its claim")?;
        let Self { succeeded, note, result, .. } = self;
        let (by, at) = (context.sender_uri().clone(), context.now());
        claim.settlement =
            Some(Settlement { succeeded, result, error: None, note: Some(note), by, at });
        claim.contradicted = false;
        save_claim(context, claim)
    }
}

/// Loads the claim of the task's successor chain, and the task on which it was made. A settled claim
/// is refused unless `is_still_open`.
fn load_open_claim(
    context: &Context,
    task_id: &str,
    is_still_open: impl Fn(&Claim, &Settlement) -> bool,
) -> HandlerResult<(Task, Claim)> {
    match context.view().get::<Claim>(context.load_task(task_id)?.root_task_id())? {
        None => reject_call(ErrorCode::NOT_SETTLEABLE, "The task has not been claimed"),
        Some(claim)
            if claim
                .settlement
                .as_ref()
                .is_some_and(|settlement| !is_still_open(&claim, settlement)) =>
        {
            Err(ErrorCode::NOT_SETTLEABLE
                .with_message("The claim is settled already")
                .with_data(object! { "claim": claim })
                .into())
        }
        Some(claim) => Ok((context.load_task(&claim.task_id)?, Arc::unwrap_or_clone(claim))),
    }
}

fn save_claim(context: &mut Context, claim: Claim) -> HandlerResult<Arc<Claim>> {
    context.assign_value("artefact_digest", &claim.artefact_digest)?;
    context.index_under_task(&claim.root_task_id);
    context.index_under_task(&claim.task_id);
    context.buffer.put(claim.clone());
    Ok(Arc::new(claim))
}

fn require_reviewer_or_admin(context: &Context, task: &Task, action: &str) -> HandlerResult<()> {
    let is_author =
        task.review.as_ref().is_some_and(|review| review.authors.contains(context.sender_uri()));
    let is_reviewer =
        context.sender_is_person() && !is_author && sender_is_reviewer(context, task)?;
    if !is_reviewer && !context.sender_is_admin() {
        return reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("Only a person who reviews the task, or an admin, can {action}"),
        );
    }
    reject_if_sender_paused(context)
}

/// Revokes an approval that has not been claimed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RevokeApproval {
    task_id: Text,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ApprovalRevoked {
    revoked: bool,
}

impl Handler for RevokeApproval {
    type Response = ApprovalRevoked;

    fn run(self, context: &mut Context) -> HandlerResult<ApprovalRevoked> {
        let mut task = context.load_task(&self.task_id)?;
        require_reviewer_or_admin(context, &task, "revoke its approval")?;
        let mut review = require_unclaimed_approval(context, &task)?.clone();
        let reason =
            filter_non_empty(self.reason).unwrap_or(Text::const_new("the approval was revoked"));
        push_bounded(
            &mut review.decisions,
            build_decision(context, DecisionKind::Revoke, Some(reason), None),
        );
        review.claim_by = None;
        task.review = Some(review.into());
        task.transition_to(
            task.state,
            context.sender_uri(),
            context.now(),
            Some(Text::const_new("approval revoked")),
        );
        context.save_task(task);
        Ok(ApprovalRevoked { revoked: true })
    }
}

/// The assignee withdraws a request that has not been claimed. It cannot be claimed afterwards.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskWithdraw {
    task_id: Text,
    reason: Option<Text>,
}

impl Handler for TaskWithdraw {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let mut task = context.load_task(&self.task_id)?;
        if task.assignee != *context.sender_uri() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Only the assignee can withdraw a request",
            );
        }
        reject_if_claimed(context, &task)?;
        // A rejected request cannot be withdrawn, so that its outcome stays `rejected`.
        let (outcome, _) = compute_review_outcome(&task, false, context.now());
        let is_finished_work = task.state == TaskState::Completed && task.review.is_none();
        if matches!(outcome, ReviewOutcome::Rejected | ReviewOutcome::Withdrawn) || is_finished_work
        {
            return reject_call(
                ErrorCode::NOT_REVIEWABLE,
                format!("There is no request to withdraw: the task is {}", task.state),
            );
        }
        task.output = None;
        task.transition_to(TaskState::Cancelled, context.sender_uri(), context.now(), self.reason);
        context.save_task(task);
        Ok(NewState { state: TaskState::Cancelled })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{ADMIN, ANA, PAYER, TestWorkspace};

    #[test]
    fn late_settlement_is_recorded_beside_the_resolution() {
        for has_succeeded in [true, false] {
            let workspace = TestWorkspace::new();
            let task_id = workspace.request(json!({}));
            workspace.approve(ANA, &task_id);
            workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
            let resolution =
                json!({"task_id": task_id, "succeeded": has_succeeded, "note": "checked"});
            workspace.call(ANA, "task.resolve", resolution.clone());

            let settlement = json!({"task_id": task_id, "result": "paid"});
            let claim = workspace.call(PAYER, "task.settle", settlement.clone());
            assert_eq!(claim["settlement"]["by"], ANA);
            assert_eq!(claim["late_settlement"]["result"], "paid");
            assert_eq!(claim["contradicted"] == true, !has_succeeded);
            assert!(workspace.try_call(PAYER, "task.settle", settlement).is_err());

            let is_pending = || {
                workspace.call(ADMIN, "workspace.pending", json!({})).to_string().contains(&task_id)
            };
            assert_eq!(is_pending(), !has_succeeded);
            assert_eq!(workspace.try_call(ANA, "task.resolve", resolution).is_ok(), !has_succeeded);
            assert!(!is_pending());
        }
    }

    #[test]
    fn expiry_is_logged_before_it_is_reported_and_is_final() {
        let workspace = TestWorkspace::with_policy(json!({"claim_within": 60}));
        let [expired_id, claimed_id] = [1, 2].map(|amount| workspace.request(json!(amount)));
        [&expired_id, &claimed_id].iter().for_each(|id| workspace.approve(ANA, id));
        workspace.call_on_task(PAYER, "task.claim", &claimed_id).unwrap();
        let entry_count = workspace.read_entries().len();
        workspace.advance_clock(60);
        assert_eq!(workspace.get_outcome(&expired_id), "expired");
        assert_eq!(workspace.read_entries().len(), entry_count + 1);
        workspace.advance_clock(-3600);
        assert_eq!(workspace.get_outcome(&expired_id), "expired");
        assert!(workspace.call_on_task(PAYER, "task.claim", &expired_id).is_err());
        assert_eq!(workspace.get_outcome(&claimed_id), "approved");
    }
}
