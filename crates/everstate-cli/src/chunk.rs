//! `everstate chunk`.

use std::io::{self, Write};

use anyhow::Result;
use everstate::place::{self, Container, NameError};

/// Prints the container id of a chunk
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate chunk --part c/0/0/-1
  everstate chunk --scope world/alpha --part c/1/0/-2")]
pub(crate) struct Chunk {
    /// The key of its scope, which is empty for the public world
    #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
    #[arg(value_parser = scope)]
    scope: String,
    /// Its part id
    #[arg(long, value_name = "c/X/Y/Z")]
    part: place::Chunk,
}

impl Chunk {
    pub(crate) fn run(self) -> Result<()> {
        let container = Container::chunk(self.part).in_scope(&self.scope);
        Ok(writeln!(io::stdout(), "{}", container.id())?)
    }
}

fn scope(key: &str) -> Result<String, NameError> {
    Container::root().in_scope(key).check().map(|()| key.to_owned())
}
