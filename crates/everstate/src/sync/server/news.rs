//! A tick's changes, each encoded once and put where the clients that see it will look.

mod zone;

use std::{collections::BTreeMap, mem};

pub(super) use self::zone::ZoneNews;
use super::{
    audience::{Outlook, is_named, remote_owner},
    structure::{Reshape, is_reshaped},
    writes::Writes,
};
use crate::{
    ledger::{Ledger, Slot},
    schema::FieldId,
    sync::{
        fields::{Encoder, Written, is_long},
        interest::{Audience, Interest, Seat, Zone},
        packets::Entry,
    },
};

/// An entity's changed fields, for all of its watchers but the owner, or for the owner.
#[derive(Debug)]
pub(super) struct Update {
    pub(super) slot: Slot,
    /// Where its part of [`News::bytes`] starts, and its size. That is 0 if they need the stream.
    start: usize,
    size: u16,
    /// How many of [`News::spent`] are its own. They follow those of the update before.
    spent: u16,
    uses: u32,
}

/// What is for one client, besides its zones' news.
#[derive(Debug, Default)]
pub(super) struct SeatNews {
    /// Places in [`News::updates`].
    pub(super) updates: Vec<u32>,
    /// About how many bytes those take.
    pub(super) size: usize,
    pub(super) reshaped: Vec<Slot>,
}

#[derive(Debug, Default)]
pub(super) struct News {
    /// The fields that are due, sorted.
    pub(super) changed: Vec<(Slot, FieldId)>,
    pub(super) reshapes: BTreeMap<Slot, Reshape>,
    /// Only those that someone sees. One that had no news in the last tick is dropped.
    pub(super) zones: BTreeMap<Zone, ZoneNews>,
    pub(super) seats: Vec<SeatNews>,
    updates: Vec<Update>,
    bytes: Vec<u8>,
    spent: Vec<(u32, u32)>,
}

impl News {
    pub(super) fn gather(
        &mut self,
        ledger: &Ledger,
        interest: &Interest,
        teleports: &[Slot],
        writes: &Writes,
        encoder: &mut Encoder,
    ) {
        self.seats.resize_with(interest.seat_count(), SeatNews::default);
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
                    matches!(*interest.audience(slot), Audience::Zone(it) if it == zone)
                }
                _ => slot == first,
            };
            let run;
            (run, rest) =
                rest.split_at(rest.iter().position(|it| !is_alike(it)).unwrap_or(rest.len()));
            match (audience, interest.seats_of(audience)) {
                (_, []) => {}
                (&Audience::Zone(zone), _) => self.add_to_zone(zone, run, ledger, encoder),
                (_, watchers) => {
                    self.add_watched(run, watchers, (ledger, interest), writes, encoder)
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

    /// Of those that are shared.
    pub(super) fn datagram_count(&self) -> u32 {
        self.zones.values().map(|zone| zone.packer.count()).sum()
    }

    /// An update's entity and its fields, unless those need the stream. `is_used` counts them as sent.
    #[inline]
    pub(super) fn update(
        &mut self,
        index: u32,
        is_used: impl FnOnce(Slot) -> bool,
    ) -> (Slot, Option<&[u8]>) {
        let update = &mut self.updates[index as usize];
        let fields = update.start..update.start + usize::from(update.size);
        let fields = Some(fields).filter(|it| !it.is_empty() && is_used(update.slot));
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
        for seat in &mut self.seats {
            seat.updates.clear();
            seat.reshaped.clear();
            seat.size = 0;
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
            // A reference to it now reads differently on clients, though its bytes here are the same.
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
                    let seats = interest.seats_of(audience).iter();
                    seats.for_each(|seat| self.seats[seat.index()].reshaped.push(slot));
                }
            }
        }
    }

    fn add_to_zone(
        &mut self,
        zone: Zone,
        run: &[(Slot, FieldId)],
        ledger: &Ledger,
        encoder: &mut Encoder,
    ) {
        let (news, start) = (self.zones.entry(zone).or_default(), self.bytes.len());
        news.tally.resize(encoder.tally.len(), 0);
        mem::swap(&mut encoder.tally, &mut news.tally);
        for changes in run.chunk_by(|a, b| a.0 == b.0) {
            let (slot, fields) = (changes[0].0, changes.iter().map(|change| change.1));
            let source = (&ledger.tables, &Outlook::OTHERS);
            match encoder.for_datagram(&mut self.bytes, source, slot, fields) {
                Written::Nothing => {}
                Written::Fields => {
                    encoder.count();
                    let entry = Entry { slot, since: ledger.tick };
                    news.packer.push(entry, slot.number(), &self.bytes[start..]);
                    self.bytes.truncate(start);
                }
                Written::Long => news.long.push(slot),
            }
        }
        mem::swap(&mut encoder.tally, &mut news.tally);
    }

    /// `changes` are those of one entity.
    fn add_watched(
        &mut self,
        changes: &[(Slot, FieldId)],
        watchers: &[Seat],
        (ledger, interest): (&Ledger, &Interest),
        writes: &Writes,
        encoder: &mut Encoder,
    ) {
        let (tables, slot) = (&ledger.tables, changes[0].0);
        let is_personal = changes.iter().any(|it| tables.schema.field(it.1).depends_on_owner());
        let owner =
            is_personal.then(|| remote_owner(tables.row(slot), tables.ties(slot))).flatten();
        let owners_seat = owner.and_then(|owner| interest.seat(owner));
        let mut add = |outlook: Outlook<'_>, seats: &mut dyn Iterator<Item = Seat>| {
            let (start, fields) = (self.bytes.len(), changes.iter().map(|change| change.1));
            let spent =
                match encoder.for_datagram(&mut self.bytes, (tables, &outlook), slot, fields) {
                    Written::Nothing => return,
                    Written::Fields => &encoder.spent[..],
                    Written::Long => &[],
                };
            self.spent.extend_from_slice(spent);
            // What fits in a datagram has fewer bytes than these can count.
            let (size, spent) = ((self.bytes.len() - start) as u16, spent.len() as u16);
            for seat in seats {
                let news = &mut self.seats[seat.index()];
                news.updates.push(self.updates.len() as u32);
                news.size += usize::from(size) + 2;
            }
            self.updates.push(Update { slot, start, size, spent, uses: 0 });
        };
        if watchers.len() > usize::from(owners_seat.is_some()) {
            add(
                Outlook::OTHERS,
                &mut watchers.iter().copied().filter(|&it| Some(it) != owners_seat),
            );
        }
        if let Some((owner, seat)) = owner.zip(owners_seat) {
            add(Outlook(Some((owner, writes))), &mut [seat].into_iter());
        }
    }
}
