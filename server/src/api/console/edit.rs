//! Parses a reviewer's edit and computes its diff.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, RpcError, Text, json, object};
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

use crate::http::auth::AuthenticatedMember;
use crate::http::body::read_large_json_body;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::SharedState;

/// After this timeout, the word diff of one string falls back to a coarser result.
const TEXT_DIFF_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
struct ParseRequest {
    text: String,
}

/// Parses on the server, because `JSON.parse` silently rounds large numbers and drops duplicate
/// keys.
pub(super) async fn parse_json(
    State(app): State<SharedState>,
    _: AuthenticatedMember,
    body: Body,
) -> HttpResult {
    let (ParseRequest { text }, _reservation) = read_large_json_body(&app, body).await?;
    serialize_response(&object! { "value": Json::parse_jsonc(&text)?.check_limits(Limits::CALL)? }?)
}

#[derive(Deserialize)]
struct DiffRequest {
    before: Json,
    after: Json,
}

#[derive(Serialize)]
struct Difference {
    op: Text,
    path: Text,
    before: Option<Json>,
    after: Option<Json>,
    /// For a changed string: runs of words, each tagged `equal`, `delete` or `insert`.
    spans: Option<Vec<Span>>,
}

#[derive(Serialize)]
struct Span {
    tag: &'static str,
    text: String,
}

pub(super) async fn diff_json(
    State(app): State<SharedState>,
    _: AuthenticatedMember,
    body: Body,
) -> HttpResult {
    let (DiffRequest { before, after }, _reservation) = read_large_json_body(&app, body).await?;
    serialize_response(&app.run_blocking(move |_| compute_diff(&before, &after)).await?)
}

fn compute_diff(before: &Json, after: &Json) -> Result<Json, RpcError> {
    let patch = json::diff(before, after)?;
    let old: serde_json::Value = before.deserialize()?;
    let to_difference = |operation: Json| -> Result<Difference, RpcError> {
        let get_field = |name: &str| {
            operation.get_text(name).ok_or_else(|| {
                ErrorCode::INTERNAL.with_message(format!("A patch operation has no {name} field"))
            })
        };
        let (op, path) = (get_field("op")?, get_field("path")?);
        let (before, after) = (
            old.pointer(&path).filter(|_| op != "add").map(Json::from_value).transpose()?,
            operation.get("value"),
        );
        let texts = before.as_ref().and_then(Json::text).zip(after.as_ref().and_then(Json::text));
        Ok(Difference {
            spans: texts.map(|(old, new)| diff_words(&old, &new)),
            op,
            path,
            before,
            after,
        })
    };
    Ok(
        object! { "changes": patch.items().map(to_difference).collect::<Result<Vec<_>, _>>()?, "patch": patch }?,
    )
}

fn diff_words(old: &str, new: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for change in
        TextDiff::configure().timeout(TEXT_DIFF_TIMEOUT).diff_words(old, new).iter_all_changes()
    {
        let tag = match change.tag() {
            ChangeTag::Equal => "equal",
            ChangeTag::Delete => "delete",
            ChangeTag::Insert => "insert",
        };
        match spans.last_mut().filter(|last| last.tag == tag) {
            Some(last) => last.text.push_str(change.value()),
            None => spans.push(Span { tag, text: change.value().into() }),
        }
    }
    spans
}
