//! Why a value cannot be encoded.

use super::Limit;

/// Why a field cannot be encoded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// It could not have been read back.
    #[error(transparent)]
    Limit(#[from] Limit),
    /// A serde field has an entity that reaches the serializer as a plain number.
    #[error(
        "it has an entity that serde writes as a plain number, which would be another entity wherever it \
         is read: let the entity's own `Serialize` write it, and not from inside a flattened enum"
    )]
    HiddenEntity,
    /// A field of a pose has a NaN or an infinity in it. A session reports that as a cause of its own.
    #[doc(hidden)]
    #[error("it is not finite")]
    NotFinite,
    /// Its own encoding gave up, for this reason.
    #[error("{0}")]
    Failed(String),
}
