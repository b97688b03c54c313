//! A record as a row, and back.

use std::{fmt::Display, io};

use everstate::{
    record::{Epoch, Layout, Record, check_key},
    store::Stamp,
};
use rusqlite::{
    Row, Statement, params,
    types::{FromSql, ValueRef},
};

use super::Failure;

/// Every column but the id and the key, in the order that [`write()`] and [`read`] take them.
pub(super) const COLUMNS: &str = "epoch, version, scene_id, owned, server_driven, replicated, \
    prefab_id, prefab_name, scope_key, container_id, part_id, carrier_key, parent_key, position, \
    rotation, velocity, name, saved_at, saved_by, layout_id, refs, state";

/// The parameters for [`COLUMNS`]. The first parameter is left to say which row.
pub(super) const VALUES: &str = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, \
    ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23";

pub(super) fn write(
    statement: &mut Statement<'_>,
    row: &dyn rusqlite::ToSql,
    record: &Record,
    stamp: Stamp,
    layout_id: Option<i64>,
) -> Result<(), Failure> {
    let references = (!record.references.is_empty())
        .then(|| serde_json::to_string(&record.references))
        .transpose()
        .map_err(io::Error::from)?;
    statement.execute(params![
        row,
        record.epoch.0,
        stamp.version.cast_signed(),
        record.scene_id,
        record.owned,
        record.server_driven,
        record.replicated,
        record.prefab_id,
        record.prefab_name,
        record.scope_key,
        record.container_id,
        record.part_id,
        record.carrier_key,
        record.parent_key,
        record.position.map(f32::to_le_bytes).as_flattened(),
        record.rotation.map(f32::to_le_bytes).as_flattened(),
        record.velocity.map(f32::to_le_bytes).as_flattened(),
        record.name,
        stamp.saved_at,
        record.saved_by,
        layout_id,
        references,
        record.state,
    ])?;
    Ok(())
}

/// Reads a row of the key and [`COLUMNS`].
pub(super) fn read(
    row: &Row<'_>,
    layout: impl FnOnce(i64) -> Result<Layout, String>,
) -> Result<Record, Failure> {
    let mut cells = Cells::new(row);
    let mut record = Record::new(cells.key()?);
    record.epoch = cells.epoch()?;
    record.version = cells.version()?;
    record.scene_id = cells.next("scene_id")?;
    record.owned = cells.flag("owned")?;
    record.server_driven = cells.flag("server_driven")?;
    record.replicated = cells.flag("replicated")?;
    record.prefab_id = cells.next("prefab_id")?;
    record.prefab_name = cells.next("prefab_name")?;
    record.scope_key = cells.next("scope_key")?;
    record.container_id = cells.next("container_id")?;
    record.part_id = cells.next("part_id")?;
    record.carrier_key = cells.next("carrier_key")?;
    record.parent_key = cells.next("parent_key")?;
    record.position = cells.floats("position")?;
    record.rotation = cells.floats("rotation")?;
    record.velocity = cells.floats("velocity")?;
    record.name = cells.next("name")?;
    record.saved_at = cells.next("saved_at")?;
    record.saved_by = cells.next("saved_by")?;
    record.layout = cells.convert("layout_id", |id: Option<i64>| id.map(layout).transpose())?;
    record.references = cells.convert("refs", |json: Option<String>| {
        json.map_or(Ok(Vec::new()), |json| serde_json::from_str(&json))
    })?;
    record.state = cells.next("state")?;
    Ok(record)
}

/// Takes the cells of a row in turn, and names the one that is damaged.
pub(super) struct Cells<'a> {
    key: &'a [u8],
    row: &'a Row<'a>,
    index: usize,
}

impl<'a> Cells<'a> {
    /// For a row that starts with its key.
    pub(super) fn new(row: &'a Row<'a>) -> Self {
        let key = row.get_ref(0).ok().and_then(|key| key.as_bytes().ok());
        let key = key.unwrap_or_default();
        Self { key, row, index: 0 }
    }

    /// For a row that was found by its key.
    pub(super) fn of(key: &'a str, row: &'a Row<'a>) -> Self {
        let key = key.as_bytes();
        Self { key, row, index: 0 }
    }

    pub(super) fn key(&mut self) -> Result<String, Failure> {
        self.convert("key", |key: String| check_key(&key).map(|()| key))
    }

    pub(super) fn epoch(&mut self) -> Result<Epoch, Failure> {
        self.next("epoch").map(Epoch)
    }

    pub(super) fn version(&mut self) -> Result<u64, Failure> {
        self.next("version").map(i64::cast_unsigned)
    }

    pub(super) fn next<T: FromSql>(&mut self, column: &'static str) -> Result<T, Failure> {
        self.convert(column, Ok::<T, String>)
    }

    pub(super) fn convert<T: FromSql, U, E: Display>(
        &mut self,
        column: &'static str,
        convert: impl FnOnce(T) -> Result<U, E>,
    ) -> Result<U, Failure> {
        self.cell(column, |cell| {
            let value = T::column_result(cell).map_err(|error| error.to_string())?;
            convert(value).map_err(|error| error.to_string())
        })
    }

    fn flag(&mut self, column: &'static str) -> Result<bool, Failure> {
        self.convert(column, |number: i64| {
            bool::try_from(number).map_err(|_| format!("{number} is neither 0 nor 1"))
        })
    }

    fn floats<const N: usize>(&mut self, column: &'static str) -> Result<[f32; N], Failure> {
        self.cell(column, |cell| {
            let bytes = cell.as_blob().map_err(|error| error.to_string())?;
            let (words, rest) = bytes.as_chunks();
            match <[[u8; 4]; N]>::try_from(words) {
                Ok(words) if rest.is_empty() => Ok(words.map(f32::from_le_bytes)),
                _ => Err(format!("it has {} bytes, not {}", bytes.len(), 4 * N)),
            }
        })
    }

    fn cell<T>(
        &mut self,
        column: &'static str,
        decode: impl FnOnce(ValueRef<'_>) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let cell = self.row.get_ref(self.index)?;
        self.index += 1;
        decode(cell).map_err(|cause| {
            let key = String::from_utf8_lossy(self.key).into_owned();
            Failure::DamagedRow { key, column, cause }
        })
    }
}
