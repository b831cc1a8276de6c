//! CEL conditions in review policies.
//!
//! The `cel` crate parses a condition. It is evaluated here, because its result and its cost must
//! be the same in every later build that replays the log.

mod budget;
mod compiler;
mod diagnostics;
mod evaluator;
mod failure;
mod first_version;
mod functions;
mod implication;
mod membership;
mod number;
mod operators;
mod pattern;
mod program;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

pub(super) use budget::MAX_MATCH_COST;
pub(super) use evaluator::ConditionScope;
use failure::Failure;
use first_version::CEL;
pub(super) use first_version::build_cel_context;
use program::Program;

use crate::json::Json;
use crate::primitives::{Text, impl_string_serde};

/// A parsed CEL expression.
#[derive(Debug, Clone)]
pub struct Condition {
    source: Text,
    expression: Arc<cel::parser::Expression>,
    /// Compiled on first use, since most loads of a workspace evaluate no condition.
    program: Arc<OnceLock<Program>>,
}

/// This limit and [`MAX_NESTING`] bound the parser's recursion.
const MAX_CONDITION_BYTES: usize = 2000;
const MAX_NESTING: u16 = 32;

impl Condition {
    fn get_program(&self) -> &Program {
        self.program.get_or_init(|| compiler::compile_program(&self.expression))
    }

    /// Returns the result, or the cause for which it is unknown.
    pub(super) fn evaluate<'a>(&'a self, scope: &ConditionScope<'a>) -> Result<bool, Text> {
        let result = scope.evaluate_program(self.get_program());
        result.map_err(|unknown| unknown.failure.format_cause(&unknown.node.subject).into())
    }

    /// Evaluates under rules version 1.
    pub(super) fn evaluate_with_crate(&self, variables: &cel::Context) -> bool {
        first_version::evaluate_with_crate(&self.expression, variables)
    }

    /// Validates under rules version 1.
    pub(super) fn validate_variables(&self) -> Result<(), String> {
        first_version::validate_variables(&self.source, &self.expression)
    }

    /// Returns the result if it is the same for every task.
    pub(super) fn evaluate_constant(&self) -> Option<bool> {
        let artefact = Json::NULL;
        let scope = ConditionScope::new("", "", &artefact);
        self.get_program().is_constant.then(|| self.evaluate(&scope).ok())?
    }

    /// Whether `other` is provably true whenever this condition is.
    pub(super) fn implies(&self, other: &Self, remaining_steps: &mut usize) -> bool {
        let (premise, conclusion) = (self.get_program(), other.get_program());
        // A loop can exceed the budget on a valid artefact, and then both rules apply.
        !conclusion.has_loop
            && implication::prove_implication(&premise.root, &conclusion.root, remaining_steps)
    }

    /// Rejects a condition that has an undefined name, or that can never be true or false.
    pub(super) fn validate(&self) -> Result<(), String> {
        let program = self.get_program();
        if let Some(mistake) = &program.mistake {
            let (token, message) = (&mistake.token, &mistake.message);
            return Err(diagnostics::explain_mistake(&self.source, token, message));
        }
        let root = &program.root;
        let artefact = Json::EMPTY_OBJECT;
        let unknown = ConditionScope::new("", "", &artefact).evaluate_program(program).err();
        let has_other_type = unknown.is_some_and(|unknown| {
            matches!(unknown.failure, Failure::UnexpectedType(_))
                && std::ptr::eq(unknown.node, root)
        });
        if has_other_type || root.is_never_boolean() {
            return Err("must be true or false".into());
        }
        match unknown {
            Some(unknown) if program.is_constant => Err(unknown.failure.format_cause("")),
            _ => Ok(()),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.len() > MAX_CONDITION_BYTES {
            return Err(format!("is longer than {MAX_CONDITION_BYTES} bytes"));
        }
        let parsed = CEL.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(
            |error| match error.to_string() {
                cause if cause.contains("Recursion limit") => {
                    format!("nests more than {MAX_NESTING} deep")
                }
                _ => diagnostics::explain_syntax_error(source, &error),
            },
        )?;
        Ok(Self { source: source.into(), expression: Arc::new(parsed), program: Arc::default() })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl_string_serde!(Condition);
