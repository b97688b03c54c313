//! Picks the changes that are due to be sent, and holds back those of fields that have an interval.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use foldhash::HashMap;

use crate::{
    Tick,
    ledger::{Change, Ledger, Slot, Tables},
    schema::{Field, FieldId},
};

/// Three ticks of a thirtieth of a second come to a hair under a tenth.
const TOLERANCE: Duration = Duration::from_millis(1);

/// The fields of one component that have the same interval rest together.
#[derive(Debug)]
struct Rest {
    began: Tick,
    held: Vec<FieldId>,
}

#[derive(Debug, Default)]
pub(super) struct Intervals {
    /// By the first field of each group.
    rests: HashMap<(Slot, FieldId), Rest>,
    ends: BinaryHeap<Reverse<(Duration, Slot, FieldId)>>,
    /// What was held before this tick and is due in it.
    pub(super) released: Vec<(Slot, FieldId)>,
}

impl Intervals {
    /// Fills `due`, sorted. What was held back counts as changed in this tick.
    pub(super) fn collect(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        is_sent: impl Fn(&Change, &Field) -> bool,
        due: &mut Vec<(Slot, FieldId)>,
    ) {
        self.release(now, ledger);
        due.clone_from(&self.released);
        for change in &ledger.changes {
            let field = ledger.tables.schema.field(change.field);
            let Some(flow) = field.sync.as_ref().filter(|it| !it.once && is_sent(change, field))
            else {
                continue;
            };
            if !flow.interval.is_zero() {
                let rest = self.rests.entry((change.slot, field.pace)).or_insert_with(|| {
                    self.ends.push(Reverse((now + flow.interval, change.slot, field.pace)));
                    Rest { began: ledger.tick, held: Vec::new() }
                });
                if rest.began != ledger.tick {
                    if !rest.held.contains(&change.field) {
                        rest.held.push(change.field);
                    }
                    continue;
                }
            }
            due.push((change.slot, change.field));
        }
        // A sweep gives long sorted runs, which the stable sort merges in linear time.
        due.sort();
        due.dedup();
        due.shrink_to(4 * due.len().max(1024));
    }

    #[inline]
    pub(super) fn is_held(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool {
        !self.rests.is_empty()
            && (self.rests.get(&(slot, tables.schema.field(field).pace)))
                .is_some_and(|rest| rest.held.contains(&field))
    }

    /// The entities that have a change held back, in order.
    pub(super) fn held(&self) -> Vec<Slot> {
        let held = self.rests.iter().filter(|(_, rest)| !rest.held.is_empty());
        let mut slots: Vec<_> = held.map(|(&(slot, _), _)| slot).collect();
        slots.sort_unstable();
        slots
    }

    fn release(&mut self, now: Duration, ledger: &mut Ledger) {
        self.released.clear();
        let mut next = Vec::new();
        while let Some(&Reverse((end, slot, pace))) =
            self.ends.peek().filter(|first| first.0.0 <= now + TOLERANCE)
        {
            self.ends.pop();
            let Some(rest) = self.rests.get_mut(&(slot, pace)).filter(|it| !it.held.is_empty())
            else {
                self.rests.remove(&(slot, pace));
                continue;
            };
            rest.began = ledger.tick;
            for field in rest.held.drain(..) {
                ledger.restamp(slot, field);
                self.released.push((slot, field));
            }
            // Counting from the last end keeps the rate when ticks do not divide the interval.
            let interval = ledger.tables.schema.field(pace).interval();
            next.push(Reverse(((end + interval).max(now + interval / 2), slot, pace)));
        }
        self.ends.extend(next);
    }
}
