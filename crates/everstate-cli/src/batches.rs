//! Gathers the records of a read, so that they cross to another thread many at a time.

use std::mem;

use anyhow::Result;
use everstate::record::Record;

const RECORDS: usize = 1024;
const BYTES: usize = 1 << 20;

/// Passes the records of `read` to `send` in batches, including those that were read before a failure.
pub(crate) fn in_batches(
    read: impl FnOnce(&mut dyn FnMut(Record) -> Result<()>) -> Result<()>,
    mut send: impl FnMut(Vec<Record>) -> Result<()>,
) -> Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let outcome = read(&mut |record| {
        bytes += record.size();
        batch.push(record);
        if batch.len() == RECORDS || bytes >= BYTES {
            bytes = 0;
            send(mem::take(&mut batch))?;
        }
        Ok(())
    });
    outcome.and(send(batch))
}
