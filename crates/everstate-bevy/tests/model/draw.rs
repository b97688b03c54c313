//! Random arguments for a step, chosen so that it has an effect on the world as it is.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use fastrand::Rng;

use crate::{
    edit::{Change, Edit, Field, Marks, New, Piece, Relink},
    game::{Chest, Id, Player},
    link::Link,
    options,
    oracle::Oracle,
    setup::Land,
    step::Step,
};

/// A method gives `None` if the world has nothing that fits.
pub(crate) struct Draw<'a> {
    pub(crate) oracle: &'a Oracle,
    pub(crate) random: &'a mut Rng,
    next_id: &'a mut u32,
    /// The server of the first entity that was drawn. The step's other entities come from it too.
    server: Option<usize>,
    drawn: Vec<Id>,
}

impl<'a> Draw<'a> {
    pub(crate) fn new(oracle: &'a Oracle, random: &'a mut Rng, next_id: &'a mut u32) -> Self {
        Self { oracle, random, next_id, server: None, drawn: Vec::new() }
    }

    pub(crate) fn one_of<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).unwrap()
    }

    pub(crate) fn value(&mut self) -> u32 {
        self.random.u32(1..100)
    }

    pub(crate) fn offset<const N: usize>(&mut self) -> [i8; N] {
        [(); N].map(|()| self.random.i8(-9..=9))
    }

    pub(crate) fn degrees(&mut self) -> u16 {
        self.random.u16(..360)
    }

    pub(crate) fn field(&mut self) -> Field {
        self.one_of([Field::Coins, Field::Gems, Field::Glow, Field::Secret, Field::Ammo])
    }

    pub(crate) fn piece(&mut self) -> Piece {
        self.one_of([Piece::Chest, Piece::Loot, Piece::Seal, Piece::Burning, Piece::Frozen])
    }

    pub(crate) fn player(&mut self, is_online: bool) -> Option<Player> {
        let mut players = Player::ALL.to_vec();
        players.retain(|player| self.oracle.online.contains(player) == is_online);
        self.random.choice(players)
    }

    pub(crate) fn far_land(&mut self, is_loaded: bool) -> Option<Land> {
        let mut lands = Land::FAR.to_vec();
        lands.retain(|land| self.oracle.loaded_lands.contains(land) == is_loaded);
        self.random.choice(lands)
    }

    pub(crate) fn land(&mut self) -> Land {
        self.one_of([Land::Home, Land::Home, Land::Home, Land::East, Land::West])
    }

    /// The first of `count` ids that no entity has had.
    pub(crate) fn new_ids(&mut self, count: u32) -> Id {
        *self.next_id += count;
        Id(*self.next_id - count)
    }

    pub(crate) fn new_entity(&mut self, marks: Marks) -> New {
        let scale = self.one_of([1.0, 1.0, 0.5, 1.5]);
        let scale = if options::is_left_out("pose.scale") { 1.0 } else { scale };
        New { id: self.new_ids(1), marks, at: self.offset(), degrees: self.degrees(), scale }
    }

    /// Two or three new entities with both markers.
    pub(crate) fn new_entities(&mut self) -> Vec<New> {
        (0..self.random.usize(2..4)).map(|_| self.new_entity(Marks::Both)).collect()
    }

    /// An entity that is on a server, and that this step has not named yet.
    pub(crate) fn such(&mut self, fits: impl Fn(&Oracle, Entity) -> bool) -> Option<Id> {
        let oracle = self.oracle;
        let is_candidate = |&(&id, &entity): &(&Id, &Entity)| {
            oracle.server_with(id).is_some_and(|server| self.server.unwrap_or(server) == server)
                && !self.drawn.contains(&id)
                && fits(oracle, entity)
        };
        let candidates: Vec<_> = oracle.index.iter().filter(is_candidate).collect();
        let (&id, _) = self.random.choice(candidates)?;
        self.server = oracle.server_with(id);
        self.drawn.push(id);
        Some(id)
    }

    pub(crate) fn any(&mut self) -> Option<Id> {
        self.such(|_, _| true)
    }

    pub(crate) fn with<C: Component>(&mut self) -> Option<Id> {
        self.such(Oracle::has::<C>)
    }

    pub(crate) fn no_hero(&mut self, fits: impl Fn(&Oracle, Entity) -> bool) -> Option<Id> {
        self.such(|oracle, entity| {
            Player::with_hero(oracle.id(entity)).is_none() && fits(oracle, entity)
        })
    }

    /// An entity that can be either end of a link.
    pub(crate) fn end(&mut self, link: Link) -> Option<Id> {
        self.such(|oracle, entity| link == Link::ChildOf || oracle.has_both_markers(entity))
    }

    /// An entity that has at least this many sources.
    pub(crate) fn target(&mut self, link: Link, sources: usize) -> Option<Id> {
        self.such(|oracle, entity| link.sources(&oracle.world, entity).len() >= sources)
    }

    /// An entity that has cargo or a hero among its sources, or among theirs.
    pub(crate) fn carrier(&mut self, link: Link) -> Option<Id> {
        self.such(|oracle, entity| {
            let sources = |target| link.sources(&oracle.world, target);
            let near =
                sources(entity).into_iter().flat_map(|source| [vec![source], sources(source)]);
            near.flatten().any(|source| oracle.has::<Cargo>(source))
        })
    }

    /// One or two entities, which are often sources of this target already.
    pub(crate) fn sources(&mut self, link: Link, target: Id) -> Option<Vec<Id>> {
        let target = Some(self.oracle.index[&target]);
        let mut sources = Vec::new();
        for _ in 0..2 {
            sources.extend(match self.random.bool() {
                true => self.such(|oracle, entity| link.target(&oracle.world, entity) == target),
                false => self.end(link),
            });
        }
        Some(sources).filter(|sources| !sources.is_empty())
    }

    /// A change of an entity that has `C`.
    pub(crate) fn change<C: Component>(
        &mut self,
        change: impl FnOnce(&mut Self) -> Change,
    ) -> Option<Step> {
        Some(Step::Edit(Edit::Change(self.with::<C>()?, change(self))))
    }

    /// A removal of a piece that is not required, from an entity that has it.
    pub(crate) fn removal(&mut self, remove: fn(Piece) -> Change) -> Option<Step> {
        use crate::game::{Burning, Frozen, Seal};
        match self.one_of([Piece::Chest, Piece::Seal, Piece::Burning, Piece::Frozen]) {
            Piece::Seal => self.change::<Seal>(|_| remove(Piece::Seal)),
            Piece::Burning => self.change::<Burning>(|_| remove(Piece::Burning)),
            Piece::Frozen => self.change::<Frozen>(|_| remove(Piece::Frozen)),
            _ => self.change::<Chest>(|_| remove(Piece::Chest)),
        }
    }

    /// Inserts a relationship.
    pub(crate) fn relate(&mut self, link: Link) -> Option<Step> {
        let source = self.end(link)?;
        // Half of them join a list, so that there is an order to keep.
        let listed = self.random.bool().then(|| self.target(link, 1)).flatten();
        let target = listed.or_else(|| self.end(link))?;
        Some(Step::Edit(Edit::Relink(source, link, Relink::To(target))))
    }

    pub(crate) fn unrelate(&mut self, link: Link) -> Option<Step> {
        let source = self.such(|oracle, entity| link.target(&oracle.world, entity).is_some())?;
        Some(Step::Edit(Edit::Relink(source, link, Relink::Remove)))
    }

    /// An edit of a list that is not empty, with some sources to name.
    pub(crate) fn relist(&mut self, link: Link, relink: fn(Vec<Id>) -> Relink) -> Option<Step> {
        let target = self.target(link, 1)?;
        Some(Step::Edit(Edit::Relink(target, link, relink(self.sources(link, target)?))))
    }

    /// One of the game's own relationships that have a list.
    pub(crate) fn list_link(&mut self) -> Link {
        self.one_of([Link::ItemOf, Link::Likes])
    }
}
