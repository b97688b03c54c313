//! Describes a layout's components, without a record.

use super::Guide;
use crate::{
    record::{Layout, LayoutError},
    schema::Contents,
};

/// One component of a layout.
#[derive(Debug)]
pub struct Outline {
    /// The name that the component is saved under.
    pub name: String,
    /// The version that the component was saved at.
    pub version: u16,
    /// The name and the [type](super::Entry::type_name) of each entry, sorted by name.
    pub entries: Vec<(String, String)>,
}

/// The components of a layout, sorted by name.
///
/// # Errors
///
/// Fails if the layout is damaged, or newer than this build.
pub fn outline(layout: &Layout) -> Result<Vec<Outline>, LayoutError> {
    let types = Guide::new(layout)?.types;
    let components = Contents::parse(layout)?.components.into_iter().map(|(name, listed)| {
        let entries = listed.types.keys().map(|entry| (entry.clone(), types[entry].1.clone()));
        Outline { name, version: listed.version, entries: entries.collect() }
    });
    Ok(components.collect())
}
