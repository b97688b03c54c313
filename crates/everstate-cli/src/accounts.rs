//! `everstate accounts`.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, anyhow, ensure};
use everstate::{
    account::{self, Account},
    file::{self, FileErrorKind},
};
use serde_json::json;

use crate::{
    output::{date, json_line},
    report,
    source::{Source, with_advice},
    table::Table,
};

/// Lists the names that belong to a player's key, or frees one
///
/// Guests are not listed, and neither are the accounts of a game that checks logins itself.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate accounts world.db
  everstate accounts world.db --reset ada")]
pub(crate) struct Accounts {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// Frees this name for a player who has lost their key; the next key to use it gets it, and its player
    #[arg(long, value_name = "NAME", conflicts_with = "json")]
    reset: Option<String>,
    /// Prints a line of JSON for each account
    #[arg(long)]
    json: bool,
}

impl Accounts {
    pub(crate) fn run(self) -> Result<()> {
        let source = Source::open(&self.source)?;
        match &self.reset {
            Some(name) => self.reset(source, name),
            None => self.list(source),
        }
    }

    fn list(&self, source: Source) -> Result<()> {
        let mut accounts = Vec::new();
        source.select(Account::SELECT, |record| accounts.extend(Account::of(&record)))?;
        accounts.sort_by(|a, b| a.name.cmp(&b.name));
        let mut out = BufWriter::new(io::stdout().lock());
        if accounts.is_empty() {
            report::tell("no name belongs to a key yet");
        } else if self.json {
            for Account { name, public_key, since, .. } in accounts {
                let account = json!({"name": name, "publicKey": public_key, "since": since});
                json_line(&mut out, &account)?;
            }
        } else {
            let mut table = Table::new(&mut out, &["NAME", "KEY", "SINCE"]);
            for Account { name, public_key, since, .. } in accounts {
                table.row([name, public_key, date(since)])?;
            }
            table.finish()?;
        }
        Ok(out.flush()?)
    }

    fn reset(&self, source: Source, name: &str) -> Result<()> {
        let is_file = matches!(source, Source::WorldFile(_));
        drop(source);
        let had_key = match is_file {
            true => file::reset_account(&self.source, name).map_err(|error| match error.kind {
                FileErrorKind::Locked => anyhow!("{error}; stop the game first"),
                _ => with_advice(error),
            })?,
            false => account::reset(&mut *everstate_sql::open_to_mend(&self.source)?, name)?,
        };
        ensure!(had_key, "no account has the name {name:?}; leave out --reset to list the names");
        report::tell(&format!("{name:?} is free, and goes to the next player who logs in with it"));
        Ok(())
    }
}
