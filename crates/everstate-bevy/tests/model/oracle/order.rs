//! Lists of children and of other sources while some of their members are elsewhere.

use bevy_ecs::prelude::*;

use super::{Oracle, Site};
use crate::{
    edit::Edit,
    game::{Id, index},
    link::Link,
};

impl Oracle {
    /// Makes an edit that cannot reach the sources that are not at its site, as a server's cannot.
    pub(super) fn edit_at(&mut self, here: Site, edit: &Edit) {
        let mut partial = Vec::new();
        for (&source, _) in self.sites.iter().filter(|&(_, &site)| site != here) {
            for link in Link::ALL {
                partial.extend(link.target(&self.world, source).map(|target| (link, target)));
            }
        }
        partial.sort_unstable();
        partial.dedup();
        let mut wholes = Vec::new();
        for &(link, target) in &partial {
            let whole = link.sources(&self.world, target);
            let present: Vec<_> =
                whole.iter().copied().filter(|source| self.sites[source] == here).collect();
            link.write_sources(&mut self.world, target, &present);
            wholes.push(whole);
        }
        edit.apply(&mut self.world, &self.index);
        for ((link, target), whole) in partial.into_iter().zip(wholes) {
            self.put_back(link, target, &whole, here);
        }
    }

    fn put_back(&mut self, link: Link, target: Entity, before: &[Entity], here: Site) {
        let edited = link.sources(&self.world, target);
        let is_elsewhere = |source: &Entity| self.sites[source] != here;
        let mut list = before.to_vec();
        list.retain(|source| is_elsewhere(source) || edited.contains(source));
        let (elsewhere, kept): (Vec<_>, Vec<_>) = list.iter().copied().partition(is_elsewhere);
        if kept != edited && link == Link::Guards {
            // The new guard has replaced the one that is elsewhere.
            link.remove(&mut self.world, elsewhere[0]);
            list = edited;
        } else if let Some(added) = edited.strip_prefix(&kept[..])
            && added.iter().all(|source| !self.sites.contains_key(source))
        {
            // Entities that the edit has spawned come last, as they would with nothing away.
            list.extend(added);
        } else {
            self.unplaced.extend(elsewhere.iter().map(|&source| (link, source)));
            list = [edited, elsewhere].concat();
        }
        link.write_sources(&mut self.world, target, &list);
    }

    /// Moves each unplaced source to where its server has it. All others keep their order.
    pub(super) fn adopt_order(&mut self, site: Site, actual: &World) {
        let here = Some(&site);
        for (link, source) in self.unplaced.clone() {
            let Some(target) = link.target(&self.world, source) else {
                self.unplaced.remove(&(link, source));
                continue;
            };
            if self.sites.get(&source) == here
                && self.sites.get(&target) == here
                && let Some(&actual_target) = index(actual).get(&self.id(target))
            {
                let listed = link.sources(actual, actual_target).into_iter();
                let ids = listed.filter_map(|source| actual.get::<Id>(source));
                let order: Vec<_> = ids.filter_map(|id| self.index.get(id).copied()).collect();
                self.place(link, target, &order);
            }
        }
    }

    fn place(&mut self, link: Link, target: Entity, order: &[Entity]) {
        let mut list = link.sources(&self.world, target);
        let order: Vec<_> = order.iter().copied().filter(|source| list.contains(source)).collect();
        let mut previous = None;
        for &source in &order {
            if self.unplaced.remove(&(link, source)) {
                list.retain(|&other| other != source);
                let after = list.iter().position(|&other| Some(other) == previous);
                list.insert(after.map_or(0, |position| position + 1), source);
            }
            previous = Some(source);
        }
        // To the members that are still elsewhere, this was a change of order.
        let elsewhere = list.iter().filter(|source| !order.contains(source));
        self.unplaced.extend(elsewhere.map(|&source| (link, source)));
        link.write_sources(&mut self.world, target, &list);
    }
}
