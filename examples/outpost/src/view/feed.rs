//! The news, written by observers of hooks and of Everstate's own events.

use std::{collections::VecDeque, mem};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use ratatui::prelude::{Line, Span, Stylize};

use super::palette::{self, BAD, DIM, GOLD, GOOD};
use crate::{
    game::{
        Cart, CartParked, Gave, Land, Player, Position, Purse, RosterChanged, Took, Village,
        Visited,
    },
    text::{grouped, printable},
};

const CAPACITY: usize = 100;
/// A cart's arrival is reported within this many tiles of the player.
const EARSHOT: f32 = 30.0;

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Feed>()
        .add_observer(opened)
        .add_observer(restored)
        .add_observer(save_failed)
        .add_observer(|_: On<Reconnected>, mut feed: ResMut<Feed>| {
            feed.push("Reconnected".fg(GOOD))
        })
        .add_observer(came_and_went)
        .add_observer(visited)
        .add_observer(took)
        .add_observer(gave)
        .add_observer(parked);
}

/// The lines of news, latest first.
#[derive(Resource, Default)]
pub(super) struct Feed(pub(super) VecDeque<Line<'static>>);

impl Feed {
    pub(super) fn hint(&mut self, text: &'static str) {
        self.push_once(text.fg(DIM).into());
    }

    fn push_once(&mut self, line: Line<'static>) {
        if self.0.front() != Some(&line) {
            self.push(line);
        }
    }

    fn push(&mut self, line: impl Into<Line<'static>>) {
        self.0.push_front(line.into());
        self.0.truncate(CAPACITY);
    }
}

fn opened(opened: On<WorldOpened>, everstate: Res<Everstate>, mut feed: ResMut<Feed>) {
    if everstate.role() == Some(Role::Client) {
        feed.push("Joined the server".fg(GOOD));
    } else if opened.is_new {
        feed.push("Founded a new world".fg(GOOD));
    }
}

#[derive(Default)]
struct Restored {
    chunks: usize,
    records: usize,
    unreadable: usize,
}

fn restored(loaded: On<ContainerLoaded>, mut feed: ResMut<Feed>, mut all: Local<Restored>) {
    all.chunks += usize::from(loaded.container.as_chunk().is_some());
    all.records += loaded.restored;
    all.unreadable += loaded.unreadable.len();
    if all.chunks == Land::CHUNKS {
        let Restored { records, unreadable, .. } = mem::take(&mut *all);
        if records > 0 {
            feed.push(format!("Restored {} records", grouped(records as u64)).fg(GOOD));
        }
        if unreadable > 0 {
            feed.push(format!("Unreadable records: {unreadable}").fg(BAD));
        }
    }
}

fn save_failed(failed: On<SaveFailed>, mut feed: ResMut<Feed>) {
    feed.push_once(printable(&format!("Not saved: {}", failed.error)).fg(BAD).into());
}

/// A player's entity comes and goes with distance too, so the roster is what tells who is playing.
fn came_and_went(roster: On<RosterChanged>, mut feed: ResMut<Feed>) {
    let (mut left, mut came) = (Vec::new(), Vec::new());
    for change in &roster.changes {
        if let ItemChange::Removed { old, .. } | ItemChange::Changed { old, .. } = change {
            left.push(old);
        }
        if let ItemChange::Inserted { new, .. } | ItemChange::Changed { new, .. } = change {
            came.push(new);
        }
    }
    // A name that is in both has only moved, as when a restarted server has its players in a new order.
    for (names, others, news) in [(&left, &came, " has left"), (&came, &left, " is here")] {
        for name in names.iter().filter(|name| !others.contains(name)) {
            feed.push(palette::name(name) + Span::raw(news));
        }
    }
}

/// A host has every player's journal, and reads only its own.
fn visited(visited: On<Visited>, mine: Query<(), With<Owned>>, mut feed: ResMut<Feed>) {
    if matches!(visited.cause, Cause::Set | Cause::Update) && mine.contains(visited.entity) {
        for change in &visited.changes {
            if let ItemChange::Inserted { new, .. } = change {
                feed.push(format!("First visit to {}", printable(&new.name)).fg(GOOD));
            }
        }
    }
}

/// Checks the cause, since the hook also runs for the totals that a player arrives with.
fn took(took: On<Took>, players: Query<&Player>, mut feed: ResMut<Feed>) {
    if let (Cause::Set | Cause::Update, Ok(player)) = (took.cause, players.get(took.entity)) {
        feed.push(deal(player, " took ", took.new.abs_diff(took.old)));
    }
}

fn gave(gave: On<Gave>, players: Query<&Player>, mut feed: ResMut<Feed>) {
    if let (Cause::Set | Cause::Update, Ok(player)) = (gave.cause, players.get(gave.entity)) {
        feed.push(deal(player, " gave ", gave.new.abs_diff(gave.old)));
    }
}

fn deal(player: &Player, verb: &'static str, coins: u64) -> Line<'static> {
    palette::name(&player.name) + Span::raw(verb) + grouped(coins).fg(GOLD)
}

fn parked(
    parked: On<CartParked>,
    me: Single<&Position, With<Owned>>,
    carts: Query<(&Cart, &Purse)>,
    villages: Query<(&Village, &Position)>,
    mut feed: ResMut<Feed>,
) {
    if parked.new
        && matches!(parked.cause, Cause::Set | Cause::Update)
        && let Ok((cart, purse)) = carts.get(parked.entity)
        && let Some((village, &square)) = cart.village.and_then(|id| villages.get(id).ok())
        && me.distance(square) < EARSHOT
    {
        let label = format!("Cart at {}: ", printable(&village.name));
        feed.push(label.fg(DIM) + grouped(purse.coins()).fg(GOLD));
    }
}
