//! The trait of tracked components, and what its derive declares.

use std::any::Any;

use crate::{
    hook::{HookCall, HookFlags},
    value::{Codec, ReadError, Reader, Type, Types, Value, Writer},
};

/// A component whose fields are saved or sent. It is implemented with `#[derive(Stateful)]`.
///
/// `Default` gives the fresh instance that a load or a spawn on a client starts from. `E` marks the
/// engine, as in [`Value`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be tracked",
    label = "not stateful",
    note = "add `#[derive(Stateful)]` to `{Self}`, or track it through a `Proxy` if it comes from another crate"
)]
pub trait Stateful<E = ()>: Default + 'static {
    /// How many fields are tracked, counting a hand-written chunk as one.
    #[doc(hidden)]
    const FIELDS: usize;

    #[doc(hidden)]
    fn declare() -> Declaration;

    #[doc(hidden)]
    fn write_field(&self, index: usize, writer: &mut Writer<'_, E>);

    #[doc(hidden)]
    fn read_field(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;

    /// Runs a method hook, or makes the event of an event hook.
    #[doc(hidden)]
    fn run_hook(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Box<dyn Any + Send>> {
        let _ = (index, call);
        None
    }
}

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Declaration {
    pub name: String,
    pub was: &'static [&'static str],
    pub persist: bool,
    pub sync: bool,
    pub fields: Vec<FieldDeclaration>,
}

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct FieldDeclaration {
    /// What follows the component's name in the entry's: `.field` or `#state`.
    pub suffix: &'static str,
    pub was: &'static [&'static str],
    pub ty: Type,
    pub persist: bool,
    pub sync: Option<Flow>,
    pub hook: Option<HookFlags>,
}

/// Who writes a replicated field, and who sees it.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flow {
    pub from_owner: bool,
    pub to_owner: bool,
}

impl Declaration {
    pub(crate) fn entry_name(&self, field: &FieldDeclaration) -> String {
        format!("{}{}", self.name, field.suffix)
    }

    /// Every other name that this field's entry can have in an older blob, the preferred first.
    pub(crate) fn old_entry_names(&self, field: &FieldDeclaration) -> Vec<String> {
        let components = [self.name.as_str()].into_iter().chain(self.was.iter().copied());
        components
            .flat_map(|component| {
                let suffixes = [&field.suffix].into_iter().chain(field.was);
                suffixes.map(move |suffix| format!("{component}{suffix}"))
            })
            .skip(1)
            .collect()
    }
}

/// The encoding of a field with no `#[value(…)]` attribute.
#[doc(hidden)]
#[derive(Debug)]
pub struct Native;

impl<E, T: Value<E>> Codec<T, E> for Native {
    fn describe(types: &mut Types) -> Type {
        T::describe(types)
    }

    #[inline]
    fn write(value: &T, writer: &mut Writer<'_, E>) {
        value.write(writer);
    }

    #[inline]
    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError> {
        T::read(reader)
    }
}

/// The name of a generic component: `base`, then the arguments of `T` without their module paths.
#[doc(hidden)]
pub fn generic_name<T>(base: &str) -> String {
    let full = std::any::type_name::<T>();
    // A type declared inside a generic function has brackets earlier in its path too.
    let mut depth = 0;
    let start = full.rfind(|character| {
        depth += i32::from(character == '>') - i32::from(character == '<');
        depth == 0
    });
    let mut name = base.to_owned();
    for piece in full[start.unwrap_or(0)..].split_inclusive("::") {
        match piece.strip_suffix("::") {
            Some(path) => {
                name += path.trim_end_matches(|c: char| c.is_alphanumeric() || "_{}".contains(c));
            }
            None => name += piece,
        }
    }
    name
}
