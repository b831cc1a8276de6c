//! Commands for reviewers.

pub mod decide;
pub mod inbox;
pub mod policy;
pub mod reassign;
pub mod resume;
