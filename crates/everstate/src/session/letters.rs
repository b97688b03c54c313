//! The calls of a session for letters, and for what a game does to stand-ins.

use std::{fmt, marker::PhantomData};

use super::authority::Authority;
use crate::{
    Handle, Letter, Stateful,
    ledger::{Presence, Sink},
    mail::{Kind, Party, ReturnCause},
    records::LooseComponent,
    residency::{Delivery, Recipient},
    schema::ComponentId,
    stateful::Fields,
    world_state::WorldState,
};

/// The mailbox of an open world: durable messages to entities, wherever those are.
///
/// A type of letter is [registered](super::Registry::register) like a component. Before each tick, an adapter
/// handles what [`next`](Self::next) returns, and only then reports and publishes.
pub struct Letters<'a, E> {
    world: &'a mut WorldState,
    authority: &'a mut Authority,
    engine: PhantomData<fn() -> E>,
}

impl<E> fmt::Debug for Letters<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Letters").field("waiting", &self.waiting()).finish_non_exhaustive()
    }
}

impl<'a, E> Letters<'a, E> {
    pub(super) fn new(world: &'a mut WorldState, authority: &'a mut Authority) -> Self {
        Self { world, authority, engine: PhantomData }
    }

    /// Posts a letter, which the coming tick's cut saves together with all else that has changed.
    ///
    /// # Errors
    ///
    /// Fails, and posts nothing, if the letter or its address cannot be saved, or too many letters wait.
    pub fn post<L: Letter<E>>(
        &mut self,
        from: Option<Handle>,
        to: &Recipient,
        letter: &L,
    ) -> Result<(), ReturnCause> {
        let id = self.world.ledger.tables.schema.id_of::<L>();
        let id = id.ok_or_else(|| {
            ReturnCause::Invalid(format!(
                "`{}` is not tracked as a letter",
                std::any::type_name::<L>()
            ))
        })?;
        let letter = self.encode(id, letter).map_err(ReturnCause::Invalid)?;
        self.authority.residency.outbox_mut().post(&self.world.ledger.tables, from, to, letter)
    }

    /// Says whether the game handles letters of this type when they are delivered. While it does not, they wait.
    pub fn set_handles_deliveries(&mut self, letter: ComponentId, is_handled: bool) {
        self.authority.residency.set_handled((letter, false), is_handled);
    }

    /// Says whether the game handles letters of this type when they come back. While it does not, they wait.
    pub fn set_handles_returns(&mut self, letter: ComponentId, is_handled: bool) {
        self.authority.residency.set_handled((letter, true), is_handled);
    }

    /// The next letter to handle before the coming tick. A recipient that was not in play has been spawned, and
    /// that tick unloads it again before any client is sent it.
    pub fn next(&mut self, sink: &mut dyn Sink) -> Option<Delivery> {
        self.authority.residency_in(self.world).next_letter(sink)
    }

    /// How many letters wait in the whole world, as far as this server knows.
    pub fn waiting(&self) -> u64 {
        self.authority.residency.outbox().waiting()
    }

    /// Whether there is room for what stand-ins are given, which is up to twice the [limit](super::Settings::letter_limit).
    pub fn can_forward(&mut self) -> bool {
        self.authority.residency.outbox_mut().can_forward()
    }

    /// Sends a component to the entity that a stand-in stands for. It replaces that entity's own, unless it
    /// `is_required`, which says that the engine has only added it for another. Returns false, and sends nothing,
    /// for a component that is not saved.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as `component`.
    pub fn forward_insert<T: Stateful<E>>(
        &mut self,
        stand_in: Handle,
        component: ComponentId,
        value: &T,
        is_required: bool,
    ) -> bool {
        self.world.ledger.tables.schema.expect::<T>(component);
        self.forward_erased(
            stand_in,
            component,
            value,
            if is_required { Kind::Require } else { Kind::Insert },
        )
    }

    #[inline(never)]
    fn forward_erased(
        &mut self,
        stand_in: Handle,
        id: ComponentId,
        value: &dyn Fields<E>,
        kind: Kind,
    ) -> bool {
        let is_saved = self.world.ledger.tables.schema.component(id).persist;
        let Some(to) = self.absent(stand_in).filter(|_| is_saved) else { return false };
        match self.encode(id, value) {
            Ok(component) => {
                self.authority.residency.outbox_mut().forward(to, kind, Some(component))
            }
            Err(reason) => {
                tracing::error!("an insert on the stand-in for {:?} is refused: {reason}", to.key)
            }
        }
        true
    }

    /// Like [`send_entity`](Self::send_entity), for an entity that hangs from a stand-in and has no parent here.
    pub fn forward_child(
        &mut self,
        stand_in: Handle,
        child: Handle,
        relationships: Vec<ComponentId>,
    ) {
        if let Some(to) = self.absent(stand_in) {
            self.authority.residency.outbox_mut().forward_child(child, to, relationships);
        }
    }

    /// Has the coming tick send a persistent entity with its descendants to hang from another, wherever that is. Its
    /// components `relationships` will name that one. If there is none, it comes back to its present parent. A player
    /// and a scene entity stay.
    ///
    /// # Errors
    ///
    /// Fails, and sends nothing, if no entity can have the key, or too many letters wait.
    pub fn send_entity(
        &mut self,
        entity: Handle,
        to: &Recipient,
        relationships: Vec<ComponentId>,
    ) -> Result<(), ReturnCause> {
        self.authority.residency.outbox_mut().send_entity(
            &self.world.ledger.tables,
            entity,
            to,
            relationships,
        )
    }

    /// Has the entity that a stand-in stands for despawned. Call it before the stand-in is
    /// [untracked](super::Session::untrack).
    pub fn forward_despawn(&mut self, stand_in: Handle) {
        if let Some(to) = self.absent(stand_in) {
            tracing::info!("{:?} is to be deleted, since its stand-in has been despawned", to.key);
            self.authority.residency.outbox_mut().forward(to, Kind::Despawn, None);
        }
    }

    fn absent(&self, stand_in: Handle) -> Option<Party> {
        let ledger = &self.world.ledger;
        let is_stand_in = |&slot: &_| {
            ledger.tables.row(slot).presence == Presence::Absent && !ledger.is_dormant(slot)
        };
        ledger
            .tables
            .slot(stand_in)
            .filter(is_stand_in)
            .and_then(|_| Party::of(&ledger.tables, stand_in))
    }

    fn encode(&self, id: ComponentId, value: &dyn Fields<E>) -> Result<LooseComponent, String> {
        let encoded = LooseComponent::encode(&self.world.ledger.tables.schema, id, value);
        encoded.map_err(|(field, cause)| format!("{field} cannot be written: {cause}"))
    }
}
