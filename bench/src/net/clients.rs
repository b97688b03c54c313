//! The clients: each is a whole Bevy app with a socket of its own.

use std::{iter, mem, num::NonZero, thread, time::Duration};

use bevy::app::SubApp;

use super::{
    Outcome,
    library::{Fault, Library},
    protocol::Source,
};
use crate::{
    app::{ID_OFFSET, TICK, headless_app},
    standard::Label,
    sync::view,
};

/// How long the last tick's packets may take to reach a client.
const DELIVERY_TIME: Duration = Duration::from_secs(2);

/// A client is the main `SubApp` of its app, because that can be updated on another thread.
#[derive(Default)]
pub(super) struct Clients(Vec<SubApp>);

impl Clients {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn add<L: Library>(&mut self, invitation: &L::Invitation) -> Outcome<()> {
        let (mut app, index) = (headless_app(), self.len());
        app.init_resource::<Fault>().world_mut().spawn_batch(iter::repeat_n((), ID_OFFSET));
        L::join(&mut app, index, invitation).map_err(|error| format!("client {index}: {error}"))?;
        app.update();
        self.0.push(mem::take(app.main_mut()));
        Ok(())
    }

    /// Updates each client once, on all cores. Fails if one has lost its connection.
    pub(super) fn update(&mut self) -> Outcome<()> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let share = self.len().div_ceil(cores).max(1);
        thread::scope(|scope| {
            for clients in self.0.chunks_mut(share) {
                scope.spawn(|| clients.iter_mut().for_each(SubApp::update));
            }
        });
        for (index, client) in self.0.iter().enumerate() {
            Fault::check(client.world()).map_err(|cause| format!("client {index}: {cause}"))?;
        }
        Ok(())
    }

    /// How many entities each client has.
    pub(super) fn counts(&mut self) -> impl Iterator<Item = usize> {
        self.0
            .iter_mut()
            .map(|client| client.world_mut().query::<&Label>().iter(client.world()).len())
    }

    /// Checks that each client has just what it should of the source. The server does not tick meanwhile, so a
    /// side cannot gain by putting work off.
    pub(super) fn check(&mut self, source: &Source) -> Outcome<()> {
        let mut waited = Duration::ZERO;
        for index in 0..self.len() {
            let is_seen = |position| view::verdict(source.viewpoints[index], position);
            while let Err(mismatch) = source.world.check_part(self.0[index].world_mut(), is_seen) {
                if waited > DELIVERY_TIME {
                    return Err(format!("on client {index}, {mismatch}").into());
                }
                thread::sleep(TICK);
                waited += TICK;
                self.update()?;
            }
        }
        Ok(())
    }
}
