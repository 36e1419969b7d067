//! Splitting a connection's bytes into requests.
//!
//! Arguments are borrowed from the buffer. Parsing resumes where it stopped, so a request that
//! arrives in pieces is still read once, and nothing is allocated by a length that a client states.

use std::ops::Range;

use assocdb::{Error, Result, fail, quoted};

use super::inline;
use crate::limits;

const MIN_READ_BYTES: usize = 2 << 10;
/// A buffer that empties is let go if it has grown past this.
const KEPT_BYTES: usize = 64 << 10;

/// The bytes that a client has sent and that have not been answered yet.
#[derive(Debug, Default)]
pub struct Requests {
    buffer: Vec<u8>,
    /// Where the current request starts in `buffer`.
    start: usize,
    /// How many of its bytes have been parsed.
    parsed: usize,
    /// Its arguments so far, as offsets from `start`.
    args: Vec<Range<usize>>,
    /// How many arguments it has, once that is known.
    expected: Option<usize>,
    /// Final, since a failed parse may have unquoted part of a line.
    broken: Option<Error>,
}

/// One whole request: a command's name, then its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    bytes: &'a [u8],
    args: &'a [Range<usize>],
}

impl<'a> Iterator for Request<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.args.split_off_first().map(|arg| &self.bytes[arg.clone()])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.args.len(), Some(self.args.len()))
    }
}

impl ExactSizeIterator for Request<'_> {}

impl Requests {
    /// The buffer to append received bytes to.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Drops the bytes that have been answered, and leaves the buffer some spare capacity.
    pub fn make_room(&mut self) {
        let was_full = self.buffer.len() == self.buffer.capacity();
        if self.unanswered_bytes() == 0 && self.buffer.capacity() > KEPT_BYTES {
            *self = Self::default();
        } else if self.start >= self.unanswered_bytes() {
            self.buffer.drain(..std::mem::take(&mut self.start));
        }
        let room = if was_full { (2 * self.buffer.capacity()).min(KEPT_BYTES / 2) } else { 0 };
        self.buffer.reserve(room.max(MIN_READ_BYTES));
    }

    /// How many bytes wait.
    pub fn unanswered_bytes(&self) -> usize {
        self.buffer.len() - self.start
    }

    /// The memory that is in use.
    pub fn memory_bytes(&self) -> usize {
        self.buffer.len() + size_of_val(self.args.as_slice())
    }

    /// The current request, if all of it has arrived. An error means that framing is lost.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Request<'_>>> {
        if let Some(broken) = &self.broken {
            return Err(broken.clone());
        }
        let whole = self.parse().inspect_err(|broken| self.broken = Some(broken.clone()))?;
        Ok(whole.then(|| Request { bytes: &self.buffer[self.start..], args: &self.args }))
    }

    #[inline]
    fn parse(&mut self) -> Result<bool> {
        loop {
            if self.expected.is_none() && !self.parse_start()? {
                return Ok(false);
            }
            match self.expected {
                Some(expected @ 1..) => return self.parse_arguments(expected),
                // A blank line, or an empty array.
                _ => self.consume(),
            }
        }
    }

    /// Moves on from the request that [`Self::peek`] returned.
    #[inline]
    pub fn consume(&mut self) {
        self.start += std::mem::take(&mut self.parsed);
        self.args.clear();
        self.expected = None;
    }

    /// Reads an array's length, or a whole inline request.
    #[inline]
    fn parse_start(&mut self) -> Result<bool> {
        let bytes = &mut self.buffer[self.start..];
        if bytes.first() == Some(&b'*') {
            let Some((count, end)) = length(bytes, 1)? else { return Ok(false) };
            if count > limits::ARGUMENTS {
                fail!(TooBig, "a request holds at most {} arguments", limits::ARGUMENTS);
            }
            (self.expected, self.parsed) = (Some(count), end);
            return Ok(true);
        }
        let searched = bytes.len().min(limits::INLINE_BYTES);
        let Some(end) = (self.parsed..searched).find(|&at| bytes[at] == b'\n') else {
            if searched == limits::INLINE_BYTES {
                fail!(TooBig, "an inline request holds at most {} bytes", limits::INLINE_BYTES);
            }
            self.parsed = searched;
            return Ok(false);
        };
        inline::split(&mut bytes[..end], &mut self.args)?;
        (self.expected, self.parsed) = (Some(self.args.len()), end + 1);
        Ok(true)
    }

    #[inline]
    fn parse_arguments(&mut self, expected: usize) -> Result<bool> {
        let bytes = &self.buffer[self.start..];
        while self.args.len() < expected {
            match bytes.get(self.parsed) {
                Some(b'$') => {}
                Some(&other) => {
                    fail!(Invalid, "protocol error: expected '$', got {}", quoted([other]))
                }
                None => return Ok(false),
            }
            let Some((size, start)) = length(bytes, self.parsed + 1)? else { return Ok(false) };
            let end = start.saturating_add(size);
            if end > limits::REQUEST_BYTES {
                fail!(TooBig, "a request holds at most {} bytes", limits::REQUEST_BYTES);
            }
            match bytes.get(end..end + 2) {
                Some(b"\r\n") => {}
                Some(_) => fail!(Invalid, "protocol error: an argument is not as long as it says"),
                None => return Ok(false),
            }
            self.args.push(start..end);
            self.parsed = end + 2;
        }
        Ok(true)
    }
}

/// The length that starts at `start`, and where its line ends, if all of that has arrived.
#[inline]
fn length(bytes: &[u8], start: usize) -> Result<Option<(usize, usize)>> {
    const MAX_DIGITS: usize = 18;
    let (mut length, mut at) = (0, start);
    loop {
        match bytes[at..] {
            [digit @ b'0'..=b'9', ..] if at - start < MAX_DIGITS => {
                length = length * 10 + usize::from(digit - b'0');
                at += 1;
            }
            [b'\r', b'\n', ..] if at > start => return Ok(Some((length, at + 2))),
            [] | [b'\r'] => return Ok(None),
            _ => fail!(Invalid, "protocol error: expected a length and CRLF"),
        }
    }
}

#[cfg(test)]
mod tests {
    use assocdb::Class;
    use proptest::prelude::*;

    use super::*;

    fn parse(bytes: &[u8], piece: usize) -> Result<Vec<Vec<Vec<u8>>>> {
        let (mut requests, mut parsed) = (Requests::default(), Vec::new());
        for piece in bytes.chunks(piece) {
            requests.make_room();
            requests.buffer().extend_from_slice(piece);
            while let Some(request) = requests.peek()? {
                parsed.push(request.map(<[u8]>::to_vec).collect());
                requests.consume();
            }
        }
        Ok(parsed)
    }

    proptest! {
        #[test]
        fn requests_are_the_same_however_they_are_cut(
            sent in prop::collection::vec(prop::collection::vec(any::<Vec<u8>>(), 1..5), 0..8),
            piece in 1..300usize,
        ) {
            let mut wire = Vec::new();
            for args in &sent {
                let mut command = redis::Cmd::new();
                args.iter().for_each(|arg| _ = command.arg(arg.as_slice()));
                wire.extend(command.get_packed_command());
                wire.extend(b"\r\n");
            }
            prop_assert_eq!(parse(&wire, piece), Ok(sent));
        }
    }

    #[test]
    fn inline_requests_follow_redis_quoting() {
        let parsed =
            parse(b"\n ECHO  \"a b\\x41\\n\\\"\" 'it\\'s' \"\" #tag don't\r\n", 3).unwrap();
        let expected: [&[u8]; 6] = [b"ECHO", b"a bA\n\"", b"it's", b"", b"#tag", b"don't"];
        assert_eq!(parsed, [expected]);
    }

    #[test]
    fn a_half_unquoted_line_stays_an_error() {
        let mut requests = Requests::default();
        requests.buffer().extend(b"ECHO \"open\n");
        assert!(requests.peek().is_err() && requests.peek().is_err());
    }

    #[test]
    fn broken_framing_and_oversized_requests_are_errors_before_their_bytes_arrive() {
        for (wire, class) in [
            (&b"*1\r\n:1\r\n"[..], Class::Invalid),
            (b"*1\r\n$-1\r\n", Class::Invalid),
            (b"*1\r\n$1\r\nab\r\n", Class::Invalid),
            (b"*\r\n", Class::Invalid),
            (b"*99999999999999999999999", Class::Invalid),
            (b"ECHO \"open\n", Class::Invalid),
            (b"*131073\r\n", Class::TooBig),
            (b"*1\r\n$16777216\r\n", Class::TooBig),
            (&[b'x'; limits::INLINE_BYTES], Class::TooBig),
        ] {
            assert_eq!(parse(wire, 7).map_err(|e| e.class()), Err(class), "{}", quoted(wire));
        }
    }
}
