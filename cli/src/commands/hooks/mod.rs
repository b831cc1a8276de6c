//! Commands that install and run coding agents' hooks, and inspect their sessions.

mod args;
pub mod install;
pub mod run;
pub mod session;
mod settings_file;
