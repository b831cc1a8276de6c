//! The approval API: request a review and run its artefact once, or record a decision made elsewhere.

mod claim;
mod edit_plan;
mod error;
mod options;
mod recorder;
mod review;
mod secrets;
mod sign_off;

pub use claim::{ClaimResult, ClaimToken};
pub use edit_plan::{EditPlan, plan_edit};
pub use error::GateError;
pub use options::{GateOptions, ReviewOptions};
pub use recorder::{RecordedSignOff, Recorder};
pub use review::{Gate, PendingCall};
pub use secrets::SecretValues;
pub use sign_off::{SignOff, SignOffDecision, SignOffError, parse_participant_uri};
