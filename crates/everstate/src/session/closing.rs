//! Ends a session: the last checkpoint, and then the release of the store.

use std::time::Duration;

use super::{CloseError, DisconnectKind, DisconnectReason, Event, SaveError, Session, Status};
use crate::{Tick, checkpoint::Job, ledger::Slot, store::StoreError};

#[derive(Debug)]
pub(super) struct Closing {
    /// How long the last checkpoint can keep failing. One that is merely slow is waited for.
    patience: Duration,
    /// The tick that is to be durable before the store is released.
    saving: Option<Tick>,
    /// When the session began to close.
    since: Duration,
    /// Whether only files are left to wait for.
    is_released: bool,
    pub(super) error: Option<CloseError>,
}

impl Closing {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, saving: None, since: Duration::ZERO, is_released: false, error: None }
    }
}

impl<E> Session<E> {
    /// Ends the last tick and closes every connection. [`Event::Closed`] follows once all is saved.
    ///
    /// As before a [`tick`](Self::tick), everything must have been published. From here on the
    /// session takes no notice of the engine's world.
    pub fn close(&mut self, now: Duration) {
        if self.loads.torn.iter().any(|&entity| self.is_tracked(entity)) {
            return self.abort(CloseError::Interrupted);
        }
        let _busy = self.begin_spell(0);
        self.now = now;
        self.release_last_tick();
        match self.status {
            Status::Open => {
                self.apply_moves();
                self.settle_refused_writes();
                self.follow_unknown_data();
                let gone = self.put_strays_away();
                self.settle_unloaded();
                if self.message_queue.message_count() > 0 || self.client.is_some() {
                    self.replicate(now, true);
                }
                self.save_and_leave(&gone);
            }
            Status::Opening => {
                self.leave();
                self.release();
            }
            Status::Closing | Status::Closed => {}
        }
    }

    /// Takes the last cut of an open world. `gone` are still in the ledger, and their records are among the pending writes.
    pub(super) fn save_and_leave(&mut self, gone: &[Slot]) {
        self.ledger.settle_motions();
        self.save_drift();
        #[cfg(feature = "files")]
        self.cut_files(self.now, true);
        let Some(checkpointer) = &mut self.checkpointer else {
            self.leave();
            return self.release();
        };
        checkpointer.is_paused = false;
        checkpointer.request(self.ledger.tick);
        (self.closing.saving, self.closing.since) = (Some(self.ledger.tick), self.now);
        self.end_tick(gone);
        self.leave();
    }

    /// Closes without saving anything more, and gives `error` as the reason in [`Event::Closed`].
    pub fn abort(&mut self, error: CloseError) {
        if self.status == Status::Closed {
            return;
        }
        let is_releasing = self.status == Status::Closing && self.closing.saving.is_none();
        self.closing.error.get_or_insert(error);
        if !is_releasing {
            self.leave();
            self.release();
        }
    }

    pub(super) fn checkpoint_failed(&mut self, error: SaveError) {
        tracing::error!("a checkpoint has failed: {error}");
        self.events.push_back(Event::SaveFailed(error.clone()));
        let cause = match &error {
            SaveError::Store(error) => error.clone(),
            error => StoreError::backend(format!("the latest changes cannot be saved: {error}")),
        };
        self.fail_readings(&cause);
        self.fail_held_containers(&cause);
        let Some(checkpointer) = &self.checkpointer else {
            return;
        };
        // A stale writer's world is no longer the real one, and no retry can make it so.
        let is_stale =
            matches!(error, SaveError::Store(StoreError::Stale { .. } | StoreError::LeaseLost));
        if is_stale && self.workers.is_some() && self.status == Status::Open {
            return self.lose_lease();
        }
        // Nothing but the store can change any more, so only its failures are worth waiting out.
        let is_hopeless = !matches!(error, SaveError::Store(_)) && checkpointer.failures() > 1;
        let is_late = self.now.saturating_sub(self.closing.since) >= self.closing.patience;
        if is_stale || (self.closing.saving.is_some() && (is_late || is_hopeless)) {
            let keys = checkpointer.unsaved_keys(&self.ledger.tables);
            self.abort(CloseError::Unsaved { keys, cause: error });
        }
    }

    pub(super) fn advance_closing(&mut self, now: Duration) {
        if self.closing.is_released {
            self.finish_closing();
        }
        if let (Some(tick), Some(checkpointer)) = (self.closing.saving, &mut self.checkpointer) {
            if checkpointer.saved() >= tick {
                self.release();
            } else {
                checkpointer.advance(now, &mut self.ledger, tick);
            }
        }
    }

    pub(super) fn finish_closing(&mut self) {
        self.closing.is_released = true;
        if self.status != Status::Closed && !self.has_file_jobs() {
            #[cfg(feature = "files")]
            self.files.release();
            self.status = Status::Closed;
            self.end_retirements();
            self.events.push_back(Event::Closed(self.closing.error.take().map_or(Ok(()), Err)));
        }
    }

    fn leave(&mut self) {
        self.give_up_all_requests();
        self.status = Status::Closing;
        self.clients.listener = None;
        self.cancel_loads();
        self.cancel_readings();
        #[cfg(feature = "files")]
        self.cancel_files();
        let has_failed = self.closing.error.is_some();
        if let Some(server) = self.server.take() {
            let text = format!("the server has {}", if has_failed { "failed" } else { "closed" });
            server.close(&DisconnectReason::new(DisconnectKind::ServerClosed, text));
        }
        if let Some(client) = self.client.take() {
            let text = format!("the client has {}", if has_failed { "failed" } else { "left" });
            client.close(&DisconnectReason::new(DisconnectKind::Left, text));
        }
    }

    fn release(&mut self) {
        self.closing.saving = None;
        match &mut self.checkpointer {
            Some(checkpointer) => checkpointer
                .send(Job::Close(self.workers.as_mut().and_then(|it| it.renewer.take()))),
            None => self.finish_closing(),
        }
    }
}
