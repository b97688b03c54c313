//! What a worker does at random with the entities that it has. No action makes or loses a coin.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use fastrand::Rng;

use super::{
    books::{Shared, tag_of},
    rules::{BOSSES, CAVE, CHUNKS, Name, PROPS, Payment, Treasury, body, containers, is_prop},
};
use crate::fixture::{
    Chest, Player, Tag,
    land::{At, CHUNK, at, middle},
};

/// An entity that has walked, and turns back if it is still in play: where it came from.
#[derive(Component, Stateful, Default)]
#[persist]
pub(super) struct Homesick(f32);

/// The entities that are in play, in the order of their tags.
pub(super) fn in_play(world: &mut World) -> Vec<(u32, Entity)> {
    let mut query = world.query_filtered::<(&Tag, Entity), Without<Detached>>();
    let mut all = Vec::from_iter(query.iter(world).map(|(tag, entity)| (tag.0, entity)));
    all.sort();
    all
}

pub(super) fn act(world: &mut World) {
    let (everstate, books) = (world.resource::<Everstate>(), world.resource::<Shared>().clone());
    if everstate.status() != Status::Open
        || everstate.role() != Some(Role::Server)
        || books.lock().is_calm
    {
        return;
    }
    // A server on its own acts more often, to do the work of several workers.
    let pace = if everstate.workers().is_empty() { 2 } else { 1 };
    let random = books.lock().random.fork();
    let mut turn = Turn { world, books, random };
    while turn.random.usize(..4) < pace {
        if let Some(deed) = turn.act() {
            let name = &turn.world.resource::<Name>().0;
            turn.books.lock().note(format!("{name} {deed}"));
        }
        turn.world.flush();
    }
}

struct Turn<'a> {
    world: &'a mut World,
    books: Shared,
    random: Rng,
}

impl Turn<'_> {
    /// Says what was done, unless what was drawn is not possible.
    fn act(&mut self) -> Option<String> {
        match self.random.usize(..100) {
            0..10 => self.trade(),
            10..18 => self.post(),
            18..22 => self.pay_taxes(),
            22..38 => self.walk(),
            38..46 => self.turn_back(),
            46..51 => self.travel(),
            51..61 => self.board(),
            61..67 => self.alight(),
            67..75 => self.split(),
            75..81 => self.destroy(),
            81..85 => self.unload(),
            85..90 => self.load(),
            90..93 => self.summon(),
            93..95 => self.point(),
            95..99 => self.pin(),
            _ => self.retire(),
        }
    }

    fn pick(&mut self, is_fit: impl Fn(&Self, Entity) -> bool) -> Option<Entity> {
        let mut all = in_play(self.world);
        all.retain(|&(_, entity)| is_fit(self, entity));
        self.random.choice(all).map(|(_, entity)| entity)
    }

    fn has<C: Component>(&self, entity: Entity) -> bool {
        self.world.get::<C>(entity).is_some()
    }

    fn tag(&self, entity: Entity) -> u32 {
        self.world.get::<Tag>(entity).unwrap().0
    }

    fn is_prop(&self, entity: Entity) -> bool {
        is_prop(self.tag(entity))
    }

    /// An entity, and then its ancestors.
    fn line(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        std::iter::successors(Some(entity), |&child| self.world.get(child).map(ChildOf::parent))
    }

    /// Whether it is neither a part nor fixed by the level.
    fn is_loose(&self, entity: Entity) -> bool {
        !self.has::<SceneId>(entity) && (!self.has::<ChildOf>(entity) || self.has::<Cargo>(entity))
    }

    fn is_free(&self, entity: Entity) -> bool {
        !self.has::<SceneId>(entity) && !self.has::<ChildOf>(entity)
    }

    fn chest(&mut self, entity: Entity) -> Mut<'_, Chest> {
        self.world.get_mut(entity).unwrap()
    }

    fn withdraw(&mut self, entity: Entity) -> u32 {
        let coins = self.chest(entity).coins;
        let coins = self.random.u32(..=coins);
        self.chest(entity).coins -= coins;
        coins
    }

    fn anywhere(&mut self) -> f32 {
        middle(self.random.i32(0..CHUNKS))
    }

    fn trade(&mut self) -> Option<String> {
        let from = self.pick(|this, entity| !this.is_prop(entity))?;
        let to = self.pick(|this, entity| !this.is_prop(entity))?;
        let coins = self.withdraw(from);
        self.chest(to).coins += coins;
        if self.random.usize(..4) == 0 {
            self.world.resource::<Everstate>().checkpoint();
        }
        Some(format!("moves ${coins} from #{} to #{}", self.tag(from), self.tag(to)))
    }

    /// To any saved entity, wherever that is, or to a key that may have none.
    fn post(&mut self) -> Option<String> {
        let from = self.pick(|this, entity| !this.is_prop(entity))?;
        let books = self.books.lock();
        let saved =
            books.records.values().filter_map(|record| Some((tag_of(record)?, &*record.key)));
        let others = BOSSES.into_iter().chain([("nobody", 0)]).map(|(key, tag)| (tag, key));
        let mut all = Vec::from_iter(saved.filter(|&(tag, _)| !is_prop(tag)).chain(others));
        all.sort_unstable();
        let (tag, key) = self.random.choice(all).map(|(tag, key)| (tag, key.to_owned()))?;
        drop(books);
        let coins = self.withdraw(from);
        self.world.commands().entity(from).post(key, Payment { coins });
        Some(format!("posts ${coins} from #{} to #{tag}", self.tag(from)))
    }

    fn pay_taxes(&mut self) -> Option<String> {
        self.world.resource::<Everstate>().has_container(&Container::root()).then_some(())?;
        let payer = self.pick(|this, entity| !this.is_prop(entity))?;
        let tax = self.withdraw(payer);
        let mut treasury = self.world.resource_mut::<Treasury>();
        let grant = self.random.u32(..=treasury.coins);
        treasury.coins = treasury.coins - grant + tax;
        self.chest(payer).coins += grant;
        self.books.lock().count("root write");
        Some(format!("takes ${tax} from #{} and grants it ${grant}", self.tag(payer)))
    }

    fn walk(&mut self) -> Option<String> {
        let walker = self.pick(|this, entity| this.is_free(entity) && this.has::<At>(entity))?;
        let from = self.world.get::<At>(walker)?.position[0];
        let step = [-CHUNK, -CHUNK / 2.0, CHUNK / 2.0, CHUNK][self.random.usize(..4)];
        let to = (from + step).clamp(1.0, CHUNKS as f32 * CHUNK - 1.0);
        self.world.entity_mut(walker).insert(at(to));
        if self.random.bool() {
            self.world.entity_mut(walker).insert(Homesick(from));
        }
        Some(format!("walks #{} to {to}", self.tag(walker)))
    }

    fn turn_back(&mut self) -> Option<String> {
        let walker =
            self.pick(|this, entity| this.is_free(entity) && this.has::<Homesick>(entity))?;
        let Homesick(to) = self.world.entity_mut(walker).take()?;
        self.world.entity_mut(walker).insert(at(to));
        Some(format!("walks #{} back to {to}", self.tag(walker)))
    }

    fn travel(&mut self) -> Option<String> {
        let entity = self.pick(|this, entity| this.is_free(entity) && !this.is_prop(entity))?;
        Some(format!("sends #{} to {}", self.tag(entity), self.put_somewhere(entity)))
    }

    fn put_somewhere(&mut self, entity: Entity) -> String {
        let (x, is_player) = (self.anywhere(), self.has::<Player>(entity));
        let mut entity = self.world.entity_mut(entity);
        entity.remove::<(Scope, InContainer)>().insert(at(x));
        match self.random.usize(..8) {
            0 => _ = entity.insert(InContainer::named("inn")),
            1 => _ = entity.insert(InContainer::named("cellar")),
            2 if !is_player => _ = entity.remove::<At>(),
            2..6 if is_player => _ = entity.insert((Scope::new(CAVE), at(x % (2.0 * CHUNK)))),
            _ => {}
        }
        let position = entity.get::<At>().map(|at| at.position[0]);
        format!("{:?} {:?} {position:?}", entity.get::<Scope>(), entity.get::<InContainer>())
    }

    fn board(&mut self) -> Option<String> {
        let rider = self.pick(Self::is_loose)?;
        let carrier = self.pick(|this, entity| {
            (this.has::<Player>(rider) || this.is_prop(entity) == this.is_prop(rider))
                && this.line(entity).all(|above| above != rider)
        })?;
        self.world.entity_mut(rider).insert((Cargo, ChildOf(carrier), at(0.0)));
        Some(format!("puts #{} on #{}", self.tag(rider), self.tag(carrier)))
    }

    fn alight(&mut self) -> Option<String> {
        let rider =
            self.pick(|this, entity| this.is_loose(entity) && this.has::<ChildOf>(entity))?;
        let root = self.world.entity(self.line(rider).last()?);
        let (scope, named) = (root.get::<Scope>().cloned(), root.get::<InContainer>().cloned());
        let pose = root.get::<At>().copied().unwrap_or_default();
        if scope.is_some() && !self.has::<Player>(rider) && !self.is_prop(rider) {
            return None;
        }
        let mut entity = self.world.entity_mut(rider);
        entity.remove::<(ChildOf, Scope, InContainer)>().insert(pose);
        if let Some(scope) = scope {
            entity.insert(scope);
        }
        if let Some(named) = named {
            entity.insert(named);
        }
        Some(format!("sets #{} down", self.tag(rider)))
    }

    fn split(&mut self) -> Option<String> {
        let mut tag = self.books.lock().fresh();
        if self.random.usize(..6) == 0 {
            tag += PROPS;
            let (body, x) = (body(&mut self.books.lock(), tag, 0), middle(self.random.i32(0..2)));
            self.world.spawn((body, at(x), Scope::new(CAVE)));
            return Some(format!("spawns #{tag} in the cave at {x}"));
        }
        let source = self.pick(|this, entity| !this.is_prop(entity))?;
        let coins = self.withdraw(source);
        let body = body(&mut self.books.lock(), tag, coins);
        let mut entity = self.world.spawn((body, at(0.0)));
        let place = match (self.random.usize(..4), entity.id()) {
            (0, _) => entity.insert(ChildOf(source)).contains::<ChildOf>().then(|| "a part".into()),
            (1, _) => {
                entity.insert((Cargo, ChildOf(source))).contains::<Cargo>().then(|| "cargo".into())
            }
            (_, entity) => Some(self.put_somewhere(entity)),
        }?;
        Some(format!("spawns #{tag} with ${coins} of #{}: {place}", self.tag(source)))
    }

    fn destroy(&mut self) -> Option<String> {
        let spares_scenes = self.random.usize(..8) > 0;
        let victim = self.pick(|this, entity| {
            !(this.has::<Player>(entity) || (spares_scenes && this.has::<SceneId>(entity)))
        })?;
        let (mut parts, mut next) = (vec![victim], 0);
        while let Some(&whole) = parts.get(next) {
            let children = self.world.get::<Children>(whole).into_iter().flatten();
            parts.extend(children.filter(|&&child| !self.has::<Cargo>(child)));
            next += 1;
        }
        let heir = self.pick(|this, entity| !this.is_prop(entity) && !parts.contains(&entity))?;
        for part in parts {
            let Chest { coins, secret, .. } = *self.chest(part);
            self.chest(heir).coins += coins;
            self.books.lock().doomed.insert(secret);
        }
        let deed = format!("destroys #{} for #{}", self.tag(victim), self.tag(heir));
        self.world.despawn(victim);
        Some(deed)
    }

    fn unload(&mut self) -> Option<String> {
        let entity =
            self.pick(|this, entity| this.is_loose(entity) && !this.has::<Player>(entity))?;
        let key = self.world.resource::<Everstate>().key(entity)?;
        self.books.lock().shelved.insert(key);
        self.world.commands().entity(entity).unload();
        Some(format!("unloads #{}", self.tag(entity)))
    }

    /// Mostly what was unloaded, and else anything, wherever that is.
    fn load(&mut self) -> Option<String> {
        let books = self.books.lock();
        let is_any = self.random.usize(..4) == 0;
        let all = books.records.values().filter(|record| !record.owned && record.scene_id == 0);
        let keys =
            all.map(|record| &record.key).filter(|&key| is_any || books.shelved.contains(key));
        let mut keys = Vec::from_iter(keys.map(|key| (books.name(key), key.clone())));
        keys.sort();
        let (name, key) = self.random.choice(keys)?;
        self.world.commands().load(key);
        Some(format!("loads {name}"))
    }

    /// Workers that do this at about the same time ask for the same key.
    fn summon(&mut self) -> Option<String> {
        let (key, tag) = BOSSES[self.books.lock().now / 20 % BOSSES.len()];
        let (x, body) = (self.anywhere(), body(&mut self.books.lock(), tag, 0));
        self.world.commands().load_or_spawn(key, (body, at(x)));
        Some(format!("summons #{tag} at {x}"))
    }

    /// The chest also says which tag it means.
    fn point(&mut self) -> Option<String> {
        let (from, to) = (self.pick(|_, _| true)?, self.pick(|_, _| true)?);
        let tag = self.tag(to);
        let mut chest = self.chest(from);
        (chest.opened_by, chest.items) = (Some(to), vec![tag.to_string()]);
        Some(format!("points #{} at #{tag}", self.tag(from)))
    }

    fn pin(&mut self) -> Option<String> {
        let container = self.random.choice(containers())?;
        let mut commands = self.world.commands();
        if self.random.bool() {
            commands.pin_container(container.clone());
            return Some(format!("pins {container}"));
        }
        containers().into_iter().for_each(|container| commands.release_container(container));
        super::rules::kept().into_iter().for_each(|container| commands.load_container(container));
        Some("releases its pins".into())
    }

    fn retire(&mut self) -> Option<String> {
        self.random.bool().then(|| self.world.commands().retire_scope(CAVE))?;
        Some("retires the cave".into())
    }
}
