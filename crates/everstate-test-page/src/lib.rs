//! A small game with no renderer. Tests give it [`Order`]s and read its [`Report`], in a browser and natively.

#![expect(missing_docs, reason = "the names say it all")]

use std::collections::BTreeMap;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_time::TimePlugin;
use everstate_bevy::{file, prelude::*};
use serde::{Deserialize, Serialize};

#[derive(Component, Stateful, Default, Debug)]
#[persist]
#[sync]
pub struct Trader {
    pub name: String,
    pub coins: u32,
}

#[derive(Component, Stateful, Default, Debug)]
#[persist]
#[sync(predict)]
pub struct Hops(pub u32);

#[derive(Component, Stateful, Default, Debug)]
#[require(Persistent, Replicated)]
#[persist]
#[sync]
pub struct Rock {
    pub weight: u32,
    /// Bytes that do not compress.
    pub grain: u64,
}

#[derive(Value, Default, Clone)]
struct Keys {
    hop: Press,
}

#[derive(Value, NetMessage)]
struct Give {
    to: String,
    coins: u32,
}

#[derive(Value, NetMessage, Debug)]
pub struct Notice(pub String);

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// With no fingerprint, the server's certificate has to be from an authority.
    Join {
        address: String,
        fingerprint: Option<String>,
        login: String,
        reconnects: bool,
    },
    Give {
        to: String,
        coins: u32,
    },
    Hop,
    Play(String),
    Close,
    /// Spawns this many rocks of weight 1.
    Scatter(u32),
    /// Adds 1 to the weight of each rock.
    Weigh,
    Save,
    Remove(String),
    Download(String),
    Upload(String),
}

#[derive(Resource, Debug, Default, Clone, Serialize, Deserialize)]
pub struct Report {
    pub is_open: bool,
    pub account: Option<String>,
    pub coins: BTreeMap<String, u32>,
    pub hops: u32,
    /// How many rocks have each weight.
    pub rocks: BTreeMap<u32, usize>,
    pub notices: usize,
    pub slots: Vec<String>,
    pub log: Vec<String>,
}

impl Report {
    pub fn has_logged(&self, text: &str) -> bool {
        self.log.iter().any(|line| line.contains(text))
    }
}

pub fn app() -> App {
    let mut app = App::new();
    app.add_plugins((TimePlugin, EverstatePlugin)).track_input::<Keys>().init_resource::<Report>();
    app.add_systems(Simulate, hop).add_observer(load_trader).add_observer(give);
    app.add_observer(|_: On<FromServer<Notice>>, mut report: ResMut<Report>| report.notices += 1);
    log(&mut app, |closed: &WorldClosed| {
        closed.error.as_ref().map_or("closed".into(), |error| format!("closed: {error}"))
    });
    log(&mut app, |lost: &ConnectionLost| format!("lost: {}", lost.reason));
    log(&mut app, |_: &Reconnected| "reconnected".into());
    log(&mut app, |left: &ClientDisconnected| format!("{:?}: {}", left.reason.kind(), left.reason));
    log(&mut app, |_: &Saved| "saved".into());
    log(&mut app, |failed: &FileFailed| format!("failed: {}", failed.error));
    log(&mut app, |_: &FileUploaded| "uploaded".into());
    app.finish();
    app
}

fn log<E: Event>(app: &mut App, line: fn(&E) -> String) {
    app.add_observer(move |on: On<E>, mut report: ResMut<Report>| {
        report.log.push(line(on.event()))
    });
}

fn load_trader(on: On<ClientConnected>, mut commands: Commands) {
    let trader = Trader { name: on.account.clone(), coins: 100 };
    commands.load_player(on.client, format!("player:{}", on.account), (trader, Hops(0)));
}

fn hop(traders: Query<(&mut Hops, &Input<Keys>)>) {
    for (mut hops, keys) in traders {
        if keys.hop.just_pressed() {
            hops.0 += 1;
        }
    }
}

fn give(on: On<FromClient<Give>>, traders: Query<(&mut Trader, &Owner)>) {
    for (mut trader, owner) in traders {
        trader.coins += on.message.coins * u32::from(trader.name == on.message.to);
        trader.coins -= on.message.coins * u32::from(owner.0 == on.client);
    }
}

pub fn obey(world: &mut World, order: Order) {
    let mut commands = world.commands();
    let mut outcome = Ok(());
    match order {
        Order::Join { address, fingerprint, login, reconnects } => {
            let trust = fingerprint.map_or_else(Trust::public_roots, |text| {
                text.parse::<Fingerprint>().unwrap().into()
            });
            let mut setup = WorldSetup::client(address, trust).login(login);
            if cfg!(not(target_family = "wasm")) {
                setup = setup.player_key(PlayerKey::generate());
            }
            commands.open_world(if reconnects {
                setup.reconnect_for(std::time::Duration::from_secs(60))
            } else {
                setup
            });
        }
        Order::Give { to, coins } => commands.send(To::Server, Give { to, coins }),
        Order::Hop => world.resource_mut::<LocalInput<Keys>>().hop.tap(),
        Order::Play(path) => commands.open_world(WorldSetup::host().file(path)),
        Order::Close => commands.close_world(),
        Order::Scatter(count) => commands.spawn_batch((0..u64::from(count)).map(|index| {
            Rock {
                weight: 1,
                grain: index
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    .rotate_left(29)
                    .wrapping_mul(0x94d0_49bb_1331_11eb),
            }
        })),
        Order::Weigh => {
            world.query::<&mut Rock>().iter_mut(world).for_each(|mut rock| rock.weight += 1)
        }
        Order::Save => _ = world.resource::<Everstate>().checkpoint(),
        Order::Remove(path) => outcome = file::remove(path),
        Order::Download(path) => outcome = file::download(path),
        Order::Upload(path) => commands.upload_world(path),
    }
    world
        .resource_mut::<Report>()
        .log
        .extend(outcome.err().map(|error| format!("failed: {error}")));
    world.flush();
}

pub fn report(world: &mut World) -> Report {
    let mut report = world.resource::<Report>().clone();
    report.is_open = world.resource::<Everstate>().status() == Status::Open;
    for (trader, hops, is_owned) in
        world.query_filtered::<(&Trader, &Hops, Has<Owned>), Without<Detached>>().iter(world)
    {
        report.coins.insert(trader.name.clone(), trader.coins);
        if is_owned {
            (report.account, report.hops) = (Some(trader.name.clone()), hops.0);
        }
    }
    for rock in world.query_filtered::<&Rock, Without<Detached>>().iter(world) {
        *report.rocks.entry(rock.weight).or_default() += 1;
    }
    report.slots = file::list("saves", "world")
        .unwrap()
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    report
}
