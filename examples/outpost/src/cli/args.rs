//! The commands and their flags.

use std::{path::PathBuf, time::Duration};

use clap::{CommandFactory, Parser, error::ErrorKind};
use everstate_bevy::Fingerprint;

use crate::game::{Charter, check_name};

const MAX_SETTLERS: i64 = 100_000;

/// Hosts and plays a world in which settlers haul a million coins, and no crash loses one
#[derive(Parser)]
#[command(
    name = "outpost",
    version,
    args_conflicts_with_subcommands = true,
    after_help = "\
The exit code is 0 for a clean stop, 1 for a failure and 2 for wrong usage.

Examples:
  outpost
  outpost serve --store world.db --listen 0.0.0.0:7777
  outpost join 127.0.0.1:7777 --fingerprint HEX --name ada"
)]
pub(super) struct Args {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) world: WorldArgs,
    #[command(flatten)]
    pub(super) player: PlayerArgs,
    /// Stop cleanly this long after start-up has finished
    #[arg(long, global = true, value_name = "S", value_parser = seconds, allow_negative_numbers = true)]
    pub(super) seconds: Option<Duration>,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Runs a dedicated server
    #[command(after_help = "\
Prints `listening on ADDR fingerprint HEX` once the world is restored, or created and saved.

Examples:
  outpost serve
  outpost serve --world-file outpost.world --autosave 30
  outpost serve --store big.db --settlers 5000 --listen 127.0.0.1:0 --seconds 60
  outpost serve --store postgres://game@db/games --worker north --listen 0.0.0.0:7777")]
    Serve {
        #[command(flatten)]
        world: WorldArgs,
        #[command(flatten)]
        file: FileArgs,
        #[command(flatten)]
        worker: WorkerArgs,
    },
    /// Plays on a server
    #[command(after_help = "\
A client that cannot get back to its server exits 0 if the server was stopped, and 1 if it was lost.

Examples:
  outpost join 127.0.0.1:7777 --fingerprint HEX --name ada
  outpost join 127.0.0.1:7777 --fingerprint HEX --bot --seconds 60")]
    Join {
        /// The server's address
        #[arg(value_name = "ADDR")]
        address: String,
        /// The fingerprint that the server printed
        #[arg(long, value_name = "HEX")]
        fingerprint: Fingerprint,
        /// How long to try to get back to a server that has stopped or gone silent; 0 gives up at once
        #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds, allow_negative_numbers = true)]
        reconnect: Duration,
        #[command(flatten)]
        player: PlayerArgs,
    },
}

#[derive(clap::Args)]
pub(super) struct WorldArgs {
    /// Where the world is kept: sqlite:PATH, a bare path or a postgres:// URL
    #[arg(long, default_value = "outpost.db")]
    pub(super) store: String,
    /// The UDP address to listen on; port 0 picks one [default: 127.0.0.1:7777 to serve, 127.0.0.1:0 to host]
    #[arg(long, value_name = "ADDR")]
    pub(super) listen: Option<String>,
    /// How many settlers a new world has, up to 100000
    #[arg(
        long,
        value_name = "N",
        default_value_t = Charter::default().settlers,
        value_parser = clap::value_parser!(u32).range(..=MAX_SETTLERS),
        allow_negative_numbers = true
    )]
    pub(super) settlers: u32,
    /// Decides a new world's map
    #[arg(long, value_name = "N", default_value_t = Charter::default().seed)]
    pub(super) seed: u64,
    /// The name that records are saved under; on PostgreSQL, servers with names share the map
    #[arg(long, value_name = "NAME", value_parser = worker_name)]
    pub(super) worker: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct WorkerArgs {
    /// How long a worker that dies keeps its chunks from the others, from 0.1 to 3600
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = lease, allow_negative_numbers = true)]
    pub(super) lease: Duration,
    /// The HOST:PORT to which other workers send this one's clients [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    pub(super) advertise: Option<String>,
    /// Serve /metrics, /healthz and /readyz at this HOST:PORT, or at this PORT of the loopback address
    #[arg(long, value_name = "ADDR")]
    pub(super) metrics: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct FileArgs {
    /// Keep the world in this world file, in place of a store
    #[arg(long, value_name = "PATH", conflicts_with = "store")]
    pub(super) world_file: Option<PathBuf>,
    /// The time between saves to the world file, which is what a crash can lose
    // clap waives `requires` when what is required conflicts with a flag that is there.
    #[arg(
        long,
        value_name = "SECONDS",
        default_value = "5",
        value_parser = seconds,
        allow_negative_numbers = true,
        requires = "world_file",
        conflicts_with = "store"
    )]
    pub(super) autosave: Duration,
}

#[derive(clap::Args)]
pub(super) struct PlayerArgs {
    /// Who to play as; the same name finds the same purse [default: host, or a new guest to join]
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Play automatically, without the terminal view
    #[arg(long)]
    pub(super) bot: bool,
    /// Say this in the chat on arriving
    #[arg(long, value_name = "TEXT")]
    pub(super) say: Option<String>,
}

impl Args {
    /// Parses the arguments. Exits if they are wrong, or ask for help.
    pub(super) fn read() -> Self {
        let args = Self::parse();
        let player = match &args.command {
            Some(Command::Join { player, .. }) => player,
            _ => &args.player,
        };
        // As a value parser this would have clap repeat the name, control characters and all.
        if let Some(Err(error)) = player.name.as_deref().map(check_name) {
            let message = format!("invalid value for '--name <NAME>': {error}");
            Self::command().error(ErrorKind::ValueValidation, message).exit();
        }
        args
    }
}

impl PlayerArgs {
    /// The prefix of the name that is generated for a player without one.
    pub(super) fn kind(&self) -> &'static str {
        if self.bot { "bot" } else { "guest" }
    }
}

fn worker_name(text: &str) -> Result<String, &'static str> {
    (1..=256).contains(&text.len()).then(|| text.to_owned()).ok_or("a name has 1 to 256 bytes")
}

fn lease(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    let lease = seconds(text)?;
    allowed.contains(&lease).then_some(lease).ok_or("a lease is 0.1 to 3600 seconds")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds, such as 10 or 0.5")
}
