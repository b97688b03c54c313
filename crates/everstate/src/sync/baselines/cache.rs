//! A server's baselines, and the encodings of this tick's groups, which its clients share.

use std::{iter, ops::Range};

use foldhash::HashMap;

use super::{
    MAX_BASELINES, SPACING, WINDOW,
    encoder::{Baseline, GroupEncoder, Source},
    group::Group,
    history::History,
    receipts::Receipts,
    update::{Layout, Part, Update},
};
use crate::{
    Tick,
    ledger::Slot,
    sync::{fields::Numbering, wire::MAX_U32_SIZE},
};

/// The fewest bytes of packed fields that make up for naming an update's baselines.
const MIN_PACKED_SIZE: usize = 4;

/// How many times a group is encoded in a tick, however many clients there are, besides once whole.
pub(super) const MAX_ENCODINGS: usize = 8;

/// How many ticks older than a client's newest baseline that of an encoding that it shares can be.
const SHARING_SLACK: usize = 2;

/// The baselines of one encoding, the newest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Choice {
    baselines: [Baseline; MAX_BASELINES],
    count: usize,
}

impl Choice {
    /// Picks the newest ticks that have most of the members. `received` has those of each age.
    fn best(group: Group, received: &[u64; WINDOW]) -> Self {
        let (mut choice, mut wanted, mut youngest) = (Self::default(), group.members(), 1);
        while choice.count < MAX_BASELINES {
            let count = |age: usize| (received[age] & wanted).count_ones();
            let most_of =
                |all: u32| (youngest..WINDOW).find(|&age| 4 * count(age) >= 3 * all.max(1));
            let Some(age) = most_of(wanted.count_ones())
                .or_else(|| most_of((youngest..WINDOW).map(count).max()?))
            else {
                break;
            };
            (wanted, youngest) = (received[age] & wanted, age + SPACING);
            choice.baselines[choice.count] = Baseline { age, members: wanted };
            choice.count += 1;
        }
        choice
    }

    fn baselines(&self) -> &[Baseline] {
        &self.baselines[..self.count]
    }

    fn is_received(&self, received: &[u64; WINDOW]) -> bool {
        self.baselines().iter().all(|baseline| baseline.members & !received[baseline.age] == 0)
    }

    fn is_about_as_good_as(&self, best: &Self) -> bool {
        let (own, other) = (self.baselines[0], best.baselines[0]);
        self.count >= best.count
            && own.age <= other.age + SHARING_SLACK
            && 4 * own.members.count_ones() >= 3 * other.members.count_ones()
    }
}

/// Names an encoding of a group until the end of the tick.
#[derive(Debug, Clone, Copy)]
pub(in crate::sync) struct Encoding {
    index: usize,
    group: Group,
    size: usize,
}

impl Encoding {
    pub(in crate::sync) fn group(self) -> Group {
        self.group
    }

    /// About how many bytes the group takes in a datagram.
    pub(in crate::sync) fn size(self) -> usize {
        self.size + Group::MAX_GAP_SIZE
    }
}

/// A group's bytes, without the number that starts it.
#[derive(Debug, Clone, Copy)]
pub(in crate::sync) struct EncodedGroup<'a> {
    pub(in crate::sync) group: Group,
    pub(in crate::sync) is_whole: bool,
    pub(in crate::sync) bytes: &'a [u8],
    /// The most bytes that the group expands to.
    pub(in crate::sync) expanded: usize,
}

#[derive(Debug)]
struct Cached {
    choice: Choice,
    is_whole: bool,
    bytes: Range<usize>,
    expanded: usize,
    spent: Range<usize>,
    uses: u64,
    /// The index of the same group's previous encoding.
    previous: Option<usize>,
}

#[derive(Debug, Default)]
pub(in crate::sync) struct GroupCache {
    layouts: Vec<Layout>,
    history: History,
    tick: Tick,
    encoder: GroupEncoder,
    /// The last update that was added, and the same entity's in the tick before.
    update: Update,
    earlier: Update,
    /// The index of each group's latest encoding.
    latest: HashMap<Group, usize>,
    encodings: Vec<Cached>,
    bytes: Vec<u8>,
    /// The components of each encoding, with their bits in it.
    spent: Vec<(usize, u64)>,
}

impl GroupCache {
    pub(in crate::sync) fn new(numbering: &Numbering) -> Self {
        Self { layouts: Layout::all(numbering), ..Self::default() }
    }

    pub(in crate::sync) fn begin_tick(&mut self, tick: Tick) {
        self.tick = tick;
        self.history.make_room(tick);
    }

    /// Takes an entity's update of this tick, if it gains from going in a group. Slots come in ascending order.
    pub(in crate::sync) fn add(&mut self, slot: Slot, update: &[u8]) -> bool {
        if self.update.read(&self.layouts, update).is_err() {
            return false;
        }
        let packed = self.update.parts().iter().filter(|part| part.has_scalars());
        packed.map(|part| part.body.len()).sum::<usize>() >= MIN_PACKED_SIZE
            && self.history.add(self.tick, slot.number(), update)
    }

    /// Whether the update that has just been added is steady: it has only packed numbers, in the same fields as
    /// in the tick before, and so replaces that tick's update.
    pub(in crate::sync) fn is_steady(&mut self, slot: Slot) -> bool {
        let Self { layouts, history, update, earlier, .. } = self;
        update.parts().iter().all(Part::has_scalars)
            && history.scan(self.tick, 1, slot.number()).find(slot.number()).is_some_and(|bytes| {
                earlier.read(layouts, bytes).is_ok() && earlier.numbers().eq(update.numbers())
            })
    }

    /// Whether these very bytes were added for the entity in this tick.
    #[inline]
    pub(in crate::sync) fn has_update(&self, slot: Slot, update: &[u8]) -> bool {
        self.history.scan(self.tick, 0, slot.number()).find(slot.number()) == Some(update)
    }

    /// Finds or makes an encoding that a client can expand. Each member's update has been added in this tick.
    pub(in crate::sync) fn encode(&mut self, group: Group, receipts: &Receipts) -> Encoding {
        let received = receipts.by_age(self.tick, group);
        let best = Choice::best(group, &received);
        let latest = self.latest.get(&group).copied();
        let made = iter::successors(latest, |&index| self.encodings[index].previous);
        let choice = |index: usize| &self.encodings[index].choice;
        let usable = made.clone().filter(|&index| choice(index).is_received(&received));
        let is_full = made.filter(|&index| choice(index).count > 0).count() >= MAX_ENCODINGS;
        let shared = usable
            .filter(|&index| is_full || choice(index).is_about_as_good_as(&best))
            .min_by_key(|&index| self.encodings[index].bytes.len());
        let index = shared
            .unwrap_or_else(|| self.make(group, if is_full { Choice::default() } else { best }));
        Encoding { index, group, size: self.encodings[index].bytes.len() }
    }

    /// Returns an encoding's bytes, and counts them as sent.
    pub(in crate::sync) fn take(
        &mut self,
        Encoding { index, group, .. }: Encoding,
    ) -> EncodedGroup<'_> {
        let cached = &mut self.encodings[index];
        cached.uses += 1;
        let bytes = &self.bytes[cached.bytes.clone()];
        EncodedGroup { group, is_whole: cached.is_whole, bytes, expanded: cached.expanded }
    }

    /// Adds the bits that were sent to the traffic counters in `tally`, and drops the encodings.
    pub(in crate::sync) fn end_tick(&mut self, tally: &mut [u64]) {
        for Cached { spent, uses, .. } in self.encodings.drain(..) {
            self.spent[spent].iter().for_each(|&(component, bits)| tally[component] += bits * uses);
        }
        self.latest.clear();
        self.bytes.clear();
        self.spent.clear();
    }

    fn make(&mut self, group: Group, choice: Choice) -> usize {
        let Self { layouts, history, encoder, bytes, spent, .. } = self;
        let source = Source { layouts, history, tick: self.tick, group };
        let plain_size: usize = source.updates().map(|(_, update)| update.len()).sum();
        let (start, first_spent) = (bytes.len(), spent.len());
        // Members are mostly all usual, so that is tried first.
        for are_usual in [true, false].into_iter().filter(|_| choice.count > 0) {
            bytes.truncate(start);
            spent.truncate(first_spent);
            let outcome = encoder.write_differences(
                source,
                choice.baselines(),
                are_usual,
                bytes,
                counter(spent),
            );
            if outcome.is_ok() {
                break;
            }
        }
        let is_whole = choice.count == 0 || bytes.len() - start >= plain_size;
        if is_whole {
            bytes.truncate(start);
            spent.truncate(first_spent);
            encoder.write_whole(source, bytes, counter(spent));
        }
        self.encodings.push(Cached {
            choice,
            is_whole,
            bytes: start..bytes.len(),
            expanded: plain_size + MAX_U32_SIZE * group.members().count_ones() as usize,
            spent: first_spent..spent.len(),
            uses: 0,
            previous: self.latest.insert(group, self.encodings.len()),
        });
        self.encodings.len() - 1
    }
}

/// Returns a function that sums the bits of each component at the end of `spent`.
fn counter(spent: &mut Vec<(usize, u64)>) -> impl FnMut(usize, u64) {
    let first = spent.len();
    move |component, bits| match spent[first..].iter_mut().find(|(other, _)| *other == component) {
        Some((_, total)) => *total += bits,
        None => spent.push((component, bits)),
    }
}
