//! An edge list's rows, each checked against the type that will hold it.

use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail, ensure};
use assocdb::{FieldDef, FieldsRef, Kind, TypeDef, Values, quoted};

use super::columns::{self, Column};
use super::records::{Record, Records, is_numeric};
use super::times::{Reading, Times};
use crate::cli::sheet;

const NO_ROWS: &str = "no row of it has two ids, which are whole numbers; is the delimiter right?";

/// A checked row: id1, id2, time, and the fields that are set.
pub type Checked = (u64, u64, Reading, Vec<(String, Vec<u8>)>);

pub struct EdgeList<R> {
    pub records: Records<R>,
    pub columns: Vec<Column>,
    /// The lines before the data that are neither blank nor comments.
    pub skipped: Vec<Record>,
    first: Option<Record>,
    /// Whether a space follows every delimiter, and so is not part of a text.
    padded: bool,
}

impl<R: BufRead> EdgeList<R> {
    /// Reads up to the first row of data, which is the first with a number in it.
    pub fn new(mut records: Records<R>, given: Option<Vec<Column>>) -> Result<Self> {
        let filled =
            |record: &Record| record.cells.iter().filter(|c| !c.trim_ascii().is_empty()).count();
        let (mut skipped, mut first) = (Vec::<Record>::new(), None);
        while let Some(record) =
            records.next(|line, delimiter| is_remark(given.as_deref(), line, delimiter))?
        {
            let numbers = record.cells.iter().filter(|cell| is_numeric(cell)).count();
            if numbers > 0 && (numbers > 1 || filled(&record) > 1 || !skipped.is_empty()) {
                first = Some(record);
                break;
            }
            // Titles, then at most one header: anything else would be a row dropped in silence.
            if skipped.len() > 4
                || skipped.last().is_some_and(|earlier| {
                    earlier.cells.len() == record.cells.len()
                        && filled(earlier).min(filled(&record)) > 1
                })
            {
                let cell = record.cells.iter().find(|cell| !cell.is_empty());
                bail!(
                    "line {}: expected ids, which are whole numbers, not {}",
                    record.line,
                    quoted(cell.unwrap_or(&vec![]))
                );
            }
            skipped.push(record);
        }
        let header = skipped.last().filter(|record| filled(record) > 1);
        // A file of nothing but a header is an empty list, if the header can be told from a bad row.
        let is_header =
            |record: &Record| record.cells.iter().any(|c| c.eq_ignore_ascii_case(b"id1"));
        ensure!(first.is_some() || header.is_some_and(is_header), NO_ROWS);
        let sample = header.or(first.as_ref()).map_or(&[][..], |record| &record.cells[1..]);
        let padded = sample.iter().all(|cell| cell.starts_with(b" "));
        let (line, columns) = match (given, header, &first) {
            (Some(columns), ..) => (0, Ok(columns)),
            (None, Some(header), _) => {
                (header.line, columns::from_header(trimmed(&header.cells, 0)))
            }
            (None, None, Some(row)) => {
                (row.line, columns::by_position(trimmed(&row.cells, 0).len()))
            }
            (None, None, None) => bail!(NO_ROWS),
        };
        Ok(Self {
            records,
            columns: columns.with_context(|| format!("line {line}"))?,
            skipped,
            first,
            padded,
        })
    }

    /// The fields that the columns hold. One without a kind keeps its `declared` kind, or is text.
    pub fn fields(&self, declared: &[FieldDef]) -> impl Iterator<Item = (&str, Kind)> {
        self.columns.iter().filter_map(move |column| {
            let Column::Field(name, kind) = column else { return None };
            let declared =
                declared.iter().find(|field| field.name == *name).map(|field| field.kind);
            Some((name.as_str(), kind.or(declared).unwrap_or(Kind::Text)))
        })
    }

    pub fn next(&mut self, def: &TypeDef, times: &mut Times) -> Result<Option<Checked>> {
        let remark = |line: &[u8], delimiter| is_remark(Some(&self.columns), line, delimiter);
        let record =
            self.first.take().map_or_else(|| self.records.next(remark), |r| Ok(Some(r)))?;
        let check = |row: Record| {
            self.check(&row, def, times).with_context(|| format!("line {}", row.line))
        };
        record.map(check).transpose()
    }

    fn check(&self, record: &Record, def: &TypeDef, times: &mut Times) -> Result<Checked> {
        let (cells, expected) = (trimmed(&record.cells, self.columns.len()), self.columns.len());
        let names = || self.columns.iter().map(Column::name).collect::<Vec<_>>().join(",");
        ensure!(
            cells.len() == expected,
            "expected {expected} columns ({}), found {}",
            names(),
            cells.len()
        );
        let (mut id1, mut id2, mut time, mut fields) = Checked::default();
        for (column, cell) in self.columns.iter().zip(cells) {
            let cell = cell.strip_prefix(b" ").filter(|_| self.padded).unwrap_or(cell);
            match column {
                Column::Id1 => id1 = id("id1", cell)?,
                Column::Id2 => id2 = id("id2", cell)?,
                Column::Time => time = times.read(bare(cell))?,
                Column::Field(name, _) => match def.field(name)?.1 {
                    Kind::Text | Kind::Bytes if !cell.is_empty() => {
                        fields.push((name.clone(), sheet::unguard(cell).to_vec()));
                    }
                    _ if !bare(cell).is_empty() => fields.push((name.clone(), bare(cell).to_vec())),
                    _ => {}
                },
                Column::Skip => {}
            }
        }
        def.encode(FieldsRef::default(), &[], &values(&fields))?;
        Ok((id1, id2, time, fields))
    }
}

pub fn values(fields: &[(String, Vec<u8>)]) -> Values {
    fields.iter().map(|(name, text)| (name.as_str(), text.as_slice())).collect()
}

/// Whether a line that starts like a comment is one. A row that starts with text, such as a hashtag,
/// is told from a comment by having all its columns.
fn is_remark(columns: Option<&[Column]>, line: &[u8], delimiter: u8) -> bool {
    match columns {
        Some(columns @ [Column::Field(..) | Column::Skip, ..]) => {
            let cells = || line.split(|&byte| byte == delimiter);
            cells().count() < columns.len() || !cells().any(is_numeric)
        }
        _ => true,
    }
}

/// Without the empty cells that a spreadsheet adds beyond the first `keep`.
fn trimmed(cells: &[Vec<u8>], keep: usize) -> &[Vec<u8>] {
    let used =
        cells.iter().rposition(|cell| !cell.trim_ascii().is_empty()).map_or(0, |last| last + 1);
    &cells[..used.max(keep).min(cells.len())]
}

/// A number or date without the padding around it, or the quotes that padding hides from a parser.
fn bare(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ ..] => inner,
        plain => plain,
    }
}

fn id(name: &str, cell: &[u8]) -> Result<u64> {
    let text = String::from_utf8_lossy(bare(cell));
    text.parse().map_err(|_| {
        let rounded = text.contains(['e', 'E']) && text.parse::<f64>().is_ok();
        let hint =
            if rounded { "; a spreadsheet has rounded it, so save the column as text" } else { "" };
        anyhow!("{name} {} is not an unsigned 64-bit integer{hint}", quoted(&*text))
    })
}
