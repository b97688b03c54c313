//! `everstate delete`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use everstate::__private::{Despawned, despawn};

use crate::{
    mend,
    output::{counted, printable},
};

/// Deletes an entity from a store, as if the game had despawned it
///
/// Its parts go with it, and its cargo is set down where it was. The game may be running, but an
/// entity that a server has in play is refused.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate delete world.db player:ada
  everstate delete 'postgres://game@db.example/games?world=north' 3f9a0c5e7b1d2a4c6e8f0a1b")]
pub(crate) struct Delete {
    /// The store: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The entity's key
    key: String,
}

impl Delete {
    pub(crate) fn run(self) -> Result<()> {
        let Self { store, key } = self;
        let (is_scene, Despawned { parts, cargo }) =
            mend::attempt(&store, &key, |store, record| {
                Ok((record.scene_id != 0, despawn(store, record, mend::SAVED_BY)?))
            })?;
        let mut line = format!("deleted {key:?}");
        if parts > 0 {
            line += &format!(" with {}", counted(parts, "part", "parts"));
        }
        if cargo > 0 {
            line +=
                &format!(", and set down {} that it carried", counted(cargo, "entity", "entities"));
        }
        if is_scene {
            line += "; a record stays, so that the level does not bring it back";
        }
        writeln!(io::stdout(), "{}", printable(&line)).context("deleted, but cannot say so")
    }
}
