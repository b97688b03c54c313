//! `everstate set --live`, on a game that is running.

use std::{thread, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::{game::on_each_store, shell::Shell};

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[stateful(explicit, name = "Purse")]
#[persist]
#[sync]
struct Wallet {
    coins: u32,
    heir: Option<Entity>,
}

/// A server that has the entities `ship`, with 50 coins, and `parrot` in play, and a client that sees them.
pub(crate) struct Running {
    game: TestGame,
    peers: [Peer; 2],
}

impl Running {
    pub(crate) fn on(store: &str) -> Self {
        let mut game = TestGame::new(1, |app| _ = app.track_explicitly().track::<Wallet>());
        let peers = [
            game.serve(
                WorldSetup::server().store(store).worker("east").lease(Duration::from_secs(60)),
            ),
            game.join("ada"),
        ];
        game.commands(peers[0], |commands| {
            commands.load_or_spawn("ship", (Wallet { coins: 50, heir: None }, Replicated));
            commands.load_or_spawn("parrot", ());
        });
        game.run(60);
        Self { game, peers }
    }

    /// Plays on while `work` runs.
    pub(crate) fn during<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let worker = scope.spawn(work);
            while !worker.is_finished() {
                self.game.step();
                thread::sleep(Duration::from_millis(5));
            }
            self.game.run(3);
            worker.join().unwrap()
        })
    }

    /// The ship's coins on the server and on the client.
    pub(crate) fn coins(&mut self) -> [u32; 2] {
        self.peers.map(|peer| self.wallet(peer).coins)
    }

    fn wallet(&mut self, peer: Peer) -> Mut<'_, Wallet> {
        let ship = self.game.single::<Wallet>(peer);
        self.game[peer].get_mut(ship).unwrap()
    }
}

fn is_tidy(shell: &Shell, store: &str) -> bool {
    !shell.succeeds(&format!("export {store}")).contains("everstate:edit")
}

#[test]
fn an_entity_in_play_is_edited_by_its_server() {
    on_each_store(r#"{"key":"anchor"}"#, |shell, store| {
        let mut running = Running::on(store);
        running.during(|| {
            shell.fails(&format!("set {store} ship Purse.coins 7"), 1, "or add --live");
            shell.fails(&format!("set {store} ship Purse.coins 7 --live --was 49"), 1, "is now 50");
            shell.fails(&format!("set {store} ship Purse.coins -7 --live"), 1, "too small");
            assert_eq!(
                shell.succeeds(&format!("set {store} ship Purse.coins 7 --live")),
                "Purse.coins: 50 -> 7\n"
            );
            shell.succeeds(&format!(r#"set {store} ship Purse.heir {{"ref":"parrot"}} --live"#));
        });
        let server = running.peers[0];
        let parrot = running.game[server].resource::<Everstate>().find("parrot");
        assert_eq!((running.coins(), running.wallet(server).heir), ([7, 7], parrot));
        running.game.crash(server);
        assert!(
            shell.succeeds(&format!("show {store} ship --json")).contains(r#""Purse.coins":7"#)
        );
        assert!(is_tidy(shell, store));
    });
}

#[test]
fn an_edit_does_not_overwrite_what_the_game_has_changed_since() {
    on_each_store(r#"{"key":"anchor"}"#, |shell, store| {
        let mut running = Running::on(store);
        running.wallet(running.peers[0]).coins = 51;
        thread::scope(|scope| {
            // The game stands still until the command has read the old value.
            let command = scope.spawn(|| {
                shell.fails(&format!("set {store} ship Purse.coins 7 --live"), 1, "nothing changed")
            });
            while is_tidy(shell, store) {}
            running.during(|| command.join().unwrap());
        });
        assert_eq!(running.coins(), [51, 51]);
        assert!(is_tidy(shell, store));
    });
}
