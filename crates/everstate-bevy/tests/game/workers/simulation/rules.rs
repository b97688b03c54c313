//! The game that every app runs: its level, and what it does when it is told something.
//!
//! Each entity has a [`Tag`], which is the same for all that ever have one key, and a serial in its
//! chest's `secret`, which no other ever has.

use bevy_app::{App, First, Update};
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, store::StoreError};

use super::{
    books::{Books, Shared},
    play,
};
use crate::fixture::{
    Chest, Player, Tag, chest,
    land::{at, chunk, middle},
};

pub(super) const COINS: u32 = 1_000_000;

pub(super) const CHUNKS: i32 = 6;

/// The instance. Only players, what they carry, and props are ever in it.
pub(super) const CAVE: &str = "cave";

/// Each has the tag of its index.
pub(super) const ACCOUNTS: [&str; 4] = ["alice", "bob", "carol", "dave"];

/// The keys that the game chooses, and their tags.
pub(super) const BOSSES: [(&str, u32); 3] = [("boss:20", 20), ("boss:21", 21), ("boss:22", 22)];

/// Tags from here on are those of props, which have no coins and end with the instance.
pub(super) const PROPS: u32 = 1_000_000;

pub(super) fn is_prop(tag: u32) -> bool {
    tag >= PROPS
}

#[derive(Resource, Stateful, Default)]
pub(super) struct Treasury {
    #[persist]
    #[sync]
    pub(super) coins: u32,
}

#[derive(Letter, Default)]
pub(super) struct Payment {
    pub(super) coins: u32,
}

/// What the journal calls an app.
#[derive(Resource, Default)]
pub(super) struct Name(pub(super) String);

/// What an app has been told, until the run takes it.
#[derive(Resource, Default)]
pub(super) struct News {
    pub(super) closings: Vec<WorldClosed>,
    pub(super) is_drained: bool,
    pub(super) has_retired: bool,
}

/// Those that every worker asks for.
pub(super) fn kept() -> [Container; 4] {
    [chunk(0), chunk(1), chunk(2), Container::named("inn")]
}

/// All that the public world has.
pub(super) fn containers() -> Vec<Container> {
    let others = [Container::root(), Container::named("inn"), Container::named("cellar")];
    (0..CHUNKS).map(chunk).chain(others).collect()
}

pub(super) fn body(books: &mut Books, tag: u32, coins: u32) -> impl Bundle + use<> {
    (Tag(tag), Chest { secret: books.fresh(), ..chest(coins) }, Persistent, Replicated)
}

pub(super) fn install(app: &mut App, books: &Shared) {
    app.init_resource::<Treasury>().track::<Treasury>().track::<play::Homesick>();
    app.insert_resource(books.clone()).init_resource::<Name>().init_resource::<News>();
    // A game can act before the frame's receiving too.
    app.add_systems(First, play::act).add_systems(Update, play::act);
    app.add_observer(found).add_observer(open).add_observer(furnish);
    app.add_observer(welcome).add_observer(try_again).add_observer(start);
    app.track_letter::<Payment>().add_observer(receive).add_observer(take_back);

    app.add_observer(|on: On<WorldClosed>, mut news: ResMut<News>| news.closings.push(on.clone()));
    app.add_observer(|_: On<Drained>, mut news: ResMut<News>| news.is_drained = true);
    app.add_observer(|_: On<Retired>, mut news: ResMut<News>| news.has_retired = true);
    app.add_observer(|on: On<Loaded>, books: Res<Shared>| {
        if on.client.is_none()
            && books.lock().records.get(&on.key).is_some_and(|record| record.scene_id == 0)
        {
            books.lock().count("load by key");
        }
    });
    report(app, "opening", |_: &WorldOpened| String::new());
    report(app, "closing", |closed: &WorldClosed| format!("{:?}", closed.error));
    report(app, "container", |loaded: &ContainerLoaded| loaded.container.to_string());
    report(app, "unloaded container", |unloaded: &ContainerUnloaded| {
        unloaded.container.to_string()
    });
    report(app, "failed load", |failed: &LoadFailed| format!("{} {}", failed.key, failed.error));
    report(app, "drain", |_: &Drained| String::new());
    report(app, "retirement", |retired: &Retired| retired.container.to_string());
    report(app, "displaced player", |_: &Displaced| String::new());
    report(app, "client", |joined: &ClientConnected| {
        format!("{} {:?}", joined.account, joined.client)
    });
    report(app, "lost client", |left: &ClientDisconnected| {
        format!("{:?} {}", left.client, left.reason)
    });
    report(app, "moved client", |_: &Moved| String::new());
    report(app, "reconnected client", |_: &Reconnected| String::new());
}

fn report<E: Event>(app: &mut App, what: &'static str, more: fn(&E) -> String) {
    app.add_observer(move |on: On<E>, books: Res<Shared>, name: Res<Name>| {
        let mut books = books.lock();
        books.count(what);
        books.note(format!("{}: {what} {}", name.0, more(on.event())));
    });
}

fn found(
    _: On<NewWorld>,
    books: Res<Shared>,
    mut treasury: ResMut<Treasury>,
    mut commands: Commands,
) {
    let (mut books, share) = (books.lock(), COINS / 20);
    treasury.coins = COINS - 12 * share;
    for index in 0..12 {
        let tag = books.fresh();
        commands.spawn((body(&mut books, tag, share), at(middle(index % CHUNKS))));
    }
}

fn open(_: On<WorldOpened>, everstate: Res<Everstate>, books: Res<Shared>, mut commands: Commands) {
    if everstate.role() == Some(Role::Server) {
        kept().into_iter().for_each(|container| commands.load_container(container));
        for (id, x) in [(10, 1), (11, 3)] {
            commands.spawn((body(&mut books.lock(), id, 0), at(middle(x)), SceneId(id)));
        }
    }
}

fn furnish(on: On<ContainerLoaded>, books: Res<Shared>, mut commands: Commands) {
    let mut books = books.lock();
    if !on.unreadable.is_empty() {
        books.breach(format!("{} has held back {:?}", on.container, on.unreadable));
    }
    if on.container == Container::named("cellar") {
        commands.spawn((
            body(&mut books, 12, 0),
            at(0.0),
            SceneId(12),
            InContainer::named("cellar"),
        ));
    } else if on.container == chunk(0).in_scope(CAVE) {
        commands.spawn((body(&mut books, PROPS, 0), at(middle(0)), SceneId(1), Scope::new(CAVE)));
    }
}

fn load_player(commands: &mut Commands, books: &mut Books, client: ClientId, account: &str) {
    let tag = ACCOUNTS.iter().position(|&name| name == account).unwrap() as u32;
    let fresh = (body(books, tag, 0), Player::default(), at(middle(tag as i32)));
    commands.load_player(client, format!("player:{account}"), fresh);
}

fn welcome(on: On<ClientConnected>, books: Res<Shared>, mut commands: Commands) {
    load_player(&mut commands, &mut books.lock(), on.client, &on.account);
}

fn try_again(on: On<LoadFailed>, books: Res<Shared>, mut commands: Commands) {
    let mut books = books.lock();
    match (&on.error, on.client.zip(on.key.strip_prefix("player:"))) {
        (LoadError::Store(StoreError::Backend(_)), Some((client, account))) => {
            load_player(&mut commands, &mut books, client, account);
        }
        (LoadError::Store(StoreError::LeaseLost), _) => {}
        (LoadError::Elsewhere(_) | LoadError::Disconnected | LoadError::NotOpen, _) => {}
        (error, Some(_)) => books.breach(format!("{} cannot be loaded: {error}", on.key)),
        (_, None) => {}
    }
}

/// A recipient sends a part of some payments back.
fn receive(
    on: On<Delivered<Payment>>,
    (books, name): (Res<Shared>, Res<Name>),
    mut chests: Query<(&Tag, &mut Chest)>,
    mut commands: Commands,
) {
    let (Tag(tag), mut chest) =
        chests.get_mut(on.entity).map(|(&tag, chest)| (tag, chest)).unwrap();
    let (mut books, mut coins) = (books.lock(), on.letter.coins);
    books.count("payment");
    books.note(format!("{} pays ${coins} to #{tag}", name.0));
    if let Some(sender) = on.from.as_ref().filter(|_| coins % 2 == 1 && coins > 4) {
        commands.entity(on.entity).post(sender, Payment { coins: coins / 4 });
        coins -= coins / 4;
    }
    chest.coins += coins;
}

fn take_back(
    on: On<Returned<Payment>>,
    (books, name): (Res<Shared>, Res<Name>),
    mut chests: Query<&mut Chest>,
    mut treasury: ResMut<Treasury>,
) {
    let (mut books, coins) = (books.lock(), on.letter.coins);
    books.count(if on.sender.is_some() { "returned payment" } else { "unclaimed payment" });
    books.note(format!("{} takes ${coins} back: {}", name.0, on.cause));
    match on.sender {
        Some(sender) => chests.get_mut(sender).unwrap().coins += coins,
        None => treasury.coins += coins,
    }
}

fn start(
    on: On<StartServer>,
    (everstate, books, name): (Res<Everstate>, Res<Shared>, Res<Name>),
    tags: Query<&Tag>,
) {
    let mut books = books.lock();
    books.shelved.remove(&everstate.key(on.entity).unwrap());
    books.note(format!("{} starts #{}", name.0, tags.get(on.entity).unwrap().0));
}
