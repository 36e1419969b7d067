//! The client's side of RESP2, made for speed: a load generator must outrun the server.

use anyhow::{Context, Result, bail};

/// One argument of a command.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    /// Any bytes.
    Bytes(&'a [u8]),
    /// A number.
    Number(u64),
}

impl<'a> From<&'a str> for Arg<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }
}

impl<'a> From<&'a [u8]> for Arg<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<u64> for Arg<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

/// Appends a command, whose arguments are text, bytes or numbers, to a buffer.
#[macro_export]
macro_rules! command {
    ($out:expr, $($arg:expr),+) => { $crate::resp::write($out, &[$($arg.into()),+]) };
}

/// Appends a command to `out`.
pub fn write(out: &mut Vec<u8>, args: &[Arg]) {
    fn line(out: &mut Vec<u8>, start: &[u8], text: &[u8]) {
        [start, text, b"\r\n"].iter().for_each(|part| out.extend_from_slice(part));
    }
    line(out, b"*", itoa::Buffer::new().format(args.len()).as_bytes());
    for arg in args {
        let mut digits = itoa::Buffer::new();
        let bytes = match *arg {
            Arg::Bytes(bytes) => bytes,
            Arg::Number(number) => digits.format(number).as_bytes(),
        };
        line(out, b"$", itoa::Buffer::new().format(bytes.len()).as_bytes());
        line(out, b"", bytes);
    }
}

/// The size of the first `replies` replies in `bytes`, if they have all arrived. An error reply is an
/// error, unless it starts with `tolerated`.
pub fn frame(bytes: &[u8], mut replies: usize, tolerated: Option<&str>) -> Result<Option<usize>> {
    let mut at = 0;
    while replies > 0 {
        let digit = |byte: u8| usize::from(byte & 15);
        let (kind, number, size) = match *bytes.get(at..).unwrap_or_default() {
            [kind, ones, b'\r', ..] => (kind, digit(ones), 4),
            [kind, tens @ b'0'..=b'9', ones, b'\r', ..] => {
                (kind, 10 * digit(tens) + digit(ones), 5)
            }
            [kind, ref rest @ ..]
                if let Some(end) = rest.iter().position(|&byte| byte == b'\r') =>
            {
                let line = &rest[..end];
                match (kind, line) {
                    (b'-', _)
                        if !tolerated.is_some_and(|class| line.starts_with(class.as_bytes())) =>
                    {
                        bail!("the server said: {}", String::from_utf8_lossy(line))
                    }
                    (b'$' | b'*', [b'0'..=b'9', ..]) => {
                        (kind, str::from_utf8(line)?.parse()?, end + 3)
                    }
                    _ => (b'+', 0, end + 3),
                }
            }
            _ => return Ok(None),
        };
        at += size + if kind == b'$' { number + 2 } else { 0 };
        replies = replies - 1 + if kind == b'*' { number } else { 0 };
    }
    Ok((at <= bytes.len()).then_some(at))
}

/// A whole reply, converted.
pub fn parse<T: redis::FromRedisValue>(reply: &[u8]) -> Result<T> {
    redis::from_redis_value(redis::parse_redis_value(reply)?).context("a reply of the wrong shape")
}
