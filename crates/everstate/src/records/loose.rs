//! The values of components outside the ledger, as a letter carries them and a read returns them.

use std::any::Any;

use super::{Checked, encode, spawn::find_target};
use crate::{
    Handle,
    blob::{Builder, TooLarge},
    ledger::{Birth, Key, Ledger, Sink},
    record::{LayoutError, Record, Reference},
    schema::{ComponentId, Contents, FieldId, Listed, Schema, split_entry},
    stateful::Fields,
    value::{Buffer, Cell, Encoded, Link, ReadError, Reader, Spelling, WriteError},
};

/// Some of one component's persisted fields. The others are at their defaults.
#[derive(Debug, Clone)]
pub(crate) struct LooseComponent {
    pub(crate) id: ComponentId,
    pub(crate) values: Vec<(FieldId, Cell)>,
}

impl LooseComponent {
    /// Encodes all persisted fields. An error comes with the name of its field.
    pub(crate) fn encode<E>(
        schema: &Schema,
        id: ComponentId,
        value: &dyn Fields<E>,
    ) -> Result<Self, (String, WriteError)> {
        let (mut buffer, mut values) = (Buffer::default(), Vec::new());
        for field_id in schema.component(id).fields().filter(|&id| schema.field(id).persist) {
            let field = schema.field(field_id);
            let encoded = buffer.encode(|writer| value.write(field.index, writer));
            let encoded =
                encoded.and_then(|value| value.fitting(field.fixed_size, field.may_refer));
            let encoded = encoded.map_err(|cause| (field.name.clone(), cause))?;
            if !(encoded.bytes.is_empty() && field.is_handwritten()) {
                values.push((field_id, Cell::new(encoded)));
            }
        }
        Ok(Self { id, values })
    }

    pub(crate) fn size(&self) -> usize {
        self.values.iter().map(|(_, value)| value.get().bytes.len()).sum()
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = Handle> {
        self.values.iter().flat_map(|(_, value)| value.get().links).map(|link| link.target)
    }

    pub(crate) fn read_into<E>(
        &self,
        schema: &Schema,
        instance: &mut dyn Fields<E>,
    ) -> Result<(), ReadError> {
        self.values.iter().try_for_each(|(field, value)| {
            instance.read(schema.field(*field).index, &mut Reader::new(value.get()))
        })
    }

    /// Makes a value of the component's own type.
    pub(crate) fn instance(&self, schema: &Schema) -> Result<Box<dyn Any>, ReadError> {
        let described = schema.catalog.tracked(&schema.component(self.id).name);
        let code =
            described.and_then(|described| described.code).expect("the component is persisted");
        let mut instance = (code.new)();
        for (field, value) in &self.values {
            (code.read)(&mut *instance, schema.field(*field).index, value.get(), None)?;
        }
        Ok(instance)
    }
}

impl Checked {
    /// One of the record's components. Its references stand for keys, and for no entity.
    pub(crate) fn component(&self, id: ComponentId, schema: &Schema) -> Option<LooseComponent> {
        let all = self.likeness.fields.iter().zip(&self.values);
        let own = all.filter(|(field, _)| schema.field(**field).component == id);
        let values = own.map(|(&field, value)| (field, value.clone()));
        self.likeness
            .components
            .contains(&id)
            .then(|| LooseComponent { id, values: values.collect() })
    }

    /// Drops the values of all other components.
    pub(crate) fn keep_only(&mut self, chosen: &[ComponentId], schema: &Schema) {
        let all = std::mem::take(&mut self.likeness.fields)
            .into_iter()
            .zip(std::mem::take(&mut self.values));
        (self.likeness.fields, self.values) =
            all.filter(|(id, _)| chosen.contains(&schema.field(*id).component)).unzip();
    }

    /// Points the record's references at this world's entities, with stand-ins for those that `exist` elsewhere.
    pub(crate) fn relink(
        &mut self,
        exists: &dyn Fn(&Ledger, &Key) -> bool,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        let keys = &self.unknown_data.keys;
        for value in self.values.iter_mut().filter(|value| !value.get().links.is_empty()) {
            let links = Vec::from_iter(value.get().links.iter().filter_map(|&link| {
                let key = Some(keys.key(link.target)).filter(|key| !key.is_empty())?;
                let target =
                    find_target(&Key::parse(key), keys.birth(link.target), exists, ledger, sink)?;
                Some(Link { target, ..link })
            }));
            *value = Cell::new(Encoded { links: &links, ..value.get() });
        }
    }
}

/// Why a state cannot be put together.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StateFault {
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

/// Puts a record's state, references and layout together, an entry at a time.
pub(crate) struct StateBuilder {
    pub(crate) contents: Contents,
    blob: Builder,
    references: Vec<Reference>,
}

impl StateBuilder {
    pub(crate) fn new() -> Self {
        Self { contents: Contents::default(), blob: Builder::new(), references: Vec::new() }
    }

    /// Adds an entry, and lists its type if that is known.
    pub(crate) fn push(
        &mut self,
        entry: &str,
        ty: Option<Spelling>,
        value: Encoded<'_>,
        name_of: impl Fn(Handle) -> (String, Option<Birth>),
    ) {
        if let Some(ty) = ty {
            let listed = self.contents.components.entry(split_entry(entry).0.to_owned());
            listed.or_insert(Listed::new(1)).types.insert(entry.to_owned(), ty);
        }
        self.blob.push(entry, &encode::payload(entry, value, name_of, &mut self.references));
    }

    pub(crate) fn push_component(
        &mut self,
        schema: &Schema,
        loose: &LooseComponent,
        name_of: impl Fn(Handle) -> (String, Option<Birth>),
    ) {
        let component = schema.component(loose.id);
        self.contents.components.insert(component.name.clone(), Listed::new(component.version));
        for (field, value) in &loose.values {
            let field = schema.field(*field);
            self.push(&field.name, Some(field.ty.clone()), value.get(), &name_of);
        }
    }

    pub(crate) fn finish(self, record: &mut Record) -> Result<(), StateFault> {
        let (state, layout) = (self.blob.finish()?, self.contents.to_layout()?);
        (record.state, record.layout, record.references) = (state, Some(layout), self.references);
        Ok(())
    }
}
