//! The datagrams that one peer has not acknowledged yet, and when to give them up for lost.

use std::{collections::VecDeque, mem, ops::Range, sync::Arc, time::Duration};

use crate::{
    Tick,
    sync::{
        baselines::{Group, Receipts},
        packets::{Entry, Header, Manifest},
    },
};

/// How long a datagram is waited for until a round trip has been measured.
const FIRST_TIMEOUT: Duration = Duration::from_millis(300);

/// The least time that the loss timeout adds to the smoothed round trip.
const MARGIN: Duration = Duration::from_millis(20);

/// A slower round trip than this is not measured.
pub(super) const MAX_ROUND_TRIP: Duration = Duration::from_secs(5);

/// A run of datagrams of one tick.
#[derive(Debug)]
struct SentRun {
    tick: Tick,
    first_index: usize,
    sent_at: Duration,
    manifest: Arc<Manifest>,
    is_acknowledged: Vec<bool>,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    flights: VecDeque<SentRun>,
    /// When each recent tick was sent. These times outlast `flights`, or a link slower than the timeout would
    /// never be measured and everything on it would be sent again for ever.
    departures: VecDeque<(Tick, Duration)>,
    /// The smoothed round trip and its variation, as in RFC 6298.
    round_trip: Option<(Duration, Duration)>,
    /// Decaying counts of the datagrams that were acknowledged or timed out, and of those that timed out.
    settled: f32,
    lost: f32,
}

impl Outbox {
    /// Records a run of datagrams. `header` is the first datagram's.
    pub(super) fn sent(&mut self, header: Header, now: Duration, manifest: Arc<Manifest>) {
        let tick = header.sent.tick;
        if self.departures.back().is_none_or(|&(last, _)| last != tick) {
            self.departures.push_back((tick, now));
        }
        let is_acknowledged = vec![false; manifest.datagrams().len()];
        self.flights.push_back(SentRun {
            tick,
            first_index: header.index as usize,
            sent_at: now,
            is_acknowledged,
            manifest,
        });
    }

    /// Measures the round trip, unless this tick or a later one has been acknowledged before.
    pub(super) fn heard_of(&mut self, tick: Tick, now: Duration) {
        if let Ok(found) = self.departures.binary_search_by_key(&tick, |&(tick, _)| tick) {
            self.measure(now.saturating_sub(self.departures[found].1));
            self.departures.drain(..=found);
        }
    }

    pub(super) fn acknowledge(
        &mut self,
        tick: Tick,
        indices: Range<usize>,
        receipts: &mut Receipts,
    ) {
        let first = self.flights.partition_point(|flight| flight.tick < tick);
        for flight in self.flights.range_mut(first..).take_while(|flight| flight.tick == tick) {
            let within = |index: usize| {
                index.saturating_sub(flight.first_index).min(flight.is_acknowledged.len())
            };
            for index in within(indices.start)..within(indices.end) {
                if !mem::replace(&mut flight.is_acknowledged[index], true) {
                    flight
                        .manifest
                        .groups(index)
                        .iter()
                        .for_each(|&group| receipts.add(tick, group));
                }
            }
        }
    }

    /// Calls `lost` with the tick and each entry of each datagram that has timed out.
    pub(super) fn expire(&mut self, now: Duration, mut lost: impl FnMut(Tick, Entry)) {
        let timeout = self
            .round_trip
            .map_or(FIRST_TIMEOUT, |(smoothed, variation)| smoothed + MARGIN.max(4 * variation));
        let is_settled = |flight: &mut SentRun| {
            now.saturating_sub(flight.sent_at) > timeout || !flight.is_acknowledged.contains(&false)
        };
        while let Some(flight) = self.flights.pop_front_if(is_settled) {
            self.settled += flight.is_acknowledged.len() as f32;
            for ((entries, groups), is_acknowledged) in
                flight.manifest.datagrams().zip(flight.is_acknowledged)
            {
                if !is_acknowledged {
                    self.lost += 1.0;
                    let members = groups.iter().copied().flat_map(Group::slots);
                    let members = members.map(|slot| Entry { slot, since: flight.tick });
                    entries
                        .iter()
                        .copied()
                        .chain(members)
                        .for_each(|entry| lost(flight.tick, entry));
                }
            }
        }
        while self
            .departures
            .pop_front_if(|(_, at)| now.saturating_sub(*at) > MAX_ROUND_TRIP)
            .is_some()
        {}
    }

    /// The tick of the oldest change that may be in a datagram that has not arrived.
    pub(super) fn oldest_change(&self) -> Option<Tick> {
        self.flights.iter().map(|flight| flight.manifest.since.unwrap_or(flight.tick)).min()
    }

    /// The entities in flight outside groups, which only a server sends.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.flights.iter().flat_map(|flight| &flight.manifest.entries)
    }

    /// Returns the share of recent datagrams that were lost. Each call decays the counts by a tenth.
    pub(super) fn take_loss(&mut self) -> f32 {
        let loss = self.lost / self.settled.max(1.0);
        self.lost *= 0.9;
        self.settled *= 0.9;
        loss
    }

    fn measure(&mut self, sample: Duration) {
        self.round_trip = Some(match self.round_trip {
            None => (sample, sample / 2),
            Some((smoothed, variation)) => {
                ((7 * smoothed + sample) / 8, (3 * variation + smoothed.abs_diff(sample)) / 4)
            }
        });
    }
}
