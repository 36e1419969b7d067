//! The `assocdb` command.

mod cli;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Parser;

/// A store for likes, follows, comments and feeds, which any Redis client can talk to
#[derive(Parser)]
#[command(name = "assocdb", version)]
enum Command {
    Serve(cli::serve::Serve),
    Query(cli::query::Query),
    Import(cli::import::Import),
    Export(cli::export::Export),
    Verify(cli::verify::Verify),
    Repair(cli::repair::Repair),
    Bench(cli::bench::Bench),
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // Reporting a failed write to a full disk or a closed pipe would panic.
        .log_internal_errors(false)
        .init();
    let done = match Command::parse() {
        Command::Serve(command) => command.run(),
        Command::Query(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Repair(command) => command.run(),
        Command::Bench(command) => command.run(),
    };
    let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref().is_some_and(reader_left) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("assocdb: {error:#}");
            ExitCode::FAILURE
        }
    }
}
