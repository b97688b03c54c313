//! The derives of Everstate. Use them through `everstate-bevy` or `everstate`.
//!
//! Do not depend on this crate. Its output fits only the version of `everstate` that has the same
//! number, and the names that it exports can change in any release.

#![forbid(unsafe_code)]

mod attributes;
mod checks;
mod field;
mod hooks;
mod message;
mod refusal;
mod registration;
mod stateful;
mod target;
mod value;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use crate::{stateful::Kind, target::Flavor};

macro_rules! derives {
    ($flavor:expr, $stateful:ident $stateful_fn:ident, $value:ident $value_fn:ident, $message:ident $message_fn:ident, $letter:ident $letter_fn:ident) => {
        /// Declares which fields of a component are saved, and which are sent to clients.
        ///
        /// | On a field, or on the type for all of them | Meaning |
        /// |---|---|
        /// | `#[persist]` | It is saved. |
        /// | `#[sync]` | It is sent to clients. |
        /// | `#[sync(to = owner)]` | Only the entity's owner is sent it. |
        /// | `#[sync(to = others)]` | Everyone but the owner is sent it. The default is `all`. |
        /// | `#[sync(from = owner)]` | The entity's owner can write it. The default is `server`. |
        /// | `#[sync(once)]` | It is sent only when its component arrives on a client. |
        /// | `#[sync(every = "250ms")]` | It is sent at most this often: in `ms` or `s`, up to an hour. |
        /// | `#[sync(range = 0..=MAX)]` | On the wire, its numbers are packed into this range of constants. |
        /// | `#[sync(precision = 0.01)]` | On the wire, its floats are rounded to this step. |
        /// | `#[sync(rotation_bits = 10)]` | On the wire, a rotation is its three smallest parts, with this many bits each. |
        /// | `#[sync(interpolate)]` | On clients, it moves smoothly from each value to the next. It cannot have a hook. |
        /// | `#[sync(predict)]` | A client that predicts the entity simulates the field ahead of the server, and is corrected. |
        /// | `#[sync(predict, tolerance = 0.01)]` | Its floats may be this far from the server's with no rollback. The default is 0.001. |
        ///
        /// A field's option replaces the type's, and `once` and `every` replace each other.
        ///
        /// | Inside a field's `persist(…)` or `sync(…)` | Meaning |
        /// |---|---|
        /// | `name = "…"` | Its name in saves and on the wire. |
        /// | `was = "…"` | A name that it had in older saves. It can be repeated. |
        /// | `conserved`, `conserved = "…"` | In `persist`: it is an amount whose total a rewind must not change. |
        /// | `indexed` | In `persist`: reads can filter and order by it with no scan. A constant with its name in capitals is generated. |
        /// | `check = method` | With `from = owner`: `fn(&self, new: T) -> Option<T>` accepts, corrects or rejects a remote owner's write before it is stored. |
        /// | `hook = method` | The method runs when it changes. A setter, `set_field`, is generated for use with Bevy's `Hooks`. |
        /// | `event = Name`, `Name(new)`, `Name(old, new)` | Like `hook`, but triggers an event whose type is generated. |
        /// | `item_hook = method` | For a list, a map or a set: the method runs for each item that was inserted, removed or changed. |
        /// | `item_event = Name` | Like `item_hook`, but triggers one event that has all the `changes`. |
        /// | `on_owner` | The hook also runs when the owning client sets it. |
        /// | `on_server` | The hook also runs on a dedicated server, and when an owner's write arrives. |
        ///
        /// | Elsewhere | Meaning |
        /// |---|---|
        /// | `#[value(serde)]` on a field | It is encoded through serde. |
        /// | `#[value(non_finite)]` on a field | A client may send a NaN or an infinity in it. |
        /// | `#[value(skip)]` on a field | The attributes on the type leave it out. |
        /// | `#[stateful(name = "…", was = "…")]` | The type's name, and any that it had before. |
        /// | `#[stateful(version = 2)]` | Its version, which migrations go by. It starts at 1. |
        /// | `#[stateful(dropped = "…")]` | A field that is gone for good, so that its data is not kept. |
        /// | `#[stateful(explicit)]` | On Bevy, only a call to `track` tracks it. Without this, the derive does. |
        /// | `#[state(persist, sync, write = f, read = g)]` | Hand-written state (a "chunk" in error messages), saved, sent or both. |
        /// | `#[stateful(crate = path)]` | Where Everstate is, if the dependency is renamed. |
        /// | `#[stateful(engine = Type)]` | The one engine that it is for, outside Bevy. |
        ///
        /// An enum is tracked whole, as one field named `value`, with its attributes on the type.
        ///
        /// A hook takes `&mut self` or `&self`; then nothing, the new value, or the old and the new one; and
        /// last, optionally, the `Cause`. The values can be references, also as `&str` or `&[T]`. They are
        /// decoded copies, so their `#[value(skip)]` fields are defaults. An item hook takes an `ItemChange`
        /// instead of the values. A field has one hook, of any of the four kinds.
        ///
        /// The functions of hand-written state are `fn(&self, &mut Writer)` and
        /// `fn(&mut self, &mut Reader) -> Result<(), ReadError>`. The state is read after the fields, and
        /// takes `to`, `from`, `once` and `every` inside `#[state(…)]`, or else from the type. If state
        /// that is sent can go back to no bytes, its `read` must reset it when `reader.remaining()` is 0.
        #[proc_macro_derive($stateful, attributes(persist, sync, state, stateful, value))]
        pub fn $stateful_fn(input: TokenStream) -> TokenStream {
            let input = parse_macro_input!(input as DeriveInput);
            stateful::expand(&input, $flavor, Kind::Component)
                .unwrap_or_else(|error| refusal::stateful(&input, $flavor, &error))
                .into()
        }

        /// Makes a struct or an enum usable in a tracked field.
        ///
        /// | Attribute | Meaning |
        /// |---|---|
        /// | `#[value(name = "…")]` on a field or a variant | Its name in layouts. |
        /// | `#[value(was = "…")]` on a field or a variant | A name that it had in older saves. It can be repeated. |
        /// | `#[value(default = …)]` on a field | Its value in saves from before it was added. |
        /// | `#[value(dropped = "…")]` on a struct or a variant | A field that is gone for good, so that its data is not kept. |
        /// | `#[value(serde)]` on a field | It is encoded through serde. |
        /// | `#[value(non_finite)]` on a field | A client may send a NaN or an infinity in it. |
        /// | `#[value(skip)]` on a field | It is left out, and read as its default. |
        /// | `#[value(write = f, read = g)]` | It is encoded by hand, with `fn(&self, &mut Writer)` and `fn(&mut Reader) -> Result<Self, ReadError>`. It can then have a `name`, `was` and `version`. |
        /// | `#[value(crate = path)]` | Where Everstate is, if the dependency is renamed. |
        /// | `#[value(engine = Type)]` | The one engine that it is for. Outside Bevy, types that contain each other need it. |
        #[proc_macro_derive($value, attributes(value))]
        pub fn $value_fn(input: TokenStream) -> TokenStream {
            let input = parse_macro_input!(input as DeriveInput);
            value::expand(&input, $flavor)
                .unwrap_or_else(|error| refusal::value(&input, $flavor, &error))
                .into()
        }

        /// Makes a value a message, which a client and its server can send each other.
        ///
        /// Write `#[derive(Value, NetMessage)]`. A message is reliable unless it says otherwise.
        ///
        /// | On the type | Meaning |
        /// |---|---|
        /// | `#[net(name = "…")]` | Its name on the wire, instead of the type's. |
        /// | `#[net(unreliable)]` | It may be lost. |
        /// | `#[net(reply = Type)]` | It is a request, answered with a value of this type. Both are reliable. |
        /// | `#[net(crate = path)]` | Where Everstate is, if the dependency is renamed. |
        /// | `#[net(engine = Type)]` | The one engine that it is for, outside Bevy. |
        #[proc_macro_derive($message, attributes(net))]
        pub fn $message_fn(input: TokenStream) -> TokenStream {
            let input = parse_macro_input!(input as DeriveInput);
            message::expand(&input, $flavor)
                .unwrap_or_else(|error| refusal::message(&input, $flavor, &error))
                .into()
        }

        /// Makes a type a letter: a durable message to an entity, wherever that is.
        ///
        /// Write `#[derive(Letter, Default)]`. Every field is saved until the letter has been handled. So a letter takes
        /// the attributes of [`Stateful`](macro@Stateful) that are about saving, such as `#[persist(conserved)]`,
        /// `#[persist(was = "…")]` and `#[stateful(version = 2)]`, and it is migrated like a component.
        #[proc_macro_derive($letter, attributes(persist, sync, state, stateful, value))]
        pub fn $letter_fn(input: TokenStream) -> TokenStream {
            let input = parse_macro_input!(input as DeriveInput);
            stateful::expand(&input, $flavor, Kind::Letter)
                .unwrap_or_else(|error| refusal::stateful(&input, $flavor, &error))
                .into()
        }
    };
}

derives!(Flavor::Core, Stateful stateful, Value value, NetMessage net_message, Letter letter);
derives!(Flavor::Bevy, BevyStateful bevy_stateful, BevyValue bevy_value, BevyNetMessage bevy_net_message, BevyLetter bevy_letter);
