//! Why a type cannot be registered.

/// Why a type cannot be tracked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// Two types share a name, current or old.
    #[error(
        "`{first}` and `{second}` are both tracked under the name {name:?}: give one of them \
         another with #[stateful(name = \"…\")]"
    )]
    #[non_exhaustive]
    SameName {
        /// The name.
        name: String,
        /// The type that had the name first.
        first: &'static str,
        /// The type that was refused.
        second: &'static str,
    },
    /// The type, or one of its fields, cannot be saved or sent as it is declared.
    #[error("{name} cannot be tracked: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The name of the component or the entry.
        name: String,
        /// What is wrong with the declaration.
        reason: String,
    },
}
