//! Conditions under rules version 1, which the `cel` crate evaluates. Old logs replay through this.

use std::sync::{Arc, LazyLock};

use cel::parser::Expression;

use crate::json::Json;

/// The iteration limit for one evaluation, which runs inside the transaction on untrusted input.
const MAX_ITERATIONS: u64 = 200_000;

pub(super) static CEL: LazyLock<Arc<cel::Env>> = LazyLock::new(|| {
    let mut env = cel::Env::stdlib();
    env.set_options(cel::RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// An evaluation error counts as true.
pub(super) fn evaluate_with_crate(expression: &Expression, variables: &cel::Context) -> bool {
    !matches!(cel::Value::resolve(expression, variables), Ok(cel::Value::Bool(false)))
}

/// Rejects undefined variables, which would make the condition always true.
pub(super) fn validate_variables(source: &str, expression: &Expression) -> Result<(), String> {
    // A loop variable is the first argument of its macro, as in `.all(item, ...)`.
    let compact: String = source.split_whitespace().collect();
    let is_known = |name: &str| {
        ["artefact", "kind", "assignee"].contains(&name)
            || name.starts_with('@')
            || compact.contains(&format!("({name},"))
            || CEL
                .compile(name)
                .is_ok_and(|program| program.execute(&cel::Context::with_env(CEL.clone())).is_ok())
    };
    if let Some(name) = expression.references().variables().into_iter().find(|name| !is_known(name))
    {
        return Err(format!(
            "{name} is not defined; a condition can use artefact, kind and assignee"
        ));
    }
    match cel::Value::resolve(expression, &build_cel_context("", "", &Json::EMPTY_OBJECT)) {
        Err(cel::ExecutionError::UndeclaredReference(name)) => {
            Err(format!("{name} is not defined; a condition can use artefact, kind and assignee"))
        }
        Ok(cel::Value::Bool(_)) | Err(_) => Ok(()),
        Ok(_) => Err("must be true or false".into()),
    }
}

pub(in crate::model) fn build_cel_context(
    kind: &str,
    assignee: &str,
    artefact: &Json,
) -> cel::Context<'static, 'static> {
    let mut variables = cel::Context::with_env(CEL.clone());
    variables.add_variable_from_value("kind", kind);
    variables.add_variable_from_value("assignee", assignee);
    variables.add_variable_from_value("artefact", to_cel(artefact));
    variables
}

/// Converts integers to CEL's `int`, the type of a condition's integer literals.
fn to_cel(value: &Json) -> cel::Value {
    match value.as_str() {
        _ if value.is_object() => {
            let members = value.members().map(|(key, member)| (key.into_owned(), to_cel(&member)));
            members.collect::<std::collections::HashMap<_, _>>().into()
        }
        _ if value.is_array() => value.items().map(|item| to_cel(&item)).collect::<Vec<_>>().into(),
        "true" => true.into(),
        "false" => false.into(),
        text => (value.text().map(|text| text.into_owned().into()))
            .or_else(|| text.parse().map(cel::Value::Int).ok())
            .or_else(|| text.parse().map(cel::Value::Float).ok())
            .unwrap_or(cel::Value::Null),
    }
}
