//! Why a value cannot be encoded.

use super::Limit;

/// Why a field cannot be encoded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The value exceeds a limit, so it could not have been read back.
    #[error(transparent)]
    Limit(#[from] Limit),
    /// A serde field has an entity that reaches the serializer as a plain number.
    #[error(
        "it has an entity that serde writes as a plain number, which would be another entity wherever it \
         is read: let the entity's own `Serialize` write it, and not from inside a flattened enum"
    )]
    HiddenEntity,
    /// A field of a pose contains a NaN or an infinity. A session reports this as a separate cause.
    #[doc(hidden)]
    #[error("it is not finite")]
    NotFinite,
    /// The value's own encoding failed, for this reason.
    #[error("{0}")]
    Failed(String),
}
