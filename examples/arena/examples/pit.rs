//! The game that the tutorial ends with.

use bevy::prelude::*;
use everstate_bevy::prelude::*;

#[derive(Component, Stateful, Default)]
struct Pit {
    #[persist]
    #[sync(hook = on_depth)]
    depth: u32,
}

impl Pit {
    fn on_depth(&mut self, depth: u32) {
        println!("The pit is {depth} m deep");
    }
}

#[derive(Value, NetMessage)]
struct Dig;

#[derive(Component, Stateful, Default)]
struct Miner {
    #[persist(was = "gold")]
    #[sync(to = owner)]
    coins: u32,
    #[persist]
    #[sync]
    blisters: u32,
}

fn found_world(_: On<NewWorld>, mut commands: Commands) {
    commands.spawn((Pit::default(), Persistent, Replicated));
}

fn dig(on: On<FromClient<Dig>>, mut pit: Single<&mut Pit>, mut miners: Query<&mut Miner>) {
    let Some(mut miner) = on.player.and_then(|player| miners.get_mut(player).ok()) else {
        return;
    };
    pit.depth += 1;
    miner.coins += pit.depth;
    miner.blisters += 1;
}

fn game(app: &mut App) {
    app.add_observer(found_world)
        .add_observer(welcome)
        .add_observer(dig)
        .add_systems(Update, (ask_to_dig.run_if(enter_pressed).run_if(has_player), show_purse));
}

fn setup() -> Result<WorldSetup> {
    const ADDRESS: &str = "127.0.0.1:7777";
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["host", name] => Ok(WorldSetup::host().store("pit.db").listen(ADDRESS).login(name)),
        ["serve"] => Ok(WorldSetup::server().store("pit.db").listen(ADDRESS)),
        ["join", name, fingerprint] => {
            let fingerprint =
                fingerprint.parse::<Fingerprint>().map_err(|error| error.to_string())?;
            let client = WorldSetup::client(ADDRESS, fingerprint);
            Ok(client.login(name).reconnect_for(std::time::Duration::from_secs(60)))
        }
        _ => Err("usage: pit host NAME | pit serve | pit join NAME FINGERPRINT".into()),
    }
}

fn enter_pressed(keys: Res<ButtonInput<KeyCode>>) -> bool {
    keys.just_pressed(KeyCode::Enter)
}

fn main() -> Result<AppExit> {
    Ok(App::new()
        .add_plugins((DefaultPlugins, setup()?, game))
        .add_systems(Startup, set_stage)
        .add_systems(Update, draw_pit)
        .run())
}

fn ask_to_dig(mut commands: Commands) {
    commands.send(To::Server, Dig);
}

fn welcome(joined: On<ClientConnected>, mut commands: Commands) {
    commands.load_player(joined.client, format!("player:{}", joined.account), Miner::default());
}

fn show_purse(miner: Single<&Miner, With<Owned>>, mut text: Single<&mut Text>) {
    text.0 = format!("{} coins, {} blisters. Press Enter to dig", miner.coins, miner.blisters);
}

fn set_stage(mut commands: Commands) {
    commands.spawn(Camera2d);
    commands.spawn(Text::new("Connecting"));
}

fn draw_pit(pits: Query<(Entity, &Pit), Changed<Pit>>, mut commands: Commands) {
    for (entity, pit) in pits {
        let size = Vec2::new(120.0, 10.0 + 4.0 * pit.depth as f32);
        commands.entity(entity).insert(Sprite::from_color(Color::srgb(0.6, 0.4, 0.2), size));
    }
}
