//! Decision statistics over the latest tasks only, so that the cost does not grow with the log.

use axum::extract::State;
use chap_core::json::JsonMap;
use chap_core::model::{DecisionKind, Index, Kind, Override, Review, Task};
use chap_core::storage::{ReadView, ScanRange, StoreResult};
use chap_core::{Text, Timestamp};
use serde::Serialize;

use crate::http::auth::AuthenticatedMember;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::SharedState;

const MAX_TASKS: usize = 2000;
const MAX_CHART_ROWS: usize = 12;
/// The label and exclusive upper bound, in seconds, of each time-to-decision bucket.
const LATENCY_BUCKETS: [(&str, i64); 6] = [
    ("Under 1 min", 60),
    ("1 to 5 min", 300),
    ("5 to 30 min", 1800),
    ("30 min to 2 h", 7200),
    ("2 to 24 h", 86_400),
    ("Over a day", i64::MAX),
];

#[derive(Serialize, Default, Clone, Copy)]
struct OutcomeCounts {
    approved: u32,
    edited: u32,
    rejected: u32,
    abstained: u32,
    expired: u32,
    total: u32,
}

#[derive(Serialize)]
struct Row<T> {
    name: Text,
    value: T,
}

#[derive(Serialize)]
struct Insights {
    /// The number of tasks sampled, and the creation time of the oldest.
    tasks: usize,
    since: Option<Timestamp>,
    overall: OutcomeCounts,
    by_agent: Vec<Row<OutcomeCounts>>,
    by_kind: Vec<Row<OutcomeCounts>>,
    edited_fields: Vec<Row<u32>>,
    tags: Vec<Row<u32>>,
    time_to_decision: Vec<Row<usize>>,
    median_seconds: Option<f64>,
    p90_seconds: Option<f64>,
}

pub(super) async fn get_insights(
    State(app): State<SharedState>,
    member: AuthenticatedMember,
) -> HttpResult {
    member.require_workspace_reader()?;
    serialize_response(
        &app.read_workspace(member.workspace, |view| Ok(compute_insights(view)?)).await?,
    )
}

#[derive(Default)]
struct Accumulator {
    overall: OutcomeCounts,
    by_agent: JsonMap<OutcomeCounts>,
    by_kind: JsonMap<OutcomeCounts>,
    fields: JsonMap<u32>,
    tags: JsonMap<u32>,
    latencies_ms: Vec<i64>,
}

fn compute_insights(view: &dyn ReadView) -> StoreResult<Insights> {
    let items = view.scan_index(
        &Index::Objects.with_key(Kind::Task.name()),
        &ScanRange { backwards: true, ..ScanRange::with_limit(MAX_TASKS) },
    )?;
    let (mut accumulator, mut since) = (Accumulator::default(), None);
    for item in &items {
        let Some(task) = view.get::<Task>(&item.id)? else { continue };
        since = Some(task.created_at);
        task.review.iter().try_for_each(|review| accumulator.add_review(view, &task, review))?;
    }
    let Accumulator { overall, by_agent, by_kind, fields, tags, mut latencies_ms } = accumulator;
    latencies_ms.sort_unstable();
    let percentile = |percent: usize| {
        latencies_ms.get(latencies_ms.len() * percent / 100).map(|millis| *millis as f64 / 1000.0)
    };
    let find_bucket = |millis: &i64| {
        LATENCY_BUCKETS.iter().position(|(_, upper_bound)| millis / 1000 < *upper_bound)
    };
    let count_bucket = |(index, (name, _)): (usize, &(&str, i64))| Row {
        name: (*name).into(),
        value: latencies_ms.iter().filter(|millis| find_bucket(millis) == Some(index)).count(),
    };
    Ok(Insights {
        tasks: items.len(),
        since,
        overall,
        by_agent: select_top_rows(by_agent, |counts| counts.total),
        by_kind: select_top_rows(by_kind, |counts| counts.total),
        edited_fields: select_top_rows(fields, |count| *count),
        tags: select_top_rows(tags, |count| *count),
        time_to_decision: LATENCY_BUCKETS.iter().enumerate().map(count_bucket).collect(),
        median_seconds: percentile(50),
        p90_seconds: percentile(90),
    })
}

impl Accumulator {
    fn add_review(&mut self, view: &dyn ReadView, task: &Task, review: &Review) -> StoreResult<()> {
        let override_ids: Vec<_> = review
            .decisions
            .iter()
            .filter_map(|decision| decision.override_artefact_id.as_ref())
            .collect();
        let last = review.decisions.last();
        let select_counter: fn(&mut OutcomeCounts) -> &mut u32 =
            match last.map(|decision| decision.kind) {
                _ if review.lapsed_at.is_some() => |counts| &mut counts.expired,
                Some(DecisionKind::Reject | DecisionKind::Revoke) => |counts| &mut counts.rejected,
                Some(DecisionKind::Abstain) => |counts| &mut counts.abstained,
                _ if task.output.is_none() || last.is_none() => return Ok(()),
                _ if override_ids.is_empty() => |counts| &mut counts.approved,
                _ => |counts| &mut counts.edited,
            };
        let (agent, kind) =
            (self.by_agent.entry(task.assignee.clone()), self.by_kind.entry(task.kind.clone()));
        for counts in [&mut self.overall, agent.or_default(), kind.or_default()] {
            *select_counter(counts) += 1;
            counts.total += 1;
        }
        let decided_at = review
            .approved_at
            .or(last.map(|decision| decision.ts))
            .filter(|_| review.lapsed_at.is_none());
        self.latencies_ms.extend(decided_at.map(|at| (at.0 - review.requested_at.0).max(0)));
        for tag in review.decisions.iter().flat_map(|decision| &decision.tags) {
            *self.tags.entry(tag.clone()).or_default() += 1;
        }
        for id in override_ids {
            let Some(edit) = view.get::<Override>(id)? else { continue };
            let fields: std::collections::BTreeSet<_> = edit
                .diff
                .items()
                .filter_map(|operation| operation.get_text("path"))
                .map(|path| normalize_field_path(&path))
                .collect();
            fields.into_iter().for_each(|field| *self.fields.entry(field).or_default() += 1);
        }
        Ok(())
    }
}

/// Replaces array indexes with `*`, so `/items/3/price` and `/items/7/price` count as one field.
fn normalize_field_path(path: &str) -> Text {
    let segments: Vec<_> = path
        .split('/')
        .map(|segment| if segment.parse::<usize>().is_ok() { "*" } else { segment })
        .collect();
    segments.join("/").into()
}

fn select_top_rows<T>(values: JsonMap<T>, sort_key: impl Fn(&T) -> u32) -> Vec<Row<T>> {
    let mut rows: Vec<_> = values.into_iter().map(|(name, value)| Row { name, value }).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(sort_key(&row.value)));
    rows.truncate(MAX_CHART_ROWS);
    rows
}
