//! Errors, classed by what the caller does next.

use std::fmt;

/// The result of every fallible operation in the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and what to do. Unless its class is [`Class::InDoubt`], nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: Class,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// A bad value or an unknown field: fix the input.
    Invalid,
    /// The type is not declared: declare it.
    NoType,
    /// The row to update does not exist.
    NotFound,
    /// The request contradicts what is stored: read again, then decide.
    Conflict,
    /// Past a stated limit: ask for less.
    TooBig,
    /// Not applied, for a passing reason: retry.
    TryAgain,
    /// The write may or may not have been applied: read to find out.
    InDoubt,
    /// Stored data could not be read: call an operator.
    Storage,
}

impl Class {
    /// An error of this class.
    #[cold]
    pub fn error(self, message: impl fmt::Display) -> Error {
        Error { class: self, message: message.to_string() }
    }
}

impl Error {
    /// What the caller should do next.
    pub fn class(&self) -> Class {
        self.class
    }
}

/// Users' bytes, made safe and short enough for an error message or a log line.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    const SHOWN_BYTES: usize = 80;
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    format!("'{}{}'", shown.escape_debug(), if text.len() > SHOWN_BYTES { "..." } else { "" })
}

/// Returns an error of the given [`Class`], with a formatted message.
#[macro_export]
macro_rules! fail {
    ($class:ident, $($message:tt)+) => {
        return Err($crate::Class::$class.error(format_args!($($message)+)).into())
    };
}
