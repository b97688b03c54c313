//! The types of input that a build knows.

use std::any::{TypeId, type_name};

use smallvec::SmallVec;

use super::RegisterError;
use crate::{
    Value,
    stateful::generic_name,
    value::{
        Buffer, Encoded, Link, Press, ReadError, Reader, Spelling, Strictness, Types, WriteError,
        press::DOWN,
    },
};

/// The most bytes that one step's inputs, of all types together, take on the wire. They always fit a datagram.
pub(crate) const MAX_INPUT_SIZE: usize = 512;

/// One encoded input, with the places of its presses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct InputValue {
    bytes: SmallVec<[u8; 24]>,
    links: Vec<Link>,
    presses: Vec<usize>,
}

impl InputValue {
    pub(crate) fn of<I: Value<E>, E>(input: &I, buffer: &mut Buffer) -> Result<Self, WriteError> {
        let (value, mut presses) = buffer.encode_input(|writer| input.write(writer))?;
        // A hand-written encoding could move its bytes after it has written a press.
        presses.retain(|&offset| offset < value.bytes.len());
        Ok(Self { bytes: value.bytes.into(), links: value.links.to_vec(), presses })
    }

    pub(crate) fn get(&self) -> Encoded<'_> {
        Encoded { bytes: &self.bytes, links: &self.links }
    }

    /// The most bytes that the value takes on the wire, with its length and its references.
    pub(crate) fn wire_size(&self) -> usize {
        self.bytes.len() + 3 + 12 * self.links.len()
    }

    /// For each button, whether it is down and how often it has been pressed.
    pub(crate) fn presses(&self) -> impl Iterator<Item = (bool, u8)> {
        self.presses.iter().map(|&at| (self.bytes[at] & DOWN != 0, self.bytes[at] & !DOWN))
    }

    /// Gives each button one press or none. `is_pressed` gets the button's index and its present count.
    pub(crate) fn set_presses(&mut self, mut is_pressed: impl FnMut(usize, u8) -> bool) {
        for (index, &at) in self.presses.iter().enumerate() {
            let byte = &mut self.bytes[at];
            *byte = *byte & DOWN | u8::from(is_pressed(index, *byte & !DOWN));
        }
    }
}

type Check = fn(Encoded<'_>, Strictness, &mut Buffer) -> Result<InputValue, ReadError>;

#[derive(Debug, Clone)]
pub(crate) struct InputType {
    pub(crate) name: String,
    pub(crate) ty: Spelling,
    pub(crate) fixed_size: Option<usize>,
    pub(crate) may_refer: bool,
    /// The type's default, which stands for a player who does nothing.
    pub(crate) neutral: InputValue,
    /// Reads a client's bytes and encodes them again, so that a step gets only values of the type.
    pub(crate) check: Check,
    pub(crate) type_id: TypeId,
}

impl InputType {
    /// Adds a type to a list that is in the order of names, unless the list has it.
    pub(super) fn add<I: Value<E> + Default, E>(all: &mut Vec<Self>) -> Result<(), RegisterError> {
        if all.iter().any(|known| known.type_id == TypeId::of::<I>()) {
            return Ok(());
        }
        let name = generic_name("Input", &[type_name::<I>()]);
        let invalid = |reason: String| RegisterError::Invalid { name: name.clone(), reason };
        let mut neutral = InputValue::of(&I::default(), &mut Buffer::default())
            .map_err(|error| invalid(format!("its default value cannot be written: {error}")))?;
        neutral.set_presses(|_, _| false);
        let ty = I::describe(&mut Types::default());
        if Press::count_in(&ty) != Some(neutral.presses.len()) {
            return Err(invalid(
                "a `Press` cannot be inside an option, an enum, a collection or a hand-written value: \
                 give it a field of its own".to_owned(),
            ));
        }
        let size =
            all.iter().map(|known| known.neutral.wire_size()).sum::<usize>() + neutral.wire_size();
        if size > MAX_INPUT_SIZE {
            return Err(invalid(format!(
                "a step's inputs would have {size} bytes, and the limit is {MAX_INPUT_SIZE}: send what is large as a message"
            )));
        }
        let Err(index) = all.binary_search_by_key(&&name, |known| &known.name) else {
            return Err(invalid("two inputs have this name: rename one of the types".to_owned()));
        };
        let check: Check = |value, strictness, buffer| {
            let input = Reader::<E>::strict(value, Some(strictness)).read::<I>()?;
            InputValue::of(&input, buffer).map_err(ReadError::unwritable)
        };
        let (fixed_size, may_refer, type_id) = (ty.fixed_size(), ty.may_refer(), TypeId::of::<I>());
        all.insert(
            index,
            Self { name, ty: ty.spelling(), fixed_size, may_refer, neutral, check, type_id },
        );
        Ok(())
    }
}
