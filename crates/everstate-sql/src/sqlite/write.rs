//! Applies writes in one transaction, subject to the epoch rules.

use std::iter;

use everstate::{
    record::{Epoch, Record},
    store::{
        Claim, Imported, KeyState, Stamp, StoreError,
        journal::{Folded, Holding, Link},
    },
};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Params, params_from_iter};

use super::{Failure, claims, layouts::LayoutIds, schema, total::Total};
use crate::row::{
    self, COLUMNS, Cell, Cells, Format, LayoutId, NewRow, Records, RowCells, TOMBSTONE, checksum,
};

/// The SQL parameters for [`COLUMNS`] and the holder. `?1` identifies the row, `?25` is the checksum, and the link follows.
///
/// Text that is compared is first copied, by `|| ''`. Empty text is bound as a dangling pointer, on
/// which the vector form of `memcmp` is very slow.
const VALUES: &str = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 || '', ?11 || '', ?12, ?13 || '',
    ?14 || '', ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24";

/// SQLite rewrites the index of every column that is set, even to the value that it has. So `UNINDEXED` sets
/// only the other columns, and `UNMOVED` matches only a record whose indexed columns are unchanged.
const UNINDEXED: &str = "epoch = ?2, scene_id = ?4, owned = ?5, server_driven = ?6, replicated = ?7,
    prefab_id = ?8, prefab_name = ?9, part_id = ?12, position = ?15, rotation = ?16, velocity = ?17,
    name = ?18, saved_at = ?19, saved_by = ?20, layout_id = ?21, refs = ?22, state = ?23, holder = ?24";
const UNMOVED: &str = "scope_key = ?10 || '' AND container_id = ?11 || ''
    AND carrier_key = ?13 || '' AND parent_key = ?14 || ''";

/// The `SET` list that saves a record at this version, if its indexed columns are unchanged.
fn in_place(format: Format, version: &str) -> String {
    format!("version = {version}, {UNINDEXED}{}", format.with_checksum(&checked(version)))
}

/// The end of a `SET` list, with the checksum for this version and the link.
fn checked(version: &str) -> String {
    format!(
        ", checksum = {}, journal_writer = ?26, journal_point = ?27",
        checksum::with_version("?25", version)
    )
}

pub(super) struct Writer<'a> {
    connection: &'a Connection,
    format: Format,
    find: CachedStatement<'a>,
    insert: CachedStatement<'a>,
    update: CachedStatement<'a>,
    update_unindexed: CachedStatement<'a>,
    /// The writer's term, which is stored as the holder of each record that it claims or saves.
    holder: Option<i64>,
    /// Whether some writer has the lock. One that takes it later has claimed nothing yet.
    is_locked: bool,
    layout_ids: LayoutIds<'a>,
    /// What the transaction has added to the total so far.
    change: Total,
}

struct Found {
    state: KeyState,
    /// The id of its row in `records`.
    row: Option<i64>,
}

impl Found {
    /// The record's version, or 0 if the key has no record, which is how `Total` counts it.
    fn version(&self) -> u64 {
        match self.state {
            KeyState::Record { version, .. } => version,
            _ => 0,
        }
    }
}

impl<'a> Writer<'a> {
    /// Runs `work` inside the caller's transaction.
    pub(super) fn within<T>(
        connection: &'a Connection,
        work: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut writer = Self::new(connection)?;
        let outcome = work(&mut writer)?;
        if writer.format != Format::V1 {
            writer.change.add_to_stored(connection)?;
        }
        Ok(outcome)
    }

    fn new(connection: &'a Connection) -> Result<Self, Failure> {
        let prepare = |sql: &str| connection.prepare_cached(sql);
        let format = schema::format(connection)?;
        let checksum = format!(", {}, ?26, ?27", checksum::with_version("?25", "?3"));
        let columns = format!(
            "{COLUMNS}, holder{}",
            format.with_checksum(", checksum, journal_writer, journal_point")
        );
        let values = format!("{VALUES}{}", format.with_checksum(&checksum));
        Ok(Self {
            connection,
            format,
            find: prepare("SELECT key, epoch, version, id FROM records WHERE key = ?1")?,
            insert: prepare(&format!(
                "INSERT INTO records (key, {columns}) VALUES (?1, {values})"
            ))?,
            update: prepare(&format!("UPDATE records SET ({columns}) = ({values}) WHERE id = ?1"))?,
            update_unindexed: prepare(&format!(
                "UPDATE records SET {} WHERE id = ?1 AND {UNMOVED}",
                in_place(format, "?3")
            ))?,
            holder: None,
            is_locked: true,
            layout_ids: LayoutIds::new(connection, format),
            change: Total::default(),
        })
    }

    /// The connection, the format, and the term that has been checked.
    pub(super) fn context(&self) -> (&'a Connection, Format, Option<i64>) {
        (self.connection, self.format, self.holder)
    }

    pub(super) fn change(&mut self) -> &mut Total {
        &mut self.change
    }

    pub(super) fn set_locked(&mut self, is_locked: bool) {
        self.is_locked = is_locked;
    }

    /// Starts a new term and returns it. That releases every held record.
    pub(super) fn begin_term(&mut self) -> Result<i64, Failure> {
        self.run("UPDATE writer SET term = term + 1", [])?;
        self.term()
    }

    /// Makes the writer of `term` the holder of what this transaction writes. Fails if that term has ended.
    pub(super) fn check_term(&mut self, term: i64) -> Result<(), Failure> {
        match self.term()? {
            current if current == term => self.holder = Some(term),
            current => {
                let [offered, stored] =
                    [term, current].map(|term| Epoch(term.try_into().unwrap_or(u32::MAX)));
                return Err(StoreError::Stale { key: "world".into(), offered, stored }.into());
            }
        }
        Ok(())
    }

    pub(super) fn hold(&mut self, keys: &[String]) -> Result<(), Failure> {
        let sql = "UPDATE records SET holder = ?2 WHERE key = ?1 AND holder IS NOT ?2";
        keys.iter().try_for_each(|key| self.run(sql, (key, self.holder)))
    }

    pub(super) fn release(&mut self, keys: &[String]) -> Result<(), Failure> {
        let sql = "UPDATE records SET holder = NULL WHERE key = ?1 AND holder = ?2";
        keys.iter().try_for_each(|key| self.run(sql, (key, self.holder)))
    }

    pub(super) fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>, Failure> {
        let claims = self.format.with_checksum(
            "UNION ALL SELECT 1 FROM vacant_keys, writer WHERE key = ?1 AND holder = term",
        );
        let query =
            format!("SELECT 1 FROM records, writer WHERE key = ?1 AND holder = term {claims}");
        let holding = |key: &String| {
            let is_held = self.connection.prepare_cached(&query)?.exists([key])?;
            // A live writer's lock file may have been deleted. Ending its term keeps it from undoing the mend.
            if is_held && !self.is_locked {
                self.begin_term()?;
            }
            self.run(&row::reset_damaged_epochs("key = ?1"), [key])?;
            Ok(Holding {
                state: self.find(key)?.state,
                holder: (is_held && self.is_locked).then(String::new),
            })
        };
        keys.iter().map(holding).collect()
    }

    pub(super) fn fold(&mut self, rows: &[Folded<'_>]) -> Result<(), Failure> {
        let columns =
            row::FOLDED.map(|index| format!("{} = ?{}", row::column_name(index), index + 2));
        let sql =
            format!("UPDATE records SET {}{} WHERE key = ?1", columns.join(", "), checked("?3"));
        let mut statement = self.connection.prepare_cached(&sql)?;
        for &Folded { record, old_version, link } in rows {
            let layout = self.layout_ids.get(record.layout.as_ref())?;
            let NewRow { cells, checksum } =
                NewRow::new(record, Stamp::of(record), layout, Some(link));
            let [writer, point] = row::link_cells(Some(link));
            let others = [
                (1, &Cell::text(&record.key)),
                (25, &Cell::Integer(checksum)),
                (26, &writer),
                (27, &point),
            ];
            for (number, cell) in
                row::FOLDED.map(|index| (index + 2, &cells[index])).into_iter().chain(others)
            {
                statement.raw_bind_parameter(number, cell)?;
            }
            statement.raw_execute().map_err(|error| Failure::from(error).writing(&record.key))?;
            self.change.count(record.key.as_bytes(), old_version, record.version);
        }
        Ok(())
    }

    pub(super) fn claim_all(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, Failure> {
        let granted = claims::claim_unchanged(self.connection, claims, self.holder)?;
        let epochs = iter::zip(claims, granted);
        epochs.map(|(claim, granted)| granted.map_or_else(|| self.claim(claim), Ok)).collect()
    }

    fn claim(&mut self, claim: &Claim<'_>) -> Result<Epoch, Failure> {
        let found = self.find(claim.key)?;
        let epoch = found.state.claim(claim)?;
        match found.row {
            Some(id) => self.run(&claims::raise_epoch("id = ?2"), (self.holder, id))?,
            None => self.mark(claim.key, epoch, KeyState::Claimed(epoch))?,
        }
        Ok(epoch)
    }

    pub(super) fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result<(), Failure> {
        let (mut resaver, mut was_there) =
            (Resaver::new(self.connection, self.format, self.holder, link)?, true);
        for record in saves {
            let writing = |failure: Failure| failure.writing(&record.key);
            // New and existing records each come in runs, so try an update first if the last one existed.
            if was_there {
                let layout = self.layout_ids.get(record.layout.as_ref()).map_err(writing)?;
                if resaver.save(record, layout).map_err(writing)? {
                    self.change.count(record.key.as_bytes(), 0, 1);
                    continue;
                }
            }
            let found = self.find(&record.key)?;
            let stamp = found.state.save(record)?;
            self.save(record, stamp, &found, link).map_err(writing)?;
            was_there = found.row.is_some();
        }
        for (key, epoch) in deletes {
            self.delete(key, *epoch).map_err(|failure| failure.writing(key))?;
        }
        Ok(())
    }

    pub(super) fn import(&mut self, records: Records<'_>) -> Result<Imported, Failure> {
        self.holder = None;
        let mut counts = Imported::default();
        for record in records {
            let record = record?;
            let found = self.find(&record.key)?;
            let Some(stamp) = found.state.import(&record)? else {
                counts.stale += 1;
                continue;
            };
            self.save(&record, stamp, &found, None)
                .map_err(|failure| failure.writing(&record.key))?;
            counts.imported += 1;
        }
        Ok(counts)
    }

    pub(super) fn purge(&mut self) -> Result<(), Failure> {
        self.run("DELETE FROM vacant_keys WHERE kind = ?1", [TOMBSTONE])
    }

    fn term(&self) -> Result<i64, Failure> {
        let mut statement = self.connection.prepare_cached("SELECT term FROM writer")?;
        let term = statement.query_row([], |row| row.get(0)).optional()?;
        term.ok_or_else(|| Failure::Damaged("writer has no row".into()))
    }

    fn find(&mut self, key: &str) -> Result<Found, Failure> {
        if let Some(row) = self.find.query([key])?.next()? {
            let (_, mut cells) = Cells::of(row)?;
            let state = cells.record_state()?;
            let row = Some(cells.integer("id")?);
            return Ok(Found { state, row });
        }
        let state = self.find_vacant(key)?;
        Ok(Found { state, row: None })
    }

    fn find_vacant(&self, key: &str) -> Result<KeyState, Failure> {
        let query = "SELECT key, epoch, kind FROM vacant_keys WHERE key = ?1";
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query([key])?;
        let Some(row) = rows.next()? else {
            return Ok(KeyState::Unknown);
        };
        Ok(Cells::of(row)?.1.vacant_state()?)
    }

    fn save(
        &mut self,
        record: &Record,
        stamp: Stamp,
        found: &Found,
        link: Option<Link>,
    ) -> Result<(), Failure> {
        let layout = self.layout_ids.get(record.layout.as_ref())?;
        if found.row.is_none() && found.state != KeyState::Unknown {
            self.run("DELETE FROM vacant_keys WHERE key = ?1", [&record.key])?;
        }
        let row = found.row.map_or_else(|| Cell::text(&record.key), Cell::Integer);
        let NewRow { cells, checksum } = NewRow::new(record, stamp, layout, link);
        let [writer, point] = row::link_cells(link);
        let checked =
            (self.format != Format::V1).then_some([Cell::Integer(checksum), writer, point]);
        let holder = self.holder.map_or(Cell::Null, Cell::Integer);
        let values = || {
            params_from_iter(
                iter::once(&row).chain(&cells).chain([&holder]).chain(checked.iter().flatten()),
            )
        };
        if found.row.is_none() {
            self.insert.execute(values())?;
        } else if self.update_unindexed.execute(values())? == 0 {
            self.update.execute(values())?;
        }
        self.change.count(record.key.as_bytes(), found.version(), stamp.version);
        Ok(())
    }

    fn delete(&mut self, key: &str, epoch: Epoch) -> Result<(), Failure> {
        let found = self.find(key)?;
        let tombstone = found.state.delete(key, epoch)?;
        if let Some(id) = found.row {
            self.run("DELETE FROM records WHERE id = ?1", [id])?;
            self.change.count(key.as_bytes(), found.version(), 0);
        }
        self.mark(key, epoch, tombstone)
    }

    fn mark(&self, key: &str, epoch: Epoch, state: KeyState) -> Result<(), Failure> {
        let kind = row::vacant_kind(state);
        match state {
            KeyState::Claimed(_) => {
                let sql =
                    "REPLACE INTO vacant_keys (key, epoch, kind, holder) VALUES (?1, ?2, ?3, ?4)";
                self.run(sql, (key, epoch.0, kind, self.holder))
            }
            _ => self.run(
                "REPLACE INTO vacant_keys (key, epoch, kind) VALUES (?1, ?2, ?3)",
                (key, epoch.0, kind),
            ),
        }
    }

    fn run(&self, sql: &str, parameters: impl Params) -> Result<(), Failure> {
        self.connection.prepare_cached(sql)?.execute(parameters)?;
        Ok(())
    }
}

/// Updates existing records whose indexed columns are unchanged, with one statement each and no look-up.
struct Resaver<'a, 'r> {
    statement: CachedStatement<'a>,
    /// The cells last bound. A statement keeps its parameters, and most are the same for the next record.
    bound: Option<RowCells<'r>>,
    format: Format,
    link: Option<Link>,
}

impl<'a, 'r> Resaver<'a, 'r> {
    fn new(
        connection: &'a Connection,
        format: Format,
        holder: Option<i64>,
        link: Option<Link>,
    ) -> Result<Self, Failure> {
        let mut statement = connection.prepare_cached(&format!(
            "UPDATE records SET {} WHERE key = ?1 AND {UNMOVED} AND {}",
            in_place(format, "version + 1"),
            row::takes_save("?2")
        ))?;
        statement.raw_bind_parameter(24, holder)?;
        if format != Format::V1 {
            iter::zip(26.., row::link_cells(link))
                .try_for_each(|(number, cell)| statement.raw_bind_parameter(number, cell))?;
        }
        Ok(Self { statement, bound: None, format, link })
    }

    /// Returns whether the record was saved. If not, the caller has to look its key up.
    fn save(&mut self, record: &'r Record, layout: Option<LayoutId>) -> Result<bool, Failure> {
        let Ok(stamp) = KeyState::Unknown.save(record) else {
            return Ok(false);
        };
        let NewRow { cells, checksum } = NewRow::new(record, stamp, layout, self.link);
        let bound = self.bound.take();
        if self.format != Format::V1 {
            self.statement.raw_bind_parameter(25, checksum)?;
        }
        self.statement.raw_bind_parameter(1, &record.key)?;
        for (index, cell) in cells.iter().enumerate() {
            if bound.as_ref().is_none_or(|bound| bound[index] != *cell) {
                self.statement.raw_bind_parameter(index + 2, cell)?;
            }
        }
        self.bound = Some(cells);
        Ok(self.statement.raw_execute()? == 1)
    }
}
