//! Reading a command's arguments, with errors that say what was expected.

use assocdb::{Class, Error, Id, List, Result, Schema, Time, Values, Window, fail, quoted};

use super::Command;
use crate::resp::Request;

pub(crate) struct Args<'a> {
    command: &'static Command,
    rest: Request<'a>,
}

/// Whether `word` is this keyword, in any case.
#[inline]
pub(super) fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

impl<'a> Args<'a> {
    #[inline]
    pub(crate) fn new(command: &'static Command, rest: Request<'a>) -> Self {
        Self { command, rest }
    }

    #[cold]
    pub(super) fn misuse(&self, problem: &str) -> Error {
        let Command { name, syntax, .. } = self.command;
        Class::Invalid.error(format!("{problem}; usage: {name} {syntax}").trim_end())
    }

    /// Fails if arguments are left.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.rest.next().map_or(Ok(()), |extra| Err(self.unexpected(extra)))
    }

    #[cold]
    fn unexpected(&self, word: &[u8]) -> Error {
        self.misuse(&format!("unexpected argument {}", quoted(word)))
    }

    /// The error for an argument that no option matched.
    pub(super) fn unknown(&mut self) -> Error {
        self.finish().err().unwrap_or_else(|| self.misuse("wrong number of arguments"))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.rest.len() == 0
    }

    #[inline]
    pub(super) fn optional(&mut self) -> Option<&'a [u8]> {
        self.rest.next()
    }

    pub(super) fn remaining(&mut self) -> Vec<&'a [u8]> {
        self.rest.by_ref().collect()
    }

    #[inline]
    pub(super) fn word(&mut self, what: &str) -> Result<&'a [u8]> {
        let missing = |args: &Self| args.misuse(&format!("wrong number of arguments: no {what}"));
        self.rest.next().ok_or_else(|| missing(self))
    }

    /// A name. One that is not text is kept recognisable, for the error that it will meet.
    pub(super) fn name(&mut self, what: &str) -> Result<String> {
        self.word(what).map(|word| String::from_utf8_lossy(word).into_owned())
    }

    /// Takes the next argument if it is this keyword.
    #[inline]
    pub(super) fn keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = self.rest;
        let found = ahead.next().is_some_and(|word| is(word, keyword));
        if found {
            self.rest = ahead;
        }
        found
    }

    /// Sets an option that may be given once.
    pub(super) fn once<T>(
        &mut self,
        option: &mut Option<T>,
        name: &str,
        value: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<()> {
        match option.replace(value(self)?) {
            None => Ok(()),
            Some(_) => Err(self.misuse(&format!("{name} is given twice"))),
        }
    }

    #[inline]
    pub(super) fn number(&mut self, what: &str) -> Result<u64> {
        let word = self.word(what)?;
        decimal(word).ok_or_else(|| not_a_number(what, word, ""))
    }

    #[inline]
    pub(super) fn id(&mut self, what: &str) -> Result<Id> {
        self.number(what).map(Id)
    }

    #[inline]
    pub(super) fn list(&mut self, schema: &Schema) -> Result<List> {
        Ok(List { id1: self.id("id1")?, atype: schema.assoc_named(self.word("atype")?)? })
    }

    /// A time, or `*` for the clock.
    pub(super) fn time(&mut self) -> Result<Time> {
        match self.word("time")? {
            b"*" => Ok(Time::now()),
            word => decimal(word).map(Time).ok_or_else(|| not_a_number("time", word, " or *")),
        }
    }

    pub(super) fn bound(&mut self, what: &str) -> Result<Bound> {
        let word = self.word(what)?;
        let (infinite, unsigned) = match word {
            [b'-', rest @ ..] => (Bound::Lowest, rest),
            [b'+', rest @ ..] | rest => (Bound::Highest, rest),
        };
        match decimal(word) {
            Some(time) => Ok(Bound::At(Time(time))),
            None if is(unsigned, "inf") || is(unsigned, "infinity") => Ok(infinite),
            None if word == b"*" => Ok(Bound::At(Time::now())),
            None => Err(not_a_number(what, word, ", +inf or -inf")),
        }
    }

    /// The rest of the arguments, as names and values.
    pub(super) fn values(&mut self) -> Result<Values> {
        let mut values = Values::new();
        while !self.is_empty() {
            let name = self.name("name")?;
            let Some(value) = self.optional() else {
                return Err(self.misuse(&format!("field {} has no value", quoted(name))));
            };
            values = values.set(name, value);
        }
        Ok(values)
    }
}

/// One end of a window of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bound {
    Lowest,
    At(Time),
    Highest,
}

pub(super) fn window(high: Bound, low: Bound) -> Result<Window> {
    if high < low {
        fail!(Invalid, "high is below low; give the newer time as high, and the older as low");
    }
    let time = |bound, infinite| if let Bound::At(time) = bound { time } else { infinite };
    Ok(match (high, low) {
        (Bound::Lowest, _) | (_, Bound::Highest) => Window::EMPTY,
        _ => Window { high: time(high, Window::ALL.high), low: time(low, Window::ALL.low) },
    })
}

#[inline]
fn decimal(word: &[u8]) -> Option<u64> {
    // Nineteen digits cannot overflow, so only those after them need checked arithmetic.
    let (first, rest) = word.split_at(word.len().min(19));
    let digit = |byte: &u8| u64::from(byte & 15);
    if word.is_empty() || !word.iter().fold(true, |all, byte| all & byte.is_ascii_digit()) {
        return None;
    }
    let start = first.iter().fold(0, |number, byte| number * 10 + digit(byte));
    rest.iter()
        .try_fold(start, |number: u64, byte| number.checked_mul(10)?.checked_add(digit(byte)))
}

#[cold]
fn not_a_number(what: &str, word: &[u8], or: &str) -> Error {
    let word = quoted(word);
    Class::Invalid.error(format!("{what} must be an unsigned 64-bit integer{or}, not {word}"))
}
