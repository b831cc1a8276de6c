//! The method handlers. A handler module imports no other; [`METHODS`] registers them all.

mod audit;
mod control;
mod decide;
mod deliberation;
mod evidence;
mod gate;
mod handoff;
mod keys;
mod membership;
mod note;
mod proof;
mod reassign;
mod registry;
mod restore;
mod review;
mod routing;
mod scitt;
mod snapshot;
mod successor;
mod task;
mod task_reads;
mod whisper;
mod workspace;

pub use audit::AuditPage;
pub use evidence::{EventPage, EvidenceDescription, SessionPage};
pub use proof::{ExportCursor, ExportPage, SignedHead};
pub use registry::{METHODS, build_catalogue, find_method};
pub use task_reads::{TaskDescription, TaskPage, TaskSummary};
pub(crate) use whisper::index_refusal_under_task;
