//! Plays a script on the oracle and on a deployment, side by side.

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Peer, TestGame},
};
use glam::Vec3;

use crate::{
    deployment::{Deployment, PATIENCE},
    edit::{Change, Edit},
    failure::Failure,
    game::{Chest, Id, Player, Weather, identified, index},
    oracle::Oracle,
    script::Script,
    step::{Disturbance, Step},
    view::compare_ids,
};

/// Two seconds, and the frames that a correction takes to arrive.
const REPAIR_FRAMES: usize = 66;

/// Fails with the number of steps that were begun.
pub(crate) fn run(script: &Script) -> Result<(), (usize, Failure)> {
    let mut begun = 0;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let mut run = Run::start(script)?;
        for (_, step) in &script.steps {
            begun += 1;
            run.play(step)?;
        }
        run.play(&Step::Disturb(Disturbance::Compare))
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Failure::new("panic", format!("a panic: {text}")))
    });
    outcome.map_err(|failure| (begun, failure))
}

struct Run {
    oracle: Oracle,
    deployment: Deployment,
    /// The keys of the entities that were unloaded.
    keys: BTreeMap<Id, String>,
    /// When the last write that bypassed change detection has to have been found.
    unseen_write_found_at: Duration,
    is_network_bad: bool,
}

impl Run {
    fn start(script: &Script) -> Result<Self, Failure> {
        let mut run = Self {
            oracle: Oracle::new(script.setup),
            deployment: Deployment::new(script.setup),
            keys: BTreeMap::new(),
            unseen_write_found_at: Duration::ZERO,
            is_network_bad: false,
        };
        run.deployment.serve();
        run.settle()?;
        Ok(run)
    }

    fn play(&mut self, step: &Step) -> Result<(), Failure> {
        match *step {
            Step::Edit(ref edit) => {
                let server = self.oracle.server_for(edit).expect("the script is in scope");
                self.oracle.play(step).expect("the script is in scope");
                self.edit(server, edit)
            }
            Step::EndFrame => {
                self.oracle.play(step).expect("the script is in scope");
                self.deployment.game.step();
                self.settle()
            }
            Step::Disturb(disturbance) => {
                if !disturbance.strikes_in_frame() {
                    self.play(&Step::EndFrame)?;
                }
                self.oracle.play(step).expect("the script is in scope");
                self.disturb(disturbance)?;
                self.settle()?;
                self.compare(PATIENCE)
            }
        }
    }

    fn edit(&mut self, server: usize, edit: &Edit) -> Result<(), Failure> {
        let game = &mut self.deployment.game;
        if let Edit::Change(_, Change::WriteUnseen(..)) = edit {
            self.unseen_write_found_at =
                game.network().now() + TestGame::STEP * REPAIR_FRAMES as u32;
        }
        let world = &mut game[self.deployment.servers[server]];
        let before = index(world);
        if let Some(id) = edit.named().iter().find(|id| !before.contains_key(id)) {
            return Err(Failure::new("missing", format!("server {server}: {id:?} is missing")));
        }
        edit.apply(world, &before);
        self.adopt_unspecified();
        Ok(())
    }

    /// The oracle has had the disturbance already.
    fn disturb(&mut self, disturbance: Disturbance) -> Result<(), Failure> {
        self.deployment.keep_clients(&self.oracle.online)?;
        match disturbance {
            // Settling sees to the clients and the lands.
            Disturbance::Compare | Disturbance::Leave(_) => {}
            Disturbance::ReleaseLand(_) | Disturbance::LoadLand(_) => {}
            Disturbance::Restart => {
                self.deployment.close(&self.deployment.servers.clone())?;
                self.deployment.serve();
            }
            Disturbance::Crash => {
                self.wait_for_unseen_writes();
                self.deployment.checkpoint()?;
                self.deployment.serve();
            }
            Disturbance::MoveToFile => {
                self.wait_for_unseen_writes();
                let path = self.deployment.save_file()?;
                self.deployment.move_to_file(path);
                self.deployment.serve();
            }
            Disturbance::Quickload => {
                self.wait_for_unseen_writes();
                let path = self.deployment.save_file()?;
                self.spoil();
                self.deployment.load_file(path)?;
            }
            Disturbance::Join(player) => self.deployment.join(player),
            Disturbance::CutLinks => self.deployment.cut_links()?,
            Disturbance::Unload(id) => self.unload(id)?,
            Disturbance::Load(id) => {
                let server = self.deployment.servers[self.oracle.server_with(id).unwrap()];
                self.deployment.game.commands(server, |commands| commands.load(&self.keys[&id]));
            }
            Disturbance::BadNetwork | Disturbance::GoodNetwork => {
                self.is_network_bad = disturbance == Disturbance::BadNetwork;
                let bad = Conditions::default().loss(0.25).duplication(0.1);
                let bad = bad.jitter(Duration::from_millis(80));
                let conditions = if self.is_network_bad { bad } else { Conditions::default() };
                self.deployment.game.network().set_conditions(conditions);
            }
            Disturbance::Tamper(player, id) => self.tamper(player, id)?,
        }
        Ok(())
    }

    fn unload(&mut self, id: Id) -> Result<(), Failure> {
        let Deployment { game, servers, .. } = &mut self.deployment;
        let find = |&server: &Peer| Some((server, *index(&game[server]).get(&id)?));
        let missing = || Failure::new("missing", format!("{id:?} is missing"));
        let (server, entity) = servers.iter().find_map(find).ok_or_else(missing)?;
        // An entity that is new in this frame has no key yet.
        self.deployment.eventually(1, |deployment| {
            let key = deployment.everstate(server).key(entity);
            key.map(drop).ok_or_else(|| Failure::new("key", format!("{id:?} has no key")))
        })?;
        self.keys.extend(self.deployment.everstate(server).key(entity).map(|key| (id, key)));
        self.deployment.game.commands(server, |commands| _ = commands.entity(entity).unload());
        Ok(())
    }

    fn tamper(&mut self, player: Player, id: Id) -> Result<(), Failure> {
        self.compare(PATIENCE)?;
        let world = &mut self.deployment.game[self.deployment.clients[&player]];
        let entity = index(world)[&id];
        world.get_mut::<Chest>(entity).unwrap().coins += 1000;
        self.compare(if self.is_network_bad { PATIENCE } else { REPAIR_FRAMES })
    }

    /// Changes the server's world in ways that the load of a file has to undo.
    fn spoil(&mut self) {
        let world = &mut self.deployment.game[self.deployment.servers[0]];
        for (_, entity) in identified(world) {
            if world.get::<Persistent>(entity).is_some() {
                world.entity_mut(entity).insert(Chest::of(1000));
            }
        }
        world.spawn((Id(1000), Persistent, Replicated));
        world.resource_mut::<Weather>().0 += 1000;
        self.deployment.game.step();
    }

    fn wait_for_unseen_writes(&mut self) {
        while self.deployment.game.network().now() < self.unseen_write_found_at {
            self.deployment.game.step();
        }
    }

    /// Steps until every entity is on the server that the oracle says, so that edits can go on.
    fn settle(&mut self) -> Result<(), Failure> {
        let oracle = &self.oracle;
        self.deployment.keep_clients(&oracle.online)?;
        self.deployment.pin(&oracle.loaded_lands);
        self.deployment.eventually(PATIENCE, |deployment| {
            for (number, &server) in deployment.servers.iter().enumerate() {
                let entities = identified(&deployment.game[server]);
                let found: Vec<_> = entities.into_iter().map(|(id, _)| id).collect();
                let mut due: Vec<_> = oracle.index.keys().copied().collect();
                due.retain(|&id| oracle.server_with(id) == Some(number));
                compare_ids(&found, &due)
                    .map_err(|failure| failure.within(format!("server {number}")))?;
            }
            deployment.check_lands()
        })?;
        self.adopt_unspecified();
        self.reset_scales();
        Ok(())
    }

    fn reset_scales(&mut self) {
        for id in self.oracle.unscaled.clone() {
            if let Some(server) = self.oracle.server_with(id) {
                self.oracle.unscaled.remove(&id);
                let world = &mut self.deployment.game[self.deployment.servers[server]];
                let transform = world.get_mut::<Transform>(index(world)[&id]).unwrap();
                transform.map_unchanged(|pose| &mut pose.scale).set_if_neq(Vec3::ONE);
            }
        }
    }

    fn adopt_unspecified(&mut self) {
        for (number, &server) in self.deployment.servers.iter().enumerate() {
            self.oracle.adopt(number, &self.deployment.game[server]);
        }
    }

    /// Steps until every peer has what the oracle says, for at most this many frames.
    fn compare(&mut self, frames: usize) -> Result<(), Failure> {
        let Self { oracle, deployment, .. } = self;
        let mut due = Vec::new();
        for (&player, &client) in &deployment.clients {
            due.push((format!("{player:?}'s client"), client, oracle.client_view(player)));
        }
        for (number, &server) in deployment.servers.iter().enumerate() {
            due.insert(number, (format!("server {number}"), server, oracle.server_view(number)));
        }
        deployment.eventually(frames, |deployment| {
            for (name, peer, view) in &due {
                let compared = view.compare(&deployment.game[*peer], oracle.setup);
                compared.map_err(|failure| failure.within(name))?;
            }
            Ok(())
        })
    }
}
