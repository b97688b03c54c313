//! From a value's bytes to JSON.

use std::{
    fmt::{Display, Write},
    time::Duration,
};

use serde::Serialize;

use super::{
    Targets, cbor,
    json::{Form, is_bracketed, map_parts, quoted},
};
use crate::{
    evolution::{Container, Group, Shape, ShapeId, Shapes, Walker, walk},
    value::{Encoded, NO_TARGET, ReadError, Reader, Type, Value},
};

/// Returns a value as JSON, and subtracts its length from `room`. Returns `None` if `room` runs out.
pub(super) fn json(
    shapes: &Shapes,
    id: ShapeId,
    bytes: &[u8],
    targets: &Targets<'_>,
    room: &mut usize,
) -> Result<Option<String>, ReadError> {
    let (out, outcome) = walk(shapes, |walker| {
        let mut printer = Printer { walker, targets, room: *room, out: String::new() };
        let outcome = printer.value(id, &mut Reader::new(Encoded { bytes, links: &[] }));
        (printer.out, outcome)
    });
    *room = room.saturating_sub(out.len());
    if *room == 0 { Ok(None) } else { outcome.map(|()| Some(out)) }
}

/// Returns bytes in the `{"hex": …}` form, with the references among them. `start` is their offset in the entry.
pub(super) fn hex(bytes: &[u8], start: usize, targets: &Targets<'_>) -> String {
    let is_none = |offset: usize| bytes[offset - start..].starts_with(&NO_TARGET.to_le_bytes());
    let inside = targets.range(start..start + bytes.len());
    let inside = inside.filter(|&(&offset, key)| !key.is_empty() && !is_none(offset));
    let inside = inside.map(|(offset, key)| format!("\"{}\":{}", offset - start, quoted(key)));
    match (hex::encode(bytes), Vec::from_iter(inside).join(",")) {
        (hex, refs) if refs.is_empty() => format!(r#"{{"hex":"{hex}"}}"#),
        (hex, refs) => format!(r#"{{"hex":"{hex}","refs":{{{refs}}}}}"#),
    }
}

struct Printer<'a> {
    walker: &'a Walker<'a>,
    targets: &'a Targets<'a>,
    room: usize,
    out: String,
}

type Done = Result<(), ReadError>;

impl Printer<'_> {
    fn put(&mut self, text: impl Display) {
        // Writing to a `String` cannot fail.
        let _ = write!(self.out, "{text}");
    }

    fn value(&mut self, id: ShapeId, reader: &mut Reader<'_>) -> Done {
        let (_level, shapes) = (self.walker.descend()?, self.walker.shapes);
        if self.out.len() >= self.room {
            return Err(ReadError::invalid("it is too large to show"));
        }
        match &shapes[id] {
            Shape::Leaf(ty) => self.leaf(ty, reader),
            &Shape::Many(kind, item) => self.many((kind, item), reader),
            Shape::Fields(group) => self.fields(group, reader),
            Shape::Enum(cases) => {
                let case = &cases[self.walker.tag(cases, reader)?];
                let (name, body) = (quoted(&case.variant.name), shapes.group(case.body));
                if body.members.is_empty() {
                    self.put(name);
                    return Ok(());
                }
                self.put(format_args!("{{{name}:"));
                self.fields(body, reader).map(|()| self.put('}'))
            }
        }
    }

    fn series(
        &mut self,
        [open, close]: [char; 2],
        count: usize,
        mut item: impl FnMut(&mut Self, usize) -> Done,
    ) -> Done {
        self.out.push(open);
        for index in 0..count {
            self.out.extend((index > 0).then_some(','));
            item(self, index)?;
        }
        self.out.push(close);
        Ok(())
    }

    fn many(&mut self, many @ (kind, item): (Container, ShapeId), reader: &mut Reader<'_>) -> Done {
        let (shapes, count) = (self.walker.shapes, self.walker.count(many, reader)?);
        match kind {
            Container::Option | Container::Kept if count == 0 => self.put("null"),
            Container::Option | Container::Kept if !is_bracketed(shapes, many) => {
                self.value(item, reader)?;
            }
            Container::Map => match map_parts(shapes, item) {
                (parts, true) => {
                    self.series(['{', '}'], count, |this, _| this.pair(parts, ':', reader))?
                }
                (parts, false) => self.series(['[', ']'], count, |this, _| {
                    this.series(['[', ']'], 1, |this, _| this.pair(parts, ',', reader))
                })?,
            },
            _ => self.series(['[', ']'], count, |this, _| this.value(item, reader))?,
        }
        Ok(())
    }

    fn pair(&mut self, [key, value]: [ShapeId; 2], between: char, reader: &mut Reader<'_>) -> Done {
        if reader.read::<u8>()? != 1 {
            return Err(ReadError::invalid("it holds a map that removes a key"));
        }
        reader.prefixed(|reader| self.value(key, reader))?;
        self.out.push(between);
        reader.prefixed(|reader| self.value(value, reader))
    }

    fn fields(&mut self, group: &Group, reader: &mut Reader<'_>) -> Done {
        let members = &group.members;
        match Form::of(group) {
            Form::Bare(only) => self.value(only, reader),
            Form::Array => self.series(['[', ']'], members.len(), |this, at| {
                this.value(members[at].shape, reader)
            }),
            Form::Object => self.series(['{', '}'], members.len(), |this, at| {
                this.put(format_args!("{}:", quoted(&members[at].field.name)));
                this.value(members[at].shape, reader)
            }),
        }
    }

    fn leaf(&mut self, ty: &Type, reader: &mut Reader<'_>) -> Done {
        match ty {
            Type::Bool => self.plain::<bool>(reader)?,
            Type::U8 => self.plain::<u8>(reader)?,
            Type::U16 => self.plain::<u16>(reader)?,
            Type::U32 => self.plain::<u32>(reader)?,
            Type::U64 => self.plain::<u64>(reader)?,
            Type::U128 => self.plain::<u128>(reader)?,
            Type::I8 => self.plain::<i8>(reader)?,
            Type::I16 => self.plain::<i16>(reader)?,
            Type::I32 => self.plain::<i32>(reader)?,
            Type::I64 => self.plain::<i64>(reader)?,
            Type::I128 => self.plain::<i128>(reader)?,
            Type::F32 => self.float(reader.read::<f32>()?),
            Type::F64 => self.float(reader.read::<f64>()?),
            Type::Char => self.put(quoted(reader.read::<char>()?.encode_utf8(&mut [0; 4]))),
            Type::String => self.put(quoted(&reader.read::<String>()?)),
            Type::Duration => {
                let time = reader.read::<Duration>()?;
                let (secs, nanos) = (time.as_secs(), time.subsec_nanos());
                self.put(format_args!(r#"{{"secs":{secs},"nanos":{nanos}}}"#));
            }
            Type::Reference => {
                let target = self.targets.get(&reader.offset()).filter(|key| !key.is_empty());
                match (reader.read::<i32>()?, target) {
                    (NO_TARGET, _) | (_, None) => self.put("null"),
                    (_, Some(key)) => self.put(format_args!(r#"{{"ref":{}}}"#, quoted(key))),
                }
            }
            Type::Cbor => {
                let bytes = reader.prefixed(|reader| reader.raw(reader.remaining()))?;
                let start = reader.offset() - bytes.len();
                let json =
                    cbor::json(bytes, |offset| self.targets.get(&(start + offset)).copied())?;
                self.put(json.unwrap_or_else(|| hex(bytes, start, self.targets)));
            }
            Type::Custom(_) => reader.prefixed(|reader| self.rest(reader))?,
            Type::Dropped => self.put("[]"),
            _ => self.rest(reader)?,
        }
        Ok(())
    }

    fn plain<T: Value + Display>(&mut self, reader: &mut Reader<'_>) -> Done {
        reader.read::<T>().map(|value| self.put(value))
    }

    fn float(&mut self, float: impl Into<f64> + Serialize + Copy) {
        match float.into() {
            f64::INFINITY => self.put(r#""Infinity""#),
            f64::NEG_INFINITY => self.put(r#""-Infinity""#),
            wide if wide.is_nan() => self.put(r#""NaN""#),
            _ => {
                self.put(serde_json::to_string(&float).expect("a number can be written to memory"))
            }
        }
    }

    fn rest(&mut self, reader: &mut Reader<'_>) -> Done {
        let start = reader.offset();
        reader.raw(reader.remaining()).map(|bytes| self.put(hex(bytes, start, self.targets)))
    }
}
