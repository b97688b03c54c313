//! The letters that a tick delivers, and the entities that come into play for them.

use std::{any::Any, collections::VecDeque, mem};

use crate::{
    Handle,
    event::Event,
    ledger::{Incoming, Key, Sink, Slot, Source, is_stale},
    mail::{self, Claimed, Collected, Handlers, Kind, Visitor, edit},
    records::Checked,
    residency::{
        containers::{Stage, Standing},
        context::{Context, Visit},
    },
    schema::ComponentId,
};

/// A letter that the game has to handle now. It is deleted by the coming tick's cut, with all that the game does.
#[derive(Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// A letter has reached its entity.
    #[non_exhaustive]
    Letter {
        /// The type of the letter.
        id: ComponentId,
        /// The letter, of that type.
        letter: Box<dyn Any>,
        /// The recipient.
        entity: Handle,
        /// The sender's key.
        from: Option<String>,
    },
    /// A letter has come back.
    #[non_exhaustive]
    Returned {
        /// The type of the letter.
        id: ComponentId,
        /// The letter, of that type.
        letter: Box<dyn Any>,
        /// The sender, unless there was none or it is gone too.
        sender: Option<Handle>,
        /// The key that the letter was for.
        to: String,
        /// Why the letter was not delivered.
        cause: mail::ReturnCause,
    },
    /// A stand-in for this entity was despawned, so the adapter is to despawn it as its game would.
    Despawn(Handle),
}

#[derive(Debug)]
pub(super) struct Deliveries {
    visitors: Vec<Visitor>,
    letters: VecDeque<Claimed>,
    has_delivered: bool,
    /// The letter that the game is handling.
    in_hand: Option<crate::record::Record>,
}

impl Deliveries {
    pub(super) fn new(collected: Collected) -> Self {
        Self {
            visitors: collected.visitors,
            letters: collected.letters.into(),
            has_delivered: false,
            in_hand: None,
        }
    }

    /// With `is_retiring`, a checkpoint may have deleted or moved any record that is not in play.
    pub(super) fn next(
        &mut self,
        context: &mut Context<'_>,
        handlers: &Handlers,
        is_retiring: bool,
        sink: &mut dyn Sink,
    ) -> Option<Delivery> {
        self.in_hand = None;
        for visitor in mem::take(&mut self.visitors) {
            admit(context, &visitor, !is_retiring, sink);
        }
        while let Some(letter) = self.letters.pop_front() {
            let party = letter.envelope.recipient();
            let slot = party.map(|party| {
                context.world.find(&party.key).and_then(|entity| context.world.slot(entity))
            });
            let is_here =
                slot.map_or(context.has_container(&Default::default()), |slot| slot.is_some());
            let is_handled = |&id: &ComponentId| {
                letter.envelope.kind != Kind::Letter
                    || handlers.contains(&(id, letter.envelope.is_returned))
            };
            if !is_here
                || !letter.contents.likeness.components.iter().all(is_handled)
                || context.recalls.is_busy()
            {
                give_back(context, &letter);
                continue;
            }
            self.has_delivered = true;
            let birth = slot.flatten().and_then(|slot| context.world.ledger.tables.birth(slot));
            if is_stale(party.and_then(|party| party.birth), birth) {
                let Claimed { mut record, enclosed, .. } = letter;
                mail::send_back(&mut record);
                context.persistence.post(context.world, record);
                context.forget_unused(&enclosed);
                continue;
            }
            // The engine's callbacks run during `open` too.
            self.in_hand = Some(letter.record.clone());
            if let Some(delivery) = open(context, letter, slot.flatten(), sink) {
                return Some(delivery);
            }
            self.in_hand = None;
        }
        None
    }

    pub(super) fn take_in_hand(&mut self) -> Option<crate::record::Record> {
        self.in_hand.take()
    }

    /// Gives back what is left, and returns whether any letter was delivered.
    pub(super) fn end(self, context: &mut Context<'_>, sink: &mut dyn Sink) -> bool {
        self.visitors.iter().for_each(|visitor| admit(context, visitor, false, sink));
        self.letters.iter().for_each(|letter| give_back(context, letter));
        self.has_delivered
    }
}

fn give_back(context: &mut Context<'_>, letter: &Claimed) {
    context.persistence.forget(letter.record.key.clone());
    context.forget_unused(&letter.enclosed);
}

/// Spawns a family for the length of this tick. One that a load of its container has skipped meanwhile stays.
fn admit(context: &mut Context<'_>, visitor: &Visitor, may_visit: bool, sink: &mut dyn Sink) {
    let Visitor { fetched, container, was_loaded } = visitor;
    let Some(root) = fetched.entities.get(0) else { return };
    let stage = container.as_ref().and_then(|container| context.containers.stage(container));
    let stays = !root.likeness().is_player
        && !was_loaded
        && matches!(stage, Some(Stage::Reading | Stage::Loaded));
    let has_room = match container {
        Some(container) => {
            !context.containers.leases().is_worker()
                || context.containers.standing(container) == Standing::Here
        }
        None => root
            .anchor()
            .is_some_and(|carrier| context.world.ledger.is_present(&carrier.to_string())),
    };
    if stays || (may_visit && has_room) {
        let slots = context.restore_visitors(fetched, sink);
        let tables = &context.world.ledger.tables;
        // Riders come first, since they leave before what they ride.
        let roots = slots
            .iter()
            .rev()
            .copied()
            .filter(|&slot| tables.relations(slot).is_player || (slot == slots[0] && !stays));
        let roots = Vec::from_iter(roots);
        let is_visiting = |&slot: &Slot| !stays || tables.player(slot).is_some();
        let members = Vec::from_iter(
            slots.iter().copied().filter(is_visiting).map(|slot| tables.row(slot).handle),
        );
        let container = tables.placement(slots[0]).container();
        let roots = roots.into_iter().map(|slot| tables.row(slot).handle).collect();
        context.world.arrive(&slots, sink);
        members.iter().for_each(|&member| sink.visit(member));
        context.visits.push(Visit { roots, members, container });
    }
    context.forget_unused(fetched);
}

/// Takes a letter out of the mailbox. Returns it if it is for the game, and otherwise does what it says.
fn open(
    context: &mut Context<'_>,
    letter: Claimed,
    slot: Option<Slot>,
    sink: &mut dyn Sink,
) -> Option<Delivery> {
    let Claimed { envelope, mut record, mut contents, enclosed } = letter;
    let (persistence, ledger) = (&*context.persistence, &mut context.world.ledger);
    contents.relink(&|ledger, key: &Key| persistence.exists(ledger, key, &enclosed), ledger, sink);
    let (schema, entity) =
        (ledger.tables.schema.clone(), slot.map(|slot| ledger.tables.row(slot).handle));
    let to = envelope.to.map(|party| party.key).unwrap_or_default();
    if envelope.kind == Kind::Edit {
        let outcome = slot
            .ok_or("the entity has been deleted".to_owned())
            .and_then(|slot| apply_edit(context, slot, &record, &contents, sink));
        if let Err(reason) = outcome {
            edit::refuse(&mut record, &reason);
            context.persistence.post(context.world, record);
            return None;
        }
    }
    let letter = match (envelope.kind, contents.likeness.components.first()) {
        (Kind::Letter, Some(&id)) => match contents.component(id, &schema)?.instance(&schema) {
            Ok(letter) => Some((id, letter)),
            Err(error) => {
                tracing::error!(
                    "the letter {:?} is left waiting, since it cannot be read: {error}",
                    record.key
                );
                context.persistence.forget(record.key);
                return None;
            }
        },
        _ => None,
    };
    context.persistence.discard(context.world, &record);
    match (envelope.kind, slot) {
        (Kind::Letter, _) => {
            let (id, letter) = letter?;
            return Some(match entity.filter(|_| !envelope.is_returned) {
                Some(entity) => Delivery::Letter {
                    id,
                    letter,
                    entity,
                    from: envelope.from.map(|party| party.key),
                },
                None => Delivery::Returned {
                    id,
                    letter,
                    sender: entity,
                    to,
                    cause: mail::return_cause(&record),
                },
            });
        }
        (Kind::Despawn, _) => return entity.map(Delivery::Despawn),
        (Kind::Child, _) => {
            let slots = context.restore(&enclosed, sink).slots;
            slots.iter().for_each(|&slot| context.placing.mark_stale(slot));
            context.world.arrive(&slots, sink);
            let members = context.world.entities(&slots);
            match entity.and_then(|parent| {
                context.visits.iter_mut().find(|visit| visit.members.contains(&parent))
            }) {
                Some(visit) => {
                    visit.members.extend(members.into_iter().inspect(|&member| sink.visit(member)))
                }
                None if entity.is_none() => {
                    context.world.events.extend(members.first().copied().map(Event::Displaced))
                }
                None => {}
            }
        }
        (Kind::Insert | Kind::Require, Some(slot)) => {
            insert(context, slot, &contents, envelope.kind, sink)
        }
        (Kind::Insert, None) => tracing::warn!(
            "components were inserted on a stand-in for {to:?}, which has been deleted"
        ),
        (Kind::Require | Kind::Edit, _) => {}
    }
    None
}

fn insert(
    context: &mut Context<'_>,
    slot: Slot,
    contents: &Checked,
    kind: Kind,
    sink: &mut dyn Sink,
) {
    let (ledger, mut incoming) = (&mut context.world.ledger, Incoming::default());
    let schema = ledger.tables.schema.clone();
    for component in
        contents.likeness.components.iter().filter_map(|&id| contents.component(id, &schema))
    {
        if kind == Kind::Require && ledger.tables.has(slot, component.id) {
            continue;
        }
        for (field, value) in &component.values {
            incoming.push(*field, value.get().bytes, value.get().links.iter().copied());
        }
        let fields = schema.component(component.id).fields();
        incoming.complete(
            fields.filter(|&id| schema.field(id).persist && !schema.field(id).is_handwritten()),
            &schema,
        );
        if let Err(error) = incoming.insert((ledger, sink), slot, component.id, Source::Store) {
            tracing::error!("a component that was inserted on a stand-in is incomplete: {error}");
        }
    }
}

/// Sets the one field that an operator's edit has, if it is still as the operator saw it.
fn apply_edit(
    context: &mut Context<'_>,
    slot: Slot,
    edit: &crate::record::Record,
    contents: &Checked,
    sink: &mut dyn Sink,
) -> Result<(), String> {
    let (ledger, mut incoming) = (&mut context.world.ledger, Incoming::default());
    let schema = ledger.tables.schema.clone();
    let (&[id], [value]) = (&contents.likeness.fields[..], &contents.values[..]) else {
        return Err("the running game does not have that field".to_owned());
    };
    let field = schema.field(id);
    ledger.publish_through(slot, field.component, sink);
    let current =
        context.persistence.encode_leavers(ledger, &[slot]).map_err(|error| error.to_string())?;
    if !(ledger.tables.has(slot, field.component)
        && current.iter().any(|current| edit::is_as_shown(edit, current, &field.name)))
    {
        return Err(edit::OUTDATED.to_owned());
    }
    incoming.push(id, value.get().bytes, value.get().links.iter().copied());
    incoming.update((ledger, sink), slot, Source::Store).map_err(|error| error.to_string())
}
