//! Collects a build's tracked types and checks that they fit together.

use std::{
    any::{TypeId, type_name},
    fmt,
    marker::PhantomData,
};

use super::{
    Catalog, Code, Component, ComponentId, Described, Field, FieldId, InputType, Insertion,
    MessageId, Messages, Migration, Prefabs, SINGLETON_PREFIX, Schema, Step, catalog::Target,
    error::RegisterError, migration::sealed::Erased, prefabs::Prefab,
};
use crate::{
    NetMessage, Stateful, Value,
    record::{MAX_KEY_SIZE, Record},
    stateful::{Declaration, FieldDeclaration, Fields},
    value::{Blend, Buffer, Cell, Packing, Type},
};

/// The longest name of a component, in bytes.
const MAX_NAME_SIZE: usize = 1024;

/// The longest name of a singleton, in bytes. The name is part of its record's key.
const MAX_SINGLETON_NAME_SIZE: usize = MAX_KEY_SIZE - SINGLETON_PREFIX.len();

#[derive(Clone)]
struct Registered {
    type_id: TypeId,
    type_name: &'static str,
    declaration: Declaration,
    /// The component's current name, then each old one.
    names: Vec<String>,
    singleton: bool,
    insertion: Insertion,
    /// The indices of the fields that store the entity's pose.
    pose_fields: Vec<usize>,
    fresh: Vec<Cell>,
    codecs: Vec<(Option<Packing>, Option<Blend>)>,
    /// `None` if the component is not persisted.
    described: Option<Described>,
}

/// The types that a game tracks. The order in which they are registered never reaches a save or the wire.
pub struct Registry<E = ()> {
    types: Vec<Registered>,
    steps: Vec<Erased>,
    dropped: Vec<String>,
    prefabs: Prefabs,
    messages: Messages,
    inputs: Vec<InputType>,
    engine: PhantomData<fn() -> E>,
}

impl<E> Default for Registry<E> {
    fn default() -> Self {
        let (types, steps, dropped, prefabs, messages, inputs) = Default::default();
        Self { types, steps, dropped, prefabs, messages, inputs, engine: PhantomData }
    }
}

impl<E> Clone for Registry<E> {
    fn clone(&self) -> Self {
        Self {
            types: self.types.clone(),
            steps: self.steps.clone(),
            dropped: self.dropped.clone(),
            prefabs: self.prefabs.clone(),
            messages: self.messages.clone(),
            inputs: self.inputs.clone(),
            engine: PhantomData,
        }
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
    /// Fails if another type has the same name, or the default value cannot be encoded.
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

    /// Declares what the engine adds by itself to an entity that is given `component`, so that a load can
    /// remove it again: other tracked components, and whether the entity is made replicated.
    pub fn require(&mut self, component: ComponentId, others: Vec<ComponentId>, replicates: bool) {
        let insertion = &mut self.types[component.index()].insertion;
        (insertion.requires, insertion.replicates) = (others, replicates);
    }

    /// Declares that the engine's component has no data besides its tracked fields. A load then need not let
    /// another component that [requires](Self::require) it make it first, to keep the rest of that value.
    pub fn set_all_tracked(&mut self, component: ComponentId) {
        self.types[component.index()].insertion.is_all_tracked = true;
    }

    /// Keeps a component from being sent, for an engine that sends the same data as other components. Those also have
    /// the hooks of the fields that were sent.
    pub fn stop_sending(&mut self, component: ComponentId) {
        let Registered { declaration, codecs, .. } = &mut self.types[component.index()];
        (declaration.sync, declaration.predict) = (false, false);
        for field in declaration.fields.iter_mut().filter(|field| field.sync.is_some()) {
            (field.sync, field.hook) = (None, None);
        }
        codecs.fill((None, None));
    }

    /// Declares that a component stores its entity's pose, in the fields by which the two `values` differ.
    pub fn set_pose_fields<T: Stateful<E>>(&mut self, component: ComponentId, values: [&T; 2]) {
        self.find_pose_fields(component, values.map(|value| value as &dyn Fields<E>));
    }

    #[inline(never)]
    fn find_pose_fields(&mut self, component: ComponentId, values: [&dyn Fields<E>; 2]) {
        let mut buffer = Buffer::default();
        let mut differs = |&index: &usize| {
            let encode = |value: &dyn Fields<E>| {
                Some(Cell::new(buffer.encode(|out| value.write(index, out)).ok()?))
            };
            let [one, other] = values.map(encode);
            one != other
        };
        let count = self.types[component.index()].fresh.len();
        self.types[component.index()].pose_fields = (0..count).filter(&mut differs).collect();
    }

    /// The type that has this name, or had it.
    pub fn type_named(&self, name: &str) -> Option<&'static str> {
        let known = self.types.iter().find(|known| known.names.iter().any(|own| own == name));
        known.map(|known| known.type_name)
    }

    /// Whether a migration starts from this version of the component with this name.
    pub fn migrates_from(&self, name: &str, version: u16) -> bool {
        self.steps.iter().any(|step| step.from.name == name && step.from.version == version)
    }

    /// Adds a message. Adding it again gives the same id.
    ///
    /// # Errors
    ///
    /// Fails if another message has the same name.
    pub fn register_message<M: NetMessage<E>>(&mut self) -> Result<MessageId, RegisterError> {
        self.messages.add::<M, E>()
    }

    /// Adds a type of input, of which each player gives one for every [step](crate::session::Steps).
    ///
    /// # Errors
    ///
    /// Fails if another input has the same name, a [`Press`](crate::Press) is inside an option, an enum or a
    /// collection, or the defaults of all inputs together have over 512 bytes.
    pub fn register_input<I: Value<E> + Default>(&mut self) -> Result<(), RegisterError> {
        InputType::add::<I, E>(&mut self.inputs)
    }

    /// Whether there is an input or a predicted component.
    pub fn predicts(&self) -> bool {
        !self.inputs.is_empty() || self.types.iter().any(|known| known.declaration.predict)
    }

    /// Adds a migration. The migrations that are due for an entity run in the order in which they were added.
    ///
    /// # Errors
    ///
    /// Fails if another migration starts from the same version, or this one does not lead to the next
    /// version. The error can also come later, when the migration's component is registered.
    pub fn migrate<Shape>(
        &mut self,
        migration: impl Migration<E, Shape>,
    ) -> Result<(), RegisterError> {
        let step = migration.erase();
        let Erased { from, to, .. } = &step;
        let new_fields = to.iter().flat_map(|(_, target)| &target.fields);
        check(&from.name, from.fields.iter().chain(new_fields).map(|field| &field.ty))?;
        self.steps.push(step);
        self.validate().inspect_err(|_| _ = self.steps.pop())
    }

    /// Retires a component's name for good, so that its saved data is discarded.
    ///
    /// # Errors
    ///
    /// Fails if a persisted component has or had that name, or a migration starts from it.
    pub fn drop_component(&mut self, name: &str) -> Result<(), RegisterError> {
        self.dropped.push(name.to_owned());
        self.validate().inspect_err(|_| _ = self.dropped.pop())
    }

    /// Adds a prefab to the end of the list, or redefines the one with this name. `components` are the tracked
    /// components that an instance starts with, and `is_replicated` is whether it starts out replicated.
    ///
    /// # Errors
    ///
    /// Fails if the name is empty, has a NUL or has over 1,024 bytes, or the list has 65,535 prefabs already.
    pub fn prefab(
        &mut self,
        name: &str,
        components: &[ComponentId],
        is_replicated: bool,
    ) -> Result<(), RegisterError> {
        let prefab =
            Prefab { name: name.to_owned(), components: components.to_vec(), is_replicated };
        let is_full = self.prefabs.0.len() >= Record::NO_PREFAB.into();
        match self.prefabs.named(name) {
            Some(id) => self.prefabs.0[usize::from(id.0)] = prefab,
            None if is_full
                || name.is_empty()
                || name.len() > MAX_NAME_SIZE
                || name.contains('\0') =>
            {
                return Err(RegisterError::Invalid {
                    name: format!("the prefab {name:?}"),
                    reason: format!(
                        "there can be 65535, each with a name of 1 to {MAX_NAME_SIZE} bytes and no NUL"
                    ),
                });
            }
            None => self.prefabs.0.push(prefab),
        }
        Ok(())
    }

    fn add<T: Stateful<E>>(&mut self, singleton: bool) -> Result<ComponentId, RegisterError> {
        let named = (TypeId::of::<T>(), type_name::<T>());
        self.add_erased(named, T::declare, &T::default(), Code::of::<T, E>(), singleton)
    }

    #[inline(never)]
    fn add_erased(
        &mut self,
        (type_id, type_name): (TypeId, &'static str),
        declare: fn() -> Declaration,
        instance: &dyn Fields<E>,
        code: Code,
        singleton: bool,
    ) -> Result<ComponentId, RegisterError> {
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
        let (declaration, mut buffer) = (declare(), Buffer::default());
        let fresh = declaration.fields.iter().enumerate().map(|(index, field)| {
            let encoded = buffer.encode(|writer| instance.write(index, writer));
            let checked = encoded
                .and_then(|value| value.fitting(field.ty.fixed_size(), field.ty.may_refer()));
            checked.map(Cell::new).map_err(|error| RegisterError::Invalid {
                name: declaration.entry_name(field),
                reason: format!("its default value cannot be written: {error}"),
            })
        });
        let id = ComponentId(self.types.len() as u32);
        let described =
            Described { resource: singleton, id: Some(id), ..Described::new(&declaration, code) };
        self.admit(Registered {
            type_id,
            type_name,
            singleton,
            insertion: Insertion::default(),
            pose_fields: Vec::new(),
            fresh: fresh.collect::<Result<_, _>>()?,
            codecs: declaration
                .fields
                .iter()
                .map(|field| codecs(&declaration, field))
                .collect::<Result<_, _>>()?,
            described: declaration.persist.then_some(described),
            names: declaration.names(),
            declaration,
        })
    }

    fn admit(&mut self, new: Registered) -> Result<ComponentId, RegisterError> {
        check(&new.declaration.name, new.declaration.fields.iter().map(|field| &field.ty))?;
        if let Some(name) =
            new.names.iter().find(|name| new.singleton && name.len() > MAX_SINGLETON_NAME_SIZE)
        {
            let reason = format!("a resource's name has at most {MAX_SINGLETON_NAME_SIZE} bytes");
            return Err(RegisterError::Invalid { name: name.clone(), reason });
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
        self.validate().inspect_err(|_| _ = self.types.pop())?;
        Ok(ComponentId(self.types.len() as u32 - 1))
    }

    fn validate(&self) -> Result<(), RegisterError> {
        let conflict = match self.steps.is_empty() && self.dropped.is_empty() {
            true => None,
            false => self.catalog().conflict(),
        };
        conflict.map_or(Ok(()), |(name, reason)| Err(RegisterError::Invalid { name, reason }))
    }

    pub(crate) fn catalog(&self) -> Catalog {
        let is_tracked = |type_id: TypeId| {
            self.types.iter().any(|known| known.type_id == type_id && known.described.is_some())
        };
        let target = |(type_id, described): &(TypeId, Described)| match is_tracked(*type_id) {
            true => Target::Tracked(described.name.clone()),
            false => Target::Older(described.clone()),
        };
        let steps = self.steps.iter().map(|Erased { from, to, run }| Step {
            from: from.clone(),
            to: to.iter().map(target).collect(),
            run: Some(run.clone()),
        });
        let mut catalog = Catalog::default();
        catalog.schema = Catalog::VERSION;
        catalog.components =
            self.types.iter().filter_map(|known| known.described.clone()).collect();
        catalog.components.sort_by(|a, b| a.name.cmp(&b.name));
        catalog.migrations = steps.collect();
        catalog.dropped.clone_from(&self.dropped);
        catalog.dropped.sort();
        catalog.dropped.dedup();
        catalog.prefabs = self.prefabs.0.iter().map(|prefab| prefab.name.clone()).collect();
        catalog.index();
        catalog
    }

    pub(crate) fn schema(&self) -> Schema {
        let mut by_name: Vec<_> = (0..self.types.len() as u32).map(ComponentId).collect();
        by_name.sort_by_key(|id| &self.types[id.index()].declaration.name);
        let mut schema = Schema {
            catalog: self.catalog(),
            prefabs: self.prefabs.clone(),
            messages: self.messages.clone(),
            inputs: self.inputs.clone(),
            predicts: self.predicts(),
            ..Schema::default()
        };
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
            is_predicted: known.declaration.predict,
            singleton: known.singleton,
            version: known.declaration.version,
            insertion: known.insertion.clone(),
            fields,
        });
        schema.components = components.collect();
        schema.by_name = by_name;
        schema.has_reference_hooks =
            schema.fields.iter().any(|field| field.hook.is_some() && field.may_refer);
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
        let first = self.fields.len();
        for (index, (field, fresh)) in declaration.fields.iter().zip(&known.fresh).enumerate() {
            let (name, (packing, blend)) =
                (declaration.entry_name(field), known.codecs[index].clone());
            let floats =
                (self.predicts && field.sync.is_some()).then(|| Blend::new(&field.ty).ok());
            let interval = |field: &FieldDeclaration| field.sync.map(|flow| flow.interval);
            let pace =
                declaration.fields.iter().position(|other| interval(other) == interval(field));
            if let Some(total) = field.conserved {
                self.conserved
                    .extend(declaration.entry_names(field).map(|name| (name, total.to_owned())));
            }
            self.indexed.extend(
                field.indexed.then(|| (FieldId(self.fields.len() as u32), field.ty.clone())),
            );
            self.fields.push(Field {
                component,
                index,
                name,
                ty: field.ty.spelling(),
                fixed_size: field.ty.fixed_size(),
                may_refer: field.ty.may_refer(),
                persist: field.persist,
                sync: field.sync,
                has_collection: field.ty.has_collection(),
                has_one_encoding: !field.ty.may_refer()
                    && (field.ty.fixed_size().is_some() || field.ty == Type::String),
                packing,
                blend,
                floats: floats.flatten().map(Box::new),
                pace: FieldId((first + pace.unwrap_or(index)) as u32),
                hook: field.hook,
                is_pose: known.pose_fields.contains(&index),
                fresh: fresh.clone(),
            });
        }
    }
}

fn codecs(
    declaration: &Declaration,
    field: &FieldDeclaration,
) -> Result<(Option<Packing>, Option<Blend>), RegisterError> {
    let Some(flow) = field.sync else {
        return Ok((None, None));
    };
    let invalid = |reason| RegisterError::Invalid { name: declaration.entry_name(field), reason };
    if flow.tolerance.is_some_and(|tolerance| tolerance.is_nan() || tolerance < 0.0) {
        return Err(invalid("a tolerance is zero or more".to_owned()));
    }
    let blend = flow.interpolate.then(|| Blend::new(&field.ty)).transpose().map_err(invalid)?;
    Ok((Packing::new(&flow.packing, &field.ty).map_err(invalid)?, blend))
}

fn check<'t>(
    name: &str,
    mut types: impl Iterator<Item = &'t Type> + Clone,
) -> Result<(), RegisterError> {
    let reason = if name.len() > MAX_NAME_SIZE || name.contains(['.', '#']) {
        format!("a name has at most {MAX_NAME_SIZE} bytes, and no `.` or `#`")
    } else if !types.clone().all(Type::fits_in_json) {
        "its types nest too deeply for a layout".to_owned()
    } else if types.any(Type::contains_opaque) {
        "a value inside one of its fields is opaque: derive that with #[value(write = …, read = …)]"
            .to_owned()
    } else {
        return Ok(());
    };
    Err(RegisterError::Invalid { name: name.to_owned(), reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_prefab_has_an_id_that_is_not_that_of_none() {
        let mut registry = <Registry>::default();
        let filler = Prefab { name: "filler".into(), components: Vec::new(), is_replicated: false };
        registry.prefabs.0 = vec![filler; 65_534];
        registry.prefab("last", &[], false).unwrap();
        assert_eq!(registry.prefabs.named("last").map(|id| id.0), Some(Record::NO_PREFAB - 1));
        let error = registry.prefab("extra", &[], false).unwrap_err().to_string();
        assert!(error.contains("\"extra\"") && error.contains("there can be 65535"), "{error}");
        registry.prefab("last", &[], true).unwrap();
    }
}
