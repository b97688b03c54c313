//! What a game that has only a world file pays for Everstate between two saves.

use std::error::Error;

use everstate_bevy::prelude::*;

use super::{CHANGE, WARM_UP, check};
use crate::{
    app::{headless_app, timed_update},
    folder::Folder,
    row::{Figures, Samples, milliseconds},
    server::Server,
    standard::{Change, Plan, Population, Shape, Snapshot},
};

const TICKS: usize = 101;

pub(super) fn measure(entities: usize) -> Result<Samples, Box<dyn Error>> {
    let folder = Folder::new()?;
    let (mut server, _) = Server::open(Shape::Flat, WorldSetup::server().file(&folder.everstate))?;
    server.spawn(entities);
    let ticket = server.world().resource::<Everstate>().checkpoint();
    let start = std::time::Instant::now();
    while !server.world().resource::<Everstate>().is_saved(ticket) {
        server.tick(Change::Rest);
        server.outcome(start)?;
    }

    let (mut peer, mut samples) = (headless_app(), Samples::default());
    Plan::install::<()>(&mut peer);
    Plan::spawn_now::<()>(peer.world_mut(), Population::new(entities));
    for tick in 0..WARM_UP + TICKS {
        let everstate = milliseconds(server.tick(CHANGE));
        peer.world_mut().resource_mut::<Plan>().set(CHANGE);
        let peer = milliseconds(timed_update(&mut peer));
        if tick >= WARM_UP {
            samples.push(Figures { everstate, peer });
        }
    }
    // An app that is dropped saves its last tick.
    drop(server);
    let source = Snapshot::of(peer.world_mut())?;
    check(&source, "Everstate", Server::load(Shape::Flat, &folder.everstate)?.0.world())?;
    Ok(samples)
}
