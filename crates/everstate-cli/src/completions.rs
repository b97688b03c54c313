//! `everstate completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

/// Prints a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate completions bash > ~/.local/share/bash-completion/completions/everstate
  everstate completions fish | source")]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, mut command: clap::Command) -> Result<()> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "everstate", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
