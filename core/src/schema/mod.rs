//! JSON Schema validation for edits: draft 2020-12, and the earlier drafts' forms of its keywords.
//!
//! A verdict decides a logged call and is computed while the store's writer is held, so it must be
//! the same in every release and have a bounded cost. The `jsonschema` crate guarantees neither.

mod scalar;
mod syntax;
mod validator;

pub(crate) use syntax::check_schema;
pub(crate) use validator::find_new_violation;
