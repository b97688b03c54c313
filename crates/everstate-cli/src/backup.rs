//! `everstate backup`.

use std::io;

use anyhow::{Context, Result};

use crate::{
    output::json_line,
    source::{Damage, Source},
    transfer::transfer,
    when::At,
};

/// Copies a world into a new store of either kind, even while a server is running
///
/// The records come from one checkpoint, and keep their epochs, versions and times. The copy has no
/// leases and no history, and a server can start on it at once. It comes to exist only once it is whole.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate backup world.db backups/monday.db
  everstate backup world.db 'postgres://game@db.example/games?world=north'
  everstate backup 'postgres://game@db.example/games?world=north' north.db")]
pub(crate) struct Backup {
    /// The store to copy, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    store: String,
    /// The store to create, which must not exist
    dest: String,
    #[command(flatten)]
    at: At,
}

impl Backup {
    pub(crate) fn run(self) -> Result<()> {
        let mut damage = Damage::default();
        let copied = Source::open(&self.store)
            .and_then(|source| source.at(self.at.at.as_deref()))
            .and_then(|source| {
                transfer(
                    |visit| {
                        source.copy(|record| {
                            damage.note(&record);
                            visit(record)
                        })
                    },
                    |records| everstate_sql::__private::create(&self.dest, records),
                )
            });
        let counts = serde_json::json!({ "copied": copied.context("no backup made")?.imported });
        json_line(&mut io::stdout(), &counts).context("backed up, but cannot print the count")?;
        damage.check("the backup has that mark")
    }
}
