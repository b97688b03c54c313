//! One server and its players, watched at every step.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    Tick,
    prelude::*,
    testing::{Peer, TestGame},
};
use fastrand::Rng;

use super::{
    Plan,
    audit::{Comparison, Permits, copies, ensure},
    mail::{self, Class, Inbox, Postbook, Posting, Route},
    sight::{Accounts, Avatar, MARGIN, RANGE, Rule, Scene, Verdict, Watched},
    state::{self, Input, Label, Place, as_sent, numbers},
};
use crate::fixture::explicit_game;
use crate::fixture::{Disk, Look};

/// One app that has joined, or a host's own player.
pub(super) struct Player {
    pub(super) peer: Peer,
    pub(super) is_gone: bool,
    pub(super) permits: Permits,
    /// How often it has been let in.
    pub(super) connections: u32,
    /// The tags of the entities that it has owned ever since all was last at rest.
    pub(super) undisputed: BTreeSet<u32>,
    client: Option<ClientId>,
    /// Whether its entity has been loaded, and whether that was so at the last tick.
    is_seated: [bool; 2],
    /// As of the last tick.
    view: BTreeMap<u32, Verdict>,
}

/// A message of the server's, whose recipients the next tick decides.
pub(super) struct Letter {
    pub(super) class: Class,
    pub(super) number: u32,
    pub(super) to: To,
    pub(super) tag: u32,
    /// When it was sent.
    pub(super) owner: Option<ClientId>,
}

/// What a server's observers know of its clients.
#[derive(Resource, Default)]
struct Door {
    players: BTreeMap<ClientId, usize>,
    joined: Vec<ClientId>,
    seated: BTreeSet<ClientId>,
    last_tag: u32,
}

pub(super) struct Run {
    pub(super) game: TestGame,
    pub(super) random: Rng,
    pub(super) server: Peer,
    pub(super) players: Vec<Player>,
    pub(super) population: usize,
    pub(super) last_number: u32,
    pub(super) unloaded: Vec<String>,
    pub(super) letters: Vec<Letter>,
    pub(super) postbook: Postbook,
    /// It is printed if the run fails.
    pub(super) trace: Vec<String>,
    plan: Plan,
    disk: Disk,
    tick: Option<Tick>,
}

fn build(app: &mut App, has_avatars: bool) {
    state::track(app);
    mail::track(app);
    app.track::<Avatar>().track::<Rule>().track::<Watched>().init_resource::<Door>();
    app.init_resource::<Accounts>().add_observer(
        |on: On<ClientConnected>, mut accounts: ResMut<Accounts>| {
            accounts.0.insert(on.client, on.account.clone());
        },
    );
    app.add_observer(|on: On<LoginRequested>, mut door: ResMut<Door>, mut commands: Commands| {
        let (account, player) = on.login.split_once('/').unwrap();
        door.players.insert(on.client, player.parse().unwrap());
        commands.admit(on.client, account);
    });
    app.add_observer(
        move |on: On<ClientConnected>, mut door: ResMut<Door>, mut commands: Commands| {
            door.joined.push(on.client);
            door.last_tag += 1;
            let label = Label { tag: door.last_tag, ..Label::default() };
            let avatar = (label, Avatar(true), Place([30.0, 10.0, 0.0]), Input::default());
            if has_avatars {
                commands.load_player(on.client, format!("player:{}", on.account), avatar);
            }
            if !has_avatars || on.client == ClientId::LOCAL {
                door.seated.insert(on.client);
            }
        },
    );
    app.add_observer(|on: On<Loaded>, mut door: ResMut<Door>| door.seated.extend(on.client));
    app.add_observer(|on: On<ClientDisconnected>| assert_is_planned(&on.reason));
    app.add_observer(|on: On<ConnectionLost>| assert_is_planned(&on.reason));
    app.add_observer(|on: On<WorldClosed>| match &on.error {
        Some(CloseError::Disconnected(reason)) => assert_is_planned(reason),
        error => assert!(error.is_none(), "{error:?}"),
    });
}

fn assert_is_planned(reason: &everstate_bevy::DisconnectReason) {
    use DisconnectKind::{Left, Lost, Replaced, ServerClosed};
    assert!(matches!(reason.kind(), Left | Lost | Replaced | ServerClosed), "{reason:?}");
}

impl Run {
    pub(super) fn new(seed: u64, plan: Plan, random: Rng) -> Self {
        let mut game = explicit_game(seed, move |app| build(app, plan.has_avatars));
        game.network().set_conditions(plan.network);
        let mut run = Self {
            server: game.add(),
            game,
            random,
            players: Vec::new(),
            population: plan.population,
            last_number: 0,
            unloaded: Vec::new(),
            letters: Vec::new(),
            postbook: Postbook::default(),
            trace: Vec::new(),
            plan,
            disk: Disk::default(),
            tick: None,
        };
        if plan.is_host {
            run.add_player(run.server);
        }
        run.open_server();
        run
    }

    pub(super) fn everstate(&self) -> &Everstate {
        self.game.everstate(self.server)
    }

    /// The players that have a world.
    pub(super) fn present(&self) -> Vec<usize> {
        let is_open = |player: &Player| self.game.everstate(player.peer).status() == Status::Open;
        let all = self.players.iter().enumerate();
        all.filter(|(_, player)| !player.is_gone && is_open(player))
            .map(|(index, _)| index)
            .collect()
    }

    /// Those of them that are clients.
    pub(super) fn clients(&self) -> Vec<usize> {
        self.present()
            .into_iter()
            .filter(|&index| self.players[index].peer != self.server)
            .collect()
    }

    pub(super) fn join(&mut self, account: u8) {
        let (peer, index) = (self.game.add(), self.players.len());
        self.trace.push(format!("player {index} joins as {account}"));
        let setup = self.game.joining().login(format!("{account}/{index}"));
        let setup = setup.reconnect_for(Duration::from_secs(3600)).limits(self.plan.limits);
        let setup = setup.tick_rate(self.random.choice([30.0, 30.0, 20.0, 8.0]).unwrap());
        self.game.commands(peer, |commands| commands.open_world(setup));
        self.add_player(peer);
    }

    /// A crash loses what the last checkpoint does not have.
    pub(super) fn restart(&mut self, is_crash: bool) {
        let tick = self.tick;
        while self.tick == tick {
            self.step();
        }
        self.trace.push(format!("the server {}", if is_crash { "crashes" } else { "closes" }));
        if !is_crash {
            self.game.commands(self.server, |commands| commands.close_world());
            while self.everstate().status() != Status::Closed {
                self.step();
            }
        } else {
            self.postbook.excuse_server(self.plan.is_host.then_some(0));
        }
        self.game.crash(self.server);
        self.server = self.game.add();
        if self.plan.is_host {
            self.players[0].peer = self.server;
        }
        self.open_server();
    }

    pub(super) fn step(&mut self) {
        type Passing =
            (With<Children>, Without<Replicated>, Or<(With<Scope>, With<Rooms>, With<Audience>)>);
        let world = &mut self.game[self.server];
        let passing = Vec::from_iter(world.query_filtered::<Entity, Passing>().iter(world));
        self.game.step();
        // What an ancestor passed down lasts through the tick that unloads it.
        let is_lagging =
            passing.iter().any(|&entity| self.game[self.server].get::<Children>(entity).is_none());
        let joined = mem::take(&mut self.game[self.server].resource_mut::<Door>().joined);
        for client in joined {
            let index = self.player_of(client);
            self.trace.push(format!("player {index} is {client}"));
            let player = &mut self.players[index];
            (player.client, player.is_seated) = (Some(client), [false; 2]);
            player.connections += 1;
            player.undisputed.clear();
        }
        let tick = self.everstate().server_tick().filter(|&tick| tick > Tick(1));
        if self.everstate().status() == Status::Open && mem::replace(&mut self.tick, tick) != tick {
            self.trace.push(format!("{tick:?} is next"));
            self.follow_tick(is_lagging);
        }
        self.read_mail();
        for index in self.clients() {
            let Player { peer, permits, .. } = &mut self.players[index];
            for (tag, copy) in copies(&mut self.game[*peer]) {
                let result = permits.check(tag, numbers(self.game[*peer].entity(copy)));
                result.unwrap_or_else(|error| panic!("player {index}: {error}"));
            }
        }
        for player in
            self.players.iter_mut().filter(|player| !player.is_gone && player.peer != self.server)
        {
            if self.game.everstate(player.peer).status() == Status::Closed {
                player.is_gone = true;
                self.game.crash(player.peer);
            }
        }
    }

    /// Steps until each client has been equal to its view for a while, and all mail is settled.
    pub(super) fn settle(&mut self) {
        self.trace.push("all rests".into());
        let mut results = Vec::new();
        while !results.ends_with(&[Ok(()), Ok(())]) {
            if let Some(Err(error)) = results.get(100) {
                panic!("{error}");
            }
            (0..8).for_each(|_| self.step());
            results.push(self.compare());
        }
        let scene = self.scene();
        for player in &mut self.players {
            let own = scene.subjects.iter().filter(|(_, subject)| subject.owner == player.client);
            player.undisputed =
                own.filter(|_| player.client.is_some()).map(|(tag, _)| *tag).collect();
        }
    }

    fn add_player(&mut self, peer: Peer) {
        let (is_gone, permits, connections, undisputed, client, is_seated, view) =
            Default::default();
        let player =
            Player { peer, is_gone, permits, connections, undisputed, client, is_seated, view };
        self.players.push(player);
    }

    fn open_server(&mut self) {
        let Plan { is_host, has_range, tick_rate, limits, .. } = self.plan;
        let mut setup =
            if is_host { WorldSetup::host().login("host") } else { WorldSetup::server() };
        if has_range {
            setup = setup.view_range(RANGE, MARGIN);
        }
        let setup = self.game.serving(self.disk.under(setup).tick_rate(tick_rate).limits(limits));
        self.game.commands(self.server, |commands| commands.open_world(setup));
        self.last_number += 1;
        self.game[self.server].resource_mut::<Door>().last_tag = (self.last_number + 100) * 1000;
        self.players.iter_mut().for_each(|player| player.client = None);
        (self.tick, self.unloaded) = Default::default();
        while self.everstate().status() != Status::Open {
            self.step();
        }
    }

    fn player_of(&self, client: ClientId) -> usize {
        match client {
            ClientId::LOCAL => 0,
            _ => self.game[self.server].resource::<Door>().players[&client],
        }
    }

    fn scene(&mut self) -> Scene {
        let entities = self.game.all::<Replicated>(self.server);
        Scene::of(&self.game[self.server], entities, self.plan.has_range)
    }

    /// Notes what the tick that has just ended may have sent, and what it must have.
    fn follow_tick(&mut self, is_lagging: bool) {
        let (scene, letters) = (self.scene(), mem::take(&mut self.letters));
        let everstate = self.game.everstate(self.server);
        let (door, connected) = (self.game[self.server].resource::<Door>(), everstate.clients());
        for (index, player) in self.players.iter_mut().enumerate() {
            let Some(client) = player.client else {
                continue;
            };
            let is_connected = connected.contains(&client);
            let was_seated = player.is_seated[0] && is_connected;
            player.is_seated = [is_connected && door.seated.contains(&client), was_seated];
            let view = if player.is_seated[0] { scene.view(client) } else { BTreeMap::new() };
            let last_view = mem::replace(&mut player.view, view.clone());
            for (&tag, subject) in &scene.subjects {
                let verdict = view.get(&tag).copied().unwrap_or(Verdict::No);
                if verdict != Verdict::No {
                    let is_owner = subject.owner == Some(client);
                    player.permits.grant(tag, as_sent(subject.numbers, is_owner));
                }
                if was_seated && !is_lagging && verdict != Verdict::Either {
                    let sees = everstate.sees(client, subject.entity);
                    assert_eq!(
                        sees,
                        verdict == Verdict::Yes,
                        "player {index} sees #{tag}, {subject:?}"
                    );
                }
            }
            let is_own =
                |tag| scene.subjects.get(&tag).is_some_and(|subject| subject.owner == Some(client));
            player.undisputed.retain(|&tag| is_own(tag));
            self.postbook.excuse_writes(index, |tag| !player.undisputed.contains(&tag));
            for &Letter { class, number, to, tag, owner } in &letters {
                let verdict = view.get(&tag).copied().unwrap_or(Verdict::No);
                let is_for_it = match to {
                    To::Client(recipient) if recipient != client => Verdict::No,
                    To::Client(_) => Verdict::Yes,
                    To::Everyone if is_connected => Verdict::Yes,
                    To::Everyone => Verdict::No,
                    // The message goes to the clients that had the entity.
                    _ if !scene.subjects.contains_key(&tag) || !was_seated => Verdict::Either,
                    To::Owner(_) if is_own(tag) != (owner == Some(client)) => Verdict::Either,
                    To::Owner(_) if is_own(tag) => Verdict::Yes,
                    To::Owner(_) => Verdict::No,
                    // The message was sent at some time between the last tick and this one.
                    _ if last_view.get(&tag).copied().unwrap_or(Verdict::No) != verdict => {
                        Verdict::Either
                    }
                    _ => verdict,
                };
                if is_for_it != Verdict::No {
                    let (connection, is_certain) = (player.connections, is_for_it == Verdict::Yes);
                    let is_marked = was_seated && verdict == Verdict::Yes;
                    let posting = Posting { class, connection, is_certain, tag, is_marked };
                    self.postbook.post(
                        Route { player: index, is_to_server: false },
                        number,
                        posting,
                    );
                }
            }
        }
    }

    fn read_mail(&mut self) {
        let players = self.players.iter().enumerate().filter(|(_, player)| !player.is_gone);
        let mut apps = Vec::from_iter(players.map(|(index, player)| (index, player.peer)));
        apps.extend((!self.plan.is_host).then_some((usize::MAX, self.server)));
        let inboxes = apps
            .into_iter()
            .map(|(index, peer)| (index, mem::take(&mut *self.game[peer].resource_mut::<Inbox>())));
        let inboxes: Vec<_> = inboxes.collect();
        for (own, inbox) in &inboxes {
            for &(from, number, label) in &inbox.arrivals {
                let player = from.map_or(*own, |client| self.player_of(client));
                self.postbook.arrive(Route { player, is_to_server: from.is_some() }, number, label);
            }
        }
        for (own, inbox) in inboxes {
            for (asked, number, result) in inbox.replies {
                let player = asked.map_or(own, |client| self.player_of(client));
                self.postbook.reply(
                    Route { player, is_to_server: asked.is_none() },
                    number,
                    result,
                );
            }
        }
    }

    fn compare(&mut self) -> Result<(), String> {
        let (scene, connected) = (self.scene(), self.everstate().clients());
        for (index, player) in self.players.iter().enumerate() {
            if player.is_gone || player.peer == self.server {
                continue;
            }
            let client = player.client.filter(|client| connected.contains(client));
            let client = client.ok_or_else(|| format!("player {index} is not connected"))?;
            let is_caught_up = self.game.everstate(player.peer).is_caught_up();
            ensure!(is_caught_up, "player {index} has not caught up");
            let comparison = Comparison {
                copies: copies(&mut self.game[player.peer]),
                stand_ins: self.game.all::<Absent>(player.peer).into_iter().collect(),
                server: &self.game[self.server],
                scene: &scene,
                client,
                world: &self.game[player.peer],
            };
            comparison.check().map_err(|error| format!("player {index}: {error}"))?;
        }
        self.postbook.check(|index| {
            Some(&self.players[index])
                .filter(|player| !player.is_gone)
                .map(|player| player.connections)
        })
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{:?}\n{}", self.plan, self.trace.join("\n"));
        }
    }
}
