//! The settings that every statement runs under, whatever the server, the database or the role has.

use super::ServerInfo;
use crate::postgres::{Settings, schema};

/// A caller may be slow to consume or to produce records, so the server times nothing out but a dead peer.
/// Warnings have to arrive, since one of them says that a standby may lack a commit.
///
/// Every statement is written for an index, and the planner gets no choice: its statistics know
/// nothing of a table that this very transaction has filled. For the same reason a table is joined to
/// a batch by `key = ANY(ARRAY[…])`. A plain `=` lets the planner walk the whole index of a table
/// that it takes for small, and the batch for each row.
const ALWAYS: [&str; 8] = [
    "statement_timeout = 0",
    "idle_in_transaction_session_timeout = 0",
    "client_min_messages = warning",
    "enable_seqscan = off",
    "enable_sort = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "jit = off",
];

/// Settings for the time between transactions, or for the socket. Behind a pooler, the pooler owns both.
const DIRECT: [&str; 5] = [
    "default_transaction_isolation = 'read committed'",
    "idle_session_timeout = 0",
    "tcp_keepalives_idle = 10",
    "tcp_keepalives_interval = 5",
    "tcp_keepalives_count = 3",
];

/// How long a setting or a lock lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Session,
    Transaction,
}

impl Scope {
    pub(super) fn set(self, assignment: &str) -> String {
        match self {
            Self::Session => format!("SET {assignment}; "),
            Self::Transaction => format!("SET LOCAL {assignment}; "),
        }
    }

    pub(super) fn lock_shared(self, key: i64) -> String {
        match self {
            Self::Session => format!("SELECT pg_advisory_lock_shared({key}); "),
            Self::Transaction => format!("SELECT pg_advisory_xact_lock_shared({key}); "),
        }
    }
}

pub(super) fn initial(settings: &Settings, server: &ServerInfo, scope: Scope) -> String {
    let search_path = format!("search_path = {}", schema::quoted(&settings.schema()));
    // Shorter than the client's wait, so that a lock is reported as one.
    let lock_timeout = format!("lock_timeout = {}", (settings.request_timeout / 2).as_millis());
    let mut assignments = Vec::new();
    if server.has_transaction_timeout() {
        assignments.push("transaction_timeout = 0");
    }
    assignments.extend(ALWAYS);
    assignments.extend([&*search_path, &*lock_timeout]);
    if scope == Scope::Session {
        assignments.extend(DIRECT);
    }
    let is_local = scope == Scope::Transaction;
    let durable = format!(
        "SELECT set_config('synchronous_commit',
            replace(current_setting('synchronous_commit'), 'off', 'on'), {is_local}); "
    );
    assignments.into_iter().map(|assignment| scope.set(assignment)).chain([durable]).collect()
}
