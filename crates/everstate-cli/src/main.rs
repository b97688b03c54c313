//! The `everstate` command.

#![forbid(unsafe_code)]

mod accounts;
mod backup;
mod batches;
mod blob;
mod buffers;
mod chunk;
mod completions;
mod delete;
mod diff;
mod export;
mod filter;
mod forget;
mod history;
mod import;
mod input;
mod list;
mod mend;
mod name;
mod output;
mod presence;
mod progress;
mod report;
mod rewind;
mod schema;
mod set;
mod show;
mod source;
mod stats;
mod table;
mod text;
mod transfer;
mod ui;
mod verify;
mod when;
mod workers;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Looks into, mends and copies saved Everstate worlds
#[derive(Parser)]
#[command(
    name = "everstate",
    version,
    after_help = "\
A store is sqlite:PATH, a bare path or postgres://USER:PASSWORD@HOST/DATABASE.
A source is a store or a world file.
The exit code is 0 for success, 1 for a failure or a finding, and 2 for wrong usage.

Examples:
  everstate list world.db --where 'Purse.coins > 100'
  everstate show world.db player:ada
  everstate set world.db player:ada Purse.coins 250
  everstate rewind world.db --to '10m ago' --prefab pet --deleted
  everstate export world.db -o world.jsonl
  everstate import copy.db world.jsonl
  everstate backup world.db backups/monday.db
  everstate verify saves/slot-1.world
  everstate schema check world.db schema.json
  everstate blob --base64 AQEADABDaGVzdC5Db2lucwQAKQAAAA=="
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The most that the records of a world file can come to, in MiB
    #[arg(long, global = true, value_name = "MIB", display_order = 900)]
    #[arg(default_value_t = everstate::file::DEFAULT_LIMIT >> 20)]
    max_world: u64,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::List),
    Show(show::Show),
    Set(set::Set),
    Delete(delete::Delete),
    Diff(diff::Diff),
    History(history::History),
    Rewind(rewind::Rewind),
    Forget(forget::Forget),
    Stats(stats::Count),
    Export(export::Export),
    Import(import::Import),
    Backup(backup::Backup),
    Verify(verify::Verify),
    #[command(subcommand)]
    Schema(schema::Schema),
    Accounts(accounts::Accounts),
    Workers(workers::Workers),
    Ui(ui::Ui),
    Chunk(chunk::Chunk),
    Blob(blob::Blob),
    Buffers(buffers::Buffers),
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let command = Arguments::try_parse().map(|Arguments { command, max_world }| {
        source::set_file_limit(max_world.saturating_mul(1 << 20));
        command
    });
    let outcome = match command {
        Ok(Command::List(list)) => list.run(),
        Ok(Command::Show(show)) => show.run(),
        Ok(Command::Set(set)) => set.run(),
        Ok(Command::Delete(delete)) => delete.run(),
        Ok(Command::Diff(diff)) => diff.run(),
        Ok(Command::History(history)) => history.run(),
        Ok(Command::Rewind(rewind)) => rewind.run(),
        Ok(Command::Forget(forget)) => forget.run(),
        Ok(Command::Stats(stats)) => stats.run(),
        Ok(Command::Export(export)) => export.run(),
        Ok(Command::Import(import)) => import.run(),
        Ok(Command::Backup(backup)) => backup.run(),
        Ok(Command::Verify(verify)) => verify.run(),
        Ok(Command::Schema(schema)) => schema.run(),
        Ok(Command::Accounts(accounts)) => accounts.run(),
        Ok(Command::Workers(workers)) => workers.run(),
        Ok(Command::Ui(ui)) => ui.run(),
        Ok(Command::Chunk(chunk)) => chunk.run(),
        Ok(Command::Blob(blob)) => blob.run(),
        Ok(Command::Buffers(buffers)) => buffers.run(),
        Ok(Command::Completions(completions)) => completions.run(Arguments::command()),
        Err(usage) if usage.use_stderr() => return report::wrong_usage(&usage),
        Err(help) => help.print().map_err(Into::into),
    };
    outcome.map_or_else(|error| report::failure(&error), |()| ExitCode::SUCCESS)
}
