//! A client's steps, between its predictor and its connection.

use std::time::Duration;

use super::{link::Link, replica::Replica};
use crate::{
    Handle, Tick,
    ledger::{Ledger, Sink},
    prediction::{Predictor, Step},
    sync::{DisconnectReason, fields::View, inputs, tag},
};

pub(crate) struct Stepping<'a> {
    pub(super) replica: &'a mut Replica,
    /// The connection, once it has delivered the world.
    pub(super) link: Option<&'a mut Link>,
    /// Whether the client has a connection, or is on its way to another server.
    pub(super) is_connected: bool,
    pub(super) interpolation_delay: Duration,
}

impl<'a> Stepping<'a> {
    pub(crate) fn predictor(self) -> &'a mut Predictor {
        &mut self.replica.predictor
    }

    pub(crate) fn predict(
        self,
        entities: &mut dyn Iterator<Item = Handle>,
        fraction: f32,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        self.replica.predictor.smoother.set_fraction(fraction);
        self.replica.predictor.predict(entities, self.interpolation_delay, ledger, sink);
    }

    /// Compares the latest confirmation with the prediction, and returns whether that has rolled back.
    pub(crate) fn roll_back(
        self,
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<bool, DisconnectReason> {
        let Some(Link { channel: Some(channel), confirmations, .. }) = self.link else {
            return Ok(false);
        };
        let confirmation =
            confirmations.take(channel.applied, &mut self.replica.decoder, ledger, sink)?;
        let replaced = confirmation.and_then(|confirmation| {
            self.replica.predictor.reconcile(now, confirmation, ledger, sink)
        });
        Ok(replaced.map(|replaced| self.replica.follow(replaced, ledger, sink)).is_some())
    }

    pub(crate) fn repeat_step(self, ledger: &mut Ledger, sink: &mut dyn Sink) -> bool {
        let replaced = self.replica.predictor.repeat_step(ledger, sink);
        replaced.map(|replaced| self.replica.follow(replaced, ledger, sink)).is_some()
    }

    /// Starts a step. A client that is reconnecting takes none, since no server would ever get its input.
    pub(crate) fn begin(self, now: Duration, ledger: &mut Ledger) -> Option<Step> {
        let wants_view = |link: &&mut Link| {
            link.confirmations.latest().is_some_and(|latest| latest.1.wants_view)
        };
        let (shown, predictor) = (
            self.link.filter(wants_view).and_then(|link| link.shown_time),
            &mut self.replica.predictor,
        );
        let step = if self.is_connected && ledger.tables.schema.predicts {
            predictor.begin_step(now, shown, ledger)
        } else {
            None
        };
        if step.is_none() && !predictor.is_replaying() {
            predictor.smoother.note_step(&[], &ledger.tables, |_| false);
        }
        step
    }

    pub(crate) fn adopt(self, spawned: &[Handle], ledger: &mut Ledger, sink: &mut dyn Sink) {
        let replaced = self.replica.predictor.adopt(spawned, ledger, sink);
        self.replica.follow(replaced, ledger, sink);
    }

    pub(crate) fn restore_parent(self, entity: Handle, ledger: &Ledger, sink: &mut dyn Sink) {
        self.replica.restore_parent(entity, ledger, sink);
    }

    /// Sends the inputs that the server may lack, if the newest differs from the last that was sent or has waited.
    pub(crate) fn send_inputs(self, now: Duration, ledger: &Ledger) {
        let Some(Link { transport, channel: Some(channel), confirmations, last_sent, .. }) =
            self.link
        else {
            return;
        };
        channel.note_rollbacks(self.replica.predictor.stats().rollbacks);
        let (history, tables) = (&self.replica.predictor.inputs, &ledger.tables);
        let Some((_, newest)) = history.unacknowledged().last() else {
            return;
        };
        if last_sent.as_ref().is_some_and(|(at, input)| {
            input == newest && now < at.saturating_add(inputs::SEND_INTERVAL)
        }) {
            return;
        }
        *last_sent = Some((now, newest.clone()));
        let (mut datagram, confirmed) =
            (Vec::new(), confirmations.latest().map_or(Tick(0), |latest| latest.0));
        channel.own_token.begin(tag::INPUT, &mut datagram);
        let target = |handle| self.replica.target(tables, handle);
        inputs::write(&mut datagram, confirmed, history.unacknowledged(), &tables.schema, target);
        if channel.allowance(&**transport, now) > 0 {
            channel.send_datagram(&mut **transport, datagram.into());
            transport.flush();
        }
    }
}
