//! What a layout says, as opposed to how it is carried.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::record::{Layout, LayoutError};

const VERSION: u64 = 1;

/// The type of each entry, by component. Types stay JSON, so those of a newer build pass through.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Components(pub(crate) BTreeMap<String, BTreeMap<String, Json>>);

impl Components {
    pub(crate) fn parse(layout: &Layout) -> Result<Self, LayoutError> {
        let invalid =
            |error: serde_json::Error| LayoutError(error.to_string().escape_debug().to_string());
        let mut json: Json = serde_json::from_str(layout.as_json()).map_err(invalid)?;
        match json["version"].as_u64() {
            Some(VERSION) => {
                serde_json::from_value(json["components"].take()).map(Self).map_err(invalid)
            }
            Some(version) => Err(LayoutError(format!(
                "it has version {version}, and this build reads version {VERSION}"
            ))),
            None => Err(LayoutError("it has no version".to_owned())),
        }
    }

    /// Fails only for a type that nests too deeply for the JSON parser.
    pub(crate) fn to_layout(&self) -> Result<Layout, LayoutError> {
        Layout::from_json(&json!({ "version": VERSION, "components": self.0 }).to_string())
    }

    pub(crate) fn type_of(&self, entry: &str) -> Option<&Json> {
        self.0.get(Self::component_of(entry))?.get(entry)
    }

    /// The part of an entry's name that names its component.
    pub(crate) fn component_of(entry: &str) -> &str {
        entry.split(['.', '#']).next().unwrap_or(entry)
    }
}
