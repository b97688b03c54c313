//! Carries records from a reader, which pushes them, into a store's import, which pulls them.

use std::{
    iter, panic,
    sync::mpsc::{self, Receiver, SendError, SyncSender},
    thread,
};

use anyhow::Result;
use everstate::{
    record::Record,
    store::{Imported, StoreError},
};

use crate::{batches::in_batches, progress::Progress};

/// A callback for each record that is read. Reading must stop at the callback's first error.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

type Records<'a> = &'a mut dyn Iterator<Item = Result<Record, StoreError>>;

/// `None` marks the end of the records. If the channel closes without it, the read has failed.
type Batch = Option<Vec<Record>>;

/// Runs `write` on a thread, and `read` once that has asked for a record. If `read` fails, `write` is
/// given an error, and so commits nothing.
pub(crate) fn transfer(
    read: impl FnOnce(Visit<'_>) -> Result<()>,
    write: impl FnOnce(Records<'_>) -> Result<Imported, StoreError> + Send,
) -> Result<Imported> {
    let (sender, receiver) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        let writer =
            thread::Builder::new().spawn_scoped(scope, || write(&mut receive(receiver)))?;
        let sent = send(read, sender);
        let _progress = Progress::waiting(if sent.is_ok() { "Committing" } else { "Undoing" });
        let written = writer.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
        match sent {
            Err(error) if !error.is::<SendError<Batch>>() => Err(error),
            _ => Ok(written?),
        }
    })
}

fn send(read: impl FnOnce(Visit<'_>) -> Result<()>, sender: SyncSender<Batch>) -> Result<()> {
    let opening = Progress::waiting("Opening");
    sender.send(Some(Vec::new()))?;
    drop(opening);

    in_batches(read, |batch| Ok(sender.send(Some(batch))?))?;
    Ok(sender.send(None)?)
}

fn receive(receiver: Receiver<Batch>) -> impl Iterator<Item = Result<Record, StoreError>> {
    let mut batch = Vec::new().into_iter();
    iter::from_fn(move || {
        loop {
            if let Some(record) = batch.next() {
                return Some(Ok(record));
            }
            match receiver.recv() {
                Ok(next) => batch = next?.into_iter(),
                Err(error) => return Some(Err(StoreError::backend(error))),
            }
        }
    })
    .fuse()
}
