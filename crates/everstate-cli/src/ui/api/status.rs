//! How fresh the world is, and who is running it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{Answer, Nothing, greatest, json};
use crate::{
    presence::Presence,
    ui::{
        index::clip,
        reader::lock,
        world::{Latest, World},
    },
    workers,
};

const MAX_WORKERS: usize = 256;

/// How many of each worker's leases are named.
const MAX_LEASES: usize = 100;

/// The page asks for this every second, which is also what keeps the leases on the map current.
pub(super) fn status(world: &World, _: Nothing) -> Answer {
    let server = world.read_roster().and_then(|()| world.server());
    let unreachable = server.as_ref().err().map(|error| format!("{error:#}"));
    let latest = world.latest();
    let workers = &latest.roster.workers;
    let saved_at = match world.written_since(&latest) {
        Some(time) => time.duration_since(UNIX_EPOCH).ok().map(|since| since.as_millis() as i64),
        None => latest.index.savers.values().map(|saver| saver.saved_at).max(),
    };
    let is_running = match server {
        Err(_) => None,
        _ if !workers.is_empty() => Some(true),
        Ok(Presence::Unknown) => None,
        Ok(server) => Some(server != Presence::Nobody),
    };
    json(&json!({
        "source": world.name,
        "medium": world.medium(),
        "readOnly": world.why_read_only(),
        "generation": latest.generation,
        "records": latest.index.rows.len(),
        "ageMs": latest.current_at.elapsed().as_millis(),
        "periodMs": latest.period.as_millis(),
        "failure": unreachable.as_ref().or(latest.failure.as_ref()),
        "isRunning": is_running,
        "workers": workers.len(),
        "checkpointAgeMs": workers.iter().filter_map(|worker| worker.checkpoint_age).max().map(|age| age.as_millis()),
        "saveAgeMs": saved_at.and_then(|time| age(&latest, time)),
    }))
}

pub(super) fn workers(world: &World, _: Nothing) -> Answer {
    world.read_roster()?;
    let latest = world.latest();
    let (index, live) = (&latest.index, latest.roster.workers.iter().take(MAX_WORKERS));
    let savers = greatest(&index.savers, MAX_WORKERS, |(_, saver)| saver.records);
    let names =
        live.clone().map(|live| &*live.name).chain(savers.iter().map(|saver| saver.0.as_str()));
    let mut colours = lock(&world.worker_colours).colours(&Vec::from_iter(names)).into_iter();

    let live = Vec::from_iter(live.map(|worker| {
        let homes = worker.leases.iter().filter_map(|lease| index.home_of(lease));
        let mut line = workers::line(worker);
        line.leases.truncate(MAX_LEASES);
        line.address = line.address.as_deref().map(|address| clip(address).to_owned());
        let mut line = json!(line);
        line["leaseCount"] = worker.leases.len().into();
        line["records"] = homes.map(|at| index.homes[at].records).sum::<u32>().into();
        line["colour"] = colours.next().into();
        line
    }));
    let savers = savers.into_iter().zip(colours).map(|((name, saver), colour)| {
        let age = age(&latest, saver.saved_at);
        json!({"name": name, "records": saver.records, "saveAgeMs": age, "colour": colour})
    });
    json(&json!({"workers": live, "savers": Value::from_iter(savers)}))
}

/// Milliseconds since `saved_at`, by the database's clock if there is one. An imported record may have no time.
fn age(latest: &Latest, saved_at: i64) -> Option<u128> {
    let now = match latest.roster.now {
        Duration::ZERO => SystemTime::now().duration_since(UNIX_EPOCH).ok()?,
        now => now,
    };
    (saved_at > 0).then(|| now.as_millis().saturating_sub(saved_at as u128))
}
