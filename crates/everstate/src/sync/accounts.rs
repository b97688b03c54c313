//! Which account each client was let in under.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::ClientId;

/// How many departed clients' accounts can still be looked up by client id.
const REMEMBERED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Accounts {
    /// The connected client of each account, except the empty account.
    clients: HashMap<String, ClientId>,
    names: BTreeMap<ClientId, String>,
    /// The clients in `names` that have left, the earliest first.
    departed: VecDeque<ClientId>,
}

impl Accounts {
    pub(crate) fn add(&mut self, client: ClientId, account: &str) {
        if !account.is_empty() {
            self.clients.insert(account.to_owned(), client);
        }
        // Any number of clients can share the empty account, so only the host's use of it is recorded.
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

    pub(crate) fn client(&self, account: &str) -> Option<ClientId> {
        self.clients.get(account).copied()
    }

    /// The account of a client that is connected, or has recently left.
    pub(crate) fn of(&self, client: ClientId) -> Option<&str> {
        self.names.get(&client).map(String::as_str)
    }
}
