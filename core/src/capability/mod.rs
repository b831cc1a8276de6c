//! The rules of a capability host: which invocations are allowed, and the evidence that they
//! produce.

mod builtin;
mod descriptor;
mod event;
mod patterns;
mod policy;
mod redact;
mod stable;

pub use builtin::{check_builtin_rules, references_protected_path};
pub use descriptor::{Autonomy, Descriptor, Guardrail, Invariant, Risk, SafetyOptions, Tier};
pub use event::{
    Denial, Event, EvidenceOutcome, Seal, check_bundle, compute_action_digest,
    compute_content_hash, compute_root_hash,
};
pub use policy::{HostPolicy, PolicyAction, PolicyDecision};
pub use redact::{
    Secrets, is_secret_name, prepare_redaction, redact, redact_for_evidence, redact_text,
};
pub use stable::to_stable_text;
