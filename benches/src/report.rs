//! The tables, as Markdown, and the charts.

use std::path::PathBuf;

use anyhow::Result;
use assocdb_load::Shape;

use crate::chart::{self, Group};
use crate::systems::Name;

#[derive(Clone, Copy)]
pub struct Speed {
    pub per_second: f64,
    pub per_cpu_second: f64,
}

/// How many times faster assocdb should be, and than which peer.
pub enum Target {
    Peer(Name, f64),
    BestPeer(f64),
    None,
}

pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Report {
    names: Vec<Name>,
    charts: PathBuf,
    /// Each table's header and rows, in the order that they began.
    tables: Vec<(String, Vec<String>)>,
    speeds: Vec<Group>,
    hit_rates: Vec<(u64, f64)>,
}

pub fn short(number: f64) -> String {
    match number {
        1e6.. => format!("{:.2}M", number / 1e6),
        1e5.. => format!("{:.0}K", number / 1e3),
        _ => format!("{:.1}K", number / 1e3),
    }
}

fn verdict(target: String, met: bool) -> String {
    if met { target } else { format!("{target}, **missed**") }
}

impl Report {
    pub fn new(names: &[Name], charts: PathBuf) -> Self {
        Self { names: names.into(), charts, ..Self::default() }
    }

    fn row(&mut self, header: String, row: String) {
        eprintln!("  {row}");
        match self.tables.iter_mut().find(|table| table.0 == header) {
            Some((_, rows)) => rows.push(row),
            None => self.tables.push((header, vec![row])),
        }
    }

    fn columns(&self) -> String {
        self.names.iter().map(Name::to_string).collect::<Vec<_>>().join(" | ")
    }

    pub fn speed(&mut self, work: &str, depth: usize, speeds: Vec<Speed>, target: Target) {
        let rates: Vec<_> =
            self.names.iter().copied().zip(speeds.iter().map(|s| s.per_cpu_second)).collect();
        let of = |wanted| rates.iter().copied().find(|(name, _)| *name == wanted);
        let peers = rates.iter().copied().filter(|(name, _)| *name != Name::Assocdb);
        let (peer, goal) = match target {
            Target::Peer(name, ratio) => (of(name), Some(ratio)),
            Target::BestPeer(ratio) => (peers.max_by(|a, b| a.1.total_cmp(&b.1)), Some(ratio)),
            Target::None => (peers.max_by(|a, b| a.1.total_cmp(&b.1)), None),
        };
        let outcome =
            of(Name::Assocdb).zip(peer).map_or(" | ".into(), |((_, ours), (name, theirs))| {
                let goal = goal.map(|goal| verdict(format!("{goal:.1}×"), ours / theirs >= goal));
                format!("{:.2}× {name} | {}", ours / theirs, goal.unwrap_or_default())
            });
        let cells = |rate: fn(&Speed) -> f64| {
            speeds.iter().map(|s| short(rate(s))).collect::<Vec<_>>().join(" | ")
        };
        self.row(
            format!("Per server CPU second | Pipeline | {} | Ratio | Target", self.columns()),
            format!("{work} | {depth} | {} | {outcome}", cells(|speed| speed.per_cpu_second)),
        );
        self.row(
            format!("Per second | Pipeline | {}", self.columns()),
            format!("{work} | {depth} | {}", cells(|speed| speed.per_second)),
        );
        if depth > 1 {
            self.speeds.push(Group { title: work.into(), bars: rates });
        }
    }

    pub fn size(&mut self, what: &str, bytes: Vec<Option<f64>>, most: f64) {
        let ours = self.names.iter().zip(&bytes).find(|(name, _)| **name == Name::Assocdb);
        let target = verdict(
            format!("{most}"),
            ours.and_then(|ours| *ours.1).is_none_or(|ours| ours <= most),
        );
        let cells: Vec<_> =
            bytes.iter().map(|bytes| bytes.map_or(String::new(), |b| format!("{b:.1}"))).collect();
        self.row(
            format!("Bytes | {} | Target", self.columns()),
            format!("{what} | {} | {target}", cells.join(" | ")),
        );
    }

    pub fn latency(&mut self, name: Name, rate: f64, [p50, p99, p999]: [u64; 3]) {
        let header =
            format!("Microseconds, TAO's mix at {} a second | p50 | p99 | p99.9", short(rate));
        self.row(header, format!("{name} | {p50} | {p99} | {p999}"));
    }

    pub fn shape(&mut self, shape: &Shape) {
        for (name, measured, paper) in shape.figures() {
            self.row(
                "Shape of TAO's mix | Measured | Paper".into(),
                format!("{name} | {measured:.1} | {paper}"),
            );
        }
    }

    pub fn hit_rate(&mut self, mebibytes: u64, rate: f64) {
        self.row("Cache, MiB | Hit rate, %".into(), format!("{mebibytes} | {:.1}", 100.0 * rate));
        self.hit_rates.push((mebibytes, rate));
    }

    pub fn cliff(&mut self, case: &str, ratio: f64, bound: Bound) {
        let target = match bound {
            Bound::AtMost(most) => verdict(format!("≤ {most}"), ratio <= most),
            Bound::AtLeast(least) => verdict(format!("≥ {least}"), ratio >= least),
        };
        self.row("Case | Ratio | Target".into(), format!("{case} | {ratio:.2} | {target}"));
    }

    pub fn finish(self) -> Result<()> {
        for (header, rows) in &self.tables {
            println!("\n| {header} |\n|{}", "---|".repeat(header.split('|').count()));
            rows.iter().for_each(|row| println!("| {row} |"));
        }
        std::fs::create_dir_all(&self.charts)?;
        if !self.speeds.is_empty() {
            std::fs::write(self.charts.join("throughput.svg"), chart::bars(&self.speeds))?;
        }
        if !self.hit_rates.is_empty() {
            std::fs::write(self.charts.join("hit-rate.svg"), chart::hit_rates(&self.hit_rates))?;
        }
        Ok(())
    }
}
