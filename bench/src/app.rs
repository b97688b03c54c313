//! The Bevy app that a library is added to.

use std::time::{Duration, Instant};

use bevy::{
    prelude::{App, Fixed, MinimalPlugins, Time},
    time::TimeUpdateStrategy,
};

/// The virtual time that each update of an app takes: one tick at Everstate's default rate.
pub(crate) const TICK: Duration = Duration::from_nanos(1_000_000_000 / 30);

/// Empty entities in an app that is to get a copy of a world, so that a reference which was not
/// mapped cannot be right by luck.
pub(crate) const ID_OFFSET: usize = 1000;

pub(crate) fn headless_app() -> App {
    let mut app = App::new();
    app.add_plugins(MinimalPlugins)
        .insert_resource(TimeUpdateStrategy::ManualDuration(TICK))
        .insert_resource(Time::<Fixed>::from_duration(TICK));
    app
}

pub(crate) fn timed_update(app: &mut App) -> Duration {
    let start = Instant::now();
    app.update();
    start.elapsed()
}
