//! A record as a row, and back, for either database.

use std::{borrow::Cow, fmt::Display};

use everstate::{
    record::{Epoch, Layout, Record, check_key},
    store::{KeyState, Stamp},
};

/// Every column but the key, in the order that [`cells`] and [`Cells::record`] take them.
pub(crate) const COLUMNS: &str = "epoch, version, scene_id, owned, server_driven, replicated, \
    prefab_id, prefab_name, scope_key, container_id, part_id, carrier_key, parent_key, position, \
    rotation, velocity, name, saved_at, saved_by, layout_id, refs, state";

/// The most layouts that one transaction keeps in memory.
pub(crate) const CACHED_LAYOUTS: usize = 1024;

const CLAIM: &str = "claim";
pub(crate) const TOMBSTONE: &str = "tombstone";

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

    /// As bytes, since SQL's floats lose minus zero or the bits of a NaN.
    fn floats<const N: usize>(floats: [f32; N], usual: [f32; N]) -> Self {
        Self::Bytes(match floats.map(f32::to_bits) == usual.map(f32::to_bits) {
            true => Cow::Borrowed(&[]),
            false => floats.map(f32::to_le_bytes).as_flattened().to_vec().into(),
        })
    }
}

impl PartialEq for Cell<'_> {
    /// Some processors take long to compare two empty slices, which point at no memory.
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

/// The values for [`COLUMNS`].
pub(crate) fn cells(record: &Record, stamp: Stamp, layout_id: Option<i64>) -> [Cell<'_>; 22] {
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

/// Whether a row of `records` takes a save at the epoch `offered`, whose stamp is then the next version. It is the usual
/// case of [`KeyState::save`], for a statement to decide as it writes. Whatever it leaves goes to that.
pub(crate) fn takes_save(offered: &str) -> String {
    format!(
        "records.epoch BETWEEN 0 AND {offered} AND records.version BETWEEN 0 AND {}",
        i64::MAX - 1
    )
}

/// The `kind` in `vacant_keys` of a key that has been claimed or deleted.
pub(crate) fn vacant_kind(state: KeyState) -> &'static str {
    match state {
        KeyState::Tombstone(_) => TOMBSTONE,
        _ => CLAIM,
    }
}

/// A row as a database hands it out.
pub(crate) trait Row {
    fn cell(&self, index: usize) -> Result<Cell<'_>, String>;
}

/// Its message follows the name of the store.
#[derive(Debug, thiserror::Error)]
#[error("is damaged in column {column} of {key:?}: {cause}; mend that, or restore a backup")]
pub(crate) struct DamagedRow {
    key: String,
    column: &'static str,
    cause: String,
}

/// Takes the cells of a row that starts with its key in turn, and names the one that is damaged.
pub(crate) struct Cells<'a, R> {
    row: &'a R,
    index: usize,
}

impl<'a, R: Row> Cells<'a, R> {
    /// Gives the key, and the cells after it.
    pub(crate) fn of(row: &'a R) -> Result<(String, Self), DamagedRow> {
        let mut cells = Self { row, index: 0 };
        let key = cells.text("key")?;
        check_key(&key).map_err(|error| cells.damaged("key", error))?;
        Ok((key, cells))
    }

    /// Reads [`COLUMNS`].
    pub(crate) fn record(
        row: &'a R,
        layout: impl FnOnce(i64) -> Result<Layout, String>,
    ) -> Result<Record, DamagedRow> {
        let (key, mut cells) = Self::of(row)?;
        let mut record = Record::new(key);
        record.epoch = Epoch(cells.integer("epoch")?);
        record.version = cells.version()?;
        record.scene_id = cells.integer("scene_id")?;
        record.owned = cells.flag("owned")?;
        record.server_driven = cells.flag("server_driven")?;
        record.replicated = cells.flag("replicated")?;
        record.prefab_id = cells.integer("prefab_id")?;
        record.prefab_name = cells.text("prefab_name")?;
        record.scope_key = cells.text("scope_key")?;
        record.container_id = cells.text("container_id")?;
        record.part_id = cells.text("part_id")?;
        record.carrier_key = cells.text("carrier_key")?;
        record.parent_key = cells.text("parent_key")?;
        record.position = cells.floats("position", ZERO)?;
        record.rotation = cells.floats("rotation", UPRIGHT)?;
        record.velocity = cells.floats("velocity", ZERO)?;
        record.name = cells.text("name")?;
        record.saved_at = cells.integer("saved_at")?;
        record.saved_by = cells.text("saved_by")?;
        record.layout = cells.next("layout_id", |cell| match cell {
            Cell::Null => Ok(None),
            cell => layout(integer(cell)?).map(Some),
        })?;
        record.references = cells.next("refs", |cell| match cell {
            Cell::Null => Ok(Vec::new()),
            cell => serde_json::from_str(&text(cell)?).map_err(|error| error.to_string()),
        })?;
        record.state = cells.next("state", bytes)?.into_owned();
        Ok(record)
    }

    /// Reads `epoch, version` of `records`.
    pub(crate) fn record_state(&mut self) -> Result<KeyState, DamagedRow> {
        Ok(KeyState::Record { epoch: Epoch(self.integer("epoch")?), version: self.version()? })
    }

    /// Reads `epoch, kind` of `vacant_keys`.
    pub(crate) fn vacant_state(&mut self) -> Result<KeyState, DamagedRow> {
        let epoch = Epoch(self.integer("epoch")?);
        self.next("kind", |cell| match &*text(cell)? {
            CLAIM => Ok(KeyState::Claimed(epoch)),
            TOMBSTONE => Ok(KeyState::Tombstone(epoch)),
            kind => Err(format!("{kind:?} is no kind of vacant key")),
        })
    }

    pub(crate) fn integer<T: TryFrom<i64>>(
        &mut self,
        column: &'static str,
    ) -> Result<T, DamagedRow> {
        self.next(column, |cell| {
            let number = integer(cell)?;
            T::try_from(number).map_err(|_| format!("{number} is out of range"))
        })
    }

    fn version(&mut self) -> Result<u64, DamagedRow> {
        self.integer("version").map(i64::cast_unsigned)
    }

    fn text(&mut self, column: &'static str) -> Result<String, DamagedRow> {
        self.next(column, text).map(Cow::into_owned)
    }

    fn flag(&mut self, column: &'static str) -> Result<bool, DamagedRow> {
        self.next(column, |cell| match cell {
            Cell::Flag(flag) => Ok(flag),
            cell => {
                let number = integer(cell)?;
                bool::try_from(number).map_err(|_| format!("{number} is neither 0 nor 1"))
            }
        })
    }

    fn floats<const N: usize>(
        &mut self,
        column: &'static str,
        usual: [f32; N],
    ) -> Result<[f32; N], DamagedRow> {
        self.next(column, |cell| {
            let bytes = bytes(cell)?;
            let (words, rest) = bytes.as_chunks();
            match <[[u8; 4]; N]>::try_from(words) {
                _ if bytes.is_empty() => Ok(usual),
                Ok(words) if rest.is_empty() => Ok(words.map(f32::from_le_bytes)),
                _ => Err(format!("it has {} bytes, not {}", bytes.len(), 4 * N)),
            }
        })
    }

    fn next<T>(
        &mut self,
        column: &'static str,
        decode: impl FnOnce(Cell<'a>) -> Result<T, String>,
    ) -> Result<T, DamagedRow> {
        let cell = self.row.cell(self.index);
        self.index += 1;
        cell.and_then(decode).map_err(|cause| self.damaged(column, cause))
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

fn integer(cell: Cell<'_>) -> Result<i64, String> {
    let Cell::Integer(number) = cell else { return Err("it is not an integer".into()) };
    Ok(number)
}

fn text(cell: Cell<'_>) -> Result<Cow<'_, str>, String> {
    let Cell::Text(text) = cell else { return Err("it is not text in UTF-8".into()) };
    Ok(text)
}

fn bytes(cell: Cell<'_>) -> Result<Cow<'_, [u8]>, String> {
    let Cell::Bytes(bytes) = cell else { return Err("it is not bytes".into()) };
    Ok(bytes)
}
