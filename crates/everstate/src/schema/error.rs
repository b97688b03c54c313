//! Why a type cannot be registered.

/// Why a type cannot be tracked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// Two types have one name, now or as an old name.
    #[error(
        "`{first}` and `{second}` are both tracked under the name {name:?}: give one of them \
         another with #[stateful(name = \"…\")]"
    )]
    #[non_exhaustive]
    SameName {
        /// The name.
        name: String,
        /// The type that had it first.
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
        /// What is wrong with it.
        reason: String,
    },
}
