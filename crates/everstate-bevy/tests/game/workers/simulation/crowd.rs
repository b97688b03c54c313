//! The clients, who come and go.

use std::mem;

use everstate_bevy::{prelude::*, testing::Peer};

use super::{
    Run,
    rules::{ACCOUNTS, Name, News},
};
use crate::fixture::Look;

pub(super) struct Client {
    pub(super) account: &'static str,
    pub(super) peer: Peer,
}

impl Run<'_> {
    pub(super) fn come_or_go(&mut self) {
        self.drop_closed_clients();
        let account = self.random.choice(ACCOUNTS).unwrap();
        let Some(index) = self.clients.iter().position(|client| client.account == account) else {
            return self.join(account);
        };
        let peer = self.clients[index].peer;
        let deed = match self.random.usize(..8) {
            0 => {
                self.join(account);
                "logs in twice"
            }
            1 | 2 => {
                self.game.commands(peer, |commands| commands.close_world());
                "leaves"
            }
            3 => {
                self.game.crash(self.clients.remove(index).peer);
                "crashes"
            }
            _ => return,
        };
        self.books.lock().note(format!("{account} {deed}"));
    }

    /// By way of any worker, whether or not that is up.
    pub(super) fn join(&mut self, account: &'static str) {
        let address = self.workers[self.random.usize(..self.workers.len())].name;
        let (peer, setup) = (self.game.add(), self.game.joining_at(address).login(account));
        self.game[peer].insert_resource(Name(format!("{account}'s {peer:?}")));
        self.game.commands(peer, |commands| commands.open_world(setup));
        self.clients.push(Client { account, peer });
        self.books.lock().note(format!("{account}'s {peer:?} joins at {address}"));
    }

    pub(super) fn drop_closed_clients(&mut self) {
        let is_closed =
            |client: &mut Client| self.game.everstate(client.peer).status() == Status::Closed;
        for client in Vec::from_iter(self.clients.extract_if(.., is_closed)) {
            for closing in mem::take(&mut self.game[client.peer].resource_mut::<News>().closings) {
                match closing.error {
                    Some(CloseError::Disconnected(reason)) => match reason.kind() {
                        DisconnectKind::Replaced => self.books.lock().count("replaced client"),
                        DisconnectKind::Lost
                        | DisconnectKind::Timeout
                        | DisconnectKind::ServerClosed => {}
                        _ => panic!("{} was thrown out: {reason:?}", client.account),
                    },
                    error => assert!(error.is_none(), "{} has failed: {error:?}", client.account),
                }
            }
            self.game.crash(client.peer);
        }
    }
}
