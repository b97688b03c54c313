//! What a process says about its world: a status line each second, and a line of JSON at the end.

use std::collections::BTreeSet;

use bevy_app::prelude::*;
use bevy_ecs::{prelude::*, system::SystemParam};
use everstate_bevy::prelude::*;
use serde_json::json;

use super::{chat, output, run::Run};
use crate::game::{Audit, CartParked, CoinsChanged, Gave, Land, OrderPlaced, Purse, Roster, Took};

/// Keeps the counts that a [`Summary`] needs.
pub(super) struct SummaryPlugin {
    pub(super) is_client: bool,
}

impl Plugin for SummaryPlugin {
    fn build(&self, app: &mut App) {
        app.insert_resource(Counts { is_client: self.is_client, ..Counts::default() })
            .add_observer(|_: On<WorldOpened>, mut counts: ResMut<Counts>| counts.has_opened = true)
            .add_observer(|_: On<HandedOver>, mut counts: ResMut<Counts>| counts.handovers += 1)
            .add_observer(count_records)
            .add_observer(count_hook::<CoinsChanged>)
            .add_observer(count_hook::<CartParked>)
            .add_observer(count_hook::<OrderPlaced>)
            .add_observer(count_hook::<Took>)
            .add_observer(count_hook::<Gave>);
    }
}

#[derive(Resource, Default)]
struct Counts {
    is_client: bool,
    has_opened: bool,
    restored: usize,
    /// The keys of unreadable records. This is a set, since a worker can load a chunk more than once.
    unreadable: BTreeSet<String>,
    handovers: u64,
    hooks: u64,
}

/// The resources are in a container too, the root.
fn count_records(loaded: On<ContainerLoaded>, mut counts: ResMut<Counts>) {
    counts.restored += loaded.restored;
    for (key, cause) in &loaded.unreadable {
        if counts.unreadable.insert(key.clone()) {
            output::warn(format_args!(
                "{key} is kept as it was saved, and is not in play: {cause}"
            ));
        }
    }
}

fn count_hook<E: Event>(_: On<E>, mut counts: ResMut<Counts>) {
    counts.hooks += 1;
}

/// A saved resource is an entity too, with a record like any other.
type Tracked = Or<(With<Replicated>, With<Land>, With<Audit>)>;

/// What a process has loaded.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    entities: usize,
    coins: u64,
}

/// The world in numbers. A world that has closed leaves its entities behind, as they were saved.
#[derive(SystemParam)]
pub(super) struct Summary<'w, 's> {
    counts: Res<'w, Counts>,
    entities: Query<'w, 's, (), Tracked>,
    purses: Query<'w, 's, &'static Purse>,
}

impl Summary<'_, '_> {
    pub(super) fn holdings(&self) -> Totals {
        let coins = self.purses.iter().map(|purse| u64::from(purse.coins())).sum();
        Totals { entities: self.entities(), coins }
    }

    pub(super) fn json(&self, Totals { entities, coins }: Totals) -> serde_json::Value {
        if self.counts.is_client {
            return json!({ "entities": entities, "hooks": self.counts.hooks });
        }
        json!({
            "entities": entities,
            "coins": coins,
            "restored": self.counts.restored,
            "handovers": self.counts.handovers,
            "unreadable": self.counts.unreadable.len(),
        })
    }

    fn entities(&self) -> usize {
        if self.counts.has_opened { self.entities.count() } else { 0 }
    }
}

/// Prints a status line each second, and the chat.
pub(super) struct StatusPlugin;

impl Plugin for StatusPlugin {
    fn build(&self, app: &mut App) {
        app.add_systems(PostUpdate, print_status.run_if(has_player))
            .add_observer(chat::print)
            .add_observer(chat::print_notice);
    }
}

fn print_status(
    summary: Summary,
    audit: Res<Audit>,
    roster: Res<Roster>,
    everstate: Res<Everstate>,
    purse: Option<Single<&Purse, With<Owned>>>,
    mut run: ResMut<Run>,
    mut last_second: Local<u64>,
) {
    let second = run.uptime().unwrap_or_default().as_secs();
    if second == std::mem::replace(&mut *last_second, second) {
        return;
    }
    let checkpoint = match audit.checkpoint_age {
        Some(age) => format!("{:.1}s ago", age.as_secs_f32()),
        None => "pending".to_owned(),
    };
    let outage = if everstate.is_connected() { "" } else { ", reconnecting" };
    run.print(format_args!(
        "{second}s: entities {}, players {}, coins {}, purse {}, checkpoint {checkpoint}{outage}",
        summary.entities(),
        roster.names.len(),
        audit.total(),
        purse.map_or(0, |purse| purse.coins()),
    ));
}
