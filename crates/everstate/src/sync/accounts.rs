//! Which account each client was let in under.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::ClientId;

/// How many of the clients that have left are still known by their ids.
const REMEMBERED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Accounts {
    /// The client that is in under each account but the empty one.
    clients: HashMap<String, ClientId>,
    names: BTreeMap<ClientId, String>,
    /// Those among `names` that have left, the earliest first.
    departed: VecDeque<ClientId>,
}

impl Accounts {
    pub(crate) fn add(&mut self, client: ClientId, account: &str) {
        if !account.is_empty() {
            self.clients.insert(account.to_owned(), client);
        }
        // The empty account is anybody's, but a world has only one host.
        if !account.is_empty() || client == ClientId::LOCAL {
            self.names.insert(client, account.to_owned());
        }
    }

    pub(crate) fn remove(&mut self, client: ClientId) {
        let Some(account) = self.names.get(&client) else {
            return;
        };
        if self.clients.get(account) == Some(&client) {
            self.clients.remove(account);
        }
        self.departed.push_back(client);
        if self.departed.len() > REMEMBERED
            && let Some(earliest) = self.departed.pop_front()
        {
            self.names.remove(&earliest);
        }
    }

    /// The client that is in under an account.
    pub(crate) fn client(&self, account: &str) -> Option<ClientId> {
        self.clients.get(account).copied()
    }

    /// The account of a client that is in, or has been.
    pub(crate) fn of(&self, client: ClientId) -> Option<&str> {
        self.names.get(&client).map(String::as_str)
    }
}
