//! The bounds on how time and memory grow. These rows have no peer.

use std::error::Error;

use everstate_bevy::prelude::*;

use crate::{
    app::headless_app,
    file, heap,
    row::{Measure, Row, Samples, Target, Unit},
    server::Server,
    standard::{Change, Plan, Population, Shape},
    store,
    sync::{self, Footprint, Steady},
};

/// How many times as long ten times the size takes.
const fn tenfold(name: &'static str, measure: Measure) -> Row {
    Row { name, unit: Unit::Times, target: Target::AtMost(12.0), measure }
}

pub(crate) const ROWS: &[Row] = &[
    tenfold("growth/entities/1pct-64", || entities(sync::ONE_PERCENT_64)),
    tenfold("growth/entities/10pct-64", || entities(sync::TEN_PERCENT_64)),
    tenfold("growth/entities/moving-64", || entities(sync::MOVING_64)),
    tenfold("growth/entities/10pct-1", || entities(sync::TEN_PERCENT_1.with_entities(100_000))),
    tenfold("growth/entities/moving-1", || entities(sync::MOVING_1.with_entities(100_000))),
    tenfold("growth/entities/idle-100k", || entities(sync::IDLE)),
    tenfold("growth/entities/spawn-64", || ratio(10_000, |size| sync::spawn_alone(size, 64))),
    tenfold("growth/entities/lossy-64", || entities(sync::LOSSY_64)),
    tenfold("growth/entities/interest-256", || entities(sync::INTEREST_256)),
    tenfold("growth/entities/client-moving", || {
        ratio(100_000, |size| sync::MOVING_1.with_entities(size).alone(sync::Cost::client_ms))
    }),
    tenfold("growth/entities/file-save", || ratio(file::ENTITIES, file::save_alone)),
    tenfold("growth/entities/file-load", || ratio(file::ENTITIES, file::load_alone)),
    tenfold("growth/entities/sqlite", || records(store::on_sqlite)),
    tenfold("growth/entities/postgres", || records(store::on_postgres)),
    tenfold("growth/entities/restore", || records(|records| store::restores(Shape::Flat, records))),
    tenfold("growth/clients/1pct-64", || clients(sync::ONE_PERCENT_64, 60)),
    tenfold("growth/clients/10pct-64", || clients(sync::TEN_PERCENT_64, 60)),
    tenfold("growth/clients/moving-64", || clients(sync::MOVING_64, 60)),
    tenfold("growth/clients/idle-100k", || clients(sync::IDLE, 20)),
    tenfold("growth/clients/spawn-64", || ratio(60, |count| sync::spawn_alone(10_000, count))),
    tenfold("growth/clients/lossy-64", || clients(sync::LOSSY_64, 60)),
    tenfold("growth/clients/interest-256", || clients(sync::INTEREST_256, 250)),
    Row {
        name: "memory/entity",
        unit: Unit::Bytes,
        target: Target::AtMost(200.0),
        measure: || entity(Shape::Flat),
    },
    Row {
        name: "memory/placed",
        unit: Unit::Bytes,
        target: Target::AtMost(260.0),
        measure: || entity(Shape::Placed),
    },
    Row {
        name: "memory/load-peak",
        unit: Unit::Times,
        target: Target::AtMost(2.0),
        measure: || file::load_peak(Shape::Flat),
    },
    Row {
        name: "memory/load-peak-placed",
        unit: Unit::Times,
        target: Target::AtMost(2.0),
        measure: || file::load_peak(Shape::Placed),
    },
    Row { name: "memory/seen", unit: Unit::Bytes, target: Target::AtMost(16.0), measure: seen },
    Row { name: "memory/unseen", unit: Unit::Bytes, target: Target::AtMost(0.01), measure: unseen },
    Row::alone("memory/allocations", Unit::Count, || {
        sync::MOVING_1.allocations().map(Samples::alone)
    }),
];

const FEW: usize = 64;
const MANY: usize = 128;
const NEAR: usize = 20_000;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The time at this size, over that at a tenth of it.
fn ratio(size: usize, time: impl Fn(usize) -> Outcome<f64>) -> Outcome<Samples> {
    let (small, large) = (time(size / 10)?, time(size)?);
    eprintln!("{small:.3} ms at {}, and {large:.3} ms at {size}", size / 10);
    Ok(Samples::alone(large / small))
}

fn entities(steady: Steady) -> Outcome<Samples> {
    ratio(steady.entities, |size| steady.with_entities(size).alone(sync::Cost::server_ms))
}

fn records(measure: fn(usize) -> Outcome<Samples>) -> Outcome<Samples> {
    ratio(store::RECORDS, |records| Ok(measure(records)?.medians().everstate))
}

fn clients(steady: Steady, most: usize) -> Outcome<Samples> {
    ratio(most, |clients| steady.with_clients(clients).alone(sync::Cost::server_ms))
}

/// The heap of a server whose entities are saved and sent, less that of an app that only has the entities.
fn entity(shape: Shape) -> Outcome<Samples> {
    const ENTITIES: usize = 100_000;
    let changes = [Change::Move, Change::Health { percent: 10 }, Change::Rest, Change::Rest];
    let tracked = |entities| -> Outcome<f64> {
        let mut server = Server::empty(shape)?;
        Plan::spawn_now::<(Persistent, Replicated)>(
            server.world(),
            Population::new(entities).shaped(shape),
        );
        for change in [Change::Rest].into_iter().chain(changes) {
            server.tick(change);
        }
        Ok(heap::size_of(server))
    };
    let bare = |entities| {
        let mut app = headless_app();
        Plan::install::<()>(&mut app);
        Plan::spawn_now::<()>(app.world_mut(), Population::new(entities).shaped(shape));
        for change in changes {
            app.world_mut().resource_mut::<Plan>().set(change);
            app.update();
        }
        heap::size_of(app)
    };
    let growth = tracked(ENTITIES)? - tracked(1)? - (bare(ENTITIES) - bare(1));
    Ok(Samples::alone(growth / ENTITIES as f64))
}

/// What the server's heap grows by for each entity that a client sees, with a view range or without: whichever is more.
fn seen() -> Outcome<Samples> {
    let for_each = |less: Steady, more: Steady| -> Outcome<f64> {
        let (less, more) = (further_clients(less)?, further_clients(more)?);
        Ok((more.heap - less.heap) / (more.seen - less.seen))
    };
    let all = for_each(sync::TEN_PERCENT_64.with_entities(2000), sync::TEN_PERCENT_64)?;
    let in_range = for_each(sync::INTEREST_256.with_near(NEAR), sync::INTEREST_256)?;
    eprintln!("{all:.2} bytes where all is seen, and {in_range:.2} within a range");
    Ok(Samples::alone(all.max(in_range)))
}

/// What the server's heap grows by for each entity that a client does not see.
fn unseen() -> Outcome<Samples> {
    let (less, more) = (sync::INTEREST_256.with_entities(NEAR), sync::INTEREST_256.with_near(NEAR));
    let growth = further_clients(more)?.heap - further_clients(less)?.heap;
    Ok(Samples::alone(growth / ((MANY - FEW) * (more.entities - NEAR)) as f64))
}

/// The footprint with [`MANY`] clients, minus the footprint with [`FEW`].
fn further_clients(steady: Steady) -> Outcome<Footprint> {
    let (few, many) =
        (steady.with_clients(FEW).footprint()?, steady.with_clients(MANY).footprint()?);
    Ok(Footprint { heap: many.heap - few.heap, seen: many.seen - few.seen })
}
