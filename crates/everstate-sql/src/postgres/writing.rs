//! What the statements of one writing transaction have in common.

use super::Connection;
use crate::row::Format;

/// A transaction that has passed its fence.
#[derive(Clone, Copy)]
pub(super) struct Writing<'a> {
    pub(super) connection: &'a Connection,
    /// The id of the worker whose it is. The sole writer has none.
    pub(super) worker: Option<i64>,
    /// That id, or the sole writer's token. Without one, it holds nothing that it saves.
    pub(super) holder: Option<i64>,
    pub(super) format: Format,
}

impl<'a> Writing<'a> {
    pub(super) fn of_worker(connection: &'a Connection, id: i64) -> Self {
        Self { worker: Some(id), ..Self::of_writer(connection, id) }
    }

    pub(super) fn of_writer(connection: &'a Connection, token: i64) -> Self {
        Self { connection, worker: None, holder: Some(token), format: Format::V2 }
    }
}
