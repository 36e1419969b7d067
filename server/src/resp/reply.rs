//! Encoding replies.

use assocdb::{Class, Error};

/// The replies that wait to be sent to one client.
#[derive(Debug, Default)]
pub struct Replies {
    /// Their bytes.
    pub buffer: Vec<u8>,
    /// Whether the client has chosen RESP3.
    pub resp3: bool,
}

impl Replies {
    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.buffer.push(kind);
        self.buffer.extend_from_slice(text);
        self.buffer.extend_from_slice(b"\r\n");
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: u64) {
        let (tens, ones) = (b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8);
        // Nearly every length is short, and a copy of a fixed size needs no call.
        match number {
            ..10 => self.buffer.extend_from_slice(&[kind, ones, b'\r', b'\n']),
            10..100 => self.buffer.extend_from_slice(&[kind, tens, ones, b'\r', b'\n']),
            _ => self.long_header(kind, number),
        }
    }

    #[inline(never)]
    fn long_header(&mut self, kind: u8, number: u64) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    /// A fixed word, such as `OK`.
    pub fn status(&mut self, word: &'static str) {
        self.line(b'+', word.as_bytes());
    }

    /// An error whose first word is `class`.
    pub fn refuse(&mut self, class: &str, message: &str) {
        self.line(b'-', format!("{class} {}", message.replace(['\r', '\n'], " ")).as_bytes());
    }

    /// An error of the engine.
    pub fn error(&mut self, error: &Error) {
        let class = match error.class() {
            Class::Invalid => "ERR",
            Class::NoType => "NOTYPE",
            Class::NotFound => "NOTFOUND",
            Class::Conflict => "CONFLICT",
            Class::TooBig => "TOOBIG",
            Class::TryAgain => "TRYAGAIN",
            Class::InDoubt => "INDOUBT",
            Class::Storage => "STORAGE",
        };
        self.refuse(class, &error.to_string());
    }

    /// A count or an outcome.
    #[inline]
    pub fn integer(&mut self, number: u64) {
        self.header(b':', number);
    }

    /// An integer that may be negative.
    pub fn signed(&mut self, number: i64) {
        self.line(b':', itoa::Buffer::new().format(number).as_bytes());
    }

    /// Any bytes.
    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.header(b'$', bytes.len() as u64);
        self.buffer.extend_from_slice(bytes);
        self.buffer.extend_from_slice(b"\r\n");
    }

    /// An id, time or version. It goes as a string, because JavaScript rounds integers above 2^53.
    #[inline]
    pub fn decimal(&mut self, number: u64) {
        self.bulk(itoa::Buffer::new().format(number));
    }

    /// Nothing.
    pub fn nil(&mut self) {
        self.buffer.extend_from_slice(if self.resp3 { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// Bytes, or nothing.
    pub fn bulk_or_nil(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.nil(),
        }
    }

    /// The start of an array, whose items follow.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len as u64);
    }

    /// The start of a map, whose keys and values follow. In RESP2 it is a flat array.
    #[inline]
    pub fn map(&mut self, len: usize) {
        if self.resp3 { self.header(b'%', len as u64) } else { self.array(2 * len) }
    }

    /// A key of a map. Its value is written to what this returns.
    pub fn key(&mut self, key: &str) -> &mut Self {
        self.bulk(key);
        self
    }
}
