//! Deletes a container or a whole scope permanently.

use std::{collections::BTreeSet, mem};

use super::{
    containers::{Containers, Stage, Standing},
    context::Context,
};
use crate::{
    Tick,
    checkpoint::ContainerRelease,
    event::{Event, LoadError},
    persistence::Survey,
    place::Container,
    records::{Aim, Selection},
};

#[derive(Debug)]
struct Retirement {
    /// A scope's root stands for all of that scope.
    target: Container,
    step: Step,
}

#[derive(Debug)]
enum Step {
    /// The store is being asked which containers the scope has.
    Surveying,
    /// These containers all have to be here before any is emptied.
    Gathering(BTreeSet<Container>),
    Saving(Tick),
}

#[derive(Debug, Default)]
pub(super) struct Retirements(Vec<Retirement>);

impl Retirements {
    pub(super) fn start(&mut self, context: &mut Context<'_>, target: &Container) {
        let step = if target.id().is_empty() {
            let scope = Selection::Scope(target.scope().to_owned());
            context.persistence.start_reading(context.world.ledger.tick, scope, Aim::Containers);
            Step::Surveying
        } else {
            Step::Gathering([target.clone()].into())
        };
        self.0.push(Retirement { target: target.clone(), step });
        context.containers.leases_mut().wants_renewal = true;
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn retiring(&self) -> impl Iterator<Item = &Container> {
        let sets = self.0.iter().filter_map(|retirement| match &retirement.step {
            Step::Gathering(all) => Some(all),
            _ => None,
        });
        sets.flatten()
    }

    pub(super) fn take_survey(&mut self, containers: &mut Containers, survey: Survey) {
        let (Survey { scope, containers: mut found }, leases) = (survey, containers.leases_mut());
        found.extend(leases.holders.keys().filter(|leased| leased.scope() == scope).cloned());
        found.retain(|container| container.check().is_ok());
        let is_waiting = |retirement: &&mut Retirement| {
            matches!(retirement.step, Step::Surveying) && retirement.target.scope() == scope
        };
        if let Some(retirement) = self.0.iter_mut().find(is_waiting) {
            found.insert(retirement.target.clone());
            retirement.step = Step::Gathering(found);
        }
        leases.wants_renewal = true;
    }

    pub(super) fn advance(&mut self, context: &mut Context<'_>) {
        self.0.retain_mut(|Retirement { target, step }| {
            match step {
                Step::Gathering(all) => {
                    if gather(context, target, all) {
                        *step = Step::Saving(context.world.ledger.tick);
                    }
                }
                Step::Saving(tick) if is_durable(context, *tick) => {
                    context.world.emit(Event::Retired(target.clone()));
                    return false;
                }
                Step::Surveying | Step::Saving(_) => {}
            }
            true
        });
    }

    /// Tells the game what has become of each retirement, as the world closes.
    pub(super) fn end(&mut self, context: &mut Context<'_>) {
        // The last cut is no tick, and empties nothing.
        let is_cut_short = (context.containers.stages()).any(|(_, stage)| {
            matches!(stage, Stage::Emptying { release: ContainerRelease::Retired, .. })
        });
        for Retirement { target, step } in mem::take(&mut self.0) {
            let event = match step {
                Step::Saving(tick) if !is_cut_short && is_durable(context, tick) => {
                    Event::Retired(target)
                }
                _ => Event::ContainerFailed { container: target, error: LoadError::NotOpen },
            };
            context.world.emit(event);
        }
    }
}

/// Requests each of a retirement's containers, and starts to empty them once all are here. Returns whether it has.
fn gather(context: &mut Context<'_>, target: &Container, all: &mut BTreeSet<Container>) -> bool {
    if target.id().is_empty() {
        let known = context.containers.stages().map(|(container, _)| container);
        all.extend(known.filter(|container| container.scope() == target.scope()).cloned());
    }
    for container in &*all {
        context.want(container);
    }
    if all.iter().any(|container| context.containers.standing(container) != Standing::Here) {
        return false;
    }
    for container in &*all {
        context.containers.drop_request(container);
    }
    let releases = all.iter().map(|container| (container.clone(), ContainerRelease::Retired));
    context.empty_containers(releases.collect());
    true
}

/// Whether a tick's deletes are in the store, or with no store, whether that tick has ended.
fn is_durable(context: &Context<'_>, tick: Tick) -> bool {
    match context.persistence.store() {
        Some(store) => store.saved() >= tick,
        None => context.world.ledger.tick > tick,
    }
}
