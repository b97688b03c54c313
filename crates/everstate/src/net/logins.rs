//! Decides whether a name is that of the key which a client has proved, by asking the world's records.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use foldhash::HashMap;

use crate::{
    ClientId,
    account::{
        MAX_NAME_SIZE, PublicKey, is_guest_name,
        records::{Entry, SECRET_KEY, key_of},
    },
    store::StoreError,
};

/// How long to wait after a store has failed, or another worker was in the way.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// After this long with no answer, a player who has been in before is let in by the remembered key.
const STORE_PATIENCE: Duration = Duration::from_secs(1);

/// How many such players are remembered.
const MAX_REMEMBERED: usize = 1 << 16;

#[derive(Debug)]
struct Waiting {
    client: ClientId,
    name: String,
    /// The record that would give the name to the client's key.
    entry: Entry,
    since: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Admit(ClientId, String),
    Taken(ClientId, String),
}

#[derive(Debug, Default)]
pub(super) struct Logins {
    waiting: Vec<Waiting>,
    /// The records that no client's verdict waits for, by key: a host's own name, and the world's secret.
    others: BTreeMap<String, String>,
    /// The value of each record as it was last read, by key.
    remembered: HashMap<String, String>,
    secret: Option<[u8; 16]>,
    is_asking: bool,
    retry_at: Duration,
}

impl Logins {
    pub(super) fn check(&mut self, client: ClientId, name: String, key: PublicKey, now: Duration) {
        let entry = Entry { key: key_of(&name), value: key.to_string() };
        self.waiting.push(Waiting { client, name, entry, since: now });
    }

    /// Gives a name to a key, unless the name is taken.
    pub(super) fn reserve(&mut self, name: &str, key: PublicKey) {
        self.others.insert(key_of(name), key.to_string());
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.remembered.remove(&key_of(name));
    }

    /// Schedules a read of the world's secret, which is created if there is none.
    pub(super) fn want_secret(&mut self) {
        if self.secret.is_none() {
            let new = || STANDARD.encode(crate::runtime::random_bytes::<16>());
            self.others.entry(SECRET_KEY.to_owned()).or_insert_with(new);
        }
    }

    /// Stands in for a store that several servers share.
    #[cfg(test)]
    pub(super) fn set_secret(&mut self, secret: [u8; 16]) {
        self.secret = Some(secret);
    }

    pub(super) fn secret(&self) -> Option<[u8; 16]> {
        self.secret
    }

    /// The entries to get or to save now, if any. [`answer`](Self::answer) has to follow.
    pub(super) fn take_lookup(
        &mut self,
        now: Duration,
        is_waiting: impl Fn(ClientId) -> bool,
    ) -> Option<Vec<Entry>> {
        self.waiting.retain(|waiting| is_waiting(waiting.client));
        let is_idle = self.waiting.is_empty() && self.others.is_empty();
        if self.is_asking || now < self.retry_at || is_idle {
            return None;
        }
        self.is_asking = true;
        let mut values = self.others.clone();
        for Waiting { entry, .. } in &self.waiting {
            values.entry(entry.key.clone()).or_insert_with(|| entry.value.clone());
        }
        Some(values.into_iter().map(|(key, value)| Entry { key, value }).collect())
    }

    pub(super) fn answer(
        &mut self,
        stored: Result<Vec<Entry>, StoreError>,
        asked: usize,
        now: Duration,
    ) -> Vec<Verdict> {
        let stored = stored.unwrap_or_else(|error| {
            tracing::warn!("the accounts cannot be read or saved: {error}");
            Vec::new()
        });
        self.is_asking = false;
        if stored.len() < asked {
            self.retry_at = now + RETRY_DELAY;
        }
        let stored = HashMap::from_iter(stored.into_iter().map(|entry| (entry.key, entry.value)));
        self.others.retain(|key, _| !stored.contains_key(key));
        if let Some(text) = stored.get(SECRET_KEY) {
            // Any text will do as a secret, even one that an operator has edited.
            self.secret = Some(xxhash_rust::xxh3::xxh3_128(text.as_bytes()).to_le_bytes());
        }
        let answered =
            self.waiting.extract_if(.., |waiting| stored.contains_key(&waiting.entry.key));
        let verdicts = answered.map(|Waiting { client, name, entry, .. }| {
            match stored[&entry.key] == entry.value {
                true => Verdict::Admit(client, name),
                false => Verdict::Taken(client, name),
            }
        });
        let verdicts = verdicts.collect();
        if self.remembered.len() + stored.len() > MAX_REMEMBERED {
            self.remembered.clear();
        }
        self.remembered.extend(stored);
        verdicts
    }

    /// Lets known players back in while the store is slow or down.
    pub(super) fn take_overdue(&mut self, now: Duration) -> Vec<Verdict> {
        let overdue = self.waiting.extract_if(.., |Waiting { entry, since, .. }| {
            now.saturating_sub(*since) >= STORE_PATIENCE
                && self.remembered.get(&entry.key) == Some(&entry.value)
        });
        overdue.map(|waiting| Verdict::Admit(waiting.client, waiting.name)).collect()
    }
}

/// Why no key can have this name.
pub(super) fn name_refusal(name: &str) -> Option<String> {
    if name.len() > MAX_NAME_SIZE {
        Some(format!("a name has at most {MAX_NAME_SIZE} bytes, and this one has {}", name.len()))
    } else if name.contains('\0') {
        Some("a name cannot contain a NUL character".to_owned())
    } else {
        is_guest_name(name).then(|| "this name is a guest's; choose another".to_owned())
    }
}

pub(super) fn name_taken(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(100)];
    format!(
        "the name {name:?} belongs to another player's key; choose another name, or ask the server's \
         owner to reset it if it is yours"
    )
}
