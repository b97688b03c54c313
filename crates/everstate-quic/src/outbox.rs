//! What the game has flushed to one connection and QUIC has not taken yet.

use std::collections::VecDeque;
use std::mem;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use tokio::sync::{Notify, SetOnce};

use crate::limits::{DATAGRAM_QUEUE_SIZE, cost};
use crate::reason;

/// Messages and datagrams to send, oldest first.
#[derive(Default)]
pub(crate) struct Batch {
    messages: VecDeque<Bytes>,
    datagrams: VecDeque<Bytes>,
    datagram_cost: usize,
    /// The size of all messages and datagrams.
    bytes: usize,
}

impl Batch {
    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.datagrams.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn push_message(&mut self, message: Bytes) {
        self.bytes += message.len();
        self.messages.push_back(message);
    }

    /// Adds a datagram, and drops the oldest if there are too many.
    pub(crate) fn push_datagram(&mut self, datagram: Bytes) {
        self.datagram_cost += cost(datagram.len());
        self.bytes += datagram.len();
        self.datagrams.push_back(datagram);
        self.trim();
    }

    fn pop_message(&mut self) -> Option<Bytes> {
        let message = self.messages.pop_front()?;
        self.bytes -= message.len();
        Some(message)
    }

    fn pop_datagram(&mut self) -> Option<Bytes> {
        let datagram = self.datagrams.pop_front()?;
        self.datagram_cost -= cost(datagram.len());
        self.bytes -= datagram.len();
        Some(datagram)
    }

    fn append(&mut self, newer: &mut Self) {
        self.messages.append(&mut newer.messages);
        self.bytes += mem::take(&mut newer.bytes);
        self.datagrams.append(&mut newer.datagrams);
        self.datagram_cost += mem::take(&mut newer.datagram_cost);
        self.trim();
    }

    fn trim(&mut self) {
        while self.datagram_cost > DATAGRAM_QUEUE_SIZE {
            self.pop_datagram();
        }
    }
}

/// The peer's address and the TLS channel binding, known after the handshake.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer {
    pub(crate) address: IpAddr,
    pub(crate) binding: Option<[u8; 32]>,
}

/// Filled by the game's thread and emptied by the network thread.
#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Batch>,
    /// The bytes in the queue, and those that have left it and are still being passed to QUIC.
    waiting: AtomicUsize,
    /// How many bytes should wait at most. 0 unless the connection is up.
    window: AtomicUsize,
    is_away: AtomicBool,
    has_messages: Notify,
    has_datagrams: Notify,
    reason: SetOnce<String>,
    /// Set once the game has disconnected, or the server had no room for the connection.
    abandoned: SetOnce<()>,
    /// Set once the connection is up.
    pub(crate) peer: OnceLock<Peer>,
}

impl Outbox {
    /// Empties `batch` into the outbox. Nothing is sent until [`wake`](Self::wake).
    pub(crate) fn accept(&self, batch: &mut Batch) {
        if self.is_closed() {
            *batch = Batch::default();
            return;
        }
        let mut queue = self.queue();
        let offered = queue.bytes + batch.bytes;
        self.waiting.fetch_add(batch.bytes, Ordering::Relaxed);
        queue.append(batch);
        self.release(offered - queue.bytes);
    }

    /// Wakes each sender that has something to send.
    pub(crate) fn wake(&self) {
        let queue = self.queue();
        let (has_messages, has_datagrams) =
            (!queue.messages.is_empty(), !queue.datagrams.is_empty());
        drop(queue);
        if has_messages {
            self.has_messages.notify_one();
        }
        if has_datagrams {
            self.has_datagrams.notify_one();
        }
    }

    pub(crate) fn room(&self) -> usize {
        if self.is_closed() {
            return 0;
        }
        self.window.load(Ordering::Relaxed).saturating_sub(self.waiting.load(Ordering::Relaxed))
    }

    pub(crate) fn set_window(&self, bytes: usize) {
        self.window.store(bytes, Ordering::Relaxed);
    }

    pub(crate) fn is_away(&self) -> bool {
        self.is_away.load(Ordering::Relaxed)
    }

    pub(crate) fn set_away(&self, is_away: bool) {
        self.is_away.store(is_away, Ordering::Relaxed);
    }

    /// Stops counting bytes that QUIC has taken, or that were dropped, against the room.
    pub(crate) fn release(&self, bytes: usize) {
        self.waiting.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub(crate) fn pop_message(&self) -> Option<Bytes> {
        self.queue().pop_message()
    }

    /// Waits for a message. Returns `None` once the outbox is both closed and empty.
    pub(crate) async fn next_message(&self) -> Option<Bytes> {
        loop {
            // Read first: what was accepted before the close is then sure to be in the queue.
            let closed = self.is_closed();
            let message = self.pop_message();
            if message.is_some() || closed {
                return message;
            }
            self.has_messages.notified().await;
        }
    }

    /// A datagram that is waiting, unless the outbox is closed.
    pub(crate) fn pop_datagram(&self) -> Option<Bytes> {
        if self.is_closed() { None } else { self.queue().pop_datagram() }
    }

    /// Waits for a datagram. Returns `None` once the outbox is closed.
    pub(crate) async fn next_datagram(&self) -> Option<Bytes> {
        while !self.is_closed() {
            if let Some(datagram) = self.pop_datagram() {
                return Some(datagram);
            }
            self.has_datagrams.notified().await;
        }
        None
    }

    /// Ends the connection from this side. Only the first reason is kept.
    pub(crate) fn close(&self, reason: &str) {
        if self.reason.set(reason::cut(reason).into()).is_ok() {
            self.has_messages.notify_one();
            self.has_datagrams.notify_one();
        }
    }

    /// Like [`close`](Self::close), for a connection that does not count against its server's connection limit.
    pub(crate) fn abandon(&self, reason: &str) {
        self.close(reason);
        let _ = self.abandoned.set(());
    }

    pub(crate) async fn abandoned(&self) {
        self.abandoned.wait().await;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.reason.initialized()
    }

    /// Waits for [`close`](Self::close) and returns its reason.
    pub(crate) async fn closed(&self) -> &str {
        self.reason.wait().await
    }

    fn queue(&self) -> MutexGuard<'_, Batch> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
