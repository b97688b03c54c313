//! Entities as records and back, whether a store, a file or memory keeps them.

mod check;
mod encode;
mod fetched;
mod layouts;
mod resources;
mod shelf;
mod spawn;

pub use self::encode::SaveError;
pub(crate) use self::{
    check::{Checked, Checker},
    encode::{Encoder, unwritable},
    fetched::Fetched,
    resources::Resources,
    shelf::Shelf,
    spawn::spawn,
};
#[cfg(feature = "files")]
pub(crate) use self::{fetched::Candidate, spawn::reset_singleton};
