//! The accounts that a world has unless its game checks logins: each name belongs to a key.

use super::{Session, logins::Verdict};
use crate::{
    ClientId, Role,
    account::{
        MAX_NAME_SIZE, Proof, is_guest_name,
        records::{self, Entry},
    },
    checkpoint::Job,
    store::StoreError,
};

impl<E> Session<E> {
    /// Answers [`Event::LoginRequested`](super::Event::LoginRequested) as a session does that does not
    /// check logins. The client is let in under its login if that name is free or belongs to the client's
    /// [key](crate::account::PlayerKey), and as a guest if it has none.
    pub fn admit_by_key(&mut self, client: ClientId) {
        if let Some(server) = &mut self.server {
            server.challenge(client);
        }
    }

    /// Frees a name, for a player who has lost their key. It goes to the next key that uses it.
    pub fn reset_account(&mut self, name: &str) {
        if !self.is_open_authority() {
            return tracing::error!(
                "only a server or a host can reset an account, while its world is open"
            );
        }
        self.logins.forget(name);
        match &mut self.checkpointer {
            Some(checkpointer) => checkpointer.send(Job::ResetAccount(name.to_owned())),
            None => {
                self.unloaded.take(&records::key_of(name));
                self.note_unloaded_change();
            }
        }
    }

    /// Gives a host's login to the host's key, so that nobody else takes it while the host is away.
    #[doc(hidden)]
    pub fn reserve_host_name(&mut self) {
        if self.role() != Role::Host || self.login.is_empty() || refusal(&self.login).is_some() {
            return;
        }
        match self.player_key.load() {
            Ok(signer) => self.logins.reserve(&self.login, signer.public_key()),
            Err(error) => tracing::error!("the host's name is not reserved: {error}"),
        }
    }

    pub(super) fn take_proof(&mut self, client: ClientId, login: String, proof: Proof) {
        match refusal(&login) {
            _ if login.is_empty() => self.admit(client, &proof.guest_name()),
            Some(reason) => self.refuse(client, &reason),
            None => self.logins.check(client, login, proof.key, self.now),
        }
    }

    /// Asks for the records that logins wait for.
    pub(super) fn advance_logins(&mut self) {
        let Some(server) = &self.server else {
            return;
        };
        let entries =
            self.logins.take_question(self.now, |client| server.is_awaiting_login(client));
        match (entries, &mut self.checkpointer) {
            (Some(entries), Some(checkpointer)) => checkpointer.send(Job::Accounts(entries)),
            (Some(entries), None) => {
                let (asked, before) = (entries.len(), self.unloaded.records.len());
                let stored = records::get_or_save(&mut self.unloaded, entries);
                if self.unloaded.records.len() > before {
                    self.note_unloaded_change();
                }
                self.take_accounts(asked, stored);
            }
            (None, _) => {}
        }
        let overdue = self.logins.take_overdue(self.now);
        self.follow_verdicts(overdue);
    }

    pub(super) fn take_accounts(&mut self, asked: usize, stored: Result<Vec<Entry>, StoreError>) {
        let verdicts = self.logins.answer(stored, asked, self.now);
        if let Some((server, secret)) = self.server.as_mut().zip(self.logins.secret()) {
            server.set_secret(secret);
        }
        self.follow_verdicts(verdicts);
    }

    /// A loaded world keeps the accounts that its file lacks, since their players may be playing on. One
    /// who is in under a name that the file gives to another key is dropped.
    #[cfg(feature = "files")]
    pub(super) fn carry_accounts_over(&mut self, replaced: &mut crate::records::UnloadedRecords) {
        use crate::account::Account;

        for record in replaced.select(Account::SELECT) {
            match (self.unloaded.records.get(&record.key), Account::of(&record)) {
                (Some(loaded), Some(account)) if loaded.name != account.public_key => {
                    self.logins.forget(&account.name);
                    if let Some(client) = self.clients.accounts.client(&account.name) {
                        self.disconnect(client, &taken(&account.name));
                    }
                }
                _ => self.unloaded.put(record),
            }
        }
    }

    fn follow_verdicts(&mut self, verdicts: Vec<Verdict>) {
        for verdict in verdicts {
            match verdict {
                Verdict::Admit(client, name) => self.admit(client, &name),
                Verdict::Taken(client, name) => self.refuse(client, &taken(&name)),
            }
        }
    }
}

/// Why no key can have this name.
fn refusal(name: &str) -> Option<String> {
    if name.len() > MAX_NAME_SIZE {
        Some(format!("a name has at most {MAX_NAME_SIZE} bytes, and this one has {}", name.len()))
    } else if name.contains('\0') {
        Some("a name cannot contain a NUL character".to_owned())
    } else {
        is_guest_name(name).then(|| "this name is a guest's; choose another".to_owned())
    }
}

fn taken(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(100)];
    format!(
        "the name {name:?} belongs to another player's key; choose another name, or ask the server's \
         owner to reset it if it is yours"
    )
}
