//! The trait of tracked components, and what its derive declares.

mod amount;
mod check;
mod chunk;
mod fields;
mod indexed;
mod numeric;

use std::{any::Any, time::Duration};

pub use amount::Amount;
pub use check::{Check, OwnerWrite};
pub use chunk::{ReadHandwritten, WriteHandwritten, read_handwritten};
pub(crate) use fields::{Fields, copy_fields};
pub use indexed::{Indexed, Ordered, Rank};
pub use numeric::Numeric;

use crate::{
    hook::{HookCall, HookFlags},
    value::{Number, PackingOptions, ReadError, Reader, Type, Writer},
};

/// A component whose fields are saved or sent. It is implemented only with `#[derive(Stateful)]`.
///
/// `Default` gives the fresh instance that a load or a spawn on a client starts from. `E` marks the
/// engine, as in [`Value`](trait@crate::Value).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be tracked",
    label = "not stateful",
    note = "add `#[derive(Stateful)]` to `{Self}`, or if it comes from another crate, call `track_serde` or `track_reflect`, or write a `Proxy`",
    note = "Bevy's `Transform` needs the feature `transform` of everstate-bevy"
)]
pub trait Stateful<E = ()>: Default + 'static {
    /// How many fields are tracked, counting a hand-written `#[state]` entry as one.
    #[doc(hidden)]
    const FIELDS: usize;

    /// Whether the type has no data besides its tracked fields.
    #[doc(hidden)]
    const TRACKS_ALL: bool = false;

    /// Whether a value that can be read may still be refused when it is written.
    #[doc(hidden)]
    const CHECKS_VALUES: bool = false;

    #[doc(hidden)]
    fn declare() -> Declaration;

    /// Engine-specific data that the derive has collected about the type.
    #[doc(hidden)]
    fn engine_data() -> Option<Box<dyn Any>> {
        None
    }

    #[doc(hidden)]
    fn write_field(&self, index: usize, writer: &mut Writer<'_, E>);

    #[doc(hidden)]
    fn read_field(&mut self, index: usize, reader: &mut Reader<'_, E>) -> Result<(), ReadError>;

    /// Reads a remote owner's write into a field, through the field's check if it has one.
    #[doc(hidden)]
    fn take_write(&mut self, index: usize, write: &mut OwnerWrite<'_, E>) -> Result<(), ReadError> {
        self.read_field(index, write.reader())
    }

    /// Runs a method hook, or makes the event of an event hook.
    #[doc(hidden)]
    fn run_hook(&mut self, index: usize, call: &HookCall<'_, E>) -> Option<Box<dyn Any + Send>> {
        let _ = (index, call);
        None
    }
}

/// No type implements this trait. It bounds a second impl of each signature trait: with one impl, the
/// compiler reports a wrong signature in its own words and suggests a closure. With two, it uses our message.
trait Never {}

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Declaration {
    pub name: String,
    pub was: &'static [&'static str],
    pub version: u16,
    /// The names of the fields that are retired for good, with `#state` for the hand-written entry.
    pub dropped: &'static [&'static str],
    pub persist: bool,
    pub sync: bool,
    /// Whether a client predicts some field of the component, and with it whether an entity has the component.
    pub predict: bool,
    pub fields: Vec<FieldDeclaration>,
}

#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct FieldDeclaration {
    /// What follows the component's name in the entry's name: `.field` or `#state`.
    pub suffix: &'static str,
    pub was: &'static [&'static str],
    pub ty: Type,
    pub persist: bool,
    pub sync: Option<Flow>,
    pub hook: Option<HookFlags>,
    /// The total that the field counts towards. The usual one has the empty name.
    pub conserved: Option<&'static str>,
    pub indexed: bool,
}

/// How a field is replicated.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Flow {
    pub from_owner: bool,
    pub to: Recipients,
    /// Whether the field is sent only when its component arrives on a client.
    pub once: bool,
    /// The least time between two sends.
    pub interval: Duration,
    pub packing: PackingOptions,
    pub interpolate: bool,
    pub predict: bool,
    /// How far a predicted float may be from the server's, if not by the default.
    pub tolerance: Option<f64>,
}

/// Which of the clients that see an entity are sent a field.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recipients {
    All,
    Owner,
    Others,
}

impl Flow {
    /// What a bare `#[sync]` gives.
    pub const PLAIN: Self = Self {
        from_owner: false,
        to: Recipients::All,
        once: false,
        interval: Duration::ZERO,
        packing: PackingOptions::NONE,
        interpolate: false,
        predict: false,
        tolerance: None,
    };

    /// The options as text, which both ends of a connection must agree on.
    pub(crate) fn spelling(&self) -> String {
        let PackingOptions { range, precision, rotation_bits } = self.packing;
        let end = |end| match end {
            Number::Integer(integer) => integer.to_string(),
            Number::Float(float) => format!("{:x}", float.to_bits()),
        };
        let range = range.map(|(least, most)| end(least) + " " + &end(most)).unwrap_or_default();
        let flags =
            [self.from_owner.into(), self.to as u8, self.once.into(), self.interpolate.into()];
        let flags = u32::from_le_bytes(flags);
        let (precision, bits) = (precision.map_or(0, f64::to_bits), rotation_bits.unwrap_or(0));
        format!("{flags} {} {range} {precision} {bits} {}", self.interval.as_nanos(), self.predict)
    }
}

impl Declaration {
    pub(crate) fn entry_name(&self, field: &FieldDeclaration) -> String {
        format!("{}{}", self.name, field.suffix)
    }

    /// Whether any field of the component can refer to an entity.
    pub fn may_refer(&self) -> bool {
        self.fields.iter().any(|field| field.ty.may_refer())
    }

    /// The component's current name, then each old one. A generic type's old names get its arguments too.
    pub fn names(&self) -> Vec<String> {
        let arguments = self.name.find('<').map_or("", |start| &self.name[start..]);
        let old = self.was.iter().map(|old| format!("{old}{arguments}"));
        [self.name.clone()].into_iter().chain(old).collect()
    }

    /// Every name that this field's entry can have in a blob, the preferred first.
    pub(crate) fn entry_names(&self, field: &FieldDeclaration) -> impl Iterator<Item = String> {
        self.names().into_iter().flat_map(|component| {
            let suffixes = [&field.suffix].into_iter().chain(field.was);
            suffixes.map(move |suffix| format!("{component}{suffix}"))
        })
    }
}

/// The name of a generic component: `base`, then its arguments without their module paths.
#[doc(hidden)]
pub fn generic_name(base: &str, arguments: &[&str]) -> String {
    let mut name = format!("{base}<");
    for piece in arguments.join(", ").split_inclusive("::") {
        name += match piece.strip_suffix("::") {
            Some(path) => path.trim_end_matches(|c: char| c.is_alphanumeric() || "_{}".contains(c)),
            None => piece,
        };
    }
    name + ">"
}
