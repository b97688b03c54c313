//! Whether a game is running on a source, and whether it has an entity in play.

use std::path::Path;

use anyhow::{Context, Result};
use everstate::{__private::Lock, record::Record};
pub(crate) use everstate_sql::__private::{Presence, Watch};

/// Checks the lock file beside a world file, which a running game keeps locked.
pub(crate) fn server_of_world_file(path: &Path) -> Result<Presence> {
    let mut lock = path.canonicalize().unwrap_or_else(|_| path.to_owned()).into_os_string();
    lock.push(".lock");
    let is_taken = Lock::is_taken(lock.as_ref());
    match is_taken.with_context(|| format!("cannot look at {}", lock.display()))? {
        true => Ok(Presence::Server),
        false => Ok(Presence::Nobody),
    }
}

/// An entity's state in a word or two, where there is anything to say.
pub(crate) fn label(record: &Record, holder: &Presence) -> Option<&'static str> {
    // Letters and entities that load on request are owned too.
    let is_on_request = record
        .layout
        .as_ref()
        .is_some_and(|layout| layout.as_json().contains("\"everstate:OnRequest\""));
    let is_player = record.owned
        && record.parent_key.is_empty()
        && !record.key.starts_with("everstate:")
        && !is_on_request;
    match holder {
        Presence::Unknown => None,
        Presence::Nobody => is_player.then_some("offline"),
        Presence::Server | Presence::Worker(_) => {
            Some(if is_player { "online" } else { "in play" })
        }
    }
}
