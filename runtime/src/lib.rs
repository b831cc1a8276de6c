//! The coordinator with a clock, threads and files. Every binding and command is built on this.
//!
//! ```
//! use chap_core::{Json, Options, object};
//! use chap_runtime::{ClaimResult, Gate, GateOptions, LocalClient, ReviewOptions, Session};
//!
//! let client = LocalClient::in_memory(Options::default());
//! let (workspace, ana) = ("wsp_payments", "human:ana@example.org");
//! let gate = Gate::open(client.clone(), GateOptions {
//!     workspace: workspace.into(),
//!     agent: "agent:payer".into(),
//!     reviewers: Some(vec![ana.into()]),
//!     signing_key: None,
//! })?;
//! let task_id = gate.request(&object! { "amount": 500 }?, &ReviewOptions::from_kind("transfer"))?;
//!
//! Session::new(client, workspace, ana).call::<Json>("decide.approve", object! { "task_id": task_id })?;
//!
//! let ClaimResult::Claimed(token) = gate.claim(&task_id)? else { unreachable!() };
//! assert_eq!(token.artefact.as_str(), r#"{"amount":500}"#);
//! gate.record_success(&token, Ok(Json::string("paid")))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod admin;
pub mod agent_hooks;
pub mod audit;
pub mod capability;
pub mod client;
pub mod gate;
pub mod integrations;
pub mod platform;

pub use client::{
    Client, INTERRUPT_CHECK, LocalClient, RemoteClient, Session, Signer, TokenIdentity,
    WaitCallback, WaitHandle, build_task_reference, is_wait_call, wait_blocking,
};
pub use gate::{
    ClaimResult, ClaimToken, EditPlan, Gate, GateError, GateOptions, PendingCall, ReviewOptions,
    SecretValues, plan_edit,
};
pub use integrations::ServiceOptions;
pub use platform::http::{create_client_builder, get_background_runtime};
pub use platform::{
    Schema, create_text_reader, generate_random_bytes, generate_random_hex, get_current_time,
    replace_file, sync_parent_directory,
};
pub use reqwest::Method as HttpMethod;
