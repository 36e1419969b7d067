//! assocdb beside its peers, in one run. `scripts/bench` installs the peers and calls this.

mod chart;
mod cliffs;
mod compare;
mod embedded;
mod machine;
mod mixes;
mod report;
mod scaling;
mod systems;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use report::Report;
use systems::{Name, Programs};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Memory and disk an edge, cached reads, and reads that miss
    Reads,
    /// Durable adds
    Writes,
    /// TAO's and LinkBench's mixes, latency, and hit rate against cache size
    Mixes,
    /// Deleted edges, deep positions, hot lists, threads and scans
    Cliffs,
    /// 5 against 50 million edges
    Scaling,
}

/// Measures assocdb beside its peers, and prints the tables as Markdown
#[derive(Parser)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The systems to run [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Name>,
    /// Where to draw the charts
    #[arg(long, default_value = "target/charts")]
    charts: PathBuf,
    #[command(flatten)]
    programs: Programs,
}

fn main() -> Result<()> {
    let Options { parts, only, charts, programs } = Options::parse();
    let wanted = |part| parts.is_empty() || parts.contains(&part);
    let names = if only.is_empty() { Name::value_variants() } else { &only };
    let start =
        || names.iter().map(|&name| systems::start(name, &programs)).collect::<Result<Vec<_>>>();
    let mut report = Report::new(names, charts);
    println!("{}", machine::describe()?);

    machine::pin_self("1")?;
    if wanted(Part::Reads) {
        compare::reads(&mut start()?, &mut report)?;
    }
    if wanted(Part::Writes) {
        compare::writes(&mut start()?, &mut report)?;
    }
    if wanted(Part::Mixes) {
        mixes::run(&mut start()?, &mut report)?;
    }
    machine::pin_self("0,1")?;
    if wanted(Part::Cliffs) {
        cliffs::run(&mut report)?;
    }
    if wanted(Part::Scaling) {
        scaling::run(&mut report)?;
    }
    report.finish()
}
