//! Caches of the table `layouts`, which has each distinct layout once. Both last for one transaction, since a
//! rollback invalidates the ids.

use std::collections::{BTreeMap, HashMap};

use everstate::record::Layout;
use rusqlite::{Connection, OptionalExtension};

use super::Failure;
use crate::row::{CACHED_LAYOUTS, Cell, Format, LayoutId, Row, StoredLayout};

/// Finds layouts by their ids.
pub(super) struct Layouts<'a> {
    connection: &'a Connection,
    known: BTreeMap<i64, StoredLayout>,
}

impl<'a> Layouts<'a> {
    pub(super) fn new(connection: &'a Connection) -> Self {
        Self { connection, known: BTreeMap::new() }
    }

    pub(super) fn get(&mut self, id: Option<i64>) -> Result<Option<&StoredLayout>, Failure> {
        let Some(id) = id else { return Ok(None) };
        if !self.known.contains_key(&id) {
            if self.known.len() == CACHED_LAYOUTS {
                self.known.clear();
            }
            let query = "SELECT json FROM layouts WHERE id = ?1";
            let mut statement = self.connection.prepare_cached(query)?;
            let mut rows = statement.query([id])?;
            let json = rows.next()?.map_or(Ok(Cell::Null), |row| row.cell(0));
            self.known.insert(id, StoredLayout::new(id, json));
        }
        Ok(self.known.get(&id))
    }
}

/// Finds the ids of layouts, and adds those that the store does not have.
pub(super) struct LayoutIds<'a> {
    connection: &'a Connection,
    format: Format,
    known: HashMap<Layout, LayoutId>,
}

impl<'a> LayoutIds<'a> {
    pub(super) fn new(connection: &'a Connection, format: Format) -> Self {
        Self { connection, format, known: HashMap::new() }
    }

    pub(super) fn get(&mut self, layout: Option<&Layout>) -> Result<Option<LayoutId>, Failure> {
        let Some(layout) = layout else { return Ok(None) };
        if let Some(&id) = self.known.get(layout) {
            return Ok(Some(id));
        }
        let json = layout.as_json();
        let query = "SELECT id FROM layouts WHERE json = ?1";
        let found = self.connection.prepare_cached(query)?.query_row([json], |row| row.get(0));
        let id = match found.optional()? {
            Some(id) => LayoutId::new(id, layout),
            None => self.add(layout)?,
        };
        if self.known.len() == CACHED_LAYOUTS {
            self.known.clear();
        }
        self.known.insert(layout.clone(), id);
        Ok(Some(id))
    }

    fn add(&self, layout: &Layout) -> Result<LayoutId, Failure> {
        let json = layout.as_json();
        match self.format {
            Format::V1 => {
                self.connection.execute("INSERT INTO layouts (json) VALUES (?1)", [json])?
            }
            Format::V2 => {
                let sql = "INSERT INTO layouts (json, checksum) VALUES (?1, ?2)";
                let checksum = crate::row::checksum::of_layout(json.as_bytes());
                self.connection.prepare_cached(sql)?.execute((json, checksum))?
            }
        };
        Ok(LayoutId::new(self.connection.last_insert_rowid(), layout))
    }
}
