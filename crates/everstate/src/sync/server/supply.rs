//! Keeps one client's copy of the world equal to what it may see.

use std::{mem, ops::Range, sync::Arc};

use super::{
    arrivals::Arrivals,
    audience::{Outlook, Recipient},
    news::News,
    structure::{Steps, contents_order},
    writes::Writes,
};
use crate::{
    ClientId,
    ledger::{Ledger, Slot},
    sync::{
        Parcel,
        interest::{Interest, Seat, Turnover, Zone},
        packets::Entry,
        shipment::Shipment,
        slots::SlotSet,
        step,
        wire::Stamp,
    },
};

/// The least that a spawn takes, in bytes.
const MIN_SPAWN_SIZE: usize = 4;

/// What every client's tick draws on.
pub(super) struct Tidings<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) interest: &'a Interest,
    pub(super) writes: &'a Writes,
    pub(super) news: &'a mut News,
    pub(super) stamp: Stamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    New,
    Joining,
    CaughtUp,
}

#[derive(Debug, Default)]
pub(super) struct Supply {
    /// The entities that it has been sent, and not told to drop.
    known: SlotSet,
    pub(super) arrivals: Arrivals,
    pub(super) is_repair: bool,
    progress: Progress,
    /// The bytes that long values took of the stream while spawns waited. They get only what spawns
    /// leave until those have had as much.
    long_lead: usize,
    mail: Vec<Arc<Parcel>>,
    mail_size: usize,
}

/// The contents of a tick's spawns, which are written aside to follow all of the announcements.
#[derive(Default)]
struct Contents {
    slots: Vec<Slot>,
    /// Where each entity's are in `bytes`.
    ranges: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

/// One client's tick.
struct Round<'r, 'd, 'a, 't> {
    client: ClientId,
    seat: Seat,
    supply: &'r mut Supply,
    shipment: &'r mut Shipment<'d, 'a>,
    tidings: &'r mut Tidings<'t>,
    /// The entities that it has been sent steps for.
    restructured: SlotSet,
    /// Those of them that it has been sent whole.
    spawned: SlotSet,
}

impl Supply {
    pub(super) fn knows(&self, slot: Slot) -> bool {
        self.known.contains(slot)
    }

    pub(super) fn post(&mut self, parcel: Arc<Parcel>) {
        self.mail_size += parcel.bytes.len() + size_of::<Parcel>();
        self.mail.push(parcel);
    }

    pub(super) fn mail_size(&self) -> usize {
        self.mail_size
    }

    /// Says whether the client has to be sent a piece even if that has no steps.
    pub(super) fn fill(
        &mut self,
        client: ClientId,
        shipment: &mut Shipment<'_, '_>,
        tidings: &mut Tidings<'_>,
    ) -> bool {
        let Some(seat) = tidings.interest.seat(client) else {
            return false;
        };
        let (is_new, mail) = (self.progress == Progress::New, mem::take(&mut self.mail));
        self.mail_size = 0;
        let (restructured, spawned) = Default::default();
        let mut round =
            Round { client, seat, supply: self, shipment, tidings, restructured, spawned };
        let room = round.shipment.spare_stream_room();
        round.restructure(is_new);
        round.spawn(is_new, &mail, room);
        round.shipment.restructures(&round.restructured);
        let is_ahead = round.supply.long_lead > 0;
        round.update(&mail, if is_ahead { round.shipment.spare_stream_room() } else { room });
        is_new
    }
}

impl Round<'_, '_, '_, '_> {
    fn steps(&mut self) -> Steps<'_> {
        let Shipment { dock, channel, .. } = &mut *self.shipment;
        Steps {
            ledger: self.tidings.ledger,
            outlook: Outlook(Some((self.client, self.tidings.writes))),
            encoder: dock.encoder,
            out: &mut dock.buffers.steps,
            bases: &mut channel.bases,
        }
    }

    /// Sends what cannot be put off: the departures and the reshapes of what the client has.
    fn restructure(&mut self, is_new: bool) {
        let (interest, seat) = (self.tidings.interest, self.seat);
        let spectator = interest.spectator(seat);
        let mut shifted = spectator.shifted.clone();
        let mut reshaped = mem::take(&mut self.tidings.news.seats[seat.index()].reshaped);
        if is_new && self.supply.is_repair {
            self.steps().index(&interest.seen(seat));
        }
        let is_in_step = self.supply.arrivals.len() == 0 && !spectator.is_rezoned;
        let nothing = Turnover::default();
        for zone in spectator.zones() {
            let turnover = interest.turnover.get(&zone).unwrap_or(&nothing);
            if !(is_in_step && self.share_steps(zone, turnover)) {
                shifted.extend(turnover.born.iter().chain(&turnover.died));
                reshaped
                    .extend(self.tidings.news.zones.get(&zone).iter().flat_map(|it| &it.reshaped));
            }
        }
        shifted.sort_unstable();
        shifted.dedup();
        for slot in shifted {
            match (interest.sees(seat, slot), self.supply.knows(slot)) {
                (true, false) => self.await_arrival(slot),
                (false, true) => {
                    self.supply.known.remove(slot);
                    self.shipment.channel.owed.remove(slot);
                    self.restructured.insert(slot);
                    self.steps().leave(slot);
                }
                _ => {}
            }
        }
        let reshapes = mem::take(&mut self.tidings.news.reshapes);
        for slot in reshaped {
            if self.supply.knows(slot) {
                self.restructured.insert(slot);
                self.steps().reshape(slot, &reshapes[&slot]);
            } else if reshapes[&slot].touch.is_some() {
                // If it has become the client's own, it goes to the front.
                self.await_arrival(slot);
            }
        }
        self.tidings.news.reshapes = reshapes;
    }

    /// Says whether the zone's steps, if it has any, fitted.
    fn share_steps(&mut self, zone: Zone, turnover: &Turnover) -> bool {
        let Tidings { ledger, news, stamp, .. } = &mut *self.tidings;
        let has_turnover = !(turnover.born.is_empty() && turnover.died.is_empty());
        let Some(zone) =
            news.zones.get_mut(&zone).filter(|it| has_turnover || !it.reshaped.is_empty())
        else {
            return true;
        };
        let room = if turnover.born.is_empty() { usize::MAX } else { self.shipment.stream_room() };
        if turnover.born.len() * MIN_SPAWN_SIZE > room {
            return false;
        }
        let block =
            zone.block((turnover, &news.reshapes), ledger, *stamp, self.shipment.dock.encoder);
        if block.size > room {
            return false;
        }
        block.uses += 1;
        self.shipment.share_steps(&block.frames);
        self.restructured.add_all(&block.all);
        self.supply.known.add_all(&block.born);
        self.supply.known.remove_all(&block.died);
        let channel = &mut *self.shipment.channel;
        if !channel.bases.is_empty() {
            turnover.died.iter().for_each(|slot| channel.bases.forget(slot.number()));
        }
        channel.bases.add_all(&block.bases);
        true
    }

    fn await_arrival(&mut self, slot: Slot) {
        let world = (self.tidings.interest, &self.tidings.ledger.tables);
        self.supply.arrivals.add(slot, (self.client, self.seat), world, self.shipment.dock.now);
    }

    /// Sends the resources and what messages need, and then the arrivals that there is room for.
    fn spawn(&mut self, is_new: bool, mail: &[Arc<Parcel>], room: usize) {
        let mut contents = Contents::default();
        if is_new {
            self.supply.progress = Progress::Joining;
            self.supply.arrivals.mark_join();
            self.tidings.ledger.singletons().for_each(|slot| self.spawn_one(slot, &mut contents));
        }
        for &slot in mail.iter().flat_map(|parcel| &parcel.entities) {
            let family = Vec::from_iter(self.tidings.interest.ancestors(slot));
            family.into_iter().rev().chain([slot]).for_each(|it| self.spawn_one(it, &mut contents));
        }
        let mut is_first = is_new || room > 0;
        while (mem::take(&mut is_first) || self.shipment.spare_stream_room() > contents.bytes.len())
            && let Some(slot) = self.supply.arrivals.take()
        {
            self.spawn_one(slot, &mut contents);
        }
        let steps = &mut self.shipment.dock.buffers.steps;
        self.supply.long_lead = self.supply.long_lead.saturating_sub(contents.bytes.len());
        for index in contents_order(&contents.slots, &self.tidings.ledger.tables) {
            steps.extend_from_slice(&contents.bytes[contents.ranges[index].clone()]);
        }
        if self.supply.progress == Progress::Joining && self.supply.arrivals.is_past_join() {
            self.supply.progress = Progress::CaughtUp;
            steps.extend([step::CAUGHT_UP, 0]);
        }
        self.restructured.add_all(&self.spawned);
    }

    fn spawn_one(&mut self, slot: Slot, contents: &mut Contents) {
        if self.tidings.interest.sees(self.seat, slot) && self.supply.known.insert(slot) {
            self.spawned.insert(slot);
            self.shipment.channel.owed.remove(slot);
            self.shipment.skip_flush(slot);
            let mut steps = self.steps();
            steps.announce(slot);
            let start = contents.bytes.len();
            Steps { out: &mut contents.bytes, ..steps }.contents(slot);
            contents.slots.push(slot);
            contents.ranges.push(start..contents.bytes.len());
        }
    }

    /// Sends messages, and then changes: at once if they all fit, and else as their turn comes.
    fn update(&mut self, mail: &[Arc<Parcel>], stream_room: usize) {
        let Tidings { ledger, interest, writes, news, stamp } = &mut *self.tidings;
        let (shipment, known, spawned) = (&mut *self.shipment, &self.supply.known, &self.spawned);
        let outlook = Outlook(Some((self.client, *writes)));
        let peer = Recipient { outlook, known, interest, seat: self.seat };
        let is_due = |slot| known.contains(slot) && !spawned.contains(slot);
        let entry = |slot| Entry { slot, since: ledger.tick };
        shipment.channel.owe_losses(shipment.dock.now, &ledger.tables, &peer);
        mail.iter().for_each(|parcel| shipment.post(&peer, parcel));

        let own = mem::take(&mut news.seats[self.seat.index()]);
        let zones = || interest.spectator(self.seat).zones();
        let shared: usize = zones().filter_map(|it| Some(news.zones.get(&it)?.packer.size())).sum();
        let all_fit = shipment.has_room_for(shared + own.size);
        for zone in zones() {
            let Some(zone) = news.zones.get_mut(&zone) else {
                continue;
            };
            let long = zone.long.iter().filter(|&&slot| is_due(slot));
            long.for_each(|&slot| shipment.channel.owed.add_long(entry(slot)));
            if all_fit && self.supply.arrivals.len() == 0 {
                if zone.packer.count() > 0 {
                    zone.share_datagrams(shipment, *stamp);
                }
            } else {
                let due = zone.manifest.entries.iter().filter(|it| is_due(it.slot));
                due.for_each(|&entry| shipment.channel.owed.add(entry));
            }
        }
        for &index in &own.updates {
            let owed = &shipment.channel.owed;
            let goes_now = |slot| all_fit && is_due(slot) && owed.since(slot).is_none();
            match news.update(index, goes_now) {
                (slot, Some(fields)) => shipment.pack(entry(slot), slot.number(), fields),
                (slot, None) if is_due(slot) => shipment.channel.owed.add(entry(slot)),
                _ => {}
            }
        }
        news.seats[self.seat.index()] = own;
        let size_before = shipment.stream_size();
        shipment.pack_owed(&peer, stream_room);
        self.supply.long_lead = match self.supply.arrivals.len() {
            0 => 0,
            _ => self.supply.long_lead + (shipment.stream_size() - size_before),
        };
    }
}
