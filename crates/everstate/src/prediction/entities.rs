//! The entities that a client predicts, has spawned or has despawned, and how they are put back to an earlier step.

use std::{collections::BTreeMap, mem};

use foldhash::HashMap;

use super::{Sketch, spawns::Spawns, timeline::Timeline};
use crate::{
    Handle,
    ledger::{Extent, Ledger, Marks, Sink, Slot, State},
    schema::Schema,
};

/// The server's states of the entities that it has confirmed together.
pub(crate) type States = HashMap<Slot, State>;

/// What has happened to handles, for the parts that keep handles of their own.
#[derive(Debug, Default)]
pub(crate) struct Replaced {
    /// Each old handle, with the one that has taken its place.
    pub(crate) handles: Vec<[Handle; 2]>,
    /// The despawned entities that are back, and lack their parents.
    pub(crate) revived: Vec<Handle>,
}

/// Times are the numbers of inputs. The state "at" an input is the one after that input's step.
#[derive(Debug, Default)]
pub(super) struct Entities {
    timelines: BTreeMap<Slot, Timeline>,
    /// When each hidden entity was despawned. It need not be predicted otherwise.
    despawned: BTreeMap<Slot, u64>,
    spawns: Spawns,
    /// The spawns of the running step.
    newborn: Vec<Slot>,
}

impl Entities {
    /// Forgets the entities that have left the ledger. Their slots can be used again.
    pub(super) fn prune(&mut self, ledger: &mut Ledger) {
        for slot in ledger.take_ended() {
            self.timelines.remove(&slot);
            self.despawned.remove(&slot);
            self.spawns.remove(slot);
            self.newborn.retain(|&other| other != slot);
        }
    }

    pub(super) fn is_predicted(&self, slot: Slot) -> bool {
        self.timelines.contains_key(&slot)
    }

    pub(super) fn is_own_spawn(&self, slot: Slot) -> bool {
        self.spawns.has(slot)
    }

    pub(super) fn predicted(&self) -> impl Iterator<Item = Slot> {
        self.timelines.keys().copied()
    }

    pub(super) fn states_at(&self, input: u64) -> States {
        self.timelines
            .iter()
            .filter_map(|(&slot, timeline)| Some((slot, timeline.at(input)?.clone())))
            .collect()
    }

    /// Starts to predict those of the `wanted` entities, which are sorted, that have something to predict. Returns the entities that
    /// are to be [released](Self::release).
    pub(super) fn choose(&mut self, wanted: &[Slot], input: u64, ledger: &mut Ledger) -> Vec<Slot> {
        let has_predicted = |ledger: &Ledger, slot| {
            let withheld = ledger
                .withheld(slot)
                .into_iter()
                .flat_map(|state| state.components.iter().copied());
            ledger
                .tables
                .components(slot)
                .chain(withheld)
                .any(|id| ledger.tables.schema.component(id).is_predicted)
        };
        let is_steady = |(timeline, wanted): ((&Slot, &Timeline), &Slot)| {
            timeline.0 == wanted && !timeline.1.last().components.is_empty()
        };
        if self.timelines.len() == wanted.len() && self.timelines.iter().zip(wanted).all(is_steady)
        {
            return Vec::new();
        }
        for &slot in wanted {
            if !self.is_predicted(slot)
                && !self.despawned.contains_key(&slot)
                && has_predicted(ledger, slot)
            {
                ledger.withhold(slot);
                let state = ledger.capture(slot, Extent::Predicted);
                self.timelines.insert(slot, Timeline::new(Extent::Predicted, input, state));
            }
        }
        let is_over = |slot: &Slot| {
            !(wanted.binary_search(slot).is_ok() && has_predicted(ledger, *slot)
                || self.spawns.has(*slot)
                || self.despawned.contains_key(slot))
        };
        self.predicted().filter(is_over).collect()
    }

    pub(super) fn release(&mut self, slot: Slot, ledger: &mut Ledger, sink: &mut dyn Sink) {
        self.timelines.remove(&slot);
        ledger.release(slot, sink);
    }

    // A step.

    /// Keeps the entities that the step of this input has despawned, out of the game's sight.
    pub(super) fn hide(
        &mut self,
        mut slots: Vec<Slot>,
        input: u64,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Replaced {
        slots.sort_unstable();
        slots.dedup();
        for &slot in &slots {
            ledger.hide(slot);
            self.despawned.insert(slot, input);
        }
        let handles = ledger.replace_with_stand_ins(&slots, sink);
        handles.iter().for_each(|&pair| self.redirect(pair, ledger, sink));
        Replaced { handles, revived: Vec::new() }
    }

    /// Adds an entity that the running step has spawned.
    pub(super) fn adopt(&mut self, entity: Handle, ledger: &mut Ledger) {
        if ledger.tables.slot(entity).is_none() {
            let slot = ledger.add(entity);
            self.prune(ledger);
            ledger.set_marks(slot, Marks::REPLICATED);
            ledger.withhold(slot);
            self.newborn.push(slot);
        }
    }

    /// Records each entity's state at this input.
    pub(super) fn record(
        &mut self,
        input: u64,
        horizon: u64,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Replaced {
        for (&slot, timeline) in &mut self.timelines {
            match timeline.first() {
                _ if self.despawned.contains_key(&slot) || self.spawns.is_unborn(slot) => {}
                // A replay has moved the entity in steps from before it was predicted.
                (first, state) if first == input => ledger.impose(slot, state, sink),
                (first, _) if first > input => {}
                _ => {
                    ledger.capture_into(slot, timeline.extent, timeline.record(input));
                    timeline.forget_before(horizon);
                }
            }
        }
        let replaced = self.start_newborn(input, ledger, sink);
        self.spawns.sketch(input, &ledger.tables);
        replaced
    }

    /// Starts a timeline for each of the step's spawns. One that repeats an unborn spawn becomes that entity.
    fn start_newborn(&mut self, input: u64, ledger: &mut Ledger, sink: &mut dyn Sink) -> Replaced {
        let (mut newborn, mut replaced) = (mem::take(&mut self.newborn), Replaced::default());
        let sketches = Vec::from_iter(newborn.iter().map(|&slot| Sketch::of(&ledger.tables, slot)));
        for (slot, original) in newborn.iter_mut().zip(self.spawns.repeated_by(input, &sketches)) {
            let Some(original) = original else {
                continue;
            };
            let copy = mem::replace(slot, original);
            let pair = [copy, original].map(|slot| ledger.tables.row(slot).handle);
            let state = ledger.capture(copy, Extent::Whole);
            sink.set_unborn(pair[1], false);
            match self.despawned.contains_key(&original) {
                true => self.revive(original, Some(&state), ledger, sink),
                false => ledger.impose(original, &state, sink),
            }
            self.redirect(pair, ledger, sink);
            ledger.destroy(copy);
            sink.destroy(pair[0]);
            replaced.handles.push(pair);
        }
        self.prune(ledger);
        for slot in newborn {
            self.spawns.add(slot, input);
            self.timelines.insert(
                slot,
                Timeline::new(Extent::Whole, input, ledger.capture(slot, Extent::Whole)),
            );
            sink.set_predicted(ledger.tables.row(slot).handle, true);
        }
        replaced
    }

    fn redirect(&mut self, [old, new]: [Handle; 2], ledger: &mut Ledger, sink: &mut dyn Sink) {
        sink.replace(old, new);
        ledger.redirect_references([old, new], sink);
        if ledger.tables.schema.fields().any(|(_, field)| field.may_refer) {
            self.timelines.values_mut().for_each(|timeline| timeline.redirect(old, new));
        }
    }

    // What the server says.

    /// Finds the client's own copies of the server's spawns, which are the server's entities from now on.
    pub(super) fn confirm_spawns(
        &mut self,
        born: &[(u64, &Sketch)],
        input: u64,
        ledger: &mut Ledger,
    ) -> Vec<Option<Slot>> {
        self.prune(ledger);
        let found = self.spawns.confirmed_by(born);
        for &slot in found.iter().flatten() {
            self.spawns.remove(slot);
            if let Some(timeline) = self.timelines.get_mut(&slot) {
                timeline.narrow(&ledger.tables.schema, false);
                timeline.confirmed_at = input;
            }
        }
        found
    }

    /// Forgets the spawns up to `decided` that have come and gone with no word from the server. Returns their stand-ins.
    pub(super) fn forget_short_lived(
        &mut self,
        decided: u64,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Vec<Handle> {
        let ended = self
            .spawns
            .born_at(|born| born <= decided)
            .into_iter()
            .filter(|slot| self.despawned.contains_key(slot));
        self.forget(&Vec::from_iter(ended), ledger, sink)
    }

    fn forget(&mut self, slots: &[Slot], ledger: &mut Ledger, sink: &mut dyn Sink) -> Vec<Handle> {
        let handles = Vec::from_iter(slots.iter().map(|&slot| ledger.tables.row(slot).handle));
        for (&slot, &handle) in slots.iter().zip(&handles) {
            ledger.destroy(slot);
            sink.destroy(handle);
        }
        self.prune(ledger);
        handles
    }

    /// Adds the server's ordinary values for each entity that it has not confirmed since `oldest`, as when there is
    /// no room for the entity. So every entity ends equal to the server's.
    pub(super) fn fill_in(
        &mut self,
        states: &mut States,
        [oldest, input]: [u64; 2],
        ledger: &Ledger,
    ) {
        for (&slot, timeline) in &mut self.timelines {
            if states.contains_key(&slot) {
                timeline.confirmed_at = input;
            }
            if let Some(withheld) = ledger
                .withheld(slot)
                .filter(|_| timeline.confirmed_at < oldest && !self.spawns.has(slot))
            {
                let mut state = withheld.clone();
                state.narrow(&ledger.tables.schema, ledger.tables.relations(slot).owner.is_some());
                states.insert(slot, state);
            }
        }
    }

    /// The names of what was predicted wrongly, with `None` for an entity that has no prediction for that step.
    /// The server has told of all of its spawns and despawns up to `decided`.
    pub(super) fn mistakes<'s>(
        &self,
        states: &States,
        [decided, input]: [u64; 2],
        schema: &'s Schema,
    ) -> Vec<Option<&'s str>> {
        let mut mistakes = Vec::new();
        for (slot, timeline) in &self.timelines {
            if let Some(state) =
                states.get(slot).filter(|_| self.despawned.get(slot).is_none_or(|&at| at > input))
            {
                match timeline.at(input) {
                    Some(own) => mistakes.extend(own.difference(state, schema).map(Some)),
                    None => mistakes.push(None),
                }
            }
        }
        mistakes.extend(self.spawns.born_at(|born| born <= decided).first().map(|_| Some("spawn")));
        mistakes
            .extend(self.despawned.values().any(|&at| at <= decided).then_some(Some("despawn")));
        mistakes
    }

    /// Drops the states before a prediction that was right. A field that has come to rest within its tolerance
    /// takes the server's exact value.
    pub(super) fn accept(
        &mut self,
        states: &States,
        input: u64,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        for (&slot, timeline) in &mut self.timelines {
            timeline.forget_before(input);
            for (field, value) in states.get(&slot).into_iter().flat_map(|state| &state.values) {
                let is_near = timeline
                    .at(input)
                    .and_then(|own| own.get(*field))
                    .is_some_and(|own| own != value);
                if is_near && timeline.replace_resting(*field, value) {
                    ledger.write_value(slot, *field, value.clone(), sink);
                }
            }
        }
    }

    // A replay.

    /// Puts every entity back to this input: to the server's state if there is one, and else to its own.
    pub(super) fn roll_back(
        &mut self,
        mut states: States,
        [decided, input]: [u64; 2],
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Replaced {
        for slot in self.spawns.born_at(|born| born > input || born <= decided) {
            self.spawns.make_unborn(slot);
            sink.set_unborn(ledger.tables.row(slot).handle, true);
        }
        for (&slot, timeline) in
            self.timelines.iter_mut().filter(|(slot, _)| !self.spawns.is_unborn(**slot))
        {
            let own = || {
                (timeline.first().0 <= input)
                    .then(|| timeline.at(input).unwrap_or(timeline.last()).clone())
            };
            if let Some(state) = states.remove(&slot).or_else(own) {
                if !self.despawned.contains_key(&slot) {
                    ledger.impose(slot, &state, sink);
                }
                timeline.restart(input, state);
            }
        }
        let is_back = |&(&slot, &at): &(&Slot, &u64)| {
            (at > input || at <= decided) && !self.spawns.is_unborn(slot)
        };
        let back = Vec::from_iter(self.despawned.iter().filter(is_back).map(|(&slot, _)| slot));
        for &slot in &back {
            let state = self.timelines.get(&slot).map(|timeline| timeline.first().1.clone());
            self.revive(slot, state.as_ref(), ledger, sink);
        }
        let revived = back.into_iter().map(|slot| ledger.tables.row(slot).handle).collect();
        Replaced { handles: Vec::new(), revived }
    }

    /// Fills a hidden entity's stand-in: with a predicted state, and for the rest with the server's values.
    fn revive(
        &mut self,
        slot: Slot,
        predicted: Option<&State>,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        self.despawned.remove(&slot);
        let (entity, relations) =
            (ledger.tables.row(slot).handle, ledger.tables.relations(slot).clone());
        if let Some(prefab) = relations.prefab {
            sink.instantiate(entity, &ledger.tables.schema.prefabs.get(prefab).name, false);
        }
        ledger.unhide(slot, sink);
        match predicted {
            Some(state) => ledger.impose(slot, state, sink),
            None => ledger.release(slot, sink),
        }
        sink.set_owner(entity, relations.owner);
        sink.set_predicted(entity, predicted.is_some());
        sink.arrive(entity, Marks::REPLICATED);
    }

    /// Gives up the spawns that a replay has not repeated. Returns those that the game still has.
    pub(super) fn end_replay(&mut self, ledger: &mut Ledger, sink: &mut dyn Sink) -> Vec<Handle> {
        let (hidden, visible): (Vec<_>, Vec<_>) =
            self.spawns.unborn().into_iter().partition(|slot| self.despawned.contains_key(slot));
        self.forget(&hidden, ledger, sink);
        let cancel = |slot| {
            self.spawns.remove(slot);
            self.timelines.remove(&slot);
            sink.set_unborn(ledger.tables.row(slot).handle, false);
            ledger.tables.row(slot).handle
        };
        visible.into_iter().map(cancel).collect()
    }
}
