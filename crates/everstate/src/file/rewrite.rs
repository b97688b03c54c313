//! Changes a world file that no game has open, with none of the game's types.

use std::{collections::BTreeMap, ops::ControlFlow, path::Path, sync::Arc};

use super::{
    Cut, FileError, Header, Label, Part, Progress, WorldFile, save_path::SavePath,
    snapshot::Snapshot, write::write,
};
use crate::{
    Role, Tick,
    account::records::key_of,
    ledger::{KeyGenerator, Ledger},
    place::Places,
    pool::Cores,
    records::{Encoder, Unloaded},
    schema::Registry,
};

/// Does to a world file what [`account::reset`](crate::account::reset) does to a store. The file as it was
/// becomes its first generation.
///
/// # Errors
///
/// Fails if a game is running on the file, or it cannot be read or saved.
pub fn reset_account(path: impl AsRef<Path>, name: &str) -> Result<bool, FileError> {
    let path = path.as_ref();
    let at_path = |kind| FileError::new(path, kind);
    let location = SavePath::at(path).map_err(at_path)?;
    let _lock = location.lock(None).map_err(at_path)?;
    let file = WorldFile::open(path)?;
    let (header, mut records) = (file.header().clone(), BTreeMap::new());
    file.records(|record| {
        records.insert(record.key.clone(), Arc::new(record));
        ControlFlow::Continue(())
    })?;
    if records.remove(&key_of(name)).is_none() {
        return Ok(false);
    }
    let (lineage, schema) = (header.recent_lineage(), Registry::<()>::default().schema());
    let Header { saved_by, components, metadata, thumbnail, lost_ticks, .. } = header;
    let cut = Cut {
        tables: Ledger::new(schema, Places::default(), Role::Server, Tick(1), KeyGenerator::new())
            .tables,
        unloaded: Unloaded { records: records.into(), ..Unloaded::default() },
        mirrored: Vec::new(),
        label: Label { metadata, thumbnail }.into(),
        lineage,
        lost_ticks,
        encoder: Encoder::new(&saved_by),
        cores: Cores::All,
    };
    let mut snapshot = Snapshot::new(cut, &Part::All).map_err(|error| at_path(error.into()))?;
    snapshot.components = components;
    // However many generations the game keeps, none is removed.
    location.replace(u8::MAX, |out| write(snapshot, out, &Progress::default())).map_err(at_path)?;
    Ok(true)
}
