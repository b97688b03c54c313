//! Decodes a stored row of `records` into a record, and detects damage.

use everstate::{
    record::{Epoch, Layout, Record, check_key},
    store::journal::{Link, Point},
};

use super::{
    Cell, Cells, DamagedRow, LAYOUT_ID, Row, RowCells, UPRIGHT, ZERO, bytes, checksum, integer,
    string, text,
};

/// A stored row of `layouts`, which may be damaged or missing.
#[derive(Clone)]
pub(crate) struct StoredLayout {
    checksum: i64,
    parsed: Result<Layout, String>,
}

impl StoredLayout {
    /// `json` is null if there is no such row.
    pub(crate) fn new(id: i64, json: Result<Cell<'_>, String>) -> Self {
        let parse = |json| Layout::from_json(json).map_err(|error| error.to_string());
        let (bytes, parsed): (&[u8], _) = match &json {
            Ok(Cell::Text(json)) => (json.as_bytes(), parse(json)),
            Ok(Cell::Null) => (&[], Err(format!("there is no layout {id}"))),
            _ => (&[], Err(format!("layout {id} is not text in UTF-8"))),
        };
        Self { checksum: checksum::of_layout(bytes), parsed }
    }
}

/// The first columns of a query's row, which are those of [`Format::selection`](super::Format::selection).
pub(crate) struct StoredRow<'a, R> {
    row: &'a R,
    key: Cell<'a>,
    cells: RowCells<'a>,
    /// The first column whose cell the driver could not read, and why.
    fault: Option<(usize, String)>,
}

impl<'a, R: Row> StoredRow<'a, R> {
    pub(crate) fn of(row: &'a R) -> Self {
        let key = row.cell(0).unwrap_or(Cell::Null);
        let mut stored = Self { row, key, cells: [const { Cell::Null }; _], fault: None };
        for (column, cell) in stored.cells.iter_mut().enumerate() {
            match row.cell(column + 1) {
                Ok(value) => *cell = value,
                Err(cause) => _ = stored.fault.get_or_insert((column, cause)),
            }
        }
        stored
    }

    /// Whether these are the NULLs of an outer join that has found no row.
    #[cfg(feature = "sqlite")]
    pub(crate) fn is_absent(&self) -> bool {
        matches!(self.key, Cell::Null)
    }

    pub(crate) fn layout_id(&self) -> Option<i64> {
        let Cell::Integer(id) = self.cells[LAYOUT_ID] else { return None };
        Some(id)
    }

    /// Computes the checksum of the row's current contents.
    pub(crate) fn checksum(&self, layout: Option<&StoredLayout>) -> i64 {
        checksum::of_row(&self.key, &self.cells, layout.map_or(0, |layout| layout.checksum))
            ^ checksum::of_link(&self.link_cells())
    }

    fn link_cells(&self) -> [Cell<'a>; 2] {
        [2, 3].map(|offset| self.row.cell(self.cells.len() + offset).unwrap_or(Cell::Null))
    }

    pub(crate) fn link(&self) -> Option<Link> {
        let [Cell::Integer(writer), Cell::Integer(point)] = self.link_cells() else { return None };
        Some(Link { writer, point: Point(point.cast_unsigned()) })
    }

    /// Whether the row has the checksum that it was saved with. A version 1 row has none, and passes.
    pub(crate) fn is_intact(&self, layout: Option<&StoredLayout>) -> bool {
        match self.row.cell(self.cells.len() + 1) {
            Ok(Cell::Null) => true,
            Ok(Cell::Integer(stored)) => stored == self.checksum(layout),
            _ => false,
        }
    }

    /// Decodes the record, which is [marked](Record::damage) if the row is damaged. A field whose cell cannot
    /// be decoded gets its default. Fails only if the key itself is unreadable.
    pub(crate) fn to_record(&self, layout: Option<&StoredLayout>) -> Result<Record, DamagedRow> {
        let mut record = Record::new(match &self.key {
            Cell::Text(key) if check_key(key).is_ok() => key.as_ref().to_owned(),
            _ => Cells::of(self.row)?.0,
        });
        let mut fields = Fields { cells: &self.cells, column: 0, fault: self.fault.clone() };
        record.epoch = Epoch(fields.next(integer).unwrap_or(0));
        record.version = fields.next(integer).map_or(0, i64::cast_unsigned);
        fields.set(&mut record.scene_id, integer);
        fields.set(&mut record.owned, flag);
        fields.set(&mut record.server_driven, flag);
        fields.set(&mut record.replicated, flag);
        fields.set(&mut record.prefab_id, integer);
        fields.set(&mut record.prefab_name, string);
        fields.set(&mut record.scope_key, string);
        fields.set(&mut record.container_id, string);
        fields.set(&mut record.part_id, string);
        fields.set(&mut record.carrier_key, string);
        fields.set(&mut record.parent_key, string);
        fields.set(&mut record.position, |cell| floats(cell, ZERO));
        fields.set(&mut record.rotation, |cell| floats(cell, UPRIGHT));
        fields.set(&mut record.velocity, |cell| floats(cell, ZERO));
        fields.set(&mut record.name, string);
        fields.set(&mut record.saved_at, integer);
        fields.set(&mut record.saved_by, string);
        fields.set(&mut record.layout, |cell| match (cell, layout) {
            (_, Some(layout)) => layout.parsed.clone().map(Some),
            (Cell::Null, None) => Ok(None),
            (_, None) => Err("it is not an integer".into()),
        });
        fields.set(&mut record.references, |cell| match cell {
            Cell::Null => Ok(Vec::new()),
            cell => serde_json::from_str(text(cell)?).map_err(|error| error.to_string()),
        });
        fields.set(&mut record.state, |cell| bytes(cell).map(<[u8]>::to_vec));

        if let Some((column, cause)) = fields.fault {
            let name = super::column_name(column);
            record.mark_damaged(format!("its column {name} cannot be read: {cause}"));
        } else if !self.is_intact(layout) {
            record.mark_damaged("its row, or its layout, does not match its checksum");
        }
        Ok(record)
    }
}

/// Decodes the cells of a row in turn, and remembers the first that is invalid.
struct Fields<'a> {
    cells: &'a RowCells<'a>,
    column: usize,
    fault: Option<(usize, String)>,
}

impl<'a> Fields<'a> {
    fn next<T>(&mut self, decode: impl FnOnce(&Cell<'a>) -> Result<T, String>) -> Option<T> {
        let column = self.column;
        self.column += 1;
        decode(&self.cells[column]).map_err(|cause| self.fault.get_or_insert((column, cause))).ok()
    }

    fn set<T>(&mut self, field: &mut T, decode: impl FnOnce(&Cell<'a>) -> Result<T, String>) {
        if let Some(value) = self.next(decode) {
            *field = value;
        }
    }
}

fn flag(cell: &Cell<'_>) -> Result<bool, String> {
    if let Cell::Flag(flag) = *cell {
        return Ok(flag);
    }
    let number: i64 = integer(cell)?;
    bool::try_from(number).map_err(|_| format!("{number} is neither 0 nor 1"))
}

fn floats<const N: usize>(cell: &Cell<'_>, usual: [f32; N]) -> Result<[f32; N], String> {
    let bytes = bytes(cell)?;
    let (words, rest) = bytes.as_chunks();
    match <[[u8; 4]; N]>::try_from(words) {
        _ if bytes.is_empty() => Ok(usual),
        Ok(words) if rest.is_empty() => Ok(words.map(f32::from_le_bytes)),
        _ => Err(format!("it has {} bytes, not {}", bytes.len(), 4 * N)),
    }
}
