//! Schema evolution: how a build reads what another one saved, and how to check that it can.
//!
//! | To | See |
//! |---|---|
//! | change what a value means, or move it | [`Migration`] |
//! | learn what a load did | [`Note`], [`Unreadable`] |
//! | catch a dangerous change before it ships | [`SchemaFile`] |

mod change;
mod check;
mod convert;
mod encode;
mod extras;
mod file;
mod identity;
mod nesting;
mod number;
mod plan;
mod report;
mod resolve;
mod saved;
mod shape;
mod stack;
#[cfg(test)]
mod tests;
mod walk;

pub use self::{
    change::{Change, Verdict},
    check::Survey,
    file::{SchemaError, SchemaFile},
    report::{Note, NoteKind, Unreadable},
};
pub(crate) use self::{
    extras::Extras,
    report::{Notes, Remark},
    resolve::{Resolved, Resolver},
    saved::{Keys, Saved, SavedComponent, SavedEntry},
};
#[cfg(feature = "inspect")]
pub(crate) use self::{
    shape::{Case, Container, Group, GroupKind, Shape, ShapeId, Shapes},
    stack::walk,
    walk::Walker,
};
pub use crate::schema::{Migration, MigrationError};
