//! Chooses the containers that a worker gives to the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    balance,
    neighbours::{Neighbour, Neighbours},
    tick_time::load_of,
};
use crate::{
    checkpoint::ContainerRelease,
    ledger::Ledger,
    place::Container,
    residency::{Containers, Residency, Standing},
};

/// The weight of a container that takes no time. Loads are in whole containers, and weights in parts of one.
const EMPTY: usize = 1 << 10;

/// The worker that gives.
pub(super) struct Giver<'a> {
    pub(super) name: &'a str,
    pub(super) clients: usize,
    /// Whether the game has asked it to drain.
    pub(super) is_leaving: bool,
    pub(super) tick_time: Duration,
    /// Whether the tick times may not show the last gift yet.
    pub(super) is_measuring: bool,
    /// The containers that it has given away lately. One that is back may be what makes each of its holders slow.
    pub(super) given: &'a BTreeMap<Container, Duration>,
    pub(super) ledger: &'a Ledger,
}

/// The containers that a worker has in excess or that another has pinned, each with the worker that gets it.
pub(super) fn gifts(
    giver: &Giver<'_>,
    neighbours: &Neighbours,
    residency: &Residency,
) -> Vec<(Container, ContainerRelease)> {
    let (containers, heirs) = (residency.containers(), Vec::from_iter(neighbours.heirs()));
    let is_draining = giver.is_leaving && !heirs.is_empty();
    let (pins, retiring) =
        (BTreeSet::from_iter(residency.pins()), BTreeSet::from_iter(residency.retiring()));
    let gift = |container: &Container, heir: &String| {
        (container.clone(), ContainerRelease::Given(heir.clone()))
    };

    let own = containers.stages().map(|(container, _)| container);
    let (mut gifts, mut free, work) = (Vec::new(), Vec::new(), load_of(giver.tick_time));
    let mut load = work;
    for container in own.filter(|container| containers.standing(container) == Standing::Here) {
        load += usize::from(!containers.is_borrowed(container));
        // Of two workers that retire the same container, the first by name does.
        let retirer = heirs.iter().find(|(name, heir)| {
            heir.note.retires.contains(container)
                && (name.as_str() < giver.name || !retiring.contains(container))
        });
        match retirer.or(heirs.iter().find(|(_, heir)| heir.note.pins.contains(container))) {
            _ if pins.contains(container) && retirer.is_none() && !is_draining => {}
            Some((name, _)) => gifts.push(gift(container, name)),
            None if (container.is_root() || containers.is_borrowed(container)) && !is_draining => {}
            None => free.push(container),
        }
    }

    // The roster does not show the gifts that are still on their way.
    let is_settled =
        gifts.is_empty() && containers.stages().all(|(_, stage)| stage.heir().is_none());
    let is_measured = work > 0 || heirs.iter().any(|(_, heir)| load_of(heir.note.tick_time) > 0);
    // No time is measured for one container, so each is taken to cost in proportion to its entities.
    let entities = if work > 0 { giver.ledger.tables.rows().count().max(1) as u64 } else { 1 };
    let weight = |container: &Container| {
        EMPTY
            + ((EMPTY * work) as u64 * giver.ledger.member_count(container) as u64 / entities)
                as usize
    };
    let weight_of =
        |lot: &[&Container]| lot.iter().map(|container| weight(container)).sum::<usize>();
    let shares = if is_draining {
        spread(&heirs, free.iter().map(|container| weight(container)))
    } else if is_settled && !giver.is_leaving && !(is_measured && giver.is_measuring) {
        even_out(
            &heirs,
            giver.name,
            load,
            if is_measured { balance::MEASURED_SLACK } else { balance::COUNTED_SLACK },
        )
    } else {
        Vec::new()
    };
    let mut lots = lots(containers, free);
    for ((name, heir), mut count) in heirs.iter().zip(shares) {
        // Nobody sees across a border, so a border is drawn near players only to even out the clients too.
        let is_crowded = giver.clients > heir.note.clients + 1;
        let fits = |lot: &Vec<&Container>, count| {
            is_draining
                || (weight_of(lot) <= count
                    && (work == 0
                        || (weight_of(lot) > EMPTY * lot.len()
                            && !giver.given.contains_key(lot[0])))
                    && (is_crowded || !is_near(containers, lot)))
        };
        while let Some(index) = lots.iter().rposition(|lot| count > 0 && fits(lot, count)) {
            let lot = lots.remove(index);
            count = count.saturating_sub(weight_of(&lot));
            gifts.extend(lot.into_iter().map(|container| gift(container, name)));
        }
    }
    gifts
}

/// How much weight each heir gets, when each of these weights goes to the one that has the least.
fn spread(heirs: &[(&String, &Neighbour)], weights: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut shares = vec![0; heirs.len()];
    for weight in weights {
        if let Some(least) =
            (0..heirs.len()).min_by_key(|&index| EMPTY * heirs[index].1.load + shares[index])
        {
            shares[least] += weight;
        }
    }
    shares
}

/// How much weight each heir gets from a worker with this name and load, so that all have about the same.
fn even_out(heirs: &[(&String, &Neighbour)], name: &str, load: usize, slack: usize) -> Vec<usize> {
    let index = heirs.partition_point(|(heir, _)| heir.as_str() < name);
    let mut loads = Vec::from_iter(heirs.iter().map(|(_, heir)| heir.load));
    loads.insert(index, load);
    let mut shares = balance::shares(&loads, index, slack);
    shares.remove(index);
    shares.into_iter().map(|share| share.saturating_mul(EMPTY)).collect()
}

/// Groups containers into lots that are given together. The best to give come last: lots that no player is near,
/// and chunks in rows, so that each worker's chunks lie side by side. An instance is not split.
fn lots<'c>(containers: &Containers, free: Vec<&'c Container>) -> Vec<Vec<&'c Container>> {
    let mut lots = BTreeMap::<_, Vec<_>>::new();
    for container in free {
        let part = container.scope().is_empty().then(|| (container.as_chunk(), container.id()));
        lots.entry((container.scope(), part)).or_default().push(container);
    }
    let mut lots = Vec::from_iter(lots.into_values());
    lots.sort_by_key(|lot| !is_near(containers, lot));
    lots
}

fn is_near(containers: &Containers, lot: &[&Container]) -> bool {
    lot.iter().any(|container| containers.is_near(container))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::note::Note,
        residency::{Membership, Request},
        store::Member,
    };

    /// The gifts of the worker "a", which holds the root and four rooms and has pinned the first, to an empty "b".
    fn given(is_leaving: bool, their_pins: &[&str]) -> Vec<String> {
        let (mut residency, mut neighbours) =
            (Residency::new(Membership::Sole, Default::default(), 0), Neighbours::default());
        let containers = residency.containers_mut();
        for container in
            ["1", "2", "3", "4"].map(Container::named).iter().chain([&Container::root()])
        {
            containers.want(container, Duration::ZERO);
        }
        containers.request(&Container::named("1"), Request::Pinned, Duration::ZERO);
        let pins = their_pins.iter().map(|id| Container::named(id)).collect();
        let note = Note { open: true, pins, ..Note::default() }.spelled();
        let other = Member {
            name: "b".into(),
            note,
            time_left: Duration::ZERO,
            leases: Vec::new(),
            checkpoint_age: None,
        };
        neighbours.update("a", vec![other], containers.leases_mut());
        let ledger = &Ledger::for_test(Default::default());
        let giver = Giver {
            name: "a",
            clients: 0,
            is_leaving,
            tick_time: Duration::ZERO,
            is_measuring: false,
            given: &BTreeMap::new(),
            ledger,
        };
        let gifts = gifts(&giver, &neighbours, &residency);
        assert!(gifts.iter().all(|(_, release)| *release == ContainerRelease::Given("b".into())));
        BTreeSet::from_iter(gifts.iter().map(|(container, _)| container.id().to_owned()))
            .into_iter()
            .collect()
    }

    #[test]
    fn a_worker_evens_the_load_out_with_neither_the_root_nor_its_pins() {
        assert_eq!(given(false, &[]), ["3", "4"]);
    }

    #[test]
    fn a_worker_gives_what_another_has_pinned_unless_it_has_too() {
        assert_eq!(given(false, &["1", "2"]), ["2"]);
    }

    #[test]
    fn a_worker_that_drains_gives_everything() {
        assert_eq!(given(true, &[]), ["", "1", "2", "3", "4"]);
    }
}
