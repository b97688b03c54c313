//! A tick's changes, each encoded once and put where the clients that see it will look.

mod zone;

use std::{collections::BTreeMap, mem};

pub(super) use self::zone::ZoneUpdates;
use super::{
    audience::ServerView,
    naming::{is_named, remote_owner},
    structure::{StructureChange, is_reshaped},
    writes::Writes,
};
use crate::{
    ledger::{Ledger, Slot},
    schema::FieldId,
    sync::{
        baselines::GroupCache,
        fields::{Encoder, Written, is_long},
        interest::{Audience, ClientIndex, Interest, Zone},
        packets::Entry,
    },
};

/// An entity's changed fields, for all of its watchers but the owner, or for the owner.
#[derive(Debug)]
pub(super) struct Update {
    pub(super) slot: Slot,
    /// The start and size of the fields in [`TickUpdates::bytes`]. The size is 0 if they need the stream.
    start: usize,
    size: u16,
    /// How many entries of [`TickUpdates::spent`] belong to this update. They follow the previous update's.
    spent: u16,
    uses: u32,
}

/// An update that is in the [`GroupCache`].
#[derive(Debug, Clone, Copy)]
pub(super) struct GroupedUpdate {
    pub(super) slot: Slot,
    /// As [`GroupCache::is_steady`] says.
    pub(super) is_steady: bool,
}

/// What encodes a tick's changes.
pub(super) struct Encoders<'a> {
    pub(super) fields: &'a mut Encoder,
    pub(super) groups: &'a mut GroupCache,
}

/// The updates for one client, besides those of its zones.
#[derive(Debug, Default)]
pub(super) struct ClientUpdates {
    /// Indices into [`TickUpdates::updates`].
    pub(super) updates: Vec<u32>,
    /// About how many bytes `updates` take.
    pub(super) size: usize,
    pub(super) grouped: Vec<GroupedUpdate>,
    pub(super) reshaped: Vec<Slot>,
}

#[derive(Debug, Default)]
pub(super) struct TickUpdates {
    /// The fields that are due, sorted.
    pub(super) changed: Vec<(Slot, FieldId)>,
    pub(super) reshapes: BTreeMap<Slot, StructureChange>,
    /// The updates of the zones that a client sees. A zone that packs nothing in a tick is then dropped.
    pub(super) zones: BTreeMap<Zone, ZoneUpdates>,
    pub(super) clients: Vec<ClientUpdates>,
    updates: Vec<Update>,
    bytes: Vec<u8>,
    spent: Vec<(u32, u32)>,
}

impl TickUpdates {
    pub(super) fn gather(
        &mut self,
        ledger: &Ledger,
        interest: &Interest,
        teleports: &[Slot],
        writes: &Writes,
        encoders: &mut Encoders<'_>,
    ) {
        self.clients.resize_with(interest.client_count(), ClientUpdates::default);
        self.find_reshapes(ledger, interest, teleports);
        let mut changed = mem::take(&mut self.changed);
        if !(self.reshapes.is_empty() && interest.born.is_empty()) {
            changed.retain(|&(slot, field)| match self.reshapes.get_mut(&slot) {
                Some(reshape) => {
                    reshape.fields.push(field);
                    false
                }
                None => !interest.born.contains(slot),
            });
        }
        let mut rest = &changed[..];
        while let Some(&(first, _)) = rest.first() {
            let audience = interest.audience(first);
            let is_alike = |&(slot, _): &(Slot, FieldId)| match audience {
                &Audience::Zone(zone) => {
                    matches!(*interest.audience(slot), Audience::Zone(other) if other == zone)
                }
                _ => slot == first,
            };
            let end = rest.iter().position(|change| !is_alike(change)).unwrap_or(rest.len());
            let run;
            (run, rest) = rest.split_at(end);
            match (audience, interest.indices_of(audience)) {
                (_, []) => {}
                (&Audience::Zone(zone), _) => self.add_to_zone(zone, run, ledger, encoders),
                (_, watchers) => {
                    self.add_watched(run, watchers, (ledger, interest), writes, encoders)
                }
            }
        }
        self.changed = changed;
        self.route_reshapes(ledger, interest);
        for &zone in interest.turnover.keys() {
            self.zones.entry(zone).or_default();
        }
        let mut index = 0;
        self.zones.values_mut().for_each(|zone| zone.seal(&mut index));
    }

    /// How many shared datagrams the zones have in this tick.
    pub(super) fn datagram_count(&self) -> u32 {
        self.zones.values().map(|zone| zone.packer.count()).sum()
    }

    /// Returns an update's entity, and its fields if they fit a datagram and `is_used`, counting them as sent.
    #[inline]
    pub(super) fn update(
        &mut self,
        index: u32,
        is_used: impl FnOnce(Slot) -> bool,
    ) -> (Slot, Option<&[u8]>) {
        let update = &mut self.updates[index as usize];
        let fields = update.start..update.start + usize::from(update.size);
        let fields = Some(fields).filter(|range| !range.is_empty() && is_used(update.slot));
        update.uses += u32::from(fields.is_some());
        (update.slot, fields.map(|fields| &self.bytes[fields]))
    }

    pub(super) fn end_tick(&mut self, encoder: &mut Encoder) {
        let mut spent = self.spent.iter();
        for update in self.updates.drain(..) {
            for &(index, bytes) in spent.by_ref().take(update.spent.into()) {
                encoder.tally[index as usize] += u64::from(bytes) * u64::from(update.uses);
            }
        }
        self.zones.retain(|_, zone| zone.end_tick(&mut encoder.tally));
        for client in &mut self.clients {
            client.updates.clear();
            client.grouped.clear();
            client.reshaped.clear();
            client.size = 0;
        }
        self.reshapes.clear();
        self.bytes.clear();
        self.spent.clear();
    }

    fn find_reshapes(&mut self, ledger: &Ledger, interest: &Interest, teleports: &[Slot]) {
        let tables = &ledger.tables;
        let is_old = |slot| tables.row(slot).marks.replicated && !interest.born.contains(slot);
        for (index, touch) in ledger.touches.iter().enumerate() {
            if is_old(touch.slot) && is_reshaped(touch, tables) {
                self.reshapes.entry(touch.slot).or_default().touch = Some(index);
            }
            // References to the entity change on clients, though their bytes in the ledger are the same.
            let row = tables.row(touch.slot);
            if is_named(&touch.before().row) != is_named(row) {
                for (slot, field) in ledger.referrers(row.handle) {
                    if is_old(slot) && tables.schema.field(field).is_updated() {
                        self.reshapes.entry(slot).or_default().fields.push(field);
                    }
                }
            }
        }
        for &slot in teleports.iter().filter(|&&slot| is_old(slot)) {
            self.reshapes.entry(slot).or_default().is_teleport = true;
        }
    }

    fn route_reshapes(&mut self, ledger: &Ledger, interest: &Interest) {
        for (&slot, reshape) in &self.reshapes {
            // Only a client's own steps can have a delta.
            let is_long = |&id: &FieldId| {
                let value = ledger.tables.value(slot, id);
                value.is_some_and(|value| is_long(ledger.tables.schema.field(id), value))
            };
            match interest.audience(slot) {
                &Audience::Zone(zone)
                    if !interest.rezoned.contains(slot) && !reshape.fields.iter().any(is_long) =>
                {
                    self.zones.entry(zone).or_default().reshaped.push(slot);
                }
                audience => {
                    for client_index in interest.indices_of(audience) {
                        self.clients[client_index.index()].reshaped.push(slot);
                    }
                }
            }
        }
    }

    fn add_to_zone(
        &mut self,
        zone: Zone,
        run: &[(Slot, FieldId)],
        ledger: &Ledger,
        Encoders { fields: encoder, groups }: &mut Encoders<'_>,
    ) {
        let (zone_updates, start) = (self.zones.entry(zone).or_default(), self.bytes.len());
        zone_updates.tally.resize(encoder.tally.len(), 0);
        mem::swap(&mut encoder.tally, &mut zone_updates.tally);
        for changes in run.chunk_by(|a, b| a.0 == b.0) {
            let (slot, fields) = (changes[0].0, changes.iter().map(|change| change.1));
            let source = (&ledger.tables, &ServerView::OTHERS);
            match encoder.for_datagram(&mut self.bytes, source, slot, fields) {
                Written::Nothing => {}
                Written::Fields if encoder.has_packed && groups.add(slot, &self.bytes[start..]) => {
                    zone_updates.add_member(slot, self.bytes.len() - start);
                    self.bytes.truncate(start);
                }
                Written::Fields => {
                    encoder.count();
                    let entry = Entry { slot, since: ledger.tick };
                    zone_updates.packer.push(entry, slot.number(), &self.bytes[start..]);
                    self.bytes.truncate(start);
                }
                Written::Long => zone_updates.long.push(slot),
            }
        }
        mem::swap(&mut encoder.tally, &mut zone_updates.tally);
    }

    /// Encodes one entity's changes for its watchers, and separately for its owner if that makes a difference.
    fn add_watched(
        &mut self,
        changes: &[(Slot, FieldId)],
        watchers: &[ClientIndex],
        (ledger, interest): (&Ledger, &Interest),
        writes: &Writes,
        encoders: &mut Encoders<'_>,
    ) {
        let Encoders { fields: encoder, groups } = encoders;
        let (tables, slot) = (&ledger.tables, changes[0].0);
        let is_personal = changes.iter().any(|&(_, id)| tables.schema.field(id).depends_on_owner());
        let owner =
            is_personal.then(|| remote_owner(tables.row(slot), tables.relations(slot))).flatten();
        let owner_index = owner.and_then(|owner| interest.client_index(owner));
        let mut add =
            |outlook: ServerView<'_>, client_indices: &mut dyn Iterator<Item = ClientIndex>| {
                let (start, fields) = (self.bytes.len(), changes.iter().map(|change| change.1));
                let spent =
                    match encoder.for_datagram(&mut self.bytes, (tables, &outlook), slot, fields) {
                        Written::Nothing => return,
                        // An entity has one baseline in a tick, so an owner's own update cannot be one.
                        Written::Fields
                            if outlook.0.is_none()
                                && encoder.has_packed
                                && groups.add(slot, &self.bytes[start..]) =>
                        {
                            let update = GroupedUpdate { slot, is_steady: groups.is_steady(slot) };
                            for client_index in client_indices {
                                self.clients[client_index.index()].grouped.push(update);
                            }
                            return self.bytes.truncate(start);
                        }
                        Written::Fields => &encoder.spent[..],
                        Written::Long => &[],
                    };
                self.spent.extend_from_slice(spent);
                // What fits in a datagram has fewer bytes than these can count.
                let (size, spent) = ((self.bytes.len() - start) as u16, spent.len() as u16);
                for client_index in client_indices {
                    let client_updates = &mut self.clients[client_index.index()];
                    client_updates.updates.push(self.updates.len() as u32);
                    client_updates.size += usize::from(size) + 2;
                }
                self.updates.push(Update { slot, start, size, spent, uses: 0 });
            };
        if watchers.len() > usize::from(owner_index.is_some()) {
            add(
                ServerView::OTHERS,
                &mut watchers.iter().copied().filter(|&index| Some(index) != owner_index),
            );
        }
        if let Some((owner, client_index)) = owner.zip(owner_index) {
            add(ServerView(Some((owner, writes))), &mut [client_index].into_iter());
        }
    }
}
