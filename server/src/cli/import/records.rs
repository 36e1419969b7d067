//! Delimited text as records of cells, each with the number of the line that it starts on.

use std::collections::VecDeque;
use std::io::BufRead;

use anyhow::{Result, bail, ensure};
use csv_core::ReadRecordResult;

/// Far above a row of the largest edge. A quote that is never closed ends here, not at the file's end.
const RECORD_BYTES: usize = 1 << 20;
/// How far to look for the first row of data, which shows the delimiter.
const PREAMBLE_LINES: usize = 1000;
const DELIMITERS: &[u8] = b",\t;|";

pub struct Record {
    pub line: u64,
    pub cells: Vec<Vec<u8>>,
}

pub struct Records<R> {
    input: R,
    /// Lines that were read to find the delimiter.
    ahead: VecDeque<Vec<u8>>,
    line: u64,
    /// How many comment lines have been skipped.
    pub comments: u64,
    delimiter: u8,
    quotes: bool,
    parser: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

fn is_comment(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let first = line.split(|byte| DELIMITERS.contains(byte)).next().unwrap_or(line);
    // What a spreadsheet writes in place of a value, as #N/A or #REF!, starts a bad row.
    let is_error = first == b"#N/A"
        || (matches!(first, [b'#', .., b'!' | b'?' | b'#']) && !first.contains(&b' '));
    matches!(line, [b'#' | b'%', ..]) && !(is_error && first.len() < line.len())
}

/// Whether a cell is made of digits, with at most the signs that numbers and dates have.
pub fn is_numeric(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit)
        && cell.iter().all(|byte| byte.is_ascii_digit() || b" \"'+-.,:/eET\r\n".contains(byte))
}

impl<R: BufRead> Records<R> {
    pub fn new(mut input: R, delimiter: Option<u8>, quotes: bool) -> Result<Self> {
        let start = input.fill_buf()?;
        ensure!(!start.starts_with(b"\x1f\x8b"), "it is compressed; unpack it with gunzip first");
        ensure!(
            !start.starts_with(b"%%MatrixMarket"),
            "a Matrix Market file starts with its size, which is no edge; remove the lines up to that one"
        );
        let (mut ahead, mut found) = (VecDeque::new(), delimiter);
        while found.is_none() && ahead.len() < PREAMBLE_LINES {
            let Some(line) = read_line(&mut input, ahead.len() as u64 + 1)? else { break };
            found = delimiter_of_row(&line);
            ahead.push_back(line);
        }
        let any =
            || ahead.iter().filter(|l| !is_comment(l)).flatten().find(|b| DELIMITERS.contains(b));
        let delimiter = found.or_else(|| any().copied()).unwrap_or(b' ');
        let parser = csv_core::ReaderBuilder::new().delimiter(delimiter).quoting(quotes).build();
        let (text, ends) = (vec![0; RECORD_BYTES], vec![0; RECORD_BYTES / 64]);
        Ok(Self { input, ahead, line: 0, comments: 0, delimiter, quotes, parser, text, ends })
    }

    /// The next record that is not blank. `skip` is shown each comment line, and may keep it as data.
    pub fn next(&mut self, skip: impl Fn(&[u8], u8) -> bool) -> Result<Option<Record>> {
        while let Some(line) = self.next_line()? {
            let is_comment = is_comment(&line) && skip(&line, self.delimiter);
            self.comments += u64::from(is_comment);
            if is_comment || line.trim_ascii().is_empty() {
                continue;
            }
            let record = self.finish_record(line)?;
            if !record.cells.iter().all(|cell| cell.trim_ascii().is_empty()) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        self.line += 1;
        self.ahead
            .pop_front()
            .map_or_else(|| read_line(&mut self.input, self.line), |l| Ok(Some(l)))
    }

    /// Parses the record that starts with `line`, and reads on while a quote is open.
    fn finish_record(&mut self, mut line: Vec<u8>) -> Result<Record> {
        let (first, mut written, mut cells) = (self.line, 0, 0);
        loop {
            ensure!(
                !self.quotes || quotes_end_cells(&line, self.delimiter, self.line > first),
                "line {first} opens a quote that closes in the middle of a cell; if quotes are \
                 plain text in this file, give --no-quotes"
            );
            let (result, _, text, ends) =
                self.parser.read_record(&line, &mut self.text[written..], &mut self.ends[cells..]);
            (written, cells) = (written + text, cells + ends);
            match result {
                ReadRecordResult::Record => break,
                ReadRecordResult::InputEmpty if let Some(next) = self.next_line()? => line = next,
                ReadRecordResult::OutputEndsFull => bail!("line {first} has too many columns"),
                _ => bail!("line {first} opens a quote that is not closed"),
            }
        }
        let starts = std::iter::once(0).chain(self.ends.iter().copied());
        let cells =
            starts.zip(&self.ends[..cells]).map(|(start, &end)| self.text[start..end].to_vec());
        // Spaces line columns up, so several are one delimiter.
        let cells = cells.filter(|cell| self.delimiter != b' ' || !cell.is_empty()).collect();
        Ok(Record { line: first, cells })
    }
}

/// Whether each quoted cell of a line ends at its closing quote. The parser lets text follow one, and
/// so would take two stray quotes for a cell that holds every row between them.
fn quotes_end_cells(line: &[u8], delimiter: u8, mut open: bool) -> bool {
    let (mut rest, mut cell_start) = (line, true);
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match (byte, after) {
            (b'"', [b'"', after @ ..]) if open => rest = after,
            (b'"', _) if open => {
                let next = after.iter().find(|&&b| b == delimiter || !b.is_ascii_whitespace());
                if next.is_some_and(|&next| next != delimiter) {
                    return false;
                }
                open = false;
            }
            (b'"', _) => open = cell_start,
            _ => {}
        }
        cell_start = byte == delimiter;
    }
    true
}

/// The delimiter that sets two whole numbers apart in `line`, as every row of an edge list has.
fn delimiter_of_row(line: &[u8]) -> Option<u8> {
    let is_id = |cell: &&[u8]| {
        let digits = cell.iter().filter(|byte| !b" \"\r\n".contains(byte));
        is_numeric(cell) && digits.into_iter().all(u8::is_ascii_digit)
    };
    let mut candidates = DELIMITERS.to_vec();
    candidates.sort_by_key(|delimiter| line.iter().position(|byte| byte == delimiter));
    let splits = |d: &u8| line.split(|byte| byte == d).filter(is_id).count() >= 2;
    // A title may have numbers among its words too.
    let plain =
        line.trim_ascii_start().first().is_some_and(|byte| is_numeric(&[*byte]) || *byte == b'"');
    candidates.into_iter().chain(plain.then_some(b' ')).find(splits).filter(|_| !is_comment(line))
}

/// A line with its ending: LF, CRLF or CR. The last line is given one.
fn read_line(input: &mut impl BufRead, number: u64) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while !matches!(line.last(), Some(b'\r' | b'\n')) {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok((!line.is_empty()).then(|| [&line[..], b"\n"].concat()));
        }
        let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
        let used = end.map_or(buffer.len(), |end| end + 1);
        line.extend_from_slice(&buffer[..used]);
        input.consume(used);
        ensure!(
            line.len() < RECORD_BYTES,
            "line {number} is past the limit of {RECORD_BYTES} bytes"
        );
    }
    if line.ends_with(b"\r") && input.fill_buf()?.starts_with(b"\n") {
        line.push(b'\n');
        input.consume(1);
    }
    Ok(Some(line))
}
