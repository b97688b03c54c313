//! A button in an input.

use super::{Field, ReadError, Reader, Type, Types, Value, Writer};

/// The bit of a press's byte that says that the button is down. The other bits count its presses.
pub(crate) const DOWN: u8 = 0x80;

/// The name by which a type's description shows that it is a press.
const NAME: &str = "everstate:press";

/// A button in an input. Each press reaches exactly one step, however short it is and however late it arrives.
///
/// The game [sets](Self::set) the button in each frame, and the simulation asks whether it was
/// [just pressed](Self::just_pressed).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Press(u8);

impl Press {
    /// Says whether the button is down. Going down counts as a press.
    pub fn set(&mut self, is_down: bool) {
        self.0 = self.0 & !DOWN | if is_down { DOWN } else { 0 };
    }

    /// Presses the button once, and lets go. This is for what is never held, such as a click in a menu.
    pub fn tap(&mut self) {
        self.0 += u8::from(self.0 & !DOWN < !DOWN);
    }

    /// Whether a press falls on this step.
    pub fn just_pressed(self) -> bool {
        self.0 & !DOWN != 0
    }

    /// Whether the button is held, or a press falls on this step.
    pub fn pressed(self) -> bool {
        self.0 != 0
    }

    /// How many presses each value of a type has, or `None` if they are not in the same order in all values.
    pub(crate) fn count_in(ty: &Type) -> Option<usize> {
        if matches!(ty, Type::Struct(fields) if fields.first().is_some_and(|field| field.name == NAME))
        {
            return Some(1);
        }
        let inside = ty.parts().into_iter().map(Self::count_in).sum::<Option<usize>>()?;
        match ty {
            Type::Struct(_) | Type::Tuple(_) => Some(inside),
            Type::Array(_, length) => inside.checked_mul(*length),
            _ => (inside == 0).then_some(0),
        }
    }
}

/// A button that is down, or is not.
impl From<bool> for Press {
    fn from(is_down: bool) -> Self {
        Self(if is_down { DOWN } else { 0 })
    }
}

impl<E> Value<E> for Press {
    fn describe(_: &mut Types) -> Type {
        Type::Struct(vec![Field::new(NAME, Type::U8)])
    }

    fn write(&self, writer: &mut Writer<'_, E>) {
        writer.note_press();
        writer.write(&self.0);
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
        reader.read().map(Self)
    }
}
