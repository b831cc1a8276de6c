use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Context, Handler, HandlerResult, NewState, Recipients, deserialize_non_empty, filter_non_empty,
    format_scoped_key, reject_call,
};
use crate::json::{Json, JsonObject, object};
use crate::model::{Mode, TaskKey, TaskState, extend_unique};
use crate::primitives::{Deadline, Seconds, Text};
use crate::protocol::ErrorCode;
use crate::rules::{
    Assignment, accept_schema, build_task, check_policy_covers_kind, open_round,
    policy_requires_review, reject_if_author_ends_review, restrict_reviewers,
};
use crate::storage::StoreError;

/// Creates a task and assigns it to a member.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskCreate {
    kind: Text,
    input: Json,
    assignee: Option<Text>,
    /// Alias of `assignee`.
    to: Option<Json>,
    #[serde(default, deserialize_with = "deserialize_non_empty")]
    #[schemars(with = "Option<Mode>")]
    mode: Option<Mode>,
    /// If true, the task completes only when humans approve its output.
    review_required: Option<bool>,
    /// Makes review required, and restricts who may decide. It narrows a policy rule's reviewers.
    reviewers: Option<Recipients>,
    /// Like `reviewers`, if that is absent, except that a policy rule replaces it.
    default_reviewers: Option<Recipients>,
    /// Seconds for which the review stays open.
    expires_in: Option<Seconds>,
    /// The one top-level field of the output that a reviewer may change.
    editable: Option<Text>,
    /// A JSON Schema of the output. An edit that adds a violation of it is refused.
    schema: Option<Json>,
    /// A deduplication key. A repeated call with the same `key`, `kind` and `input` returns the
    /// first task.
    key: Option<Text>,
    deadline: Option<Deadline>,
    routing_hints: Option<JsonObject>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TaskCreated {
    state: TaskState,
    task_id: Text,
}

impl Handler for TaskCreate {
    type Response = TaskCreated;

    fn run(self, context: &mut Context) -> HandlerResult<TaskCreated> {
        let key = self.key.as_ref().map(|key| format_scoped_key(context.sender_uri(), key));
        if let Some(task_key) =
            key.as_ref().map(|key| context.view().get::<TaskKey>(key)).transpose()?.flatten()
        {
            return self.return_existing_task(context, &task_key.task_id);
        }
        let assignee = filter_non_empty(self.assignee).or_else(|| self.to?.text().map(Text::from));
        let mode = self.mode.unwrap_or(context.require_workspace()?.mode);
        let mut task = build_task(
            context,
            "task_id",
            Assignment { kind: self.kind, input: self.input, assignee, mode },
            None,
        )?;
        task.review_required = task.review_required.or(self.review_required);
        task.expires_in = self.expires_in;
        task.editable = self.editable;
        task.schema = accept_schema(context, self.schema)?;
        task.deadline = self.deadline;
        task.routing_hints = self.routing_hints;
        let can_narrow = context.rules_version().narrows_policy_reviewers();
        if let Some(Recipients(reviewers)) = self.reviewers {
            restrict_reviewers(context, &mut task, reviewers, false)?;
            task.narrows_policy = can_narrow;
        } else if let Some(Recipients(reviewers)) = self.default_reviewers.filter(|_| can_narrow) {
            restrict_reviewers(context, &mut task, reviewers, true)?;
        }
        check_policy_covers_kind(context, &task)?;
        let created = TaskCreated { state: task.state, task_id: task.id.clone() };
        if let Some(id) = key {
            context.buffer.put(TaskKey { id, task_id: task.id.clone() });
        }
        context.save_task(task);
        Ok(created)
    }
}

impl TaskCreate {
    fn return_existing_task(
        self,
        context: &mut Context,
        task_id: &Text,
    ) -> HandlerResult<TaskCreated> {
        let existing = context.load_task(task_id)?;
        if (&existing.kind, &existing.input) != (&self.kind, &self.input) {
            let (first_digest, digest) = (existing.input.digest(), self.input.digest());
            let message = format!(
                "The key {:?} was first used for {} with input {first_digest}, and is now used for {} with input {digest}",
                self.key.unwrap_or_default(),
                existing.kind,
                self.kind,
            );
            let data =
                object! { "task_id": task_id, "first_digest": first_digest, "digest": digest };
            return Err(ErrorCode::PARAMS.with_message(message).with_data(data).into());
        }
        context.is_noop = true;
        Ok(TaskCreated { state: existing.state, task_id: existing.id })
    }
}

/// Releases the sender's `key` from its task, so that the same request creates a new task.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReleaseKey {
    task_id: Text,
    key: Text,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct KeyReleased {
    /// False if `key` did not map to `task_id`.
    released: bool,
}

impl Handler for ReleaseKey {
    type Response = KeyReleased;

    fn run(self, context: &mut Context) -> HandlerResult<KeyReleased> {
        let id = format_scoped_key(context.sender_uri(), &self.key);
        let released = context
            .view()
            .get::<TaskKey>(&id)?
            .is_some_and(|task_key| task_key.task_id == self.task_id);
        context.is_noop = !released;
        if released {
            context.buffer.remove::<TaskKey>(&id);
        }
        Ok(KeyReleased { released })
    }
}

/// Updates a cached `task.create` response with the task's current state.
pub(super) fn refresh_task_state(context: &Context, cached_response: &Json) -> HandlerResult<Json> {
    let task_id = cached_response.get_text("task_id").ok_or_else(|| {
        StoreError("corrupt store: cached task.create response has no task_id".into())
    })?;
    let task = context.load_task(&task_id)?;
    Ok(Json::from_value(&TaskCreated { state: task.state, task_id: task.id })?)
}

/// Changes a task's state, or reports progress. It cannot bypass a review.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskUpdate {
    task_id: Text,
    state: TaskState,
    progress_note: Option<Text>,
}

impl Handler for TaskUpdate {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        use TaskState::{
            Cancelled, Completed, Created, Declined, InProgress, Paused, ReviewRequested,
        };
        let mut task = context.load_task(&self.task_id)?;
        match (task.state, self.state) {
            (Created | InProgress, InProgress) => {}
            (Created | InProgress, Declined) => {
                context.reject_if(
                    task.awaits_decision(),
                    ErrorCode::PARAMS,
                    "Work under review can be declined only by a reviewer",
                )?;
            }
            (InProgress, Completed) => {
                let needs_review =
                    task.needs_decision() || policy_requires_review(context, &task, &Json::NULL)?;
                context.reject_if(
                    needs_review,
                    ErrorCode::PARAMS,
                    "This task requires review: submit its output with task.complete",
                )?;
            }
            (ReviewRequested, InProgress) => {
                let is_author = task.authors().contains(context.sender_uri());
                context.reject_if(
                    !is_author,
                    ErrorCode::NOT_AUTHORISED,
                    "Only an author can take work back from review",
                )?;
            }
            (Paused, Cancelled) => reject_if_author_ends_review(context, &task)?,
            (old, new) => {
                return Err(ErrorCode::PARAMS
                    .with_message(format!("Illegal transition {old} -> {new}"))
                    .with_data(object! { "path": "state" })
                    .into());
            }
        }
        task.transition_to(self.state, context.sender_uri(), context.now(), self.progress_note);
        context.save_task(task);
        Ok(NewState { state: self.state })
    }
}

/// Submits a task's output. If the task needs review, this opens it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskComplete {
    task_id: Text,
    output: Option<Json>,
    confidence: Option<Json>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Submitted")]
pub(super) struct CompleteResponse {
    /// Present if a review opened.
    review_id: Option<Text>,
    state: TaskState,
}

impl Handler for TaskComplete {
    type Response = CompleteResponse;

    fn run(self, context: &mut Context) -> HandlerResult<CompleteResponse> {
        let mut task = context.load_task(&self.task_id)?;
        if !matches!(task.state, TaskState::Created | TaskState::InProgress) {
            return reject_call(
                ErrorCode::PARAMS,
                format!("Cannot complete task in state: {}", task.state),
            );
        }
        // The previous completer becomes a prior author, so resubmitting never removes an author.
        if let Some(previous) = task
            .completer
            .replace(context.sender_uri().clone())
            .filter(|previous| previous != context.sender_uri())
        {
            extend_unique(&mut task.prior_authors, [previous]);
        }
        task.confidence = self.confidence;
        let output = self.output.clone().unwrap_or_default();
        let needs_review = match context.uses_reference_rules() {
            true => task.requires_review(),
            false => task.needs_decision() || policy_requires_review(context, &task, &output)?,
        };
        if needs_review {
            open_round(context, &mut task, output)?;
            // The sender becomes an author, which could exclude a reviewer from the review.
            let is_non_assignee = task.requires_review() && task.assignee != *context.sender_uri();
            context.reject_if(
                is_non_assignee,
                ErrorCode::NOT_AUTHORISED,
                "Only the assignee completes a task that requires review",
            )?;
        } else {
            task.output = self.output;
            task.transition_to(TaskState::Completed, context.sender_uri(), context.now(), None);
        }
        let response =
            CompleteResponse { review_id: needs_review.then_some(self.task_id), state: task.state };
        context.save_task(task);
        Ok(response)
    }
}
