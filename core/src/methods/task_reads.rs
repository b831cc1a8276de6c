use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, reject_param};
use crate::json::Json;
use crate::model::{Claim, Index, Kind, Review, Task, TaskState};
use crate::primitives::{Digest, Text, Timestamp};
use crate::rules::{
    ReviewOutcome, ReviewStatus, compute_review_outcome, get_review_status, is_reviewer,
};
use crate::storage::ScanRange;

/// Describes one task, with its review, its artefact's digest and its claim.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskDescribe {
    task_id: Text,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskDescription {
    #[serde(flatten)]
    pub task: Arc<Task>,
    pub outcome: ReviewOutcome,
    pub reason: Option<Text>,
    /// The digest of `pending_artefact`, to send as a decision's `approved_artefact_digest`.
    pub artefact_digest: Option<Digest>,
    pub approvals_needed: Option<usize>,
    pub claim: Option<Arc<Claim>>,
}

impl Handler for TaskDescribe {
    type Response = TaskDescription;

    fn run(self, context: &mut Context) -> HandlerResult<TaskDescription> {
        let task = Arc::new(context.load_task(&self.task_id)?);
        let ReviewStatus { outcome, reason, artefact_digest, claim, .. } =
            ReviewStatus::from_task(&task, context.view().get(task.root_task_id())?, context.now());
        Ok(TaskDescription {
            approvals_needed: count_required_approvals(&task),
            task,
            outcome,
            reason,
            artefact_digest,
            claim,
        })
    }
}

fn count_required_approvals(task: &Task) -> Option<usize> {
    task.review.as_ref().map(|review| review.count_required_approvals())
}

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 500;
const MAX_LISTED_ARTEFACT_BYTES: usize = 2048;

/// Lists a page of the tasks that match every filter given, oldest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListTasks {
    state: Option<TaskState>,
    /// Only open reviews that await this member's decision or, for an admin, need reassignment.
    reviewer: Option<Text>,
    assignee: Option<Text>,
    kind: Option<Text>,
    /// Only tasks whose review is open.
    open: Option<bool>,
    /// Only open reviews that their remaining reviewers cannot pass.
    needs_reassignment: Option<bool>,
    newest_first: Option<bool>,
    /// 50 by default, and at most 500.
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskPage {
    pub tasks: Vec<TaskSummary>,
    /// Present if there may be another page.
    pub next_cursor: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskSummary {
    pub id: Text,
    pub kind: Text,
    pub state: TaskState,
    pub outcome: ReviewOutcome,
    pub assignee: Text,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub review: Option<Review>,
    pub approvals_needed: Option<usize>,
    /// The artefact under review, if it is at most 2 KiB.
    pub artefact: Option<Json>,
}

impl Handler for ListTasks {
    type Response = TaskPage;

    fn run(self, context: &mut Context) -> HandlerResult<TaskPage> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&limit) {
            return reject_param(
                "limit",
                format_args!("must be from 1 to {MAX_PAGE_SIZE}, got {limit}"),
            );
        }
        let mut range = ScanRange {
            backwards: self.newest_first == Some(true),
            ..ScanRange::with_limit(limit + 1)
        };
        if let Some(cursor) = self.cursor {
            range.skip_to(cursor);
        }
        let reassignment_key = Index::TasksByReviewer.with_key(Task::REASSIGNMENT_KEY);
        let reviewer =
            self.reviewer.as_ref().map(|uri| context.find_member(uri)).transpose()?.flatten();
        let is_admin = reviewer.is_some_and(|reviewer| reviewer.is_admin());
        let filters = [
            self.state.map(|state| Index::TasksByState.with_key(state.name())),
            self.assignee.map(|assignee| Index::TasksByAssignee.with_key(assignee)),
            self.kind.map(|kind| Index::TasksByKind.with_key(kind)),
            self.open.filter(|open| *open).map(|_| Index::Open.with_key(Kind::Task.name())),
            (self.needs_reassignment == Some(true)).then(|| reassignment_key.clone()),
        ];
        let filters: Vec<_> = filters.into_iter().flatten().collect();
        let mut items = Vec::new();
        match &self.reviewer {
            Some(reviewer) => {
                for reviewer_key in Task::build_reviewer_keys(reviewer)
                    .into_iter()
                    .chain(is_admin.then_some(reassignment_key))
                {
                    items.extend(
                        context
                            .view()
                            .intersect_indexes(&[&filters[..], &[reviewer_key]].concat(), &range)?,
                    );
                }
            }
            None if filters.is_empty() => {
                items = context
                    .view()
                    .scan_index(&Index::Objects.with_key(Kind::Task.name()), &range)?
            }
            None => items = context.view().intersect_indexes(&filters, &range)?,
        }
        let mut items = range.select(items);
        let next_cursor = items.get(limit).map(|next| next.position);
        items.truncate(limit);
        let mut tasks = Vec::with_capacity(items.len());
        for task in context.view().load_objects::<Task>(&items)? {
            let is_listed = match self.reviewer.as_ref().zip(task.review.as_ref()) {
                Some((_, review)) if is_admin && review.needs_reassignment => true,
                Some((uri, review)) => review.awaits(uri) && is_reviewer(context, review, uri)?,
                None => true,
            };
            if is_listed {
                tasks.push(summarise_task(context, &task)?);
            }
        }
        Ok(TaskPage { tasks, next_cursor })
    }
}

fn summarise_task(context: &Context, task: &Task) -> HandlerResult<TaskSummary> {
    let is_claimed = task.state == TaskState::Completed
        && context.view().get::<Claim>(task.root_task_id())?.is_some();
    Ok(TaskSummary {
        id: task.id.clone(),
        kind: task.kind.clone(),
        state: task.state,
        outcome: compute_review_outcome(task, is_claimed, context.now()).0,
        assignee: task.assignee.clone(),
        created_at: task.created_at,
        updated_at: task.updated_at,
        review: task.review.as_deref().cloned(),
        approvals_needed: count_required_approvals(task),
        artefact: task
            .pending_artefact
            .clone()
            .filter(|artefact| artefact.as_str().len() <= MAX_LISTED_ARTEFACT_BYTES),
    })
}

/// Returns when the task's review ends, or with `pending` when `timeout` elapses.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskWait {
    task_id: Text,
    /// Seconds: 30 by default. A server waits at most 50.
    timeout: Option<f64>,
}

impl Handler for TaskWait {
    type Response = ReviewStatus;

    /// Returns immediately. The runtime implements the wait, and calls again when the task changes.
    fn run(self, context: &mut Context) -> HandlerResult<ReviewStatus> {
        if self.timeout.is_some_and(|seconds| seconds < 0.0) {
            return reject_param("timeout", "must not be negative");
        }
        get_review_status(context.view(), &self.task_id, context.now())?
            .map_or_else(|| reject_param("task_id", "Unknown task"), Ok)
    }
}
