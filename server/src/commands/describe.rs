//! The commands that describe the server: its types, its commands, its settings and its counters.

use std::fmt::Write as _;

use assocdb::{FieldsRef, Graph, Result, Role};

use super::args::is;
use super::{Args, COMMANDS, Client, Command, Run, find};
use crate::resp::Replies;

pub(super) fn types(args: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    args.finish()?;
    let schema = client.server.cache().schema();
    out.array(schema.types().len());
    for def in schema.types() {
        out.map(if def.role == Role::Object { 3 } else { 5 });
        out.key("name").bulk(&def.name);
        out.key("kind").bulk(if def.role == Role::Object { "object" } else { "assoc" });
        if let Role::Assoc { inverse, limit } = def.role {
            let inverse = inverse.and_then(|inverse| schema.assoc(inverse).ok());
            out.key("inverse").bulk_or_nil(inverse.map(|inverse| &inverse.name));
            out.key("limit").integer(limit.into());
        }
        out.key("fields").array(def.fields.len());
        let mut defaults = def.read(FieldsRef::default()).peekable();
        for field in &def.fields {
            let default = defaults.next_if(|(name, _)| *name == field.name);
            out.map(3);
            out.key("name").bulk(&field.name);
            out.key("kind").bulk(field.kind.name());
            out.key("default")
                .bulk_or_nil(default.map(|(_, value)| value.with_text(<[u8]>::to_vec)));
        }
    }
    Ok(())
}

pub(super) fn command(args: &mut Args, _: &mut Client, out: &mut Replies) -> Result<()> {
    let named = |args: &mut Args| match args.remaining() {
        names if names.is_empty() => COMMANDS.iter().map(Some).collect::<Vec<_>>(),
        names => names.into_iter().map(find).collect(),
    };
    if args.keyword("COUNT") {
        args.finish()?;
        out.integer(COMMANDS.len() as u64);
    } else if args.keyword("DOCS") {
        let commands: Vec<_> = named(args).into_iter().flatten().collect();
        out.map(commands.len());
        commands.into_iter().for_each(|command| command.docs(out));
    } else if args.is_empty() || args.keyword("INFO") {
        let commands = named(args);
        out.array(commands.len());
        for command in commands {
            match command {
                Some(command) => command.info(out),
                None => out.nil(),
            }
        }
    } else {
        return Err(args.unknown());
    }
    Ok(())
}

/// The parts of a syntax: words, and groups in brackets.
fn parts(syntax: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let between_parts = move |c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ' ' && depth == 0
    };
    syntax.split(between_parts).filter(|part| !part.is_empty())
}

/// Describes one part of a syntax, in the form from which `redis-cli` makes its hints.
fn argument(part: &str, out: &mut Replies) {
    let single = part.trim_end_matches("...");
    let optional = single.strip_prefix('[').and_then(|part| part.strip_suffix(']'));
    let inner = optional.unwrap_or(single);
    let is_keyword = |word: &str| word.bytes().all(|byte| byte.is_ascii_uppercase());
    let (token, rest) = match inner.split_once(' ').unwrap_or((inner, "")) {
        (first, rest) if is_keyword(first) => (Some(first), rest),
        _ => (None, inner),
    };
    let name = rest.trim_end_matches("...");
    let (kind, children): (_, Vec<_>) = match name {
        "" => ("pure-token", Vec::new()),
        _ if name.contains(' ') => ("block", parts(name).collect()),
        _ if name.contains('|') => ("oneof", name.split('|').collect()),
        _ => ("string", Vec::new()),
    };
    let flags = [
        ("optional", optional.is_some()),
        ("multiple", single != part || name != rest),
        ("multiple_token", single != part && token.is_some()),
    ];
    out.map(3 + usize::from(token.is_some()) + usize::from(!children.is_empty()));
    out.key("name").bulk(if name.is_empty() { inner } else { name });
    out.key("type").bulk(kind);
    token.into_iter().for_each(|token| out.key("token").bulk(token));
    out.key("flags").array(flags.iter().filter(|flag| flag.1).count());
    flags.iter().filter(|flag| flag.1).for_each(|flag| out.status(flag.0));
    if !children.is_empty() {
        out.key("arguments").array(children.len());
        children.into_iter().for_each(|child| argument(child, out));
    }
}

impl Command {
    /// As in Redis: the number of words with the name, negated if that is only the least.
    fn arity(&self) -> i64 {
        let required = 1 + parts(self.syntax).filter(|part| !part.starts_with('[')).count() as i64;
        if self.syntax.contains(['[', '.']) { -required } else { required }
    }

    fn info(&self, out: &mut Replies) {
        let (flag, category) = match self.run {
            Run::Read(_) => ("readonly", "@read"),
            Run::Write(_) => ("write", "@write"),
            Run::Local(_) => ("fast", "@connection"),
            Run::Open(_) => ("no_auth", "@connection"),
        };
        out.array(10);
        out.bulk(self.name.to_lowercase());
        out.signed(self.arity());
        out.array(1);
        out.status(flag);
        // No argument is a Redis key: first, last, step.
        (0..3).for_each(|_| out.integer(0));
        out.array(1);
        out.status(category);
        // Tips, key specifications, subcommands.
        (0..3).for_each(|_| out.array(0));
    }

    fn docs(&self, out: &mut Replies) {
        let is_graph = self.name.contains('.');
        out.key(&self.name.to_lowercase()).map(4);
        out.key("summary").bulk(self.summary);
        out.key("since").bulk("0.1.0");
        out.key("group").bulk(if is_graph { "graph" } else { "connection" });
        out.key("arguments").array(parts(self.syntax).count());
        parts(self.syntax).for_each(|part| argument(part, out));
    }
}

pub(super) fn config(args: &mut Args, _: &mut Client, out: &mut Replies) -> Result<()> {
    // What these mean in Redis is true here: no snapshots, and a log that is synced on every write.
    const SETTINGS: [(&str, &str); 4] =
        [("appendfsync", "always"), ("appendonly", "yes"), ("databases", "1"), ("save", "")];
    if !args.keyword("GET") || args.is_empty() {
        return Err(args.unknown());
    }
    let patterns = args.remaining();
    let matches = |name: &str, pattern: &[u8]| match pattern.strip_suffix(b"*") {
        Some(start) => name.get(..start.len()).is_some_and(|name| is(start, name)),
        None => is(pattern, name),
    };
    let wanted = SETTINGS.iter().filter(|(name, _)| patterns.iter().any(|p| matches(name, p)));
    out.map(wanted.clone().count());
    wanted.for_each(|(name, value)| out.key(name).bulk(value));
    Ok(())
}

pub(super) fn info(args: &mut Args, client: &mut Client, out: &mut Replies) -> Result<()> {
    let (wanted, server) = (args.remaining(), &client.server);
    let (stats, mut text) = (server.cache().stats(), String::new());
    let mut section = |title: &str, lines: &[(&str, &dyn std::fmt::Display)]| {
        let names = [title, "all", "default", "everything"];
        if wanted.is_empty() || wanted.iter().any(|word| names.iter().any(|name| is(word, name))) {
            let gap = if text.is_empty() { "" } else { "\r\n" };
            let _ = write!(text, "{gap}# {title}\r\n");
            lines.iter().for_each(|(name, value)| _ = write!(text, "{name}:{value}\r\n"));
        }
    };
    section(
        "Server",
        &[
            ("assocdb_version", &env!("CARGO_PKG_VERSION")),
            ("process_id", &std::process::id()),
            ("uptime_in_seconds", &server.uptime().as_secs()),
        ],
    );
    section(
        "Clients",
        &[
            ("connected_clients", &server.connections()),
            ("buffered_bytes", &server.buffered_bytes()),
        ],
    );
    section("Persistence", &[("loading", &0)]);
    section("Replication", &[("role", &"master")]);
    section(
        "Memory",
        &[
            ("cache_reserved_bytes", &stats.reserved_bytes),
            ("cache_slab_bytes", &stats.slab_bytes),
            ("cache_items", &stats.items),
            ("cache_counts", &stats.counts),
        ],
    );
    section(
        "Stats",
        &[
            ("cache_hits", &stats.hits),
            ("cache_misses", &stats.misses),
            ("cache_evictions", &stats.evictions),
            ("store_reads", &stats.source_reads),
        ],
    );
    out.bulk(text);
    Ok(())
}
