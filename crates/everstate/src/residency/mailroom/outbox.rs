//! The letters that the game has posted since the last tick, which that tick's cut saves.

use std::{collections::VecDeque, mem};

use crate::{
    Handle, Tick,
    ledger::{Ledger, Slot, Tables},
    mail::{self, Envelope, Kind, MAX_LETTER_SIZE, Party, ReturnCause},
    persistence::Persistence,
    record::{self, OWN_PREFIX, Record},
    records::{LooseComponent, StateBuilder, StateFault, name_of},
    schema::SINGLETON_PREFIX,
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
#[derive(Debug)]
enum Named {
    Known(Party),
    Entity(Handle),
}

impl Named {
    fn of(tables: &Tables, entity: Handle) -> Self {
        Party::of(tables, entity).map_or(Self::Entity(entity), Self::Known)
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

#[derive(Debug)]
pub(crate) struct Outbox {
    limit: u64,
    posted: Vec<Posted>,
    /// The entities that are to become children of others, which are not here.
    children: Vec<(Handle, Party)>,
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
        let is_reserved =
            |key: &str| key.starts_with(OWN_PREFIX) || key.starts_with(SINGLETON_PREFIX);
        let to = match to {
            Recipient::Entity(entity) => Named::of(tables, *entity),
            Recipient::Key(key) => Named::Known(Party::by_key(key)),
        };
        match (&to, letter.size()) {
            (Named::Known(Party { key, .. }), _)
                if record::check_key(key).is_err() || is_reserved(key) =>
            {
                Err(ReturnCause::NotFound)
            }
            (_, size) if size > MAX_LETTER_SIZE => Err(ReturnCause::TooLarge(size)),
            _ if self.waiting() >= self.limit => Err(ReturnCause::Full(self.limit)),
            _ => {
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

    pub(crate) fn forward_child(&mut self, child: Handle, to: Party) {
        self.children.push((child, to));
    }

    pub(in crate::residency) fn children(&self) -> &[(Handle, Party)] {
        &self.children
    }

    /// Makes a letter of a family that leaves for a parent that is not here, and puts that first among its records.
    pub(in crate::residency) fn enclose(
        &mut self,
        world: &mut WorldState,
        family: &mut Vec<Record>,
        to: &Party,
    ) {
        let letter = self
            .seal(world, Kind::Child, [None, Some(to.clone())], &[])
            .expect("an empty letter is small");
        mail::enclose(family, &letter.key, &world.ledger.tables.geography);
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
