//! Finds the rows of a table in which a component has changed, several at a time.

use bevy_ecs::{
    change_detection::{ContiguousComponentTicksRef, ContiguousRef, MAX_CHANGE_AGE, Tick},
    prelude::*,
    query::{ArchetypeFilter, QueryFilter},
};

use super::unfiltered;

/// How many change ticks are compared at once.
const STRETCH: usize = 16;

/// Calls `visit` with each row whose change tick is new, in order.
#[inline]
pub(crate) fn for_each_changed(
    ticks: &ContiguousComponentTicksRef<'_>,
    mut visit: impl FnMut(usize),
) {
    if ticks.summary_tick_is_changed() == Some(false) {
        return;
    }
    // This equals `Tick::is_newer_than`, in a form that the compiler can do for several ticks at once.
    let now = ticks.this_run().get();
    let span = now.wrapping_sub(ticks.last_run().get()).min(MAX_CHANGE_AGE);
    let is_changed = |tick: &Tick| now.wrapping_sub(tick.get()) < span;
    let (stretches, rest) = ticks.changed().as_chunks::<STRETCH>();
    for (first, ticks) in (0..).step_by(STRETCH).zip(stretches) {
        if ticks.iter().fold(false, |any, tick| any | is_changed(tick)) {
            let mut changed = (0..)
                .zip(ticks)
                .fold(0u32, |bits, (bit, tick)| bits | u32::from(is_changed(tick)) << bit);
            while changed != 0 {
                visit(first + changed.trailing_zeros() as usize);
                changed &= changed - 1;
            }
        }
    }
    let rest = (stretches.len() * STRETCH..).zip(rest);
    rest.filter(|(_, tick)| is_changed(tick)).for_each(|(row, _)| visit(row));
}

type WithParent<C> = (Entity, Ref<'static, C>, Option<&'static ChildOf>);

/// Does the work of a query for `Changed<C>`, disabled entities included, in less time for each unchanged one.
pub(crate) struct ChangedWithParents<C: Component, F: QueryFilter>(QueryState<WithParent<C>, F>);

impl<C: Component, F: ArchetypeFilter> ChangedWithParents<C, F> {
    pub(crate) fn new(world: &mut World) -> Self {
        Self(unfiltered(world))
    }

    /// Visits each entity whose component has changed since the world's last change tick, with its parent.
    pub(crate) fn for_each(
        &mut self,
        world: &World,
        mut visit: impl FnMut(Entity, &C, Option<&ChildOf>),
    ) {
        if let Ok(tables) = self.0.contiguous_iter(world) {
            for (entities, column, parents) in tables {
                let (components, ticks) = ContiguousRef::split(column);
                for_each_changed(&ticks, |row| {
                    visit(entities[row], &components[row], parents.map(|parents| &parents[row]))
                });
            }
            return;
        }
        for (entity, component, parent) in self.0.iter(world).filter(|(_, own, _)| own.is_changed())
        {
            visit(entity, &component, parent);
        }
    }
}
