//! Wakes a worker when another's commit notifies its channel.
//!
//! A `LISTEN` would stay on a pooler's connection and be heard by its other clients, so behind a pooler
//! the thread [polls](super::polling) instead.

use std::{
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use everstate::store::{Joining, News};

use super::{
    Membership,
    polling::{self, Summary},
};
use crate::postgres::{Connection, Failure, Settings};

/// A worker's channel is named by this prefix and its id.
pub(super) const CHANNEL: &str = "everstate_";
pub(super) const HANDOVER: &str = "handover";
pub(super) const LEASES: &str = "leases";

/// How soon the thread notices that it is not needed, or reconnects. This delays no notification.
const PAUSE: Duration = Duration::from_millis(100);

/// How often the connection is probed, and how long the reply may take. Without probes, a dead connection
/// would look like one with no notifications.
const PROBE: Duration = Duration::from_secs(2);

/// The thread ends soon after this is dropped, or the worker has ended.
pub(super) struct Listener {
    _is_needed: Arc<()>,
}

#[derive(Clone)]
struct ListenerThread {
    settings: Arc<Settings>,
    life: Arc<Membership>,
    joining: Joining,
    listener: Weak<()>,
}

impl Listener {
    /// Starts the thread. Notifications that are sent after this returns are received.
    pub(super) fn start(
        settings: &Arc<Settings>,
        life: &Arc<Membership>,
        joining: &Joining,
    ) -> Result<Self, Failure> {
        let is_needed = Arc::new(());
        let listener_thread = ListenerThread {
            settings: settings.clone(),
            life: life.clone(),
            joining: joining.clone(),
            listener: Arc::downgrade(&is_needed),
        };
        let connection = listener_thread.connect()?;
        thread::Builder::new()
            .name("everstate-listen".into())
            .spawn(move || listener_thread.run(connection))?;
        Ok(Self { _is_needed: is_needed })
    }
}

impl ListenerThread {
    fn run(&self, connection: Connection) {
        self.listen(connection);
        while self.is_needed() {
            thread::sleep(PAUSE);
            if let Ok(connection) = self.connect() {
                // Notifications of both kinds may have been missed while disconnected.
                self.wake(News::Leases);
                self.wake(News::Handover);
                self.listen(connection);
            }
        }
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let listener_thread = self.clone();
        let mut connection = Connection::listening(&self.settings, move |payload| {
            listener_thread.wake(if payload == HANDOVER { News::Handover } else { News::Leases });
        })?;
        if !connection.is_pooled() {
            connection.run(&format!("LISTEN {CHANNEL}{}", self.life.id))?;
        }
        connection.set_timeout(PROBE);
        Ok(connection)
    }

    /// Returns when the connection is lost or no longer needed.
    fn listen(&self, connection: Connection) {
        if connection.is_pooled() {
            return self.poll(&connection);
        }
        let mut probed_at = Instant::now();
        while self.is_needed() && connection.idle(PAUSE) {
            if probed_at.elapsed() >= PROBE {
                if connection.run("").is_err() {
                    return;
                }
                probed_at = Instant::now();
            }
        }
    }

    fn poll(&self, connection: &Connection) {
        let mut summary = Summary::default();
        while self.is_needed()
            && let Ok(changes) = summary.refresh(connection, self.life.id)
        {
            for news in changes {
                self.wake(news);
            }
            thread::sleep(polling::INTERVAL);
        }
    }

    fn wake(&self, news: News) {
        if self.is_needed() {
            (self.joining.wake)(news);
        }
    }

    fn is_needed(&self) -> bool {
        self.listener.strong_count() > 0 && self.life.check().is_ok()
    }
}
