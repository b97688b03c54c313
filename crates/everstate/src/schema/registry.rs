//! Collects a build's tracked types and checks that they fit together.

use std::{
    any::{TypeId, type_name},
    fmt,
    marker::PhantomData,
};

use super::{Component, ComponentId, Field, FieldId, SINGLETON_PREFIX, Schema};
use crate::{
    Stateful,
    stateful::Declaration,
    value::{Buffer, Cell, Encoded, ReadError, Reader},
};

/// The longest name of a component, in bytes.
const MAX_NAME_SIZE: usize = 1024;

/// The JSON parser stops at 128 levels, and a layout sits a few levels down in an export.
const MAX_TYPE_DEPTH: usize = 112;

/// Why a type cannot be tracked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// Two types have one name, now or as an old name.
    #[error(
        "`{first}` and `{second}` are both tracked under the name {name:?}: give one of them \
         another with #[stateful(name = \"…\")]"
    )]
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
    Invalid {
        /// The name of the component or the entry.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
}

struct Registered {
    type_id: TypeId,
    type_name: &'static str,
    declaration: Declaration,
    /// Its name, and then each old one.
    names: Vec<String>,
    singleton: bool,
    fresh: Vec<Cell>,
    check: fn(usize, Encoded<'_>) -> Result<(), ReadError>,
}

/// The types that a game tracks. The order of registration never reaches a save or the wire.
pub struct Registry<E = ()> {
    types: Vec<Registered>,
    engine: PhantomData<fn() -> E>,
}

impl<E> Default for Registry<E> {
    fn default() -> Self {
        Self { types: Vec::new(), engine: PhantomData }
    }
}

impl<E> fmt::Debug for Registry<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.types.iter().map(|known| known.type_name)).finish()
    }
}

impl<E> Registry<E> {
    /// Adds a component. Adding it again gives the same id.
    ///
    /// # Errors
    ///
    /// Fails if another type has its name, it is a singleton, or its default value cannot be encoded.
    pub fn register<T: Stateful<E>>(&mut self) -> Result<ComponentId, RegisterError> {
        self.add::<T>(false)
    }

    /// Adds a type that the world has exactly one of, such as a resource.
    ///
    /// # Errors
    ///
    /// As [`register`](Self::register).
    pub fn register_singleton<T: Stateful<E>>(&mut self) -> Result<ComponentId, RegisterError> {
        self.add::<T>(true)
    }

    fn add<T: Stateful<E>>(&mut self, singleton: bool) -> Result<ComponentId, RegisterError> {
        let type_id = TypeId::of::<T>();
        if let Some(index) = self.types.iter().position(|known| known.type_id == type_id) {
            let known = &self.types[index];
            if known.singleton != singleton {
                return Err(RegisterError::Invalid {
                    name: known.declaration.name.clone(),
                    reason: "it is registered both as a component and as a resource".to_owned(),
                });
            }
            return Ok(ComponentId(index as u32));
        }
        let declaration = T::declare();
        let (instance, mut buffer) = (T::default(), Buffer::default());
        let fresh = declaration.fields.iter().enumerate().map(|(index, field)| {
            let encoded = buffer.encode(|writer| instance.write_field(index, writer));
            let checked = encoded
                .and_then(|value| value.fitting(field.ty.fixed_size(), field.ty.may_refer()));
            checked.map(Cell::new).map_err(|error| RegisterError::Invalid {
                name: declaration.entry_name(field),
                reason: format!("its default value cannot be written: {error}"),
            })
        });
        self.admit(Registered {
            type_id,
            type_name: type_name::<T>(),
            singleton,
            fresh: fresh.collect::<Result<_, _>>()?,
            check: |index, value| T::default().read_field(index, &mut Reader::new(value)),
            names: declaration.names(),
            declaration,
        })
    }

    fn admit(&mut self, new: Registered) -> Result<ComponentId, RegisterError> {
        let declaration = &new.declaration;
        let invalid =
            |reason: String| RegisterError::Invalid { name: declaration.name.clone(), reason };
        if declaration.name.len() > MAX_NAME_SIZE || declaration.name.contains(['.', '#']) {
            let rule = format!("a name has at most {MAX_NAME_SIZE} bytes, and no `.` or `#`");
            return Err(invalid(rule));
        }
        if declaration
            .fields
            .iter()
            .any(|field| depth(&serde_json::json!(field.ty)) > MAX_TYPE_DEPTH)
        {
            return Err(invalid("its types nest too deeply for a layout".to_owned()));
        }
        for known in &self.types {
            if let Some(name) = new.names.iter().find(|name| known.names.contains(name)) {
                return Err(RegisterError::SameName {
                    name: name.clone(),
                    first: known.type_name,
                    second: new.type_name,
                });
            }
        }
        self.types.push(new);
        Ok(ComponentId(self.types.len() as u32 - 1))
    }

    pub(crate) fn schema(&self) -> Schema {
        let mut by_name: Vec<_> = (0..self.types.len() as u32).map(ComponentId).collect();
        by_name.sort_by_key(|id| &self.types[id.index()].declaration.name);
        let mut schema = Schema::default();
        let mut ranges = vec![0..0; self.types.len()];
        for &id in &by_name {
            let start = schema.fields.len() as u32;
            schema.add_fields(id, &self.types[id.index()]);
            ranges[id.index()] = start..schema.fields.len() as u32;
        }
        let components = self.types.iter().zip(ranges).map(|(known, fields)| Component {
            name: known.declaration.name.clone(),
            type_id: known.type_id,
            persist: known.declaration.persist,
            sync: known.declaration.sync,
            singleton: known.singleton,
            check: known.check,
            fields,
        });
        schema.components = components.collect();
        schema.by_name = by_name;
        schema
    }
}

impl Schema {
    fn add_fields(&mut self, component: ComponentId, known: &Registered) {
        let declaration = &known.declaration;
        self.by_type.insert(known.type_id, component);
        if known.singleton {
            self.singletons.insert(format!("{SINGLETON_PREFIX}{}", declaration.name), component);
        }
        if declaration.persist {
            self.persisted_components
                .extend(known.names.iter().map(|name| (name.clone(), component)));
        }
        for (index, (field, fresh)) in declaration.fields.iter().zip(&known.fresh).enumerate() {
            let name = declaration.entry_name(field);
            if field.persist {
                let id = FieldId(self.fields.len() as u32);
                let names = declaration.entry_names(field);
                self.persisted_fields
                    .extend(names.enumerate().map(|(rank, name)| (name, (id, rank))));
            }
            self.fields.push(Field {
                component,
                index,
                name,
                ty: serde_json::json!(field.ty),
                fixed_size: field.ty.fixed_size(),
                may_refer: field.ty.may_refer(),
                persist: field.persist,
                sync: field.sync,
                hook: field.hook,
                fresh: fresh.clone(),
            });
        }
    }
}

fn depth(json: &serde_json::Value) -> usize {
    let inner = match json {
        serde_json::Value::Array(items) => items.iter().map(depth).max(),
        serde_json::Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    1 + inner.unwrap_or(0)
}
