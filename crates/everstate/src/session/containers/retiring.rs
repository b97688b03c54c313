//! Does away with a container or a whole scope, for good.

use std::{collections::BTreeSet, mem};

use super::{Stage, Standing};
use crate::{
    Tick,
    checkpoint::ContainerRelease,
    place::Container,
    records::{Aim, Selection},
    session::{Event, LoadError, Session},
};

#[derive(Debug)]
pub(super) struct Retirement {
    /// A scope's root stands for all of that scope.
    target: Container,
    step: Step,
}

#[derive(Debug)]
enum Step {
    /// The store is being asked which containers the scope has.
    Surveying,
    /// These all have to be here before any is emptied.
    Gathering(BTreeSet<Container>),
    Saving(Tick),
}

impl Retirement {
    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        let containers = if let Step::Gathering(all) = &self.step { Some(all) } else { None };
        containers.into_iter().flatten()
    }
}

impl<E> Session<E> {
    /// Deletes all that is in a container, loaded or not, in one checkpoint. With the root of a scope,
    /// it does so for the whole scope. Players are displaced, along with what they carry.
    /// [`Event::Retired`] follows once that is durable, or [`Event::ContainerFailed`] if the world closes
    /// first.
    ///
    /// The public world's root is refused, with a log entry.
    pub fn retire_container(&mut self, container: &Container) {
        if container.is_root() {
            return tracing::error!("{container} cannot be retired");
        }
        if !self.accepts(container) {
            return;
        }
        let step = match container.id().is_empty() {
            true => Step::Surveying,
            false => Step::Gathering([container.clone()].into()),
        };
        if let Step::Surveying = step {
            self.start_reading(Selection::Scope(container.scope().to_owned()), Aim::Containers);
        }
        self.containers.retirements.push(Retirement { target: container.clone(), step });
        self.workers.iter_mut().for_each(|workers| workers.hurry());
    }

    /// The store has records of this scope in these containers.
    pub(in crate::session) fn take_survey(&mut self, scope: &str, mut found: BTreeSet<Container>) {
        let leased = self.workers.iter().flat_map(|workers| workers.leased());
        found.extend(leased.filter(|it| it.scope() == scope).cloned());
        found.retain(|container| container.check().is_ok());
        let mut all = self.containers.retirements.iter_mut();
        if let Some(it) =
            all.find(|it| matches!(it.step, Step::Surveying) && it.target.scope() == scope)
        {
            found.insert(it.target.clone());
            it.step = Step::Gathering(found);
        }
        self.workers.iter_mut().for_each(|workers| workers.hurry());
    }

    pub(in crate::session) fn advance_retirements(&mut self) {
        for mut retirement in mem::take(&mut self.containers.retirements) {
            let is_scope = retirement.target.id().is_empty();
            match &mut retirement.step {
                Step::Surveying => {}
                Step::Gathering(all) => {
                    let is_doomed =
                        |it: &Container| is_scope && it.scope() == retirement.target.scope();
                    let known = self.containers.states.keys().filter(|it| is_doomed(it));
                    all.extend(known.cloned());
                    all.iter().for_each(|container| self.want(container));
                    if all.iter().all(|container| self.standing(container) == Standing::Here) {
                        self.containers.requests.retain(|container, _| !all.contains(container));
                        self.empty_containers(
                            all.iter().map(|it| (it.clone(), ContainerRelease::Retired)).collect(),
                        );
                        retirement.step = Step::Saving(self.ledger.tick);
                    }
                }
                Step::Saving(tick) if self.is_durable(*tick) => {
                    self.events.push_back(Event::Retired(retirement.target));
                    continue;
                }
                Step::Saving(_) => {}
            }
            self.containers.retirements.push(retirement);
        }
    }

    /// Says what has become of each, as the world closes.
    pub(in crate::session) fn end_retirements(&mut self) {
        // The last cut is no tick, and empties nothing.
        let mut stages = self.containers.states.values().map(|state| &state.stage);
        let is_cut_short = stages
            .any(|it| matches!(it, Stage::Emptying { release: ContainerRelease::Retired, .. }));
        for Retirement { target, step } in mem::take(&mut self.containers.retirements) {
            self.events.push_back(match step {
                Step::Saving(tick) if !is_cut_short && self.is_durable(tick) => {
                    Event::Retired(target)
                }
                _ => Event::ContainerFailed { container: target, error: LoadError::NotOpen },
            });
        }
    }

    fn is_durable(&self, tick: Tick) -> bool {
        self.checkpointer
            .as_ref()
            .map_or(self.ledger.tick, |checkpointer| checkpointer.saved().next())
            > tick
    }
}
