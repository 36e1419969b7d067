//! Text on its way to and from spreadsheets.
//!
//! A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. So export
//! adds one, and import takes it off. The same mark tells empty text from an unset field.

use std::io::Read;

/// A file's text as UTF-8, whichever byte-order mark it starts with. Without one, bytes pass as is.
pub fn text(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

fn needs_mark(text: &[u8]) -> bool {
    let first = text.iter().find(|&&byte| byte != b'\'' && byte != b' ');
    first.is_none_or(|byte| b"=+-@\t\r\n".contains(byte))
}

/// The cell that holds `text`.
pub fn guard(text: &[u8]) -> Vec<u8> {
    if needs_mark(text) { [b"'", text].concat() } else { text.to_vec() }
}

/// The text that a cell holds.
pub fn unguard(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"'").filter(|text| needs_mark(text)).unwrap_or(cell)
}
