//! `assocdb import`.
//!
//! The whole file is checked into a temporary spool before the first write, so a bad row changes
//! nothing, memory stays constant, and a pipe can be read.

mod columns;
mod edges;
mod records;
mod times;

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use assocdb::{Added, Declaration, FieldDef, Id, Schema, quoted};
use edges::{Checked, EdgeList};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use records::Records;
use times::{Times, Unit};

use super::sheet;
use super::target::{Row, Sink, Target};

/// A batch of writes ends at this many rows, or bytes of fields.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// Add the edges of a delimited text file
///
/// Columns may be set apart by commas, tabs, semicolons, pipes or spaces. A header, blank lines, and
/// comments that start with # or % are skipped. Times are whole numbers, fractional seconds or ISO
/// 8601 dates. Of rows with the same two ids the newest time wins, then the later row, and a stored
/// edge counts as an earlier row; so an import can be run again. A bad row stops it before anything
/// is written.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  assocdb import follows.csv --type follows --inverse followed_by --dir ./graph
  assocdb import ratings.tsv --type rated --columns id1,id2,stars:int,time --server 127.0.0.1:7380")]
pub struct Import {
    /// The file to read
    file: PathBuf,
    /// The association type, which is declared if need be
    #[arg(long = "type", value_name = "ATYPE")]
    atype: String,
    /// Its inverse; the same name makes the type symmetric
    #[arg(long, value_name = "ATYPE")]
    inverse: Option<String>,
    /// Each column in order: id1, id2, time, a field as name or name:kind, or _ to skip it
    /// [default: from the header, or else id1,id2,time]
    #[arg(long, value_name = "LIST")]
    columns: Option<String>,
    /// The character between columns [default: the one between the ids of the first row]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Take quotes as plain text, as in many tab-separated files
    #[arg(long)]
    no_quotes: bool,
    /// The unit of numeric times, which are then stored as milliseconds [default: store as given]
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<Unit>,
    #[command(flatten)]
    target: Target,
}

/// A file that has been checked.
struct Spool {
    file: File,
    rows: u64,
    declaration: Declaration,
    times: Times,
    /// How the file was read, for the summary.
    notes: String,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let declared =
            if self.target.is_new() { None } else { self.target.source()?.fields(&self.atype)? };
        let spool = self.check(&declared.unwrap_or_default());
        let spool =
            spool.with_context(|| format!("nothing was imported from {}", self.file.display()))?;

        let mut sink = self.target.sink()?;
        sink.declare(&spool.declaration)?;
        let outcomes = self.load(&spool, &mut sink);
        let outcomes = outcomes.context("the import stopped part-way, and can be run again")?;
        sink.close()?;
        let count = |added: Added| HumanCount(outcomes[added as usize]);
        Ok(writeln!(
            std::io::stdout(),
            "Read {} rows into {}: {} edges added, {} replaced, {} left because a newer one is there.\n\
             {}Times: {}.",
            HumanCount(spool.rows),
            self.atype,
            count(Added::Created),
            count(Added::Replaced),
            count(Added::LeftAlone),
            spool.notes,
            spool.times.describe()
        )?)
    }

    fn check(&self, declared: &[FieldDef]) -> Result<Spool> {
        let given = self.columns.as_deref().map(columns::given).transpose()?;
        let input = File::open(&self.file)?;
        let bar = progress("checking", "{bytes}/{total_bytes}", input.metadata()?.len())?;
        let text = BufReader::new(sheet::text(bar.wrap_read(input)));
        let mut list = EdgeList::new(Records::new(text, self.delimiter, !self.no_quotes)?, given)?;

        let bare = Declaration { inverse: self.inverse.clone(), ..Declaration::new(&self.atype) };
        let declaration = list.fields(declared).fold(bare, |d, (name, kind)| d.field(name, kind));
        let (def, _) = declaration
            .assoc(&Schema::default())
            .context("check --type and --inverse, and name fields with --columns")?;
        let (mut times, mut rows) = (Times::new(self.time_unit), 0);
        let mut spool =
            BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        while let Some(row) = list.next(&def, &mut times)? {
            let spooled =
                bincode::encode_into_std_write(row, &mut spool, bincode::config::standard());
            spooled.context("cannot write a temporary file; set TMPDIR to a disk with room")?;
            rows += 1;
        }
        times.finish()?;
        let mut file = spool.into_inner()?;
        file.rewind()?;

        let describe = |column: &columns::Column| match (column, def.field(column.name())) {
            (columns::Column::Field(name, _), Ok((_, kind))) => format!("{name}:{kind}"),
            _ => column.name().to_owned(),
        };
        let names: Vec<_> = list.columns.iter().map(describe).collect();
        let mut notes = format!("Columns: {}.\n", names.join(","));
        for record in &list.skipped {
            let text = quoted(record.cells.join(&b' ').trim_ascii());
            notes += &format!("Line {} is a title or header: {text}.\n", record.line);
        }
        if list.records.comments > 0 {
            notes += &format!("Comment lines skipped: {}.\n", list.records.comments);
        }
        Ok(Spool { file, rows, declaration, times, notes })
    }

    /// Returns how many rows met each outcome.
    fn load(&self, spool: &Spool, sink: &mut Sink) -> Result<[u64; 3]> {
        let bar = progress("importing", "{human_pos}/{human_len} rows", spool.rows)?;
        let (mut input, mut outcomes) = (BufReader::new(&spool.file), [0; 3]);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for done in 1..=spool.rows {
            let (id1, id2, time, fields): Checked =
                bincode::decode_from_std_read(&mut input, bincode::config::standard())?;
            bytes += fields.iter().map(|(_, text)| text.len()).sum::<usize>();
            let (time, values) = (spool.times.convert(time), edges::values(&fields));
            batch.push(Row { id1: Id(id1), id2: Id(id2), time, values });
            if batch.len() == BATCH_ROWS || bytes >= BATCH_BYTES || done == spool.rows {
                for added in sink.add(&self.atype, std::mem::take(&mut batch))? {
                    outcomes[added as usize] += 1;
                }
                bytes = 0;
                bar.set_position(done);
            }
        }
        Ok(outcomes)
    }
}

/// A bar on standard error, shown only if that is a terminal.
fn progress(stage: &str, figures: &str, total: u64) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template(&format!("{stage:9} {{wide_bar}} {figures}, {{eta}} left"))?;
    Ok(ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear))
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => bail!("expected one character, or tab"),
    }
}
