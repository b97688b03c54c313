//! What an adapter says about who sees an entity, and a tick's traffic in both directions.

use std::{mem, time::Duration};

use super::{CloseError, Event, Session, Sight, Sink, Status};
use crate::{ClientId, Handle, ledger::Slot};

impl<E> Session<E> {
    /// Says who sees a replicated entity, until it stops being replicated. Only a server or a host can.
    pub fn set_sight(&mut self, entity: Handle, sight: &Sight) {
        if let Some(slot) = self.replicated(entity) {
            if self.interest.is_apart(slot) != sight.is_apart {
                self.ledger.touch_family(slot);
            }
            self.interest.set_sight(slot, sight, self.message_queue.message_count());
        }
    }

    /// Says where a replicated entity is, for the [view range](super::Settings::view_range) and for
    /// sending the nearest first. A child is where its root is. It is not saved: a [pose](Self::set_pose) is.
    #[inline]
    pub fn set_position(&mut self, entity: Handle, position: Option<[f32; 3]>) {
        if let Some(slot) = self.replicated(entity) {
            self.interest.set_position(slot, position, self.message_queue.message_count());
        }
    }

    /// Whether a client, or a host's own player, could see an entity at the last tick.
    pub fn sees(&self, client: ClientId, entity: Handle) -> bool {
        self.slot(entity).is_some_and(|slot| self.interest.is_seen_by(client, slot))
    }

    /// Has clients jump to the values that an entity's interpolated fields have at the next tick.
    /// A client can say so of an entity that it owns.
    pub fn teleport(&mut self, entity: Handle) {
        self.teleports.extend(self.slot(entity));
    }

    /// Says whether there is more.
    pub(super) fn receive_from_peers(&mut self, now: Duration, sink: &mut dyn Sink) -> bool {
        if let Some(listener) = self.clients.listener.take_if(|_| self.status == Status::Open) {
            self.listen(listener);
        }
        if let Some(server) = &mut self.server {
            server.receive(now, &mut self.ledger, sink);
        }
        let result = self.client.as_mut().map(|client| client.receive(now, &mut self.ledger, sink));
        self.take_notices();
        match result.unwrap_or(Ok(false)) {
            Ok(true) => return true,
            Ok(false) => self.expire_requests(now),
            Err(reason) => self.abort(CloseError::Disconnected(reason)),
        }
        false
    }

    /// With `is_last`, the connections are about to end.
    pub(super) fn replicate(&mut self, now: Duration, is_last: bool) {
        // A client that has no viewer yet would be sent the wrong part of the world. The game cannot
        // have asked for the player of one that it has not heard of.
        if let Some(server) = &mut self.server {
            server.start_admitted(&mut self.interest, &self.clients.accounts, |client| {
                let is_its_arrival = |event: &Event| {
                    matches!(event, Event::ClientConnected { client: it, .. } if *it == client)
                };
                !(self.loads.is_loading_for(client) || self.events.iter().any(is_its_arrival))
            });
        }
        let (outgoing_messages, mut teleports) =
            (self.route_outgoing(now), mem::take(&mut self.teleports));
        if let Some(server) = &mut self.server {
            server.send(now, &mut self.ledger, &self.interest, &mut teleports);
        }
        if let Some(client) = &mut self.client {
            client.send(now, &mut self.ledger, (&outgoing_messages, &teleports), is_last);
        }
        self.interest.end_tick();
        self.take_notices();
        self.drop_kicked();
    }

    #[inline]
    fn replicated(&self, entity: Handle) -> Option<Slot> {
        let slot = self.ledger.tables.slot(entity).filter(|_| self.is_open_authority())?;
        self.ledger.tables.row(slot).marks.replicated.then_some(slot)
    }
}
