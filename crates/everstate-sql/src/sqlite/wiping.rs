//! Removes the bytes that deleted rows have left in a store's free pages and in its log.

use std::path::Path;

use everstate::store::StoreError;

use super::{
    Failure, Files,
    writable::{Role, Writable, fold},
};

/// Rewrites the whole file. A running server's checkpoints wait meanwhile.
pub(crate) fn wipe(path: &Path) -> Result<(), StoreError> {
    Files::at(path, |files| {
        let (mut file, _) = Writable::open(&files, Role::Mender)?;
        let connection = file.connection()?;
        connection.execute_batch("VACUUM")?;
        fold(connection, "TRUNCATE")?.then_some(()).ok_or(Failure::LogInUse)
    })
}
