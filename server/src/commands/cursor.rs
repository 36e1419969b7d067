//! Cursors as clients hold them: `0` at either end of a walk, and otherwise opaque.

use assocdb::{Id, Place, Result, ScanCursor, Time, fail, quoted};

pub(crate) fn format(cursor: Option<ScanCursor>) -> String {
    cursor.map_or("0".into(), |ScanCursor { id1, place }| {
        format!("{:016x}{:016x}{:016x}", id1.0, place.time.0, place.id2.0)
    })
}

pub(super) fn parse(word: &[u8]) -> Result<ScanCursor> {
    let number = |digits: &[u8; 16]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    match word.as_chunks() {
        ([], b"0") => Ok(ScanCursor::START),
        (&[a, b, c], []) if let [Some(id1), Some(time), Some(id2)] = [&a, &b, &c].map(number) => {
            Ok(ScanCursor { id1: Id(id1), place: Place { time: Time(time), id2: Id(id2) } })
        }
        _ => fail!(
            Invalid,
            "{} is not a cursor; start with 0, then pass each one back",
            quoted(word)
        ),
    }
}
