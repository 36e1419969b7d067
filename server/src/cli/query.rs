//! `assocdb query`.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use comfy_table::{Table, presets};
use redis::Value;

use super::password::Password;
use super::remote::Remote;

/// Send one command to a server, and show its reply as a table
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  assocdb query ASSOC.RANGE 1 follows 0 10\n  assocdb query TYPE.LIST"
)]
pub struct Query {
    /// The server's address
    #[arg(long, value_name = "HOST:PORT", default_value = super::DEFAULT_ADDRESS)]
    server: String,
    #[command(flatten)]
    password: Password,
    /// The command and its arguments, after any options
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Query {
    pub fn run(self) -> Result<()> {
        let mut command = redis::Cmd::new();
        self.command.iter().for_each(|word| _ = command.arg(word.as_encoded_bytes()));
        let reply = Remote::connect(&self.server, &self.password)?.call(&command)?;
        let text = match (self.command[0].to_ascii_uppercase().to_str(), reply) {
            (Some("INFO"), Value::BulkString(lines)) => {
                String::from_utf8_lossy(&lines).replace('\r', "")
            }
            (Some("OBJ.GET"), object @ Value::Array(_)) => table(&["otype", "version"], &[object]),
            (Some("ASSOC.SCAN"), Value::Array(ref page))
                if let [cursor, Value::Array(rows)] = &page[..] =>
            {
                format!("{}\ncursor: {}", table(&["id1", "id2", "time"], rows), cell(cursor))
            }
            (Some(name), Value::Array(rows)) if name.starts_with("ASSOC.") => {
                table(&["id2", "time"], &rows)
            }
            (_, Value::Array(rows)) => table(&[], &rows),
            (_, map @ Value::Map(_)) => table(&[], &[map]),
            (_, other) => cell(&other),
        };
        Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
    }
}

/// Rows of plain cells, which `titles` name, and of maps, whose keys become more columns.
fn table(titles: &[&str], rows: &[Value]) -> String {
    let (mut keys, mut lines) = (Vec::new(), Vec::new());
    for row in rows {
        let cells = row.as_sequence().unwrap_or(std::slice::from_ref(row));
        let mut line: Vec<_> =
            cells.iter().filter(|c| !matches!(c, Value::Map(_))).map(cell).collect();
        for (key, value) in cells.iter().filter_map(Value::as_map_iter).flatten() {
            if !keys.contains(&key) {
                keys.push(key);
            }
            let column = titles.len() + keys.iter().take_while(|&&known| known != key).count();
            line.resize(line.len().max(column + 1), String::new());
            line[column] = cell(value);
        }
        lines.push(line);
    }
    if lines.is_empty() {
        return "(empty)".into();
    }
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED).add_rows(lines);
    if titles.len() + keys.len() > 0 {
        table
            .set_header(titles.iter().map(|&title| title.into()).chain(keys.into_iter().map(cell)));
    }
    table.to_string()
}

fn cell(value: &Value) -> String {
    match value {
        Value::Nil => "(nil)".into(),
        Value::Okay => "OK".into(),
        Value::Int(number) => number.to_string(),
        Value::SimpleString(text) => printable(text.as_bytes()),
        Value::BulkString(bytes) => printable(bytes),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join("\n"),
        Value::Map(pairs) => {
            let set = pairs.iter().filter(|(_, value)| *value != Value::Nil);
            set.map(|(key, value)| format!("{}={}", cell(key), cell(value)))
                .collect::<Vec<_>>()
                .join(" ")
        }
        other => format!("{other:?}"),
    }
}

/// Users' bytes must not reach a terminal as control codes.
fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
