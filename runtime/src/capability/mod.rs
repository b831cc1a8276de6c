//! A capability host: it applies policy to calls, requests approvals, and records the evidence.

mod admission;
pub(crate) mod approval;
pub(crate) mod evidence;
mod host;
mod invocation;
pub mod otlp;
pub(crate) mod policies;
pub mod sessions;

pub use evidence::{DEFAULT_EVIDENCE_WORKSPACE, EvidenceLog};
pub use host::{Admission, CapabilityHost, Execution, HostOptions, InvocationRequest};
pub use invocation::InvocationResult;
pub use policies::{PolicySet, get_chp_directory};
