//! A store's past: its points, and rewinds to them.
//!
//! Each commit that changes an entity is a [`Point`]. A store keeps them within the caps of its [`History`],
//! fewer as they age. A [`Rewind`] takes the world, or a part of it, back to one.

mod amendment;
mod conserved;
mod declaration;
mod following;
mod forget;
mod past;
mod plan;
mod recall;
mod relink;
mod rewind;
mod selection;
mod timeline;

pub use self::{
    conserved::Imbalance,
    rewind::{Rewind, RewindError, RewindReport},
    timeline::When,
};
pub(crate) use self::{
    declaration::declare,
    recall::{RecallNews, RecallWatcher, Recalled},
};
pub use crate::store::journal::{History, Point};

/// What the `everstate` command needs besides. It can change in any release.
#[doc(hidden)]
pub mod tools {
    pub use super::{
        amendment::Edit,
        following::{Bookmark, Changes},
        forget::{Forgetting, erase_past},
        past::{changes_of, read_at},
        plan::Plan,
        rewind::Rewinding,
        timeline::{Timeline, name_point, spell_time, unname_point},
    };
    pub use crate::store::journal::{Origin, PointInfo};
}
