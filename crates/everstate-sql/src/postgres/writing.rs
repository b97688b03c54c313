//! What the statements of one writing transaction have in common.

use everstate::store::journal::Link;

use super::Connection;
use crate::row::Format;

/// A transaction that has passed its fence.
#[derive(Clone, Copy)]
pub(super) struct Writing<'a> {
    pub(super) connection: &'a Connection,
    /// The id of the worker that runs the transaction, or `None` for the sole writer or a mend.
    pub(super) worker: Option<i64>,
    /// The holder to store in saved records: the worker's id, the sole writer's token, or `None` to hold nothing.
    pub(super) holder: Option<i64>,
    pub(super) format: Format,
    /// The link to store in saved records.
    pub(super) link: Option<Link>,
}

impl<'a> Writing<'a> {
    pub(super) fn of_worker(connection: &'a Connection, id: i64) -> Self {
        Self { worker: Some(id), ..Self::of_writer(connection, id) }
    }

    pub(super) fn of_writer(connection: &'a Connection, token: i64) -> Self {
        Self { holder: Some(token), ..Self::of_nobody(connection, Format::V2) }
    }

    pub(super) fn of_nobody(connection: &'a Connection, format: Format) -> Self {
        Self { connection, worker: None, holder: None, format, link: None }
    }
}
