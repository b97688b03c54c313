//! Converts between records and rows, for both databases.

pub(crate) mod checksum;
mod record_claim;
mod stored;

use std::{
    borrow::{Borrow, Cow},
    fmt::Display,
};

use everstate::{
    record::{Epoch, Layout, Record, check_key},
    store::{KeyState, Stamp, StoreError, journal::Link},
};

pub(crate) use record_claim::RecordClaim;
pub(crate) use stored::{StoredLayout, StoredRow};

/// The columns of a record's fields but the key, in the order that [`NewRow`] and [`StoredRow`] have them.
pub(crate) const COLUMNS: &str = "epoch, version, scene_id, owned, server_driven, replicated, \
    prefab_id, prefab_name, scope_key, container_id, part_id, carrier_key, parent_key, position, \
    rotation, velocity, name, saved_at, saved_by, layout_id, refs, state";

/// A value for each of [`COLUMNS`].
pub(crate) type RowCells<'a> = [Cell<'a>; 22];

/// The most records in a batch. A batch also ends with the record that brings it to this many bytes.
pub(crate) const BATCH_KEYS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

pub(crate) fn next_batch<R: Borrow<Record>>(
    records: &mut impl Iterator<Item = Result<R, StoreError>>,
) -> Result<Vec<R>, StoreError> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_KEYS
        && bytes < BATCH_BYTES
        && let Some(record) = records.next().transpose()?
    {
        bytes += record.borrow().size();
        batch.push(record);
    }
    Ok(batch)
}

/// The records of an import.
pub(crate) type Records<'a> = &'a mut dyn Iterator<Item = Result<Record, StoreError>>;

/// Indexes into [`COLUMNS`].
const EPOCH: usize = 0;
const VERSION: usize = 1;
const LAYOUT_ID: usize = 19;

/// The most layouts that one transaction keeps in memory.
pub(crate) const CACHED_LAYOUTS: usize = 1024;

const CLAIM: &str = "claim";
pub(crate) const TOMBSTONE: &str = "tombstone";

/// A version of a store's format that this build reads. Only `Store::mend` writes an older version, so that
/// it can work beside the server of an earlier release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    V1,
    /// Each record has a checksum and a link, and the store has a journal and a history.
    V2,
}

impl Format {
    pub(crate) fn of(version: i32) -> Option<Self> {
        match version {
            1 => Some(Self::V1),
            2 => Some(Self::V2),
            _ => None,
        }
    }

    /// What to select for a [`StoredRow`]: the key, [`COLUMNS`], the checksum and the link.
    pub(crate) fn selection(self) -> String {
        match self {
            Self::V1 => format!("key, {COLUMNS}{}", ", CAST(NULL AS bigint)".repeat(3)),
            Self::V2 => format!("key, {COLUMNS}, checksum, journal_writer, journal_point"),
        }
    }

    /// Returns `sql`, a fragment that writes the checksum and the link, or "" if this format has neither.
    pub(crate) fn with_checksum(self, sql: &str) -> &str {
        match self {
            Self::V1 => "",
            Self::V2 => sql,
        }
    }
}

/// One value of a row.
#[derive(Debug, Clone)]
pub(crate) enum Cell<'a> {
    Null,
    Flag(bool),
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Cell<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Flag(flag) => Cell::Flag(flag),
            Self::Integer(number) => Cell::Integer(number),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
        }
    }

    /// Stores floats as bytes (none for `usual`), since SQL's floats lose minus zero or the bits of a NaN.
    fn floats<const N: usize>(floats: [f32; N], usual: [f32; N]) -> Self {
        Self::Bytes(match floats.map(f32::to_bits) == usual.map(f32::to_bits) {
            true => Cow::Borrowed(&[]),
            false => floats.map(f32::to_le_bytes).as_flattened().to_vec().into(),
        })
    }
}

impl PartialEq for Cell<'_> {
    /// Skips comparing empty slices: their pointers dangle, which is slow on some processors.
    fn eq(&self, other: &Self) -> bool {
        let is_same = |a: &[u8], b: &[u8]| a.len() == b.len() && (a.is_empty() || a == b);
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Flag(a), Self::Flag(b)) => a == b,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => is_same(a.as_bytes(), b.as_bytes()),
            (Self::Bytes(a), Self::Bytes(b)) => is_same(a, b),
            _ => false,
        }
    }
}

/// The position or the velocity, and the rotation, that an empty cell stands for.
const ZERO: [f32; 3] = [0.0; 3];
const UPRIGHT: [f32; 4] = [0.0, 0.0, 0.0, 1.0];

/// The row of `layouts` that a record will refer to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LayoutId {
    id: i64,
    checksum: i64,
}

impl LayoutId {
    pub(crate) fn new(id: i64, layout: &Layout) -> Self {
        Self { id, checksum: checksum::of_layout(layout.as_json().as_bytes()) }
    }
}

/// A record as it is to be written.
pub(crate) struct NewRow<'a> {
    pub(crate) cells: RowCells<'a>,
    /// The checksum at version 0. The statement [adds the version](checksum::with_version), as it may choose it.
    pub(crate) checksum: i64,
}

impl<'a> NewRow<'a> {
    pub(crate) fn new(
        record: &'a Record,
        stamp: Stamp,
        layout: Option<LayoutId>,
        link: Option<Link>,
    ) -> Self {
        let cells = cells(record, stamp, layout.map(|layout| layout.id));
        let layout = layout.map_or(0, |layout| layout.checksum);
        let checksum = checksum::of_row(&Cell::text(&record.key), &cells, layout);
        Self {
            cells,
            checksum: checksum ^ stamp.version.cast_signed() ^ checksum::of_link(&link_cells(link)),
        }
    }
}

/// The values of `journal_writer` and `journal_point`.
pub(crate) fn link_cells(link: Option<Link>) -> [Cell<'static>; 2] {
    link.map_or([Cell::Null, Cell::Null], |link| {
        [link.writer, link.point.0.cast_signed()].map(Cell::Integer)
    })
}

/// The indexes into [`COLUMNS`] of all that a fold can change: the version, the pose, the time, the layout, the
/// references and the state.
pub(crate) const FOLDED: [usize; 8] = [VERSION, 13, 14, 15, 17, LAYOUT_ID, 20, 21];

/// The name of one of [`COLUMNS`].
pub(crate) fn column_name(index: usize) -> &'static str {
    COLUMNS.split(", ").nth(index).unwrap_or_default()
}

fn cells(record: &Record, stamp: Stamp, layout_id: Option<i64>) -> RowCells<'_> {
    let references = (!record.references.is_empty()).then(|| {
        serde_json::to_string(&record.references).expect("a reference is only text and a number")
    });
    [
        Cell::Integer(record.epoch.0.into()),
        Cell::Integer(stamp.version.cast_signed()),
        Cell::Integer(record.scene_id.into()),
        Cell::Flag(record.owned),
        Cell::Flag(record.server_driven),
        Cell::Flag(record.replicated),
        Cell::Integer(record.prefab_id.into()),
        Cell::text(&record.prefab_name),
        Cell::text(&record.scope_key),
        Cell::text(&record.container_id),
        Cell::text(&record.part_id),
        Cell::text(&record.carrier_key),
        Cell::text(&record.parent_key),
        Cell::floats(record.position, ZERO),
        Cell::floats(record.rotation, UPRIGHT),
        Cell::floats(record.velocity, ZERO),
        Cell::text(&record.name),
        Cell::Integer(stamp.saved_at),
        Cell::text(&record.saved_by),
        layout_id.map_or(Cell::Null, Cell::Integer),
        references.map_or(Cell::Null, |json| Cell::Text(json.into())),
        Cell::Bytes(record.state.as_slice().into()),
    ]
}

/// A SQL condition: the row of `records` accepts a save at the epoch `offered`, and gets the next version.
/// This is the usual case of [`KeyState::save`], decided within the `UPDATE`. Other cases go to that method.
pub(crate) fn takes_save(offered: &str) -> String {
    format!(
        "records.epoch BETWEEN 0 AND {offered} AND records.version BETWEEN 0 AND {}",
        i64::MAX - 1
    )
}

/// A statement that resets each epoch outside the range of `u32` to 0. A read reports such an epoch as 0, so
/// this lets the record be mended. `keys` is a SQL condition that selects the rows.
pub(crate) fn reset_damaged_epochs(keys: &str) -> String {
    format!("UPDATE records SET epoch = 0 WHERE {keys} AND epoch NOT BETWEEN 0 AND {}", u32::MAX)
}

/// The `kind` in `vacant_keys` of a key that has been claimed or deleted.
pub(crate) fn vacant_kind(state: KeyState) -> &'static str {
    match state {
        KeyState::Tombstone(_) => TOMBSTONE,
        _ => CLAIM,
    }
}

/// A result row of either database's driver.
pub(crate) trait Row {
    fn cell(&self, index: usize) -> Result<Cell<'_>, String>;
}

/// A row with an unreadable column. The message is printed after the name of the store.
#[derive(Debug, thiserror::Error)]
#[error("is damaged in column {column} of {key:?}: {cause}; mend that, or restore a backup")]
pub(crate) struct DamagedRow {
    key: String,
    column: &'static str,
    cause: String,
}

/// Decodes in order the cells of a row that starts with its key. Errors name the damaged column.
pub(crate) struct Cells<'a, R> {
    row: &'a R,
    index: usize,
}

impl<'a, R: Row> Cells<'a, R> {
    /// Returns the key, and a cursor over the remaining cells.
    pub(crate) fn of(row: &'a R) -> Result<(String, Self), DamagedRow> {
        let mut cells = Self { row, index: 0 };
        let key = cells.text("key")?;
        check_key(&key).map_err(|error| cells.damaged("key", error))?;
        Ok((key, cells))
    }

    /// Reads `epoch, version` of `records`.
    pub(crate) fn record_state(&mut self) -> Result<KeyState, DamagedRow> {
        Ok(KeyState::Record { epoch: Epoch(self.integer("epoch")?), version: self.version()? })
    }

    /// Reads `epoch, kind` of `vacant_keys`.
    pub(crate) fn vacant_state(&mut self) -> Result<KeyState, DamagedRow> {
        let epoch = Epoch(self.integer("epoch")?);
        self.next("kind", |cell| match text(cell)? {
            CLAIM => Ok(KeyState::Claimed(epoch)),
            TOMBSTONE => Ok(KeyState::Tombstone(epoch)),
            kind => Err(format!("{kind:?} is no kind of vacant key")),
        })
    }

    pub(crate) fn integer<T: TryFrom<i64>>(
        &mut self,
        column: &'static str,
    ) -> Result<T, DamagedRow> {
        self.next(column, integer)
    }

    fn version(&mut self) -> Result<u64, DamagedRow> {
        self.integer("version").map(i64::cast_unsigned)
    }

    fn text(&mut self, column: &'static str) -> Result<String, DamagedRow> {
        self.next(column, string)
    }

    fn next<T>(
        &mut self,
        column: &'static str,
        decode: impl FnOnce(&Cell<'a>) -> Result<T, String>,
    ) -> Result<T, DamagedRow> {
        let cell = self.row.cell(self.index);
        self.index += 1;
        cell.and_then(|cell| decode(&cell)).map_err(|cause| self.damaged(column, cause))
    }

    fn damaged(&self, column: &'static str, cause: impl Display) -> DamagedRow {
        let key = match self.row.cell(0) {
            Ok(Cell::Text(key)) => key.into_owned(),
            Ok(Cell::Bytes(key)) => String::from_utf8_lossy(&key).into_owned(),
            _ => String::new(),
        };
        DamagedRow { key, column, cause: cause.to_string() }
    }
}

fn integer<T: TryFrom<i64>>(cell: &Cell<'_>) -> Result<T, String> {
    let Cell::Integer(number) = *cell else { return Err("it is not an integer".into()) };
    T::try_from(number).map_err(|_| format!("{number} is out of range"))
}

fn text<'a>(cell: &'a Cell<'_>) -> Result<&'a str, String> {
    let Cell::Text(text) = cell else { return Err("it is not text in UTF-8".into()) };
    Ok(text)
}

fn string(cell: &Cell<'_>) -> Result<String, String> {
    text(cell).map(str::to_owned)
}

fn bytes<'a>(cell: &'a Cell<'_>) -> Result<&'a [u8], String> {
    let Cell::Bytes(bytes) = cell else { return Err("it is not bytes".into()) };
    Ok(bytes)
}
