//! Command errors and their exit statuses.

use std::fmt::Display;
use std::io;

use chap_core::RpcError;
use chap_core::json::{JsonError, ShapeError};
use chap_core::storage::StoreError;
use chap_runtime::audit::LogError;

use super::escape::escape_lines;

pub type CliResult = Result<(), CliError>;

pub enum CliError {
    /// A check, call or I/O operation failed.
    Failed(String),
    /// The arguments are invalid.
    Usage(String),
    /// A hook denied a tool call.
    Blocked(String),
    /// The reader closed stdout, as `head` does.
    OutputClosed,
}

impl CliError {
    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn print_and_get_status(self) -> u8 {
        let (message, status) = match self {
            Self::Failed(message) => (message, 1),
            Self::Usage(message) | Self::Blocked(message) => (message, 2),
            Self::OutputClosed => return 0,
        };
        eprintln!("chap: {}", escape_lines(&message));
        status
    }
}

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::OutputClosed
        } else {
            Self::failed(error)
        }
    }
}

impl From<LogError> for CliError {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Io(error) => error.into(),
            other => Self::failed(other),
        }
    }
}

macro_rules! impl_from_errors {
    ($($type:ty),*) => {$(
        impl From<$type> for CliError {
            fn from(error: $type) -> Self {
                Self::failed(error)
            }
        }
    )*};
}

impl_from_errors!(RpcError, StoreError, JsonError, ShapeError);
