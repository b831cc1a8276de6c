//! Test support: a workspace on a virtual clock, and the sign-off scenarios.

mod fixture;
mod scenarios;

pub(crate) use fixture::*;
