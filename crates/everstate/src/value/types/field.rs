//! One field of a struct or a variant, with what it takes to read it from an older save.

use std::{
    hash::{Hash, Hasher},
    marker::PhantomData,
};

use serde::{Deserialize, Serialize, Serializer};

use super::Type;
use crate::value::Writer;

pub(crate) type WriteDefault = fn(&mut Writer<'_>);

/// One field of a struct or of a variant.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Spelled")]
pub struct Field {
    /// The field's declared name, or its position if it is unnamed.
    pub name: String,
    /// The field's type.
    pub ty: Type,
    pub(crate) was: Vec<String>,
    pub(crate) fallback: Fallback,
}

/// Where a field's value comes from when a save lacks the field.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Fallback {
    None,
    /// The field has a default, but this build lacks its code: the field is known only from a schema file.
    Elsewhere,
    /// From a `Default` impl. The default of an enclosing value overrides it.
    Implied(WriteDefault),
    Chosen(WriteDefault),
}

/// Compares only whether there is a default, which is all that a serialized type can say.
impl PartialEq for Fallback {
    fn eq(&self, other: &Self) -> bool {
        matches!(self, Self::None) == matches!(other, Self::None)
    }
}

impl Eq for Fallback {}

impl Hash for Fallback {
    fn hash<H: Hasher>(&self, state: &mut H) {
        matches!(self, Self::None).hash(state);
    }
}

impl Field {
    /// A field with no old name and no default.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.to_owned(), ty, was: Vec::new(), fallback: Fallback::None }
    }

    /// Adds a name that the field had in older saves.
    #[must_use]
    pub fn was(mut self, name: &str) -> Self {
        self.was.push(name.to_owned());
        self
    }

    /// Sets the value that the field gets when a save is from before the field was added.
    #[must_use]
    pub fn default(self, write: fn(&mut Writer<'_>)) -> Self {
        Self { fallback: Fallback::Chosen(write), ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn implied_default(self, has_one: bool, write: fn(&mut Writer<'_>)) -> Self {
        Self { fallback: if has_one { Fallback::Implied(write) } else { Fallback::None }, ..self }
    }

    /// The field's current name, then each old one.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.was).map(String::as_str)
    }

    pub(super) fn strip(&mut self) {
        (self.was, self.fallback) = (Vec::new(), Fallback::Elsewhere);
    }
}

/// A field's JSON form. A layout has the name and the type, and a schema file adds any `Remarks`.
#[derive(Deserialize)]
#[serde(expecting = "a field, as an array of its name and its type")]
struct Spelled(String, Type, #[serde(default)] Remarks);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Remarks {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    was: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_default: bool,
}

impl From<Spelled> for Field {
    fn from(Spelled(name, ty, remarks): Spelled) -> Self {
        let fallback = if remarks.no_default { Fallback::None } else { Fallback::Elsewhere };
        Self { name, ty, was: remarks.was, fallback }
    }
}

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let no_default = matches!(self.fallback, Fallback::None) && self.ty != Type::Dropped;
        match (Remarks { was: self.was.clone(), no_default }) {
            remarks if remarks == Remarks::default() => {
                (&self.name, &self.ty).serialize(serializer)
            }
            remarks => (&self.name, &self.ty, remarks).serialize(serializer),
        }
    }
}

/// Lets a derive ask whether `T` has a `Default`: the inherent constant is found first if it does.
#[doc(hidden)]
#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

impl<T: Default> Probe<T> {
    pub const DEFAULT: Option<fn() -> T> = Some(T::default);
}

#[doc(hidden)]
pub trait NoDefault<T> {
    const DEFAULT: Option<fn() -> T> = None;
}

impl<T> NoDefault<T> for Probe<T> {}
