//! A server on hecs. Each visit moves a coin from its chest to the visitor.
//! Either side stops at Enter, or at the end of its input.

mod adapter;

use std::{env, error::Error, io, path::Path, thread, time::Duration, time::Instant};

use everstate::Stateful;
use everstate::session::{Event, Load, Marks, Session, Settings};
use everstate_quic::{Fingerprint, Identity, QuicClient, QuicServer};
use hecs::{Entity, EntityBuilder, World};

use crate::adapter::{Hecs, entity};

#[derive(Stateful, Default)]
#[persist]
#[sync]
struct Chest {
    coins: u32,
    /// The first visitor. The reference survives a restart, and is an empty entity while they are away.
    finder: Option<Entity>,
}

#[derive(Stateful, Default)]
#[persist]
#[sync]
struct Player {
    name: String,
    #[sync(hook = show)]
    coins: u32,
}

impl Player {
    /// The hook of `coins`. It runs on each client, and on the server when the player is restored.
    fn show(&self) {
        println!("{} has {}", self.name, self.coins);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut hecs = Hecs::default();
    hecs.track::<Chest>()?;
    hecs.track::<Player>()?;
    let arguments = Vec::from_iter(env::args().skip(1));
    let mut session = match &arguments[..] {
        [command, address, file] if command == "serve" => {
            let identity = Identity::load_or_create(Path::new(file).with_extension("pem"))?;
            let (server, file) = (QuicServer::listen(address, &identity, 64)?, file.clone());
            println!("{} {}", server.local_addr(), identity.fingerprint());
            let settings = Settings::server().store(move || everstate_sql::open(&file));
            let mut session = Session::open(&hecs.registry, settings);
            session.listen(Box::new(server));
            session
        }
        [command, address, trust, name] if command == "visit" => {
            let (address, trust) = (address.clone(), trust.parse::<Fingerprint>()?);
            let settings = Settings::client(move || Box::new(QuicClient::connect(&address, trust)));
            Session::open(&hecs.registry, settings.login(name))
        }
        _ => Err("usage: serve ADDRESS FILE, or visit ADDRESS FINGERPRINT NAME")?,
    };
    let (start, mut shown) = (Instant::now(), None);
    let enter = thread::spawn(|| io::stdin().lines().next());
    loop {
        let has_more = hecs.receive(&mut session, start.elapsed());
        while let Some(event) = session.poll_event() {
            match event {
                Event::Opened(report) if report.is_new => {
                    hecs.world.spawn((Chest { coins: 100, finder: None }, Marks::BOTH));
                }
                // An account's name belongs to the first key that logged in with it on this server.
                Event::ClientConnected { client, account, .. } => {
                    let load = Load::new(format!("player:{account}")).for_client(client);
                    let mut player = EntityBuilder::new();
                    player.add(Player { name: account, coins: 0 });
                    session.load(load.or_create(Box::new(player)));
                }
                Event::Loaded { entity: player, .. } => take_coin(&hecs.world, entity(player))?,
                Event::LoadFailed { key, error, .. } => eprintln!("{key} is not loaded: {error}"),
                Event::SaveFailed(error) => eprintln!("a checkpoint has failed: {error}"),
                Event::Closed(result) => return Ok(result?),
                _ => {}
            }
        }
        if !has_more {
            let line = describe(&hecs.world);
            if line != shown
                && let Some(line) = &line
            {
                println!("{line}");
            }
            shown = line;
            hecs.publish(&mut session);
            match enter.is_finished() {
                true => session.close(start.elapsed()),
                false => session.tick(start.elapsed(), &mut hecs),
            }
            thread::sleep(Duration::from_millis(33));
        }
    }
}

/// Both changes are in one tick, and so in one checkpoint: no crash loses or doubles the coin.
fn take_coin(world: &World, player: Entity) -> Result<(), hecs::ComponentError> {
    for chest in world.query::<&mut Chest>().iter().filter(|chest| chest.coins > 0) {
        world.get::<&mut Player>(player)?.coins += 1;
        (chest.coins, chest.finder) = (chest.coins - 1, chest.finder.or(Some(player)));
    }
    Ok(())
}

fn describe(world: &World) -> Option<String> {
    let (coins, finder) =
        world.query::<&Chest>().iter().map(|chest| (chest.coins, chest.finder)).next()?;
    let finder =
        world.get::<&Player>(finder?).map_or("someone".into(), |player| player.name.clone());
    Some(format!("{finder} found the chest, which has {coins}"))
}
