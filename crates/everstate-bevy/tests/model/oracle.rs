//! The oracle: a plain Bevy world that never unloads, and a note of where each entity should be.

mod despawn;
mod family;
mod order;
mod rules;
mod sites;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use rules::{OutOfScope, require};

use crate::{
    edit::{Change, Edit},
    game::{Id, Index, Player, Weather, identified},
    link::Link,
    setup::{Land, Setup, Storage},
    step::{Disturbance, Step},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Site {
    Server(usize),
    /// Only in the store.
    Away,
}

/// What the steps of a script can bring about, besides themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    Handover,
    HeroHandover,
    SetDown,
    SetDownWhileAway,
    CargoHit,
    UnsavedAncestorLost,
    ItemLeftWithTarget,
}

impl Effect {
    pub(crate) const ALL: [Self; 7] = [
        Self::Handover,
        Self::HeroHandover,
        Self::SetDown,
        Self::SetDownWhileAway,
        Self::CargoHit,
        Self::UnsavedAncestorLost,
        Self::ItemLeftWithTarget,
    ];
}

pub(crate) struct Oracle {
    pub(crate) setup: Setup,
    pub(crate) world: World,
    pub(crate) index: Index,
    pub(crate) online: BTreeSet<Player>,
    pub(crate) loaded_lands: BTreeSet<Land>,
    /// The entities that were unloaded by key, and have not been loaded since.
    pub(crate) unloaded: BTreeSet<Id>,
    pub(crate) effects: BTreeSet<Effect>,
    /// The entities that have left a server in a game that does not track `Transform`. Their scale
    /// is unspecified when they return, so the run sets it to 1 and takes them out of this set.
    pub(crate) unscaled: BTreeSet<Id>,
    sites: BTreeMap<Entity, Site>,
    /// Stands for the `Owner` components that the game has inserted.
    owners: BTreeMap<Entity, Player>,
    /// The sources whose place in their target's list is unspecified until a server shows it.
    unplaced: BTreeSet<(Link, Entity)>,
    /// The unsaved `glow` of each entity that crossed a worker's border as it was unloaded. That
    /// is both a handover and an unload, so it may come back or not.
    possible_glows: BTreeMap<Entity, u32>,
}

impl Oracle {
    pub(crate) fn new(setup: Setup) -> Self {
        let mut world = World::new();
        world.init_resource::<Weather>();
        Self {
            setup,
            world,
            index: Index::new(),
            online: BTreeSet::new(),
            loaded_lands: Land::ALL.into(),
            unloaded: BTreeSet::new(),
            effects: BTreeSet::new(),
            unscaled: BTreeSet::new(),
            sites: BTreeMap::new(),
            owners: BTreeMap::new(),
            unplaced: BTreeSet::new(),
            possible_glows: BTreeMap::new(),
        }
    }

    /// After an error the oracle may be half changed, and has to be thrown away.
    pub(crate) fn play(&mut self, step: &Step) -> Result<(), OutOfScope> {
        require(self.is_possible(step))?;
        match step {
            Step::Edit(edit) => self.edit(edit)?,
            Step::EndFrame => self.end_frame(),
            Step::Disturb(disturbance) => self.disturb(*disturbance)?,
        }
        Ok(())
    }

    /// Takes from a server's world what Everstate leaves unspecified.
    pub(crate) fn adopt(&mut self, server: usize, actual: &World) {
        self.adopt_order(Site::Server(server), actual);
        self.adopt_glows(Site::Server(server), actual);
    }

    /// The server that has every entity that an edit names.
    pub(crate) fn server_for(&self, edit: &Edit) -> Result<usize, OutOfScope> {
        let named = edit.named();
        require(BTreeSet::from_iter(&named).len() == named.len())?;
        let Some(&first) = named.first() else {
            require(self.loaded_lands.contains(&edit.land()))?;
            return Ok(self.setup.server_of(edit.land()));
        };
        let server = self.server_with(first).ok_or(OutOfScope)?;
        require(named.iter().all(|&id| self.server_with(id) == Some(server)))?;
        Ok(server)
    }

    pub(crate) fn server_with(&self, id: Id) -> Option<usize> {
        match self.sites[self.index.get(&id)?] {
            Site::Server(server) => Some(server),
            Site::Away => None,
        }
    }

    fn edit(&mut self, edit: &Edit) -> Result<(), OutOfScope> {
        let here = Site::Server(self.server_for(edit)?);
        match *edit {
            Edit::Despawn(id) | Edit::DespawnByCommands(id) => {
                self.despawn(&[self.index[&id]], here)?;
            }
            Edit::DespawnRelated(id, link) => self.despawn_related(self.index[&id], link, here)?,
            _ => self.edit_at(here, edit),
        }
        match *edit {
            Edit::Change(id, Change::Give(Some(player))) => {
                self.owners.insert(self.index[&id], player);
            }
            Edit::Change(id, Change::Give(None) | Change::Retain) => {
                self.owners.remove(&self.index[&id]);
            }
            _ => {}
        }
        self.reindex(here)?;
        self.check_items(here)?;
        self.check_world()
    }

    fn disturb(&mut self, disturbance: Disturbance) -> Result<(), OutOfScope> {
        if !disturbance.strikes_in_frame() {
            self.end_frame();
        }
        match disturbance {
            Disturbance::Compare | Disturbance::BadNetwork | Disturbance::GoodNetwork => {}
            Disturbance::Restart | Disturbance::Crash => self.restart(),
            Disturbance::MoveToFile => {
                self.setup.storage = Storage::File;
                self.restart();
            }
            Disturbance::Quickload => self.reload(),
            Disturbance::Join(player) => self.join(player)?,
            Disturbance::Leave(player) => require(self.online.remove(&player))?,
            Disturbance::CutLinks => {
                require(!self.online.is_empty())?;
                let online = std::mem::take(&mut self.online);
                self.end_frame();
                self.online = online;
            }
            Disturbance::Unload(id) => self.unload(id)?,
            Disturbance::Load(id) => {
                require(self.unloaded.remove(&id) && self.due_site(self.index[&id]) != Site::Away)?;
            }
            Disturbance::ReleaseLand(land) => {
                require(self.loaded_lands.remove(&land))?;
            }
            Disturbance::LoadLand(land) => self.load_land(land),
            Disturbance::Tamper(player, id) => {
                require(self.online.contains(&player))?;
                require(
                    self.client_view(player)
                        .sheets
                        .get(&id)
                        .is_some_and(|sheet| sheet.chest.is_some()),
                )?;
            }
        }
        self.check_heroes()?;
        self.end_frame();
        Ok(())
    }

    fn join(&mut self, player: Player) -> Result<(), OutOfScope> {
        self.online.insert(player);
        let Some(&hero) = self.index.get(&player.hero()) else {
            self.world.spawn((player.new_hero(), Cargo, Persistent, Replicated));
            return self.reindex(Site::Server(self.setup.server_of(Land::Home)));
        };
        // A player's place is loaded first.
        self.load_land(self.land_of::<Persistent>(hero));
        // One whose carrier the game has unloaded by key comes back beside it.
        let holders = self.holders::<Persistent>(hero);
        require(holders.into_iter().all(|holder| !self.unloaded.contains(&self.id(holder))))
    }

    fn unload(&mut self, id: Id) -> Result<(), OutOfScope> {
        require(self.server_with(id).is_some() && Player::with_hero(id).is_none())?;
        let entity = self.index[&id];
        let is_root = self.has::<Persistent>(entity) && self.holder::<Persistent>(entity).is_none();
        require((is_root || self.has::<Cargo>(entity)) && self.due_moves().is_empty())?;
        self.unloaded.insert(id);
        Ok(())
    }

    /// Takes in the entities that were spawned at a site, and forgets those that are gone.
    fn reindex(&mut self, site: Site) -> Result<(), OutOfScope> {
        let entities = identified(&self.world);
        self.index = entities.iter().copied().collect();
        self.sites.retain(|&entity, _| self.world.get_entity(entity).is_ok());
        for &entity in self.index.values() {
            self.sites.entry(entity).or_insert(site);
        }
        require(entities.len() == self.index.len())
    }
}
