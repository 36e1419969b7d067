//! Inline requests: a line of words as people type them, quoted as in `redis-cli`.

use std::ops::Range;

use assocdb::{Result, fail};

/// Finds the words of `line`. Quotes and escapes are removed in place, which only shortens a word.
pub(super) fn split(line: &mut [u8], words: &mut Vec<Range<usize>>) -> Result<()> {
    let mut at = 0;
    while let Some(&first) = line.get(at) {
        let start = at;
        if first.is_ascii_whitespace() {
            at += 1;
        } else if first == b'"' || first == b'\'' {
            let end;
            (end, at) = unquote(line, start)?;
            words.push(start..end);
        } else {
            at += line[at..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
            words.push(start..at);
        }
    }
    Ok(())
}

/// Unquotes the word at `start`. Returns where it now ends, and where the line goes on.
fn unquote(line: &mut [u8], start: usize) -> Result<(usize, usize)> {
    let (quote, mut written, mut read) = (line[start], start, start + 1);
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, used) = match (quote, &line[read..]) {
            (b'"', &[b'\\', b'x', high, low, ..])
                if let (Some(h), Some(l)) = (hex(high), hex(low)) =>
            {
                (h << 4 | l, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', &[b'\\', other, ..]) | (_, &[b'\\', other @ b'\'', ..]) => (other, 2),
            (_, &[byte, ..]) if byte != quote => (byte, 1),
            (_, [_, rest @ ..]) if rest.first().is_none_or(u8::is_ascii_whitespace) => {
                return Ok((written, read + 1));
            }
            _ => fail!(Invalid, "protocol error: unbalanced quotes in an inline request"),
        };
        line[written] = byte;
        (written, read) = (written + 1, read + used);
    }
}
