//! Creates a new store atomically.

use std::fs::{self, File};

use everstate::__private::{remove, rename, sync_folder};

use super::{Failure, Files, Writer, connect, schema};

const DRAFT: &str = "-creating";

/// Builds the store as a draft, runs `fill` on it, and renames it. The caller has the writer's lock.
pub(super) fn create<T>(
    files: &Files,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    discard_draft(files)?;
    build(files, fill).inspect_err(|_| {
        // What cannot be removed now is removed by the next attempt.
        let _ = discard_draft(files);
    })
}

fn build<T>(
    files: &Files,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let draft = files.beside(DRAFT);
    File::create_new(&draft)?;
    if let Some(placeholder) = files.metadata()? {
        fs::set_permissions(&draft, placeholder.permissions())?;
    }
    let mut connection = connect::durable(&draft)?;
    // The tables are created in the same transaction, so an interrupted draft is not a valid empty store.
    let transaction = connection.transaction()?;
    schema::create(&transaction)?;
    let outcome = Writer::within(&transaction, fill)?;
    transaction.commit()?;
    // The write-ahead log is enabled last, so that the whole draft is in the one file that is renamed.
    connect::use_log(&connection)?;
    connection.close().map_err(|(_, error)| error)?;

    rename(&draft, &files.database)?;
    if let Some(folder) = files.database.parent() {
        sync_folder(folder)?;
    }
    Ok(outcome)
}

fn discard_draft(files: &Files) -> Result<(), Failure> {
    for suffix in ["-journal", "-wal", "-shm", ""] {
        remove(&files.beside(&format!("{DRAFT}{suffix}")))?;
    }
    Ok(())
}
