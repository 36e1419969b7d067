//! A column of times. What its numbers mean is known only once all of it has been seen: one fraction
//! makes every number in the column a count of seconds.

use anyhow::{Context, Result, bail, ensure};
use assocdb::{Time, quoted};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// As seconds this is the year 5138; a larger number with a fraction is in some other unit.
const MAX_SECONDS: u64 = 100_000_000_000;
/// How a spreadsheet numbers the days from 1995 to 2050.
const SPREADSHEET_DAYS: std::ops::Range<u64> = 34_700..55_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// Seconds
    S,
    /// Milliseconds
    Ms,
    /// Microseconds
    Us,
    /// Nanoseconds
    Ns,
}

/// A time as the file gives it: a whole number, and thousandths.
pub type Reading = (u64, u16);

#[derive(Default)]
pub struct Times {
    unit: Option<Unit>,
    dates: bool,
    fractions: bool,
    /// The greatest number, if there was any.
    greatest: Option<u64>,
}

impl Times {
    pub fn new(unit: Option<Unit>) -> Self {
        Self { unit, ..Self::default() }
    }

    pub fn read(&mut self, cell: &[u8]) -> Result<Reading> {
        let text = String::from_utf8_lossy(cell);
        let (whole, fraction) = text.split_once('.').map_or((&*text, None), |(w, f)| (w, Some(f)));
        let digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let reading = if digits(whole) && fraction.is_none_or(digits) {
            let whole = whole
                .parse()
                .ok()
                .with_context(|| format!("time {} is past 64 bits", quoted(cell)))?;
            self.greatest = self.greatest.max(Some(whole));
            self.fractions |= fraction.is_some();
            (whole, format!("{:0<3.3}", fraction.unwrap_or("")).parse()?)
        } else {
            self.dates = true;
            (date(&text)?, 0)
        };
        ensure!(
            !(self.dates && self.greatest.is_some()),
            "the time column mixes dates and numbers"
        );
        let greatest = self.greatest.unwrap_or(0);
        ensure!(
            self.unit() != Some(Unit::S) || greatest < MAX_SECONDS,
            "time {greatest} is too large to be seconds; give the column's unit with --time-unit"
        );
        Ok(reading)
    }

    /// Fails if the column, now that all of it has been read, could mean two things.
    pub fn finish(&self) -> Result<()> {
        let serial = self.greatest.is_some_and(|greatest| SPREADSHEET_DAYS.contains(&greatest));
        ensure!(
            !(serial && self.fractions && self.unit.is_none()),
            "the times may be a spreadsheet's day numbers; save them as dates, or give --time-unit s"
        );
        Ok(())
    }

    fn unit(&self) -> Option<Unit> {
        if self.dates { None } else { self.unit.or(self.fractions.then_some(Unit::S)) }
    }

    /// The time to store, once the whole column has been read.
    pub fn convert(&self, (whole, thousandths): Reading) -> Time {
        Time(match self.unit() {
            None | Some(Unit::Ms) => whole,
            Some(Unit::S) => whole * 1000 + u64::from(thousandths),
            Some(Unit::Us) => whole / 1000,
            Some(Unit::Ns) => whole / 1_000_000,
        })
    }

    pub fn describe(&self) -> &'static str {
        match self.unit() {
            None if self.dates => "dates, stored as Unix milliseconds (UTC where no zone is given)",
            None if self.greatest.is_none() => "none in the file, stored as 0",
            None => "whole numbers, stored as given",
            Some(Unit::S) if self.fractions => "fractional seconds, stored as milliseconds",
            Some(Unit::S) => "seconds, stored as milliseconds",
            Some(Unit::Ms) => "milliseconds, stored as given",
            Some(Unit::Us) => "microseconds, stored as milliseconds",
            Some(Unit::Ns) => "nanoseconds, stored as milliseconds",
        }
    }
}

/// An ISO 8601 or PostgreSQL date, in Unix milliseconds.
fn date(text: &str) -> Result<u64> {
    let iso =
        text.trim_end_matches(" UTC").replacen('/', "-", 2).replace(" +", "+").replace(" -", "-");
    let zoneless = || iso.parse::<DateTime>().ok().filter(|_| !iso.contains('['));
    let instant = iso.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(zoneless()?).ok());
    match instant.map(|instant: Timestamp| u64::try_from(instant.as_millisecond())) {
        Some(Ok(milliseconds)) => Ok(milliseconds),
        Some(Err(_)) => bail!("time {} is before 1970", quoted(text)),
        None if text.matches(['/', '.']).count() >= 2 => {
            bail!(
                "time {} does not show which part is the day; write dates as 2024-03-04",
                quoted(text)
            )
        }
        None => bail!(
            "time {} is neither an unsigned number nor a date such as 2024-03-04T12:30:00Z",
            quoted(text)
        ),
    }
}
