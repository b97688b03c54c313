//! The layout of a record, as the text that stores and exports carry.

use std::{
    collections::HashSet,
    fmt,
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::{Arc, LazyLock},
};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

/// The components that an entity had and the type of each of its entries, as a JSON object.
///
/// A layout is kept as text, so that one from a newer build passes through a store or an export unchanged.
/// Cloning is cheap, and stores keep each distinct layout once.
#[derive(Clone, PartialEq, Eq)]
pub struct Layout(Arc<Spelled>);

/// A layout's text with its hash, which is computed once because a layout is looked up for every record.
#[derive(PartialEq, Eq)]
struct Spelled {
    hash: u64,
    json: Box<str>,
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Layout").field(&self.as_json()).finish()
    }
}

/// A layout that is not a JSON object, or that this build cannot use.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the layout cannot be read: {0}")]
pub struct LayoutError(pub(crate) String);

impl Layout {
    /// Parses a JSON object, and normalizes it: no spaces, and properties sorted by name.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a JSON object, or has a property twice.
    pub fn from_json(json: &str) -> Result<Self, LayoutError> {
        let explain = |error: serde_json::Error| LayoutError(error.to_string());
        let mut value = serde_json::Value::Object(serde_json::from_str(json).map_err(explain)?);
        value.sort_all_objects();
        let spelling = value.to_string();
        if spelling != json {
            serde_json::from_str::<Unique>(json).map_err(explain)?;
        }
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Ok(Self(Spelled { hash: HASHER.hash_one(&spelling), json: spelling.into() }.into()))
    }

    /// The JSON text.
    pub fn as_json(&self) -> &str {
        &self.0.json
    }
}

/// Accepts any JSON in which no object has a property twice. `serde_json` itself would keep the last.
struct Unique;

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Unique {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_str(&str));
    accept!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut properties: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some((name, Self)) = properties.next_entry::<String, Self>()? {
            if let Some(name) = names.replace(name) {
                return Err(Error::custom(format_args!("duplicate property {name:?}")));
            }
        }
        Ok(self)
    }
}
