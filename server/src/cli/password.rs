//! The password, which is never an argument: those show in the process list.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

const VARIABLE: &str = "ASSOCDB_PASSWORD";

#[derive(clap::Args)]
pub struct Password {
    /// A file that holds the server's password; without it, ASSOCDB_PASSWORD is used if it is set
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Password {
    pub fn read(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            return match std::env::var(VARIABLE) {
                Err(std::env::VarError::NotPresent) => Ok(None),
                Ok(password) if !password.is_empty() => Ok(Some(password)),
                _ => anyhow::bail!("{VARIABLE} is empty or is not UTF-8; correct it, or unset it"),
            };
        };
        let read =
            std::fs::File::open(path).map(super::sheet::text).and_then(std::io::read_to_string);
        let text =
            read.with_context(|| format!("cannot read the password from {}", path.display()))?;
        let password = text.trim();
        ensure!(
            password.lines().count() == 1,
            "{} must hold the password as its one line",
            path.display()
        );
        Ok(Some(password.to_owned()))
    }
}
