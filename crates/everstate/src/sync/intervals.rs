//! Picks the changes that are due to be sent, and delays those of fields that have a send interval.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use foldhash::HashMap;

use crate::{
    Tick,
    ledger::{Change, Ledger, Slot, Tables},
    schema::{Field, FieldId},
};

/// Three ticks of a thirtieth of a second come to slightly under a tenth, and must still count as one.
const TOLERANCE: Duration = Duration::from_millis(1);

/// The wait after a send. The fields of one component that have the same interval share it.
#[derive(Debug)]
struct Cooldown {
    began: Tick,
    delayed: Vec<FieldId>,
}

#[derive(Debug, Default)]
pub(super) struct Intervals {
    /// Keyed by the entity and the first field of each group that shares a wait.
    cooldowns: HashMap<(Slot, FieldId), Cooldown>,
    ends: BinaryHeap<Reverse<(Duration, Slot, FieldId)>>,
    /// The changes that were delayed in an earlier tick and are due in this one.
    pub(super) released: Vec<(Slot, FieldId)>,
}

impl Intervals {
    /// Fills `due` with the changes to send, sorted. A delayed change counts as made in the tick that sends it.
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
            let Some(flow) =
                field.sync.as_ref().filter(|flow| !flow.once && is_sent(change, field))
            else {
                continue;
            };
            if !flow.interval.is_zero() {
                let cooldown =
                    self.cooldowns.entry((change.slot, field.pace)).or_insert_with(|| {
                        self.ends.push(Reverse((now + flow.interval, change.slot, field.pace)));
                        Cooldown { began: ledger.tick, delayed: Vec::new() }
                    });
                if cooldown.began != ledger.tick {
                    if !cooldown.delayed.contains(&change.field) {
                        cooldown.delayed.push(change.field);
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
    pub(super) fn is_delayed(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool {
        !self.cooldowns.is_empty()
            && (self.cooldowns.get(&(slot, tables.schema.field(field).pace)))
                .is_some_and(|cooldown| cooldown.delayed.contains(&field))
    }

    /// The entities that have a delayed change, sorted.
    pub(super) fn delayed(&self) -> Vec<Slot> {
        let delayed = self.cooldowns.iter().filter(|(_, cooldown)| !cooldown.delayed.is_empty());
        let mut slots: Vec<_> = delayed.map(|(&(slot, _), _)| slot).collect();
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
            let Some(cooldown) = self
                .cooldowns
                .get_mut(&(slot, pace))
                .filter(|cooldown| !cooldown.delayed.is_empty())
            else {
                self.cooldowns.remove(&(slot, pace));
                continue;
            };
            cooldown.began = ledger.tick;
            for field in cooldown.delayed.drain(..) {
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
