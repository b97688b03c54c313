//! The letters that the game has posted since the last tick, which that tick's cut saves.

use std::{collections::VecDeque, mem};

use crate::{
    Handle, Tick,
    ledger::{Ledger, Slot, Tables},
    mail::{self, Envelope, Kind, MAX_LETTER_SIZE, Party, ReturnCause},
    persistence::Persistence,
    record::{self, OWN_PREFIX, Record},
    records::{LooseComponent, StateBuilder, StateFault, name_of},
    schema::{ComponentId, SINGLETON_PREFIX},
    world_state::WorldState,
};

/// Whom a letter is for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recipient {
    /// Whichever entity has this key.
    Key(String),
    /// A persistent entity, or the one that a stand-in stands for.
    Entity(Handle),
}

/// A party as the game has named it. An entity that is new has no key until it has been reported.
#[derive(Debug, Clone)]
enum Named {
    Known(Party),
    Entity(Handle),
}

impl Named {
    fn of(tables: &Tables, entity: Handle) -> Self {
        Party::of(tables, entity).map_or(Self::Entity(entity), Self::Known)
    }

    fn recipient(tables: &Tables, to: &Recipient) -> Result<Self, ReturnCause> {
        let is_valid = |key: &str| {
            record::check_key(key).is_ok()
                && ![OWN_PREFIX, SINGLETON_PREFIX].iter().any(|prefix| key.starts_with(prefix))
        };
        let named = match to {
            Recipient::Entity(entity) => Self::of(tables, *entity),
            Recipient::Key(key) => Self::Known(Party::by_key(key)),
        };
        match &named {
            Self::Known(party) if !is_valid(&party.key) => Err(ReturnCause::NotFound),
            _ => Ok(named),
        }
    }

    fn party(self, tables: &Tables) -> Option<Party> {
        match self {
            Self::Known(party) => Some(party),
            Self::Entity(entity) => Party::of(tables, entity),
        }
    }
}

#[derive(Debug)]
struct Posted {
    kind: Kind,
    from: Option<Named>,
    to: Named,
    components: Vec<LooseComponent>,
}

/// An entity that is to hang from another, which may not be here.
#[derive(Debug)]
struct Sent {
    entity: Handle,
    to: Named,
    relationships: Vec<ComponentId>,
    /// Whether the game has sent it by name. If not, it was given to a stand-in, and stays if it gets a parent here.
    is_asked: bool,
}

/// How a family travels in a letter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::residency) struct Enclosure {
    to: Party,
    /// What its root has hung from, and comes back to if the recipient is gone.
    from: Option<Party>,
    /// The root's components that are to name the recipient.
    pub(in crate::residency) relationships: Vec<ComponentId>,
}

#[derive(Debug)]
pub(crate) struct Outbox {
    limit: u64,
    posted: Vec<Posted>,
    children: Vec<Sent>,
    /// How many letters the mailbox had when it was last counted.
    counted: u64,
    /// How many letters each tick has posted since.
    uncounted: VecDeque<(Tick, u64)>,
    uncounted_sum: u64,
    is_overfull: bool,
}

impl Outbox {
    pub(in crate::residency) fn new(limit: u64) -> Self {
        let (posted, children, counted, uncounted, uncounted_sum) = Default::default();
        Self { limit, posted, children, counted, uncounted, uncounted_sum, is_overfull: false }
    }

    /// How many letters wait in the whole world, as far as this server knows.
    pub(crate) fn waiting(&self) -> u64 {
        self.counted + self.uncounted_sum + (self.posted.len() + self.children.len()) as u64
    }

    /// What is done to a stand-in cannot be refused as a letter can, so it may exceed the limit.
    pub(crate) fn can_forward(&mut self) -> bool {
        let can_forward = self.waiting() < self.limit.saturating_mul(2);
        if !mem::replace(&mut self.is_overfull, !can_forward) && !can_forward {
            tracing::error!(
                "twice as many letters wait as may, so what stand-ins are given stays on them, unsaved"
            );
        }
        can_forward
    }

    /// Takes in a count of the mailbox that has all that was posted up to `saved`.
    pub(super) fn note_waiting(&mut self, count: u64, saved: Tick) {
        self.counted = count;
        while let Some((_, posted)) = self.uncounted.pop_front_if(|(tick, _)| *tick <= saved) {
            self.uncounted_sum -= posted;
        }
    }

    pub(crate) fn post(
        &mut self,
        tables: &Tables,
        from: Option<Handle>,
        to: &Recipient,
        letter: LooseComponent,
    ) -> Result<(), ReturnCause> {
        match (Named::recipient(tables, to)?, letter.size()) {
            (_, size) if size > MAX_LETTER_SIZE => Err(ReturnCause::TooLarge(size)),
            _ if self.waiting() >= self.limit => Err(ReturnCause::Full(self.limit)),
            (to, _) => {
                let from = from.map(|sender| Named::of(tables, sender));
                self.posted.push(Posted { kind: Kind::Letter, from, to, components: vec![letter] });
                Ok(())
            }
        }
    }

    /// Posts what was done to a stand-in. Components that follow each other for one entity share a letter.
    pub(crate) fn forward(&mut self, to: Party, kind: Kind, component: Option<LooseComponent>) {
        match self.posted.last_mut() {
            Some(Posted { kind: last, to: Named::Known(party), components, .. })
                if (*last, &*party) == (kind, &to)
                    && component.as_ref().is_some_and(|new| {
                        components.iter().all(|old| old.id != new.id)
                            && components
                                .iter()
                                .chain([new])
                                .map(LooseComponent::size)
                                .sum::<usize>()
                                <= MAX_LETTER_SIZE
                    }) =>
            {
                components.extend(component)
            }
            _ => self.posted.push(Posted {
                kind,
                from: None,
                to: Named::Known(to),
                components: Vec::from_iter(component),
            }),
        }
    }

    pub(crate) fn forward_child(
        &mut self,
        entity: Handle,
        to: Party,
        relationships: Vec<ComponentId>,
    ) {
        self.children.push(Sent { entity, to: Named::Known(to), relationships, is_asked: false });
    }

    pub(crate) fn send_entity(
        &mut self,
        tables: &Tables,
        entity: Handle,
        to: &Recipient,
        relationships: Vec<ComponentId>,
    ) -> Result<(), ReturnCause> {
        let to = Named::recipient(tables, to)?;
        if !self.can_forward() {
            return Err(ReturnCause::Full(self.limit));
        }
        self.children.push(Sent { entity, to, relationships, is_asked: true });
        Ok(())
    }

    pub(in crate::residency) fn has_enclosures(&self) -> bool {
        !self.children.is_empty()
    }

    /// The roots of the families that leave by letter at this tick. A player and a scene entity never do.
    pub(in crate::residency) fn enclosures(
        &self,
        tables: &Tables,
    ) -> impl Iterator<Item = (Slot, Enclosure)> {
        self.children.iter().filter_map(|Sent { entity, to, relationships, is_asked }| {
            let root = tables.present(*entity).filter(|&slot| tables.row(slot).marks.persistent)?;
            let may_leave = !tables.relations(root).is_player
                && tables.placement(root).scene_id == 0
                && (*is_asked || tables.relations(root).parent.is_none());
            let from =
                tables.holder(root).and_then(|holder| Party::of(tables, tables.row(holder).handle));
            let (to, relationships) = (to.clone().party(tables)?, relationships.clone());
            may_leave.then_some((root, Enclosure { to, from, relationships }))
        })
    }

    /// Makes a letter of a family that leaves for another parent, and puts that first among its records.
    pub(in crate::residency) fn enclose(
        &mut self,
        world: &mut WorldState,
        family: &mut Vec<Record>,
        enclosure: &Enclosure,
    ) {
        let Enclosure { to, from, relationships } = enclosure;
        let letter = self
            .seal(world, Kind::Child, [from.clone(), Some(to.clone())], &[])
            .expect("an empty letter is small");
        let Tables { schema, geography, .. } = &world.ledger.tables;
        let is_relationship =
            |name: &str| relationships.iter().any(|&id| schema.component(id).name == name);
        mail::enclose(family, &letter.key, is_relationship, geography);
        family.insert(0, letter);
    }

    /// Leaves the letters where this tick's cut finds them.
    pub(in crate::residency) fn flush(
        &mut self,
        world: &mut WorldState,
        persistence: &mut Persistence,
    ) {
        for Posted { kind, from, to, components } in mem::take(&mut self.posted) {
            let tables = &world.ledger.tables;
            let parties = [from.and_then(|from| from.party(tables)), to.party(tables)];
            components
                .iter()
                .flat_map(LooseComponent::targets)
                .for_each(|target| mark_stored(&mut world.ledger, target));
            match self.seal(world, kind, parties, &components) {
                Ok(record) => persistence.post(world, record),
                Err(error) => {
                    tracing::error!("what was inserted on a stand-in cannot be saved: {error}")
                }
            }
        }
    }

    /// Ends a tick's posting, and returns whether there was any.
    pub(in crate::residency) fn end_tick(&mut self, tick: Tick) -> bool {
        self.children.clear();
        self.uncounted.back().is_some_and(|&(last, _)| last == tick)
    }

    fn seal(
        &mut self,
        world: &mut WorldState,
        kind: Kind,
        [from, to]: [Option<Party>; 2],
        components: &[LooseComponent],
    ) -> Result<Record, StateFault> {
        let (serial, tick) = (world.ledger.fresh_key(), world.ledger.tick);
        let (tables, mut state) = (&world.ledger.tables, StateBuilder::new());
        for component in components {
            state.push_component(&tables.schema, component, |target| name_of(tables, target));
        }
        match self.uncounted.back_mut() {
            Some((last, count)) if *last == tick => *count += 1,
            _ => self.uncounted.push_back((tick, 1)),
        }
        self.uncounted_sum += 1;
        Envelope { kind, to, from, is_returned: false, posted_at: world.time() }
            .seal(&serial, state)
    }
}

/// Makes sure that a delete of this entity is recorded, since a letter refers to it.
fn mark_stored(ledger: &mut Ledger, entity: Handle) {
    let is_persistent = |&slot: &Slot| ledger.tables.row(slot).marks.persistent;
    if let Some(slot) = ledger.tables.slot(entity).filter(is_persistent) {
        ledger.mark_stored(slot);
    }
}
