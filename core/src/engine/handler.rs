//! The handler trait, and the binding of a handler to a method's declaration.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::admission::authorise_call;
use super::context::Context;
use super::error::HandlerResult;
use super::param_names::{check_param_names, get_unread_names};
use crate::json::Json;
use crate::protocol::{Access, MethodSpec};

/// A method's parameters and its implementation. The type's doc comment is the method's
/// description.
pub(crate) trait Handler: DeserializeOwned + JsonSchema {
    type Response: Serialize + JsonSchema;

    fn run(self, context: &mut Context) -> HandlerResult<Self::Response>;
}

type RefreshResponse = fn(&Context, &Json) -> HandlerResult<Json>;

/// A [`MethodSpec`] with its schemas and its handler.
pub struct Method {
    spec: MethodSpec,
    pub params_schema: fn(&mut SchemaGenerator) -> Schema,
    pub result_schema: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) run: fn(&mut Context) -> HandlerResult<Json>,
    /// Updates the cached response for a retry with the same `idempotency_key`.
    pub(crate) refresh_response: Option<RefreshResponse>,
}

impl std::ops::Deref for Method {
    type Target = MethodSpec;

    #[inline]
    fn deref(&self) -> &MethodSpec {
        &self.spec
    }
}

fn run_handler<H: Handler>(context: &mut Context) -> HandlerResult<Json> {
    let method = context.call.method;
    if let Some(unread_names) = method.unread_params
        && context.rules_version().refuses_unknown_params()
    {
        check_param_names::<H>(context.call, unread_names)?;
    }
    let params: H = context.call.params()?;
    authorise_call(context)?;
    if method.requires_passkey || method.is_internal {
        context.record_credential()?;
    }
    Ok(Json::from_value(&params.run(context)?)?)
}

/// Declares a method that members call, and whose accepted calls are logged.
pub(crate) const fn declare_write<H: Handler>(name: &'static str) -> Method {
    let spec = MethodSpec {
        name,
        profile: None,
        access: Access::Member,
        writes: true,
        privileged: false,
        while_paused: false,
        requires_passkey: false,
        reads_tree: false,
        is_internal: false,
        unread_params: get_unread_names(name),
    };
    Method {
        spec,
        params_schema: H::json_schema,
        result_schema: SchemaGenerator::subschema_for::<H::Response>,
        run: run_handler::<H>,
        refresh_response: None,
    }
}

/// Declares a read-only method, which is available while the workspace is paused.
pub(crate) const fn declare_read<H: Handler>(name: &'static str) -> Method {
    let mut method = declare_write::<H>(name).with_access(Access::Reader).allow_while_paused();
    method.spec.writes = false;
    method.spec.unread_params = None;
    method
}

impl Method {
    pub(crate) const fn with_profile(mut self, profile: &'static str) -> Self {
        self.spec.profile = Some(profile);
        self
    }

    pub(crate) const fn with_access(mut self, access: Access) -> Self {
        self.spec.access = access;
        self
    }

    pub(crate) const fn require_step_up(mut self) -> Self {
        self.spec.privileged = true;
        self
    }

    pub(crate) const fn allow_while_paused(mut self) -> Self {
        self.spec.while_paused = true;
        self
    }

    pub(crate) const fn require_passkey(mut self) -> Self {
        self.spec.requires_passkey = true;
        self
    }

    pub(crate) const fn mark_internal(mut self) -> Self {
        self.spec.is_internal = true;
        self
    }

    pub(crate) const fn with_merkle_tree(mut self) -> Self {
        self.spec.reads_tree = true;
        self
    }

    pub(crate) const fn with_refresh(mut self, refresh: RefreshResponse) -> Self {
        self.refresh_response = Some(refresh);
        self
    }
}
