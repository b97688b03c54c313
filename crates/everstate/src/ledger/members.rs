//! Which entities each container has, so that emptying one takes no walk over the whole world.

use foldhash::HashMap;

use super::{Ledger, Slot};
use crate::place::Container;

/// The entities of each container but the public world's root.
#[derive(Debug, Default)]
pub(super) struct Members(HashMap<Container, List>);

#[derive(Debug, Default)]
struct List {
    /// Every member, among others that have left or are listed twice.
    slots: Vec<Slot>,
    count: usize,
}

impl Ledger {
    /// Sets the container that an entity is in, where `None` is the public world's root.
    pub(crate) fn set_container(&mut self, slot: Slot, container: Option<&Container>) {
        if self.tables.placement(slot).container.as_ref() == container {
            return;
        }
        let old = std::mem::replace(&mut self.placement_mut(slot).container, container.cloned());
        let (lists, tables) = (&mut self.members.0, &self.tables);
        if let Some(old) = old
            && let Some(list) = lists.get_mut(&old)
        {
            list.count -= 1;
            if list.count == 0 {
                lists.remove(&old);
            }
        }
        let Some(container) = container else {
            return;
        };
        let list = match lists.get_mut(container) {
            Some(list) => list,
            None => lists.entry(container.clone()).or_default(),
        };
        list.slots.push(slot);
        list.count += 1;
        if list.slots.len() > 2 * list.count + 16 {
            list.slots = current(list, container, tables);
        }
    }

    /// The entities in a container, in the order of their slots. Only the root's are found by a walk over the world.
    pub(crate) fn members(&self, container: &Container) -> Vec<Slot> {
        if container.is_root() {
            let slots = self.tables.rows().map(|(slot, _)| slot);
            return slots.filter(|&slot| self.tables.placement(slot).container.is_none()).collect();
        }
        let list = self.members.0.get(container);
        list.map(|list| current(list, container, &self.tables)).unwrap_or_default()
    }

    /// How many entities a container has, unless it is the root.
    pub(crate) fn member_count(&self, container: &Container) -> usize {
        self.members.0.get(container).map_or(0, |list| list.count)
    }
}

fn current(list: &List, container: &Container, tables: &super::Tables) -> Vec<Slot> {
    let is_inside = |&slot: &Slot| tables.placement(slot).container.as_ref() == Some(container);
    let mut slots = Vec::from_iter(list.slots.iter().copied().filter(is_inside));
    slots.sort_unstable();
    slots.dedup();
    slots
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Handle;

    #[test]
    fn a_container_has_the_entities_that_a_walk_would_find() {
        let (mut ledger, mut random) =
            (Ledger::for_test(Default::default()), fastrand::Rng::with_seed(1));
        let containers = [Container::root(), Container::named("inn"), Container::named("cellar")];
        let slots = Vec::from_iter((0..8).map(|index| ledger.add(Handle { index, generation: 0 })));
        for _ in 0..2000 {
            let (slot, to) = (slots[random.usize(..8)], &containers[random.usize(..3)]);
            ledger.set_container(slot, Some(to).filter(|to| !to.is_root()));
            for container in &containers {
                let is_inside =
                    |&slot: &Slot| ledger.tables.placement(slot).container() == *container;
                let inside = Vec::from_iter(slots.iter().copied().filter(is_inside));
                assert_eq!(ledger.members(container), inside);
                assert!(container.is_root() || ledger.member_count(container) == inside.len());
            }
            assert!(ledger.members.0.values().all(|list| list.count > 0 && list.slots.len() <= 32));
        }
    }
}
