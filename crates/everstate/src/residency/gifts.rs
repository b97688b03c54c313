//! The containers that a worker is to give to others, which leave a few in each tick.

use std::collections::VecDeque;

use super::containers::{Containers, Stage, Standing};
use crate::{checkpoint::ContainerRelease, ledger::Ledger, place::Container};

type Gift = (Container, ContainerRelease);

#[derive(Debug, Default)]
pub(super) struct Gifts {
    waiting: VecDeque<Gift>,
    /// The containers that were pinned when the gifts were chosen.
    pins: Vec<Container>,
}

impl Gifts {
    /// The containers near players go first, since a drain may run out of time.
    pub(super) fn new<'a>(
        mut gifts: Vec<Gift>,
        pins: impl Iterator<Item = &'a Container>,
        containers: &Containers,
    ) -> Self {
        gifts.sort_by_key(|(container, _)| !containers.is_near(container));
        let pins = pins.filter(|_| !gifts.is_empty()).cloned().collect();
        Self { waiting: gifts.into(), pins }
    }

    /// Returns the next gifts, up to the one that takes the coming tick's leavers to `most` entities.
    /// The containers of an instance leave together.
    pub(super) fn take_due<'a>(
        &mut self,
        pins: impl Iterator<Item = &'a Container>,
        (containers, ledger): (&Containers, &Ledger),
        most: usize,
    ) -> Vec<Gift> {
        // After a change of pins, the next roster chooses again.
        if self.waiting.is_empty() || !pins.eq(&self.pins) {
            *self = Self::default();
            return Vec::new();
        }
        let emptying =
            containers.stages().filter(|(_, stage)| matches!(stage, Stage::Emptying { .. }));
        let mut entities: usize =
            emptying.map(|(container, _)| ledger.member_count(container)).sum();
        let mut due = Vec::new();
        while entities < most
            && let Some(first) = self.waiting.pop_front()
        {
            let mut lot = VecDeque::new();
            if !first.0.scope().is_empty() {
                (lot, self.waiting) =
                    self.waiting.drain(..).partition(|gift| gift.0.scope() == first.0.scope());
            }
            lot.push_front(first);
            lot.retain(|(container, _)| containers.standing(container) == Standing::Here);
            entities += lot.iter().map(|gift| ledger.member_count(&gift.0)).sum::<usize>();
            due.extend(lot);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use std::{iter, time::Duration};

    use super::*;
    use crate::Handle;

    /// Gifts of loaded containers, each of which has one entity.
    fn giving(all: &[Container]) -> (Gifts, Containers, Ledger) {
        let (mut ledger, mut containers) =
            (Ledger::for_test(Default::default()), Containers::default());
        for (index, container) in (0..).zip(all) {
            let slot = ledger.add(Handle { index, generation: 0 });
            ledger.set_container(slot, Some(container));
            containers.note_loaded(container, Duration::ZERO);
        }
        let gift = |container: &Container| (container.clone(), ContainerRelease::Given("b".into()));
        let gifts = Gifts::new(all.iter().map(gift).collect(), iter::empty(), &containers);
        (gifts, containers, ledger)
    }

    #[test]
    fn an_instance_leaves_whole_whatever_the_budget() {
        let [inn, hall] = ["inn", "hall"].map(Container::named);
        let (mut gifts, containers, ledger) =
            giving(&[inn.in_scope("keep"), Container::named("mill"), hall.in_scope("keep")]);
        let mut next = || gifts.take_due(iter::empty(), (&containers, &ledger), 1).len();
        assert_eq!([next(), next(), next()], [2, 1, 0]);
    }

    #[test]
    fn a_container_that_is_pinned_while_it_waits_is_kept() {
        let all = ["inn", "mill"].map(Container::named);
        let (mut gifts, containers, ledger) = giving(&all);
        assert_eq!(gifts.take_due(iter::empty(), (&containers, &ledger), 1).len(), 1);
        assert!(gifts.take_due(all[1..].iter(), (&containers, &ledger), 1).is_empty());
    }
}
