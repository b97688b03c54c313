//! The bots: each is a whole client with its own connection, and one thread updates them in turn.

use std::{
    error::Error,
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::{App, Commands, On, Res, ResMut, Resource, With};
use everstate_bevy::prelude::*;
use outpost::{
    bot::BotPlugin,
    game::{ALL_COINS, Audit, CoinsChanged, GamePlugin, Land, Player, Travel},
};

use super::server::Endpoint;
use crate::app::TICK;

#[derive(Default)]
pub(super) struct Bots(Vec<App>);

#[derive(Resource, Default)]
struct Log {
    purse_updates: u64,
    has_joined: bool,
    /// Why its world has closed since. It does not reconnect, so an outage cannot go unnoticed.
    ending: Option<String>,
}

/// How much one bot has seen and done.
pub(super) struct Progress {
    purse_updates: u64,
    coins_dealt: u64,
}

impl Bots {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn playing(&self) -> usize {
        self.0.iter().filter(|app| app.world().resource::<Everstate>().is_caught_up()).count()
    }

    pub(super) fn add(&mut self, server: &Endpoint) {
        let setup = WorldSetup::client(&server.address, server.fingerprint)
            .player_key(PlayerKey::generate());
        // They are updated at the tick rate, so each update is to be a tick.
        let setup = setup.login(format!("bot-{}", self.len())).tick_rate(f64::INFINITY);
        let (mut app, index) = (App::new(), self.len());
        app.add_plugins((EverstatePlugin, GamePlugin, BotPlugin))
            .init_resource::<Log>()
            // Every bot arrives in the same village, and would take a minute to spread out by its own travels.
            .add_observer(move |_: On<CaughtUp>, land: Res<Land>, mut commands: Commands| {
                commands.send(To::Server, Travel { village: (index % land.squares().len()) as u8 });
            })
            .add_observer(|changed: On<CoinsChanged>, mut log: ResMut<Log>| {
                log.purse_updates += u64::from(changed.cause == Cause::Update);
            })
            .add_observer(|_: On<WorldOpened>, mut log: ResMut<Log>| log.has_joined = true);
        app.world_mut().commands().open_world(setup.clone());
        app.world_mut().flush();
        app.add_observer(
            move |closed: On<WorldClosed>, mut log: ResMut<Log>, mut commands: Commands| {
                let error = closed.error.as_ref().map(ToString::to_string).unwrap_or_default();
                if log.has_joined {
                    log.ending = Some(error);
                } else {
                    // On a machine that is short of time, a handshake can miss its deadline.
                    eprintln!("warning: bot {index} tries to join again: {error}");
                    commands.open_world(setup.clone());
                }
            },
        );
        app.finish();
        app.cleanup();
        self.0.push(app);
    }

    /// Updates each once, and takes at least a tick's time.
    pub(super) fn step(&mut self) -> Result<(), Box<dyn Error>> {
        let start = Instant::now();
        for (index, app) in self.0.iter_mut().enumerate() {
            app.update();
            if let Some(ending) = &app.world().resource::<Log>().ending {
                return Err(format!("bot {index} has lost its server: {ending}").into());
            }
        }
        thread::sleep(TICK.saturating_sub(start.elapsed()));
        Ok(())
    }

    /// Warns if the machine cannot carry them, since slow bots ask less of the server.
    pub(super) fn play_for(&mut self, time: Duration) -> Result<(), Box<dyn Error>> {
        let (start, mut steps) = (Instant::now(), 0);
        while start.elapsed() < time {
            self.step()?;
            steps += 1;
        }
        let rate = f64::from(steps) / start.elapsed().as_secs_f64();
        if rate < 0.9 / TICK.as_secs_f64() {
            eprintln!("warning: the bots were updated only {rate:.1} times a second");
        }
        Ok(())
    }

    pub(super) fn progress(&mut self) -> Vec<Progress> {
        let progress = |app: &mut App| {
            let mut own = app.world_mut().query_filtered::<&Player, With<Owned>>();
            Progress {
                purse_updates: app.world().resource::<Log>().purse_updates,
                coins_dealt: own.iter(app.world()).map(|player| player.taken + player.given).sum(),
            }
        };
        self.0.iter_mut().map(progress).collect()
    }

    pub(super) fn have_all_dealt(&mut self, before: &[Progress]) -> bool {
        self.progress().iter().zip(before).all(|(now, before)| now.coins_dealt > before.coins_dealt)
    }

    /// Checks that each bot has had updates and moved coins since `before`, and that its audit has all the coins.
    pub(super) fn check(&mut self, before: &[Progress]) -> Result<(), Box<dyn Error>> {
        for (index, (now, before)) in self.progress().iter().zip(before).enumerate() {
            let fault = if now.purse_updates == before.purse_updates {
                "has had no updates"
            } else if now.coins_dealt == before.coins_dealt {
                "has moved no coins"
            } else if self.0[index].world().resource::<Audit>().total() != u64::from(ALL_COINS) {
                "has an audit that does not add up"
            } else {
                continue;
            };
            return Err(format!("bot {index} {fault}").into());
        }
        Ok(())
    }
}
