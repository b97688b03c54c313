//! `everstate workers`.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use anyhow::Result;
use everstate::{place::Container, store::Member};
use serde::Serialize;
use serde_json::Value;

use crate::{output::json_line, presence::Presence, report, table::Table};

/// How many of a worker's leases the table names.
const NAMED_LEASES: usize = 4;

/// Lists the live workers of a store, with their leases
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate workers postgres://game@db.example/games
  everstate workers 'postgres://game@db.example/games?world=north' --json")]
pub(crate) struct Workers {
    /// The store
    store: String,
    /// Prints a line of JSON for each worker, with all of its leases
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Line<'a> {
    name: &'a str,
    pub(crate) address: Option<String>,
    draining: bool,
    time_left_ms: u128,
    checkpoint_age_ms: Option<u128>,
    pub(crate) leases: Vec<Lease<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lease<'a> {
    scope_key: &'a str,
    container_id: &'a str,
    part_id: &'a str,
}

impl Workers {
    pub(crate) fn run(self) -> Result<()> {
        let mut store = everstate_sql::__private::watch(&self.store)?;
        let workers = store.roster()?.workers;
        if workers.is_empty() {
            let server = match store.server()? {
                Presence::Nobody => "no server is running",
                Presence::Unknown => "a standby cannot tell whether a server is running",
                Presence::Server | Presence::Worker(_) => "one server is running",
            };
            report::tell(&match everstate_sql::file_path(&self.store) {
                Some(_) => {
                    format!("{server}; a SQLite store has no workers, which need PostgreSQL")
                }
                None => format!("{server}; the store has no live workers"),
            });
            return Ok(());
        }
        let mut out = BufWriter::new(io::stdout().lock());
        match self.json {
            true => workers.iter().try_for_each(|worker| json_line(&mut out, &line(worker)))?,
            false => table(&mut out, &workers)?,
        }
        Ok(out.flush()?)
    }
}

pub(crate) fn line(worker: &Member) -> Line<'_> {
    // The worker writes its note freely, so it may not be valid JSON.
    let note: Value = worker.note.parse().unwrap_or_default();
    let leases = worker.leases.iter();
    Line {
        name: &worker.name,
        // A `#` and a fingerprint may follow the address.
        address: note["address"].as_str().and_then(|all| all.split('#').next()).map(str::to_owned),
        draining: note["draining"] == true,
        time_left_ms: worker.time_left.as_millis(),
        checkpoint_age_ms: worker.checkpoint_age.map(|age| age.as_millis()),
        leases: Vec::from_iter(leases.map(|lease| Lease {
            scope_key: lease.scope(),
            container_id: lease.id(),
            part_id: lease.part(),
        })),
    }
}

fn table(out: &mut impl Write, workers: &[Member]) -> io::Result<()> {
    let seconds = |time: Duration| format!("{:.1} s", time.as_secs_f64());
    let headings = ["worker", "address", "state", "time left", "last checkpoint", "leases"];
    let mut table = Table::new(out, &headings);
    for worker in workers {
        let Line { address, draining, .. } = line(worker);
        table.row([
            worker.name.as_str(),
            address.as_deref().unwrap_or("-"),
            if draining { "draining" } else { "live" },
            &seconds(worker.time_left),
            &worker.checkpoint_age.map_or("none".into(), |age| seconds(age) + " ago"),
            &leases(&worker.leases),
        ])?;
    }
    table.finish()
}

fn leases(leases: &[Container]) -> String {
    let names = Vec::from_iter(leases.iter().take(NAMED_LEASES).map(|lease| {
        let name = match (lease.as_chunk(), lease.id()) {
            (Some(chunk), _) => chunk.to_string(),
            (None, "") => "root".to_owned(),
            (None, id) => format!("{id:?}"),
        };
        match lease.scope() {
            "" => name,
            scope => format!("{name} in {scope:?}"),
        }
    }));
    match leases.len() {
        0 => "0".to_owned(),
        count if count > NAMED_LEASES => format!("{count}: {}, …", names.join(", ")),
        count => format!("{count}: {}", names.join(", ")),
    }
}
