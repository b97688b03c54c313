//! The datagrams that one peer has not acknowledged yet, and when to give them up for lost.

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use super::packets::{Entry, Manifest};
use crate::Tick;

/// How long a datagram is waited for until a round trip has been measured.
const FIRST_TIMEOUT: Duration = Duration::from_millis(300);

/// The least that is allowed for a round trip that takes longer than usual.
const MARGIN: Duration = Duration::from_millis(20);

/// A slower round trip than this is not measured.
const MAX_ROUND_TRIP: Duration = Duration::from_secs(5);

/// The datagrams of one tick.
#[derive(Debug)]
struct Flight {
    tick: Tick,
    sent_at: Duration,
    manifests: Vec<Arc<Manifest>>,
    is_acknowledged: Vec<bool>,
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    flights: VecDeque<Flight>,
    /// When recent ticks were sent. It outlasts the flights, or a link slower than the timeout
    /// would never be measured and everything on it would be sent again for ever.
    departures: VecDeque<(Tick, Duration)>,
    /// The smoothed round trip and its variation, as in RFC 6298.
    round_trip: Option<(Duration, Duration)>,
}

impl Outbox {
    /// The datagrams of a tick are numbered in the order in which they are given here.
    pub(super) fn sent(&mut self, tick: Tick, now: Duration, manifest: &Arc<Manifest>) {
        if self.flights.back().is_none_or(|flight| flight.tick != tick) {
            self.departures.push_back((tick, now));
            self.flights.push_back(Flight {
                tick,
                sent_at: now,
                manifests: Vec::new(),
                is_acknowledged: Vec::new(),
            });
        }
        if let Some(flight) = self.flights.back_mut() {
            flight.manifests.push(manifest.clone());
            flight.is_acknowledged.extend(manifest.datagrams().map(|_| false));
        }
    }

    /// Measures the round trip, if this is the first word of this tick or a later one.
    pub(super) fn heard_of(&mut self, tick: Tick, now: Duration) {
        if let Ok(found) = self.departures.binary_search_by_key(&tick, |&(tick, _)| tick) {
            self.measure(now.saturating_sub(self.departures[found].1));
            self.departures.drain(..=found);
        }
    }

    pub(super) fn acknowledge(&mut self, tick: Tick, indices: Range<usize>) {
        if let Ok(found) = self.flights.binary_search_by_key(&tick, |flight| flight.tick)
            && let Some(flags) = self.flights[found].is_acknowledged.get_mut(indices)
        {
            flags.fill(true);
        }
    }

    /// Calls `lost` with the entries of each datagram that has been waited for long enough.
    pub(super) fn expire(&mut self, now: Duration, mut lost: impl FnMut(Tick, &[Entry])) {
        let timeout = self
            .round_trip
            .map_or(FIRST_TIMEOUT, |(usual, variation)| usual + MARGIN.max(4 * variation));
        let is_settled = |flight: &mut Flight| {
            now.saturating_sub(flight.sent_at) > timeout || !flight.is_acknowledged.contains(&false)
        };
        while let Some(flight) = self.flights.pop_front_if(is_settled) {
            let datagrams = flight.manifests.iter().flat_map(|manifest| manifest.datagrams());
            for (entries, is_acknowledged) in datagrams.zip(flight.is_acknowledged) {
                if !is_acknowledged {
                    lost(flight.tick, entries);
                }
            }
        }
        while self
            .departures
            .pop_front_if(|(_, at)| now.saturating_sub(*at) > MAX_ROUND_TRIP)
            .is_some()
        {}
    }

    fn measure(&mut self, sample: Duration) {
        self.round_trip = Some(match self.round_trip {
            None => (sample, sample / 2),
            Some((usual, variation)) => {
                ((7 * usual + sample) / 8, (3 * variation + usual.abs_diff(sample)) / 4)
            }
        });
    }
}
