//! A server's or a host's clients: who gets in, what each is sent, and how each leaves.

use std::{mem, sync::Arc, time::Duration};

use super::{
    connections::Connections,
    logins::{Logins, Verdict, name_refusal, name_taken},
    messages::{MessageQueue, SendLimit, To},
    redirects::Redirects,
    routing,
    server_steps::ServerSteps,
};
use crate::{
    ClientId, Handle, Role,
    account::{PlayerKey, Proof, records::Entry},
    event::{Event, Status},
    ledger::{Ledger, Sink, Slot},
    prediction::{Step, StepInput, Timing},
    store::StoreError,
    sync::{
        Accounts, DisconnectKind, DisconnectReason, Interest, Limits, Secret, Server, ServerNotice,
        Sight,
    },
    transport::Transport,
    world_state::WorldState,
};

/// The settings that say who gets in.
pub(crate) struct Admission {
    pub(crate) limits: Limits,
    /// Whether the game answers each login. If not, each client is admitted by its key.
    pub(crate) checks_logins: bool,
    /// The last client of an earlier session.
    pub(crate) last_client: ClientId,
    /// The login and the key of a host's own player.
    pub(crate) login: String,
    pub(crate) player_key: PlayerKey,
}

pub(crate) struct ServerNet {
    admission: Admission,
    /// The transport to listen on once the world is open.
    listener: Option<Box<dyn Transport>>,
    connections: Connections,
    accounts: Accounts,
    logins: Logins,
    redirects: Redirects,
    interest: Interest,
    messages: MessageQueue,
    pub(crate) steps: ServerSteps,
    /// The entities that have jumped since the last tick.
    teleports: Vec<Slot>,
    /// Whether a host's own player has joined.
    has_host: bool,
}

impl ServerNet {
    pub(crate) fn new(
        role: Role,
        admission: Admission,
        interest: Interest,
        steps: ServerSteps,
    ) -> Self {
        Self {
            steps,
            listener: None,
            connections: Connections::new(role),
            accounts: Accounts::default(),
            logins: Logins::default(),
            redirects: Redirects::default(),
            interest,
            messages: MessageQueue::new(admission.limits.reply_time),
            teleports: Vec::new(),
            has_host: false,
            admission,
        }
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        self.connections.server()
    }

    pub(crate) fn clients(&self) -> impl Iterator<Item = ClientId> {
        self.connections.clients()
    }

    pub(crate) fn is_connected(&self, client: ClientId) -> bool {
        self.connections.is_connected(client)
    }

    pub(crate) fn account(&self, client: ClientId) -> Option<&str> {
        self.accounts.of(client)
    }

    pub(crate) fn has_host(&self) -> bool {
        self.has_host
    }

    /// Whether the server has been given a transport.
    pub(crate) fn has_transport(&self) -> bool {
        self.server().is_some() || self.listener.is_some()
    }

    pub(crate) fn listen(&mut self, world: &WorldState, transport: Box<dyn Transport>) {
        if world.status == Status::Opening {
            self.listener = Some(transport);
            return;
        }
        let Admission { limits, last_client, checks_logins, .. } = self.admission;
        self.connections.start(Server::new(transport, limits, last_client, &world.ledger));
        self.tell_of_neighbours();
        if !checks_logins {
            self.reserve_host_name();
        }
    }

    pub(crate) fn set_bandwidth(
        &mut self,
        client: ClientId,
        bytes_per_second: Option<u64>,
        now: Duration,
    ) {
        if let Some(server) = self.connections.server_mut() {
            server.set_bandwidth(client, bytes_per_second, now);
        }
    }

    /// Gives up every request, and ends every connection.
    pub(crate) fn close(&mut self, world: &mut WorldState, has_failed: bool) {
        self.messages.drop_outgoing(|to| {
            let clients =
                routing::recipients(to, &world.ledger.tables, &self.interest, &self.connections);
            clients.into_iter().map(Some).chain((to == To::Server).then_some(None)).collect()
        });
        self.messages.give_up(world, |_| true);
        self.listener = None;
        let text = format!("the server has {}", if has_failed { "failed" } else { "closed" });
        self.connections.close(&DisconnectReason::new(DisconnectKind::ServerClosed, text));
    }

    // Logins.

    pub(crate) fn admit_host(&mut self, world: &mut WorldState) {
        let account = self.admission.login.clone();
        self.interest.add_client(ClientId::LOCAL, Some(&account));
        self.note_arrival(world, ClientId::LOCAL, account);
        self.has_host = true;
        world.emit(Event::CaughtUp);
    }

    pub(crate) fn reserve_host_name(&mut self) {
        let Admission { login, player_key, .. } = &self.admission;
        if !self.is_connected(ClientId::LOCAL) || login.is_empty() || name_refusal(login).is_some()
        {
            return;
        }
        match player_key.load() {
            Ok(signer) => self.logins.reserve(login, signer.public_key()),
            Err(error) => tracing::error!("the host's name is not reserved: {error}"),
        }
    }

    pub(crate) fn admit(&mut self, world: &mut WorldState, client: ClientId, account: &str) {
        match self.accounts.client(account) {
            _ if !self.connections.is_awaiting_login(client) => return,
            Some(ClientId::LOCAL) => {
                return self.refuse(world, client, "this account is the host's own");
            }
            Some(first) => {
                let text = "this account has logged in from somewhere else";
                let reason = DisconnectReason::new(DisconnectKind::Replaced, text);
                self.drop_client(world, first, reason);
            }
            None => {}
        }
        self.with_server(world, |server| server.admit(client, account));
    }

    pub(crate) fn admit_by_key(&mut self, client: ClientId) {
        if let Some(server) = self.connections.server_mut() {
            server.challenge(client);
        }
    }

    pub(crate) fn refuse(&mut self, world: &mut WorldState, client: ClientId, reason: &str) {
        if self.connections.is_awaiting_login(client) {
            self.drop_client(world, client, DisconnectReason::new(DisconnectKind::Refused, reason));
        }
    }

    pub(crate) fn disconnect(&mut self, world: &mut WorldState, client: ClientId, reason: &str) {
        if client == ClientId::LOCAL {
            return;
        }
        world.events.retain(
            |event| !matches!(event, Event::Received(message) if message.from == Some(client)),
        );
        let reason = DisconnectReason::new(DisconnectKind::Kicked, reason);
        match self.messages.outgoing().len() {
            count @ 1.. if self.is_connected(client) => {
                self.connections.kick(client, count, reason)
            }
            _ => self.drop_client(world, client, reason),
        }
    }

    /// Forgets which key last had this name, so that it is not admitted while the store is down.
    pub(crate) fn forget_account(&mut self, name: &str) {
        self.logins.forget(name);
    }

    /// Drops the client that is logged in under a name which has passed to another key.
    #[cfg(feature = "files")]
    pub(crate) fn revoke_account(&mut self, world: &mut WorldState, name: &str) {
        self.logins.forget(name);
        if let Some(client) = self.accounts.client(name) {
            self.disconnect(world, client, &name_taken(name));
        }
    }

    /// The records of accounts that logins wait for. [`take_accounts`](Self::take_accounts) has to follow.
    pub(crate) fn accounts_to_look_up(&mut self, now: Duration) -> Option<Vec<Entry>> {
        let server = self.connections.server()?;
        self.logins.take_lookup(now, |client| server.is_awaiting_login(client))
    }

    pub(crate) fn take_accounts(
        &mut self,
        world: &mut WorldState,
        asked: usize,
        stored: Result<Vec<Entry>, StoreError>,
    ) {
        let verdicts = self.logins.answer(stored, asked, world.now);
        if let Some((server, secret)) = self.connections.server_mut().zip(self.logins.secret()) {
            server.set_secret(secret);
        }
        self.follow_verdicts(world, verdicts);
    }

    /// Lets known players back in while the store is slow or down.
    pub(crate) fn admit_overdue(&mut self, world: &mut WorldState) {
        let verdicts = self.logins.take_overdue(world.now);
        self.follow_verdicts(world, verdicts);
    }

    /// Stands in for a store that several servers share.
    #[cfg(test)]
    pub(crate) fn set_world_secret(&mut self, secret: [u8; 16]) {
        self.logins.set_secret(secret);
    }

    fn take_proof(
        &mut self,
        world: &mut WorldState,
        client: ClientId,
        login: String,
        proof: Proof,
    ) {
        match name_refusal(&login) {
            _ if login.is_empty() => self.admit(world, client, &proof.guest_name()),
            Some(reason) => self.refuse(world, client, &reason),
            None => self.logins.check(client, login, proof.key, world.now),
        }
    }

    fn follow_verdicts(&mut self, world: &mut WorldState, verdicts: Vec<Verdict>) {
        for verdict in verdicts {
            match verdict {
                Verdict::Admit(client, name) => self.admit(world, client, &name),
                Verdict::Taken(client, name) => self.refuse(world, client, &name_taken(&name)),
            }
        }
    }

    fn note_arrival(&mut self, world: &mut WorldState, client: ClientId, account: String) {
        self.accounts.add(client, &account);
        world.emit(Event::ClientConnected { client, account });
    }

    fn drop_client(&mut self, world: &mut WorldState, client: ClientId, reason: DisconnectReason) {
        self.with_server(world, |server| server.disconnect(client, reason));
    }

    // Other servers of the same world.

    /// Where clients reach this server. It is empty unless the server listens.
    pub(crate) fn address(&self) -> &str {
        if self.server().is_some() { self.redirects.address() } else { "" }
    }

    pub(crate) fn set_address(&mut self, address: &str) {
        self.redirects.set_address(address);
        self.tell_of_neighbours();
    }

    /// What another server needs to send clients here.
    pub(crate) fn secret(&self) -> &Secret {
        self.redirects.secret()
    }

    /// Sets the addresses of all servers. `store_time` is the store's clock as of `now`.
    pub(crate) fn set_servers(
        &mut self,
        now: Duration,
        store_time: Duration,
        lease: Duration,
        addresses: Vec<String>,
    ) {
        self.redirects.set_servers(now, store_time, lease, addresses);
        self.tell_of_neighbours();
    }

    /// Sends a client that is in to the server with this address and secret, which does not send it on
    /// for `stay`. Messages that wait for the next tick do not reach it. A client that has been kicked stays so.
    pub(crate) fn redirect(
        &mut self,
        world: &mut WorldState,
        client: ClientId,
        address: &str,
        secret: &Secret,
        stay: Duration,
    ) {
        let address = if address == self.address() { "" } else { address };
        let store_time = self.redirects.store_time(world.now);
        if !self.connections.is_kicked(client) {
            let pass = |account: &str| secret.pass(account, stay, store_time?);
            self.with_server(world, |server| server.move_client(client, address, pass));
        }
    }

    /// Until when a client that is in is not to be sent on, if it was admitted by a pass.
    pub(crate) fn stays_until(&self, client: ClientId) -> Option<Duration> {
        self.server()?.stays_until(client)
    }

    fn tell_of_neighbours(&mut self) {
        if let Some((server, neighbours)) =
            self.connections.server_mut().zip(self.redirects.neighbours())
        {
            server.set_neighbours(neighbours);
        }
    }

    // Replication.

    pub(crate) fn set_sight(&mut self, world: &mut WorldState, entity: Handle, sight: &Sight) {
        if let Some(slot) = replicated_slot(world, entity) {
            if self.interest.is_apart(slot) != sight.is_apart {
                world.ledger.touch_family(slot);
            }
            self.interest.set_sight(slot, sight, self.messages.outgoing().len());
        }
    }

    #[inline]
    pub(crate) fn set_position(
        &mut self,
        world: &WorldState,
        entity: Handle,
        position: Option<[f32; 3]>,
    ) {
        if let Some(slot) = replicated_slot(world, entity) {
            self.interest.set_position(slot, position, self.messages.outgoing().len());
        }
    }

    pub(crate) fn sees(&self, client: ClientId, slot: Slot) -> bool {
        self.interest.is_seen_by(client, slot)
    }

    pub(crate) fn teleport(&mut self, slot: Slot) {
        self.teleports.push(slot);
        self.steps.teleport(slot);
    }

    pub(crate) fn begin_step(&mut self, due: Duration, ledger: &mut Ledger) -> Step {
        if let Some(server) =
            self.connections.server_mut().filter(|_| ledger.tables.schema.predicts)
        {
            server.step(self.steps.clock.pace.period());
        }
        self.steps.begin(due, ledger)
    }

    /// A client's input for the running step, its timing, and the moment that its player saw.
    pub(crate) fn input(
        &self,
        client: ClientId,
    ) -> (Option<&Arc<StepInput>>, Timing, Option<Duration>) {
        if client == ClientId::LOCAL && self.has_host {
            return (self.steps.own_input(), Timing::OnTime, None);
        }
        let Some((queue, round_trip)) = self.server().and_then(|server| server.inputs(client))
        else {
            return Default::default();
        };
        let (applied, period) = (queue.applied(), self.steps.clock.pace.period());
        let view = applied.input.as_ref().and_then(|input| input.view).zip(self.steps.clock.time());
        let claimed = view.map(|(view, now)| view.time(applied.number, period, now));
        let delay = round_trip.saturating_add(period.saturating_mul(applied.age));
        (
            applied.input.as_ref(),
            applied.timing,
            claimed.map(|time| self.steps.believe(time, delay)),
        )
    }

    /// The queue for a message, and whether one can go to these recipients.
    pub(crate) fn queue_for(&mut self, to: To) -> (&mut MessageQueue, SendLimit) {
        let limit = match to {
            To::Server if self.has_host => {
                SendLimit::Bytes(self.admission.limits.client_value_size)
            }
            To::Server => SendLimit::WrongRole,
            _ => SendLimit::Bytes(self.admission.limits.value_size),
        };
        (&mut self.messages, limit)
    }

    pub(crate) fn has_outgoing(&self) -> bool {
        !self.messages.outgoing().is_empty()
    }

    pub(crate) fn receive(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        if let Some(listener) = self.listener.take_if(|_| world.is_open()) {
            self.listen(world, listener);
        }
        if let Some(server) = self.connections.server_mut() {
            server.clock_offset =
                (world.time().as_micros() as u64).wrapping_sub(world.now.as_micros() as u64);
            server.receive(world.now, &mut world.ledger, sink);
        }
        self.take_notices(world);
        self.messages.expire_requests(world);
    }

    /// Sends the tick's changes and messages. A new client is sent nothing while its player `is_loading`, since
    /// with no viewer it would get the wrong part of the world.
    pub(crate) fn send(&mut self, world: &mut WorldState, is_loading: impl Fn(ClientId) -> bool) {
        if let Some(server) = self.connections.server_mut() {
            server.start_admitted(&mut self.interest, &self.accounts, |client| {
                // The game cannot have asked for the player of a client that it has not heard of.
                let is_its_arrival = |event: &Event| {
                    matches!(event, Event::ClientConnected { client: new, .. } if *new == client)
                };
                !(is_loading(client) || world.events.iter().any(is_its_arrival))
            });
        }
        routing::route(world, &mut self.messages, &mut self.interest, &mut self.connections);
        let mut teleports = mem::take(&mut self.teleports);
        if let Some(server) = self.connections.server_mut() {
            teleports.extend(server.take_teleports());
            let steps = self.steps.end_tick(world.now, &teleports, &world.ledger);
            server.send(world.now, &mut world.ledger, &self.interest, &teleports, steps);
        }
        self.interest.end_tick();
        self.take_notices(world);
        for (client, reason) in self.connections.take_kicks() {
            self.drop_client(world, client, reason);
        }
    }

    /// Runs `act` on the server, if it listens, and handles the notices that result.
    fn with_server(&mut self, world: &mut WorldState, act: impl FnOnce(&mut Server)) {
        if let Some(server) = self.connections.server_mut() {
            act(server);
            self.take_notices(world);
        }
    }

    fn take_notices(&mut self, world: &mut WorldState) {
        let notices = self.connections.server_mut().map(|server| mem::take(&mut server.notices));
        let (mut passes, mut proofs) = (Vec::new(), Vec::new());
        for notice in notices.into_iter().flatten() {
            match notice {
                ServerNotice::LoginRequested { client, login, pass, at } => {
                    self.logins.want_secret();
                    match self.redirects.take_pass(&pass, at) {
                        Some((account, stay)) => {
                            passes.push((client, account, at.saturating_add(stay)))
                        }
                        None if self.admission.checks_logins => {
                            world.emit(Event::LoginRequested { client, login })
                        }
                        None => self.admit_by_key(client),
                    }
                }
                ServerNotice::Proved { client, login, proof } => {
                    proofs.push((client, login, proof))
                }
                ServerNotice::Joined(client, account) => self.note_arrival(world, client, account),
                ServerNotice::Left(client, reason) => {
                    self.accounts.remove(client);
                    self.interest.remove_client(client);
                    self.messages.give_up(world, |party| party == Some(client));
                    world.emit(Event::ClientDisconnected { client, reason });
                }
                ServerNotice::Message(arrival) => {
                    if !arrival.from.is_some_and(|client| self.connections.is_kicked(client)) {
                        self.messages.deliver(world, arrival);
                    }
                }
                ServerNotice::Failed(error) => world.emit(Event::SendFailed(error)),
            }
        }
        // Admitting makes notices of its own, which have to come after all of these.
        for (client, account, stays_until) in passes {
            if let Some(server) = self.connections.server_mut() {
                server.note_pass(client, stays_until);
            }
            self.admit(world, client, &account);
        }
        for (client, login, proof) in proofs {
            self.take_proof(world, client, login, proof);
        }
    }
}

#[inline]
fn replicated_slot(world: &WorldState, entity: Handle) -> Option<Slot> {
    let slot = world.ledger.tables.slot(entity).filter(|_| world.is_open())?;
    world.ledger.tables.row(slot).marks.replicated.then_some(slot)
}
