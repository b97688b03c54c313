//! Has the server that holds an entity change one of its values.

use std::{
    task::Poll,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use everstate::{
    __private::{EditOutcome, LiveEdit},
    record::Record,
};

use crate::mend;

/// How long an edit waits for a server to take it up. That is longer than a dead worker's default lease lasts.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long an edit waits in all, for a server that has taken it up and cannot save.
const LIMIT: Duration = Duration::from_secs(60);

/// Gives `entry` the value that it has in `edited`. Returns false, and changes nothing, unless it is still as in `shown`.
pub(super) fn edit(store: &str, shown: &Record, edited: &Record, entry: &str) -> Result<bool> {
    let (mut store, start) = (mend::open(store)?, Instant::now());
    let journal = store.journal().context("nothing changed: this store cannot reach its server")?;
    let edit = LiveEdit::post(journal, shown, edited, entry).context("nothing changed")?;
    let mut look = || match edit.poll(&mut *store)? {
        Some(EditOutcome::Applied) => Ok(Some(true)),
        Some(EditOutcome::Outdated) => Ok(Some(false)),
        Some(EditOutcome::Refused(reason)) => Err(anyhow!("nothing changed: {reason}")),
        None if start.elapsed() > PATIENCE && edit.withdraw(&mut *store)? => Err(anyhow!(
            "nothing changed: no server has taken the edit up in {} seconds",
            PATIENCE.as_secs()
        )),
        None if start.elapsed() > LIMIT => Err(anyhow!(
            "the server has taken the edit up, and has not saved it yet; it may still do so"
        )),
        None => Ok(None),
    };
    mend::wait(|| look().transpose().map_or(Poll::Pending, Poll::Ready))
}
