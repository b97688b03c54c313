//! The contents of a record's layout, and their JSON form.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    record::{Layout, LayoutError, Record},
    text::printable,
    value::{Spelling, Type},
};

/// The newest layout version. A layout is written as version 1 unless a reader of only that would misread it.
const VERSION: u64 = 2;

/// The components that an entity had.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Contents {
    pub(crate) components: BTreeMap<String, Listed>,
    /// The components that the entity lacked, although its prefab, its level or another component gives them.
    pub(crate) removed: BTreeSet<String>,
    /// Whether `removed` has any that another component requires.
    pub(crate) lacks_required: bool,
    pub(crate) traits: Traits,
    /// The entries that an operator has set since the record's own pose was written.
    pub(crate) edited: BTreeSet<String>,
}

/// What a record's other fields cannot say about its entity's place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Traits {
    /// Whether the entity is cargo, which a parent only carries.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) cargo: bool,
    /// The chunk size of the grid in which the entity's position was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) chunk: Option<ChunkSize>,
    /// Whether the record is of a scene entity that was destroyed.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) destroyed: bool,
    /// Whether the entity was assigned to its chunk explicitly, regardless of its pose.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) fixed: bool,
    /// Whether the entity was attached to its parent by a relationship, and not in the hierarchy.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) linked: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) pose: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) velocity: bool,
}

/// A chunk's size, as the bits of each `f32`. Its JSON is three numbers, with null for an undivided axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "[Option<f32>; 3]", into = "[Option<f32>; 3]")]
pub(crate) struct ChunkSize([u32; 3]);

impl ChunkSize {
    pub(crate) fn new(size: [f32; 3]) -> Self {
        Self(size.map(f32::to_bits))
    }

    pub(crate) fn get(self) -> [f32; 3] {
        self.0.map(f32::from_bits)
    }
}

impl From<[Option<f32>; 3]> for ChunkSize {
    fn from(size: [Option<f32>; 3]) -> Self {
        Self::new(size.map(|side| side.unwrap_or(f32::INFINITY)))
    }
}

impl From<ChunkSize> for [Option<f32>; 3] {
    fn from(size: ChunkSize) -> Self {
        size.get().map(|side| side.is_finite().then_some(side))
    }
}

impl Traits {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Listed {
    pub(crate) version: u16,
    /// The version that wrote the `#state` entry, if a build without one has since raised `version`.
    pub(crate) handwritten_version: Option<u16>,
    /// The type of each entry, by the entry's full name.
    pub(crate) types: BTreeMap<String, Spelling>,
}

#[derive(Serialize, Deserialize)]
struct Json<'a> {
    /// The version of each `#state` entry that is older than its component.
    #[serde(default, rename = "chunkVersions", skip_serializing_if = "BTreeMap::is_empty")]
    handwritten_versions: BTreeMap<String, u16>,
    #[serde(borrow)]
    components: BTreeMap<String, BTreeMap<String, &'a RawValue>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    edited: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Traits::is_empty")]
    place: Traits,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    removed: BTreeSet<String>,
    version: u64,
    /// The version of each component that is past version 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    versions: BTreeMap<String, u16>,
}

impl Listed {
    pub(crate) fn new(version: u16) -> Self {
        Self { version, handwritten_version: None, types: BTreeMap::new() }
    }
}

fn invalid(error: serde_json::Error) -> LayoutError {
    LayoutError(error.to_string().escape_debug().to_string())
}

impl Layout {
    /// Checks that this build knows the layout's version and each of its types.
    ///
    /// # Errors
    ///
    /// Fails if the layout is damaged, or a newer build wrote it.
    pub fn check(&self) -> Result<(), LayoutError> {
        let contents = Contents::parse(self)?;
        let mut types = contents.components.values().flat_map(|listed| &listed.types);
        match types.find(|(_, ty)| serde_json::from_str::<Type>(ty).is_err()) {
            Some((entry, _)) => {
                Err(LayoutError(format!("this build does not know the type of {entry:?}")))
            }
            None => Ok(()),
        }
    }
}

impl Record {
    /// Returns the traits in the record's layout, or `None` if it has no layout that can be read.
    pub(crate) fn traits(&self) -> Option<Traits> {
        Some(Contents::parse(self.layout.as_ref()?).ok()?.traits)
    }

    /// The size of chunk that the record's position was saved in.
    pub(crate) fn chunk_size(&self) -> Option<[f32; 3]> {
        self.traits()?.chunk.map(ChunkSize::get)
    }

    /// Notes that an operator has set an entry. If the entry is part of the entity's pose, it overrides the
    /// record's own pose.
    #[cfg(feature = "inspect")]
    pub(crate) fn note_edit(&mut self, entry: &str) {
        self.edit_layout(|contents| {
            contents.traits.pose && contents.edited.insert(entry.to_owned())
        });
    }

    /// Moves the entity, in the space of its container or carrier. This overrides any position in its state.
    pub fn move_to(&mut self, position: [f32; 3]) {
        self.position = position;
        self.edit_layout(|contents| !std::mem::take(&mut contents.edited).is_empty());
    }

    /// `edit` returns whether it changed anything. A layout that cannot be read is left as it is.
    fn edit_layout(&mut self, edit: impl FnOnce(&mut Contents) -> bool) {
        if let Some(Ok(mut contents)) = self.layout.as_ref().map(Contents::parse)
            && edit(&mut contents)
            && let Ok(layout) = contents.to_layout()
        {
            self.layout = Some(layout);
        }
    }
}

impl Contents {
    pub(crate) fn parse(layout: &Layout) -> Result<Self, LayoutError> {
        #[derive(Deserialize)]
        struct Head {
            version: Option<u64>,
        }

        match serde_json::from_str::<Head>(layout.as_json()).map_err(invalid)?.version {
            Some(1..=VERSION) => {}
            Some(version) => {
                let reason = format!(
                    "it has version {version}, and this build reads up to version {VERSION}"
                );
                return Err(LayoutError(reason));
            }
            None => {
                return Err(LayoutError(match layout.damage() {
                    Some(cause) => format!("the record is damaged: {}", printable(&cause)),
                    None => "it has no version".to_owned(),
                }));
            }
        }
        let json: Json<'_> = serde_json::from_str(layout.as_json()).map_err(invalid)?;
        let components = json.components.into_iter().map(|(name, types)| {
            let types = types.into_iter().map(|(entry, ty)| (entry, ty.get().into())).collect();
            let version = json.versions.get(&name).copied().unwrap_or(1);
            let handwritten_version = json.handwritten_versions.get(&name).copied();
            if handwritten_version.is_some_and(|written| written > version) {
                return Err(LayoutError(format!(
                    "the chunk of {name:?} is newer than its component"
                )));
            }
            Ok((name, Listed { version, handwritten_version, types }))
        });
        let components = components.collect::<Result<_, _>>()?;
        let lacks_required = json.version > 1 && !json.removed.is_empty();
        Ok(Self {
            lacks_required,
            components,
            removed: json.removed,
            traits: json.place,
            edited: json.edited,
        })
    }

    /// Fails only for a type that nests too deeply for the JSON parser.
    pub(crate) fn to_layout(&self) -> Result<Layout, LayoutError> {
        let mut json = Json {
            handwritten_versions: BTreeMap::new(),
            components: BTreeMap::new(),
            edited: self.edited.clone(),
            place: self.traits,
            removed: self.removed.clone(),
            version: if self.lacks_required || self.traits.linked { VERSION } else { 1 },
            versions: BTreeMap::new(),
        };
        for (name, listed) in &self.components {
            let types = listed
                .types
                .iter()
                .map(|(entry, ty)| Ok((entry.clone(), serde_json::from_str(ty)?)));
            json.components.insert(name.clone(), types.collect::<Result<_, _>>().map_err(invalid)?);
            json.versions.extend((listed.version != 1).then(|| (name.clone(), listed.version)));
            let older = listed.handwritten_version.filter(|&written| written < listed.version);
            json.handwritten_versions.extend(older.map(|version| (name.clone(), version)));
        }
        Layout::from_json(&serde_json::to_string(&json).map_err(invalid)?)
    }
}

/// Splits an entry's name into the component's name and the rest, which starts with `.` or `#`.
pub(crate) fn split_entry(entry: &str) -> (&str, &str) {
    entry.split_at(entry.find(['.', '#']).unwrap_or(entry.len()))
}
