//! `assocdb bench`.

use std::io::Write;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result};
use assocdb_load::{Assocdb, Dialect, Driver, Mix, Pace, Requests, Seen, Shape, Social};

use super::password::Password;

#[derive(Clone, Copy, clap::ValueEnum)]
enum MixName {
    /// What reaches TAO's cache: 99.8% reads
    Tao,
    /// What reaches the database under it: 69% reads
    Linkbench,
}

/// Measure a running server with a social network's workload
///
/// It stores a generated graph, in types whose names start with bench_, and leaves it there. At scale
/// 1 that is 100,000 objects and about 2.6 million edges. So use a server whose data you can discard.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  assocdb bench --server 127.0.0.1:7390 --rate 20000")]
pub struct Bench {
    /// The server's address
    #[arg(long, value_name = "HOST:PORT")]
    server: String,
    /// Which requests to send
    #[arg(long, default_value = "tao")]
    mix: MixName,
    /// The size of the graph
    #[arg(long, default_value = "1", value_parser = positive)]
    scale: f64,
    /// Do not store the graph: an earlier run at this scale has
    #[arg(long)]
    no_load: bool,
    /// How long to warm up, and then how long to measure
    #[arg(long, default_value = "10", value_parser = positive)]
    seconds: f64,
    /// How many connections to use
    #[arg(long, default_value = "50", value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// How many requests each connection sends at once
    #[arg(long, default_value = "32", value_parser = clap::value_parser!(u16).range(1..))]
    pipeline: u16,
    /// Send this many requests a second instead, to measure latency
    #[arg(long, conflicts_with = "pipeline", value_parser = positive)]
    rate: Option<f64>,
    #[command(flatten)]
    password: Password,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let unreachable = || format!("cannot reach a server at {}", self.server);
        let addresses: Vec<SocketAddr> =
            self.server.to_socket_addrs().with_context(unreachable)?.collect();
        let mut control = TcpStream::connect(&addresses[..]).with_context(unreachable)?;
        let (dialect, graph) =
            (Assocdb { password: self.password.read()? }, Social::new(self.scale));
        dialect.greet(&mut control)?;
        let mut driver = Driver::connect(control.peer_addr()?, &dialect, self.connections.into())?;
        if !self.no_load {
            eprintln!("Storing the graph");
            dialect.declare(&mut control)?;
            Driver::connect(control.peer_addr()?, &dialect, 4)?.run(
                &mut graph.rows(),
                Pace::Pipeline(1000),
                Duration::MAX,
            )?;
        }

        let mix = if let MixName::Tao = self.mix { Mix::Tao } else { Mix::LinkBench };
        let (mut requests, mut shape) =
            (Requests::new(mix, graph, assocdb::Time::now().0), Shape::default());
        let (time, full_speed) =
            (Duration::from_secs_f64(self.seconds), Pace::Pipeline(self.pipeline.into()));
        eprintln!("Warming up");
        driver
            .observe(&mut requests.by_ref().take(50_000), &mut |op, seen: Option<Seen>| {
                shape.note(op, seen.as_ref());
                Ok(())
            })
            .context(
                "the warm-up failed; with --no-load, the graph must already be there at this scale",
            )?;
        driver.run(&mut requests, full_speed, time)?;
        eprintln!("Measuring");
        let mut counters =
            || ["cache_hits", "cache_misses"].map(|name| dialect.stat(&mut control, name));
        let [hits, misses] = counters();
        let run = driver.run(&mut requests, self.rate.map_or(full_speed, Pace::Rate), time)?;
        let [all_hits, all_misses] = counters();
        let (hits, misses) = (all_hits? - hits?, all_misses? - misses?);

        let (mut out, [p50, p99, p999]) = (std::io::stdout().lock(), run.percentiles());
        writeln!(out, "{:.0} requests a second", run.rate())?;
        writeln!(out, "latency: p50 {p50} µs, p99 {p99} µs, p99.9 {p999} µs")?;
        writeln!(out, "hit rate: {:.1}%", 100.0 * hits / (hits + misses).max(1.0))?;
        if mix == Mix::Tao {
            writeln!(out, "\n{:36} measured   paper", "")?;
            for (name, measured, paper) in shape.figures() {
                writeln!(out, "{name:36} {measured:8.1} {paper:7.1}")?;
            }
        }
        Ok(())
    }
}

fn positive(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number| (1e-3..=1e9).contains(number));
    number.context("expected a number from 0.001 to 1000000000")
}
