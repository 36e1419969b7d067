//! `assocdb export`.

use std::io;

use anyhow::{Context, Result};
use assocdb::{Kind, quoted};

use super::sheet;
use super::target::Target;

/// Write every edge of a type to standard output, as CSV
///
/// The header is id1,id2,time and then the type's fields. An unset field is its default, or an
/// empty cell. Text that is empty, or that a spreadsheet would run as a formula, gets a leading apostrophe, which import
/// takes off again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  assocdb export --type follows --dir ./graph > follows.csv")]
pub struct Export {
    /// The association type
    #[arg(long = "type", value_name = "ATYPE")]
    atype: String,
    #[command(flatten)]
    target: Target,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let mut source = self.target.source()?;
        let fields = source.fields(&self.atype)?;
        let fields =
            fields.with_context(|| format!("type {} is not declared", quoted(&self.atype)))?;
        let mut csv = csv::Writer::from_writer(io::stdout().lock());
        let names = fields.iter().map(|field| field.name.as_str());
        csv.write_record(["id1", "id2", "time"].into_iter().chain(names)).map_err(into_io)?;
        source.scan(&self.atype, &mut |row| {
            let numbers = [row.id1.0, row.id2.0, row.time.0].map(|n| n.to_string().into_bytes());
            let cells = fields.iter().map(|field| {
                match (row.values.iter().find(|(name, _)| *name == field.name), field.kind) {
                    (Some((_, text)), Kind::Text | Kind::Bytes) => sheet::guard(text),
                    (Some((_, number)), _) => number.to_vec(),
                    (None, _) => Vec::new(),
                }
            });
            csv.write_record(numbers.into_iter().chain(cells)).map_err(into_io)
        })?;
        Ok(csv.flush()?)
    }
}

/// Lets `main` see that the reader has only closed the pipe.
fn into_io(error: csv::Error) -> anyhow::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            io::Error::from(cause.kind()).into()
        }
        _ => error.into(),
    }
}
