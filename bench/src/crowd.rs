//! The `outpost` rows: a crowd of bots plays the sample game over QUIC on loopback. They have no peer.
//!
//! The bots are in this process. The server is this executable again, in a process of its own.

mod bots;
mod server;

use std::{
    env,
    error::Error,
    ops::ControlFlow,
    sync::OnceLock,
    time::{Duration, Instant},
};

use everstate_bevy::{blob, record::Record, sql, store::Select};
use outpost::game::ALL_COINS;
use tempfile::TempDir;

pub(crate) use self::server::{STORE_VARIABLE, serve};
use self::{
    bots::Bots,
    server::{Report, Server},
};
use crate::row::{Row, Samples, Unit};

pub(crate) const ROWS: &[Row] = &[
    Row::alone("outpost/tick", Unit::Milliseconds, || figure(|report| report.tick)),
    Row::alone("outpost/tick-p99", Unit::Milliseconds, || figure(|report| report.tick_p99)),
    Row::alone("outpost/tick-rate", Unit::PerSecond, || figure(|report| report.tick_rate)),
    Row::alone("outpost/cpu", Unit::Milliseconds, || figure(|report| report.cpu_per_tick)),
    Row::alone("outpost/memory", Unit::Megabytes, || figure(|report| report.peak_megabytes)),
    Row::alone("outpost/bytes", Unit::Bytes, || figure(|report| report.bytes_per_client_second)),
];

const BOTS: usize = 200;
/// In the environment, it gives another number of bots.
const BOTS_VARIABLE: &str = "EVERSTATE_BENCH_BOTS";
const JOINING_AT_ONCE: usize = 25;
const WARM_UP: Duration = Duration::from_secs(5);
const PLAY: Duration = Duration::from_secs(30);
/// Only a hang takes this long to let them all in.
const JOIN_DEADLINE: Duration = Duration::from_secs(120);

/// All the rows come from one game.
fn figure(pick: fn(&Report) -> f64) -> Result<Samples, Box<dyn Error>> {
    static GAME: OnceLock<Result<Report, String>> = OnceLock::new();
    let report = GAME.get_or_init(|| play().map_err(|error| error.to_string()));
    Ok(Samples::alone(pick(report.as_ref().map_err(String::as_str)?)))
}

fn play() -> Result<Report, Box<dyn Error>> {
    let count = env::var(BOTS_VARIABLE).map_or(Ok(BOTS), |count| count.parse());
    let count = count.map_err(|error| format!("{BOTS_VARIABLE}: {error}"))?;
    // The system's temporary folder may be in memory, where syncing costs nothing.
    let folder = TempDir::with_prefix_in("outpost-", env::current_exe()?.with_file_name(""))?;
    let store = format!("sqlite:{}", folder.path().join("outpost.db").display());
    let (mut server, endpoint) = Server::start(&store)?;

    let (mut bots, start) = (Bots::default(), Instant::now());
    while bots.playing() < count {
        if start.elapsed() > JOIN_DEADLINE {
            return Err(format!("only {} of {count} bots got in", bots.playing()).into());
        }
        for _ in bots.len()..count.min(bots.playing() + JOINING_AT_ONCE) {
            bots.add(&endpoint);
        }
        bots.step()?;
    }
    bots.play_for(WARM_UP)?;

    server.begin_measuring()?;
    let before = bots.progress();
    bots.play_for(PLAY)?;
    // A bot that is seldom updated can spend the whole of `PLAY` walking, so it gets more time to move coins.
    let start = Instant::now();
    while !bots.have_all_dealt(&before) && start.elapsed() < PLAY {
        bots.step()?;
    }
    bots.check(&before)?;
    let report = server.finish()?;
    if report.clients != count {
        return Err(format!("the server had {} of {count} bots throughout", report.clients).into());
    }
    match stored_coins(&store)? {
        coins if coins == u64::from(ALL_COINS) => Ok(report),
        coins => Err(format!("the store has {coins} coins, and not {ALL_COINS}").into()),
    }
}

fn stored_coins(store: &str) -> Result<u64, Box<dyn Error>> {
    let mut coins = 0;
    sql::open_read_only(store)?.read(Select::All, &mut |record: Record| {
        let purse = blob::entry(&record.state, "Purse.coins")
            .and_then(|payload| payload[..].try_into().ok());
        coins += purse.map_or(0, |bytes| u64::from(u32::from_le_bytes(bytes)));
        ControlFlow::Continue(())
    })?;
    Ok(coins)
}
