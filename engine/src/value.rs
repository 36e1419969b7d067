//! Field values, their kinds, and the text form in which clients send and receive them.

use std::fmt;
use std::io::Write as _;
use std::str::FromStr;

use bincode::{BorrowDecode, Encode};
use smallvec::SmallVec;

use crate::{Error, Result, fail, quoted};

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum Kind {
    /// A signed 64-bit integer.
    Int,
    /// A finite 64-bit float.
    Float,
    /// True or false.
    Bool,
    /// UTF-8 text.
    Text,
    /// Any bytes.
    Bytes,
}

/// The value of a field.
#[derive(Clone, Copy, Debug, PartialEq, Encode, BorrowDecode)]
pub enum Value<'a> {
    /// Of kind [`Kind::Int`].
    Int(i64),
    /// Of kind [`Kind::Float`].
    Float(f64),
    /// Of kind [`Kind::Bool`].
    Bool(bool),
    /// Of kind [`Kind::Text`].
    Text(&'a str),
    /// Of kind [`Kind::Bytes`].
    Bytes(&'a [u8]),
}

impl Kind {
    /// The word that declares this kind.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::Text => "text",
            Self::Bytes => "bytes",
        }
    }

    /// Reads the text form of a value for the field called `field`.
    pub fn parse<'a>(self, field: &str, text: &'a [u8]) -> Result<Value<'a>> {
        let utf8 = || str::from_utf8(text).ok();
        let is = |words: [&str; 2]| words.iter().any(|w| text.eq_ignore_ascii_case(w.as_bytes()));
        let (value, wanted) = match self {
            Self::Int => {
                (utf8().and_then(|t| t.parse().ok()).map(Value::Int), "a signed 64-bit integer")
            }
            Self::Float => {
                let number = utf8().and_then(|t| t.parse::<f64>().ok());
                (number.filter(|n| n.is_finite()).map(Value::Float), "a finite number")
            }
            Self::Bool => {
                let truth = is(["1", "true"]);
                let known = truth || is(["0", "false"]);
                (known.then_some(Value::Bool(truth)), "true, false, 1 or 0")
            }
            Self::Text => (utf8().map(Value::Text), "UTF-8 text"),
            Self::Bytes => return Ok(Value::Bytes(text)),
        };
        match value {
            Some(value) => Ok(value),
            None => fail!(Invalid, "field '{field}' takes {wanted}, not {}", quoted(text)),
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let kinds = [Self::Int, Self::Float, Self::Bool, Self::Text, Self::Bytes];
        match kinds.into_iter().find(|kind| word.eq_ignore_ascii_case(kind.name())) {
            Some(kind) => Ok(kind),
            None => {
                fail!(
                    Invalid,
                    "{} is not a kind; use int, float, bool, text or bytes",
                    quoted(word)
                )
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Value<'_> {
    /// The kind of field that holds this value.
    pub fn kind(self) -> Kind {
        match self {
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Bool(_) => Kind::Bool,
            Self::Text(_) => Kind::Text,
            Self::Bytes(_) => Kind::Bytes,
        }
    }

    /// What the value counts toward a row's size limit.
    pub fn size_bytes(self) -> usize {
        match self {
            Self::Int(_) | Self::Float(_) => 8,
            Self::Bool(_) => 1,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    /// Lends `then` the text form, which [`Kind::parse`] reads back exactly. Does not allocate.
    pub fn with_text<T>(self, then: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = SmallVec::<[u8; 32]>::new();
        // Writing to memory cannot fail.
        let _ = match self {
            Self::Text(text) => return then(text.as_bytes()),
            Self::Bytes(bytes) => return then(bytes),
            Self::Bool(truth) => return then(if truth { b"1" } else { b"0" }),
            Self::Int(n) => write!(digits, "{n}"),
            Self::Float(n) if n == 0.0 || (1e-5..1e17).contains(&n.abs()) => write!(digits, "{n}"),
            Self::Float(n) => write!(digits, "{n:e}"),
        };
        then(&digits)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

value_from!(i64 => Int, f64 => Float, bool => Bool, &'a str => Text, &'a [u8] => Bytes);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn numbers_survive_their_text_form(int: i64, float: f64) {
            for value in [Value::Int(int), Value::Float(float)] {
                value.with_text(|text| assert_eq!(value.kind().parse("f", text), Ok(value)));
            }
        }
    }

    #[test]
    fn text_that_a_kind_cannot_hold_is_refused() {
        let cases: [(Kind, &[u8]); 7] = [
            (Kind::Int, b"9223372036854775808"),
            (Kind::Int, b"1.5"),
            (Kind::Int, b""),
            (Kind::Float, b"nan"),
            (Kind::Float, b"1e999"),
            (Kind::Bool, b"yes"),
            (Kind::Text, b"\xff"),
        ];
        for (kind, text) in cases {
            let error = kind.parse("score", text).unwrap_err();
            assert!(error.to_string().starts_with("field 'score' takes"), "{error}");
        }
        assert_eq!(Kind::Bool.parse("seen", b"TRUE"), Ok(Value::Bool(true)));
    }
}
