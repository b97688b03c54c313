//! A server that ticks when it is asked to, at most 30 times a second, and measures itself.

use std::{
    io::{BufRead, BufReader, Read, Write},
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::{App, Entity};

use super::{
    Outcome,
    library::{Fault, Library},
    meter::Meter,
    protocol::{Progress, Request, Source, send},
};
use crate::{
    app::{TICK, headless_app},
    standard::{Change, Plan, Population, Pose, Snapshot},
};

const MOVE: Change = Change::SomeMove { percent: 10 };

/// Shrinks the standard world so that a viewer has a twentieth of it in range, on average.
const SCALE: f32 = 0.44;

/// How long a tick may be overdue.
const PATIENCE: Duration = Duration::from_secs(5);

/// Answers the requests on `input` until it ends.
pub(super) fn serve<L: Library>(input: impl Read, mut output: impl Write) -> Outcome<()> {
    let mut app = headless_app();
    app.init_resource::<Fault>();
    Plan::install::<L::Marker>(&mut app);
    let (library, invitation) = L::listen(&mut app)?;
    send(&mut output, &invitation)?;

    let (viewers, meter) = Default::default();
    let mut server = Server { library, app, viewers, meter, due: Instant::now() };
    for line in BufReader::new(input).lines() {
        match serde_json::from_str(&line?)? {
            Request::Rest => send(&mut output, &server.tick(Change::Rest)?)?,
            Request::Spawn { entities } => send(&mut output, &server.spawn(entities)?)?,
            Request::Move => send(&mut output, &server.tick(MOVE)?)?,
            Request::Describe => send(&mut output, &server.describe()?)?,
        }
    }
    Ok(())
}

struct Server<L> {
    library: L,
    app: App,
    /// One for each client, once the world is spawned.
    viewers: Vec<Entity>,
    meter: Meter,
    /// The earliest start of the next tick.
    due: Instant,
}

impl<L: Library> Server<L> {
    fn spawn(&mut self, entities: usize) -> Outcome<Progress> {
        let world = self.app.world_mut();
        Plan::spawn_now::<L::Marker>(world, Population::new(entities).scaled(SCALE));
        let clients = L::clients(world);
        self.viewers = world.resource::<Plan>().entities()[..clients].to_vec();
        self.tick(Change::Rest)
    }

    fn tick(&mut self, change: Change) -> Outcome<Progress> {
        self.app.world_mut().resource_mut::<Plan>().set(change);
        if !self.viewers.is_empty() {
            self.library.look(self.app.world_mut(), &self.viewers)?;
        }
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.due = Instant::now() + TICK;
        let before = L::tick(self.app.world());
        self.update()?;
        // After a frame that was held up, Everstate's own timer can put the next tick a little later.
        while L::tick(self.app.world()) == before {
            if Instant::now() > self.due + PATIENCE {
                return Err("the server does not tick".into());
            }
            self.app.world_mut().resource_mut::<Plan>().set(Change::Rest);
            thread::sleep(TICK / 4);
            self.update()?;
        }
        let world = self.app.world_mut();
        Ok(Progress { clients: L::clients(world), tick: L::tick(world), time: self.meter.read() })
    }

    fn update(&mut self) -> Result<(), String> {
        self.meter.update(&mut self.app);
        Fault::check(self.app.world()).map_err(|cause| format!("on the server, {cause}"))
    }

    fn describe(&mut self) -> Outcome<Source> {
        let world = self.app.world_mut();
        let position = |&viewer| world.get::<Pose>(viewer).expect("nothing is despawned").position;
        let viewpoints = self.viewers.iter().map(position).collect();
        Ok(Source { world: Snapshot::of(world)?, viewpoints })
    }
}
