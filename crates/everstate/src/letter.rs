//! The trait of letters.

use crate::Stateful;

/// A durable message to an entity, wherever that is. It is implemented only with `#[derive(Letter)]`.
///
/// A letter is saved until it has been handled, so it changes from patch to patch by the rules of a component.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be posted",
    label = "not a letter",
    note = "add `#[derive(Letter, Default)]` to `{Self}`"
)]
pub trait Letter<E = ()>: Stateful<E> + Send + Sync {}
