//! Checks a reviewer's edit against the task's JSON Schema.

use serde_json::Value;

use crate::engine::{Context, HandlerResult, reject_call, reject_param};
use crate::json::{Json, object};
use crate::model::Task;
use crate::protocol::ErrorCode;
use crate::schema::{check_schema, find_new_violation};

const MAX_SCHEMA_BYTES: usize = 256 << 10;

/// Returns the `schema` parameter to store. Rules version 1 ignores it.
pub(crate) fn accept_schema(
    context: &Context,
    schema: Option<Json>,
) -> HandlerResult<Option<Json>> {
    let Some(schema) = schema.filter(|_| context.rules_version().validates_edits()) else {
        return Ok(None);
    };
    let size = schema.as_str().len();
    if size > MAX_SCHEMA_BYTES {
        return reject_param(
            "schema",
            format_args!("is larger than {MAX_SCHEMA_BYTES} bytes: got {size}"),
        );
    }
    match check_schema(&parse_schema(&schema)?) {
        Ok(()) => Ok(Some(schema)),
        Err(cause) => reject_param("schema", format_args!("is not a usable JSON Schema: {cause}")),
    }
}

/// Refuses `edited` if it has a violation of the task's schema that `proposed` does not have.
pub(crate) fn check_edit(task: &Task, proposed: &Json, edited: &Json) -> HandlerResult<()> {
    let Some(schema) = &task.schema else { return Ok(()) };
    match find_new_violation(&parse_schema(schema)?, proposed, edited) {
        Ok(None) => Ok(()),
        Ok(Some(violation)) => Err(ErrorCode::PATCH_FAILED
            .with_message(format!("The edit does not fit the task's schema: {violation}"))
            .with_data(object! { "field": violation.pointer })
            .into()),
        Err(error) => reject_call(
            ErrorCode::PATCH_FAILED,
            format!("The edit cannot be checked: {error}. Approve, reject or request a revision"),
        ),
    }
}

fn parse_schema(schema: &Json) -> HandlerResult<Value> {
    serde_json::from_str(schema.as_str()).or_else(|error| reject_param("schema", error))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::{ErrorCode, RpcError};
    use crate::testing::{ANA, BEN, PAYER, TestWorkspace};

    fn request_with_schema(workspace: &TestWorkspace) -> String {
        let schema = json!({"properties": {"amount": {"type": "integer"}}});
        workspace.try_request(json!({"amount": 5}), json!({"schema": schema})).unwrap()
    }

    fn edit_amount(workspace: &TestWorkspace, id: &str, amount: Value) -> Result<Value, RpcError> {
        let diff = json!([{"op": "replace", "path": "/amount", "value": amount}]);
        let params = json!({"task_id": id, "diff": diff, "rationale": "edited"});
        workspace.try_call(ANA, "decide.override", params)
    }

    #[test]
    fn invalid_edit_is_refused_and_review_stays_open() {
        let workspace = TestWorkspace::new();
        let task_id = request_with_schema(&workspace);
        let error = edit_amount(&workspace, &task_id, json!("5O")).unwrap_err();
        assert_eq!(error.code, ErrorCode::PATCH_FAILED);
        assert!(error.message.contains("/amount must be of type integer"), "{}", error.message);
        assert_eq!(workspace.get_outcome(&task_id), "pending");
        edit_amount(&workspace, &task_id, json!(50)).unwrap();
        assert_eq!(workspace.get_outcome(&task_id), "approved");
    }

    #[test]
    fn successor_inherits_schema() {
        let workspace = TestWorkspace::new();
        let task_id = request_with_schema(&workspace);
        let params = json!({"original_task_id": task_id, "new_task": {"assignee": PAYER}});
        let successor = workspace.call(BEN, "escalate.raise", params);
        let successor_id = successor["new_task_id"].as_str().unwrap();
        let output = json!({"task_id": successor_id, "output": {"amount": 5}});
        workspace.call(PAYER, "task.complete", output);
        let error = edit_amount(&workspace, successor_id, json!("5O")).unwrap_err();
        assert_eq!(error.code, ErrorCode::PATCH_FAILED);
    }

    #[test]
    fn unusable_schema_is_refused_at_creation() {
        let workspace = TestWorkspace::new();
        for schema in [json!(5), json!({"type": "int"}), json!({"$ref": "other.json"})] {
            let error = workspace.try_request(json!({}), json!({"schema": schema})).unwrap_err();
            assert_eq!(error.code, ErrorCode::PARAMS);
        }
    }

    #[test]
    fn first_rules_ignore_schema() {
        let workspace = TestWorkspace::under_first_rules();
        workspace.try_request(json!({}), json!({"schema": 5})).unwrap();
        edit_amount(&workspace, &request_with_schema(&workspace), json!("5O")).unwrap();
    }
}
