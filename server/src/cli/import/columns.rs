//! What each column of a file holds: as `--columns` says, or as its header or its shape makes clear.

use anyhow::{Result, bail, ensure};
use assocdb::{Kind, quoted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Id1,
    Id2,
    Time,
    Field(String, Option<Kind>),
    Skip,
}

impl Column {
    fn parse(word: &str) -> Result<Self> {
        let word = word.trim();
        Ok(match (word.to_ascii_lowercase().as_str(), word.split_once(':')) {
            ("id1", _) => Self::Id1,
            ("id2", _) => Self::Id2,
            ("time", _) => Self::Time,
            ("_", _) => Self::Skip,
            (_, Some((name, kind))) => Self::Field(name.into(), Some(kind.parse()?)),
            (_, None) => Self::Field(word.into(), None),
        })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Id1 => "id1",
            Self::Id2 => "id2",
            Self::Time => "time",
            Self::Field(name, _) => name,
            Self::Skip => "_",
        }
    }
}

/// The columns that `--columns` names.
pub fn given(list: &str) -> Result<Vec<Column>> {
    let columns = list.split(',').map(Column::parse).collect::<Result<Vec<_>>>()?;
    if let Some(name) = ["id1", "id2", "time"].into_iter().find(|&name| {
        let named = || columns.iter().filter(|column| column.name() == name);
        named().count() > 0 && named().all(|column| matches!(column, Column::Field(..)))
    }) {
        bail!("in --columns, {name} takes no kind");
    }
    let count = |wanted| columns.iter().filter(|column| **column == wanted).count();
    ensure!(
        count(Column::Id1) == 1 && count(Column::Id2) == 1 && count(Column::Time) <= 1,
        "--columns must name id1 and id2 once each, and time at most once"
    );
    Ok(columns)
}

/// The columns of a file that has no header.
pub fn by_position(count: usize) -> Result<Vec<Column>> {
    match count {
        2 => given("id1,id2"),
        3 => given("id1,id2,time"),
        _ => bail!(
            "there are {count} columns and no header; name each with --columns, as in id1,id2{},time",
            ",_".repeat(count.saturating_sub(3))
        ),
    }
}

/// The columns that a header names.
pub fn from_header(header: &[Vec<u8>]) -> Result<Vec<Column>> {
    let names: Vec<_> =
        header.iter().map(|name| String::from_utf8_lossy(name.trim_ascii())).collect();
    let lower: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    let find =
        |words: &[&str]| words.iter().find_map(|word| lower.iter().position(|name| name == word));
    let timely: Vec<_> = (0..names.len()).filter(|&at| is_timely(&names[at])).collect();
    let time = find(&["time"]).or(if let [only] = timely[..] { Some(only) } else { None });
    let others: Vec<_> = (0..names.len()).filter(|&at| Some(at) != time).collect();
    let ends = (find(&["id1", "source", "src", "from"]), find(&["id2", "target", "dst", "to"]));
    let (id1, id2) = match (ends, &others[..]) {
        ((Some(id1), Some(id2)), _) if time.is_some() || names.len() == 2 => (id1, id2),
        ((None, None), &[id1, id2]) if id2 == id1 + 1 => (id1, id2),
        _ => bail!(
            "the header {} does not show which columns are id1, id2 and time; name each column with \
             --columns, using _ for one to skip",
            quoted(names.join(","))
        ),
    };
    let column = |(at, name): (usize, &str)| match Column::parse(name)? {
        _ if at == id1 => Ok(Column::Id1),
        _ if at == id2 => Ok(Column::Id2),
        _ if Some(at) == time => Ok(Column::Time),
        field @ Column::Field(..) => Ok(field),
        // A type may have a field that is itself called `time`.
        _ => Ok(Column::Field(name.into(), None)),
    };
    names.iter().map(AsRef::as_ref).enumerate().map(column).collect()
}

/// Whether a name's last word says that it is a time, as in `created_at` or `creationDate`.
fn is_timely(name: &str) -> bool {
    let mut words = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        words.extend((c.is_uppercase() && before.is_lowercase()).then_some('_'));
        words.extend(c.to_lowercase());
    }
    let last = words.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or("");
    ["time", "timestamp", "datetime", "date", "ts", "at", "created", "since"].contains(&last)
}
