//! The layout of a record, as the text that stores and exports carry.

use std::sync::Arc;

/// The components that an entity had and the type of each of its entries, as a JSON object.
///
/// It stays text so that a layout from a newer build passes through a store or an export whole.
/// Cloning is cheap, and stores keep each distinct layout once.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Layout(Arc<str>);

/// A layout that is not a JSON object, or that this build cannot use.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the layout cannot be read: {0}")]
pub struct LayoutError(pub(crate) String);

impl Layout {
    /// Takes a JSON object, and brings it to one spelling: no spaces, and properties sorted by name.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a JSON object.
    pub fn from_json(json: &str) -> Result<Self, LayoutError> {
        let object = serde_json::from_str(json).map_err(|error| LayoutError(error.to_string()))?;
        let mut value = serde_json::Value::Object(object);
        value.sort_all_objects();
        Ok(Self(value.to_string().into()))
    }

    /// The JSON text.
    pub fn as_json(&self) -> &str {
        &self.0
    }
}
