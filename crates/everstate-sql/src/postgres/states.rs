//! Looks up the states of a batch's keys, which then stay as they are until the transaction ends.
//!
//! The sole writer's fence ensures that. A worker locks each key: its record, or else its row in
//! `vacant_keys`. An unknown key gets a placeholder there, which the write replaces or deletes.

use std::collections::HashMap;

use everstate::store::KeyState;
use tokio_postgres::{Row, types::Type};

use super::{
    Failure,
    cell::{Text, texts},
    connection::Parameter,
    writing::Writing,
};
use crate::row::{Cell, Cells};

const RECORDS: &str = "SELECT key, epoch, version FROM records WHERE key = ANY($1)";

pub(super) struct States<'a> {
    states: HashMap<&'a str, KeyState>,
    /// The names of the other live workers that have claimed vacant keys.
    claimants: HashMap<String, String>,
    is_locked: bool,
}

impl<'a> States<'a> {
    pub(super) fn find(
        writing: Writing<'_>,
        keys: impl Iterator<Item = &'a str>,
    ) -> Result<Self, Failure> {
        let Writing { connection, worker, .. } = writing;
        let states = keys.map(|key| (key, KeyState::Unknown)).collect();
        let mut states = Self { states, claimants: HashMap::new(), is_locked: worker.is_some() };
        let lock = if states.is_locked { "ORDER BY key FOR UPDATE" } else { "" };
        let records = format!("{RECORDS} {lock}");
        let rows = connection.query(&records, &[(&states.unknown(), Type::TEXT_ARRAY)])?;
        states.note_records(&rows)?;

        let keys = states.unknown();
        if keys.is_empty() {
            return Ok(states);
        }
        let with: [Parameter<'_>; 2] = [(&keys, Type::TEXT_ARRAY), (&worker, Type::INT8)];
        let vacant = "SELECT key, epoch, kind, (
                SELECT name FROM workers JOIN heartbeats ON heartbeats.worker = id
                WHERE id = vacant_keys.worker AND id <> $2 AND expires_at > clock_timestamp()
            ) FROM vacant_keys WHERE key = ANY($1) AND kind <> 'placeholder'";
        if !states.is_locked {
            states.note_vacant(&connection.query(vacant, &with)?)?;
            return Ok(states);
        }
        // An existing row is locked, though not updated. Whoever creates a record has that lock, so the
        // second read of the records is final.
        let reserve = "INSERT INTO vacant_keys (key, epoch, kind)
            SELECT key, 0, 'placeholder' FROM unnest($1) key
            ON CONFLICT (key) DO UPDATE SET kind = excluded.kind WHERE false";
        let replies = connection.replies(&[
            (reserve, &with[..1]),
            (vacant, &with),
            (&records, &with[..1]),
        ])?;
        states.note_vacant(&replies[1])?;
        states.note_records(&replies[2])?;
        if !replies[2].is_empty() {
            let sql = "DELETE FROM vacant_keys WHERE key = ANY($1)
                AND EXISTS (SELECT FROM records WHERE records.key = vacant_keys.key)";
            connection.query(sql, &with[..1])?;
        }
        Ok(states)
    }

    pub(super) fn of(&mut self, key: &str) -> &mut KeyState {
        self.states.get_mut(key).expect("it is a key of the batch")
    }

    pub(super) fn claimant(&self, key: &str) -> Option<&str> {
        self.claimants.get(key).map(String::as_str)
    }

    /// Whether the key has a row in `vacant_keys`.
    pub(super) fn is_marked(&self, key: &str) -> bool {
        match self.states[key] {
            KeyState::Record { .. } => false,
            KeyState::Unknown => self.is_locked,
            KeyState::Claimed(_) | KeyState::Tombstone(_) => true,
        }
    }

    /// The keys whose state is unknown, in the sorted order in which every worker locks them.
    fn unknown(&self) -> Vec<Cell<'a>> {
        let unknown = self.states.iter().filter(|(_, state)| **state == KeyState::Unknown);
        let mut keys = Vec::from_iter(unknown.map(|(key, _)| *key));
        keys.sort_unstable();
        texts(keys)
    }

    /// Like [`of`](Self::of), for a key read from a row. An index still finds a row whose key is damaged.
    fn found(&mut self, key: &str) -> Result<&mut KeyState, Failure> {
        let damaged =
            || Failure::Damaged(format!("an index has another key for the row of {key:?}"));
        self.states.get_mut(key).ok_or_else(damaged)
    }

    fn note_records(&mut self, rows: &[Row]) -> Result<(), Failure> {
        for row in rows {
            let (key, mut cells) = Cells::of(row)?;
            *self.found(&key)? = cells.record_state()?;
        }
        Ok(())
    }

    fn note_vacant(&mut self, rows: &[Row]) -> Result<(), Failure> {
        for row in rows {
            let (key, mut cells) = Cells::of(row)?;
            *self.found(&key)? = cells.vacant_state()?;
            if let Some(Text(name)) = row.try_get(3)? {
                self.claimants.insert(key, name);
            }
        }
        Ok(())
    }
}
