//! From JSON to a value's bytes, checked against its type.

use std::{
    fmt::{Display, Write},
    num::{IntErrorKind, ParseIntError},
    str::FromStr,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use serde_json::value::RawValue;

use super::{
    EditError, advice, cbor,
    json::{Form, Json, is_bracketed, map_parts},
};
use crate::{
    Handle,
    evolution::{Case, Container, Group, Shape, ShapeId, Shapes, Walker},
    record::{Reference, check_key},
    text::printable,
    value::{
        Buffer, Link, MAX_DEPTH, NO_TARGET, Type, Value, Writer,
        serde::{from_bytes, references},
    },
};

/// Returns the payload and the references of an entry. With no type, only the hex form is accepted.
pub(super) fn encode(
    name: &str,
    ty: Option<(&Shapes, ShapeId)>,
    json: &str,
) -> Result<(Vec<u8>, Vec<Reference>), EditError> {
    let no_shapes = Shapes::default();
    // Each box or collection counts as at least one level, so a value within this depth is readable by a game.
    let walker = Walker::new(ty.map_or(&no_shapes, |ty| ty.0), MAX_DEPTH);
    let mut parser = Parser { walker: &walker, place: name.to_owned(), keys: HashMap::default() };
    let (mut buffer, mut outcome) = (Buffer::default(), Ok(()));
    let encoded = buffer.encode(|writer| {
        outcome = match (serde_json::from_str(json), ty) {
            (Err(error), _) => Err(advice::not_json(json, &error, ty)),
            (Ok(json), Some((_, id))) => parser.value(id, json, writer),
            (Ok(json), None) => parser.bytes(json, writer),
        };
    });
    let encoded = outcome.and(encoded.map_err(|error| error.to_string())).map_err(|cause| {
        EditError::Invalid { place: printable(&parser.place), cause: printable(&cause) }
    })?;
    let keys = HashMap::from_iter(parser.keys.iter().map(|(key, handle)| (handle, key)));
    let reference = |link: &Link| Reference::new(name, link.offset, keys[&link.target]);
    Ok((encoded.bytes.to_vec(), encoded.links.iter().map(reference).collect()))
}

struct Parser<'a> {
    walker: &'a Walker<'a>,
    /// The path to the part of the value that is being parsed. A failure leaves it at the part that is wrong.
    place: String,
    /// A temporary handle for each target's key, for use while the value is written.
    keys: HashMap<String, Handle>,
}

type Done = Result<(), String>;

fn expected<T>(what: impl Display, found: &Json<'_>) -> Result<T, String> {
    Err(format!("expected {what}, found {found}"))
}

/// Returns the values of an object, in the order of `names`. Fails unless it has exactly these properties.
fn properties<'a>(json: Json<'a>, names: &[&str]) -> Result<Vec<&'a RawValue>, String> {
    let listed = || names.join(", ");
    let Json::Object(all) = json else {
        return expected(format_args!("an object with {}", listed()), &json);
    };
    let mut all = HashMap::from_iter(all);
    let found = Vec::from_iter(names.iter().map(|&name| all.remove(name).ok_or(name)));
    if let Some(name) = all.keys().min() {
        return Err(format!("it has no field {name:?}, only {}", listed()));
    }
    found.into_iter().collect::<Result<_, _>>().map_err(|name| format!("{name:?} is missing"))
}

fn items(json: Json<'_>, count: Option<usize>) -> Result<Vec<&RawValue>, String> {
    match (json, count) {
        (Json::Array(items), _) if count.is_none_or(|count| count == items.len()) => Ok(items),
        (other, Some(count)) => expected(format_args!("an array of {count}"), &other),
        (other, None) => expected("an array", &other),
    }
}

fn text(json: &RawValue) -> Result<String, String> {
    match Json::open(json)? {
        Json::Text(text) => Ok(text),
        other => expected("a string", &other),
    }
}

fn integer<T: FromStr<Err = ParseIntError>>(json: &RawValue) -> Result<T, String> {
    let (ty, json) = (std::any::type_name::<T>(), Json::open(json)?);
    let is_whole = |text: &str| !text.contains(['.', 'e', 'E']);
    match json {
        Json::Number(text) if is_whole(text) => text.parse().map_err(|error: ParseIntError| {
            let side = if *error.kind() == IntErrorKind::PosOverflow { "large" } else { "small" };
            format!("{json} is too {side} for the type {ty}")
        }),
        _ => expected(format_args!("a whole number ({ty})"), &json),
    }
}

fn float<T: FromStr + Into<f64> + Copy>(json: &RawValue) -> Result<T, String> {
    let (ty, json) = (std::any::type_name::<T>(), Json::open(json)?);
    let float = match &json {
        Json::Number(text) => text.parse().ok().filter(|&float: &T| float.into().is_finite()),
        Json::Text(text) if matches!(&**text, "NaN" | "Infinity" | "-Infinity") => {
            text.parse().ok()
        }
        _ => return expected(format_args!("a number ({ty})"), &json),
    };
    float.ok_or_else(|| format!("{json} is too large for the type {ty}"))
}

fn write<T: Value>(writer: &mut Writer<'_>, value: Result<T, String>) -> Done {
    value.map(|value| writer.write(&value))
}

impl Parser<'_> {
    fn at(&mut self, step: impl Display, work: impl FnOnce(&mut Self) -> Done) -> Done {
        let outer = self.place.len();
        // Writing to a `String` cannot fail.
        let _ = write!(self.place, "{step}");
        work(self).map(|()| self.place.truncate(outer))
    }

    fn value(&mut self, id: ShapeId, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let _level = self.walker.descend().map_err(|_| "it nests too deeply")?;
        match &self.walker.shapes[id] {
            Shape::Leaf(ty) => self.leaf(ty, json, writer),
            &Shape::Many(Container::Map, pair) => self.map(pair, json, writer),
            &Shape::Many(kind, item) => self.many((kind, item), json, writer),
            Shape::Fields(group) => self.fields(group, json, writer),
            Shape::Enum(cases) => self.variant(cases, json, writer),
        }
    }

    fn many(
        &mut self,
        many @ (kind, item): (Container, ShapeId),
        json: &RawValue,
        writer: &mut Writer<'_>,
    ) -> Done {
        let items = match (kind, Json::open(json)?) {
            (Container::Option | Container::Kept, Json::Null) => Vec::new(),
            (Container::Option | Container::Kept, _) if !is_bracketed(self.walker.shapes, many) => {
                self.walker.write_count(many, 1, writer);
                return self.value(item, json, writer);
            }
            (Container::List | Container::Set, json) => items(json, None)?,
            (_, json) => items(json, Some(kind.bounds().1))?,
        };
        self.walker.write_count(many, items.len(), writer);
        let mut seen = Seen::default();
        items.iter().enumerate().try_for_each(|(index, json)| {
            self.at(format_args!("[{index}]"), |this| match kind {
                Container::Set => seen.once(writer, |writer| this.value(item, json, writer)),
                _ => this.value(item, json, writer),
            })
        })
    }

    fn map(&mut self, pair: ShapeId, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let ([key, value], is_object) = map_parts(self.walker.shapes, pair);
        match (Json::open(json)?, is_object) {
            (Json::Object(all), true) => {
                writer.map_header(all.len());
                all.iter().try_for_each(|(name, json)| {
                    writer.write(&1u8);
                    writer.prefixed(|writer| writer.write(name));
                    self.at(format_args!(".{name}"), |this| {
                        writer.prefixed(|to| this.value(value, json, to))
                    })
                })
            }
            (Json::Array(all), false) => {
                writer.map_header(all.len());
                let mut seen = Seen::default();
                all.iter().enumerate().try_for_each(|(index, json)| {
                    self.at(format_args!("[{index}]"), |this| {
                        let pair = items(Json::open(json)?, Some(2))?;
                        writer.write(&1u8);
                        writer.prefixed(|to| seen.once(to, |to| this.value(key, pair[0], to)))?;
                        writer.prefixed(|to| this.value(value, pair[1], to))
                    })
                })
            }
            (other, true) => expected("an object", &other),
            (other, false) => expected("an array of [key, value]", &other),
        }
    }

    fn fields(&mut self, group: &Group, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let names = Vec::from_iter(group.members.iter().map(|member| member.field.name.as_str()));
        let values = match Form::of(group) {
            Form::Bare(only) => return self.value(only, json, writer),
            Form::Array => items(Json::open(json)?, Some(names.len()))?,
            Form::Object => properties(Json::open(json)?, &names)?,
        };
        group.members.iter().zip(values).try_for_each(|(member, json)| {
            self.at(format_args!(".{}", member.field.name), |this| {
                this.value(member.shape, json, writer)
            })
        })
    }

    fn variant(&mut self, cases: &[Case], json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let (name, body) = match Json::open(json)? {
            Json::Text(name) => (name, None),
            Json::Object(all) if all.len() == 1 => (all[0].0.clone(), Some(all[0].1)),
            other => return expected(r#"a variant, as "Name" or {"Name": …}"#, &other),
        };
        let case = cases.iter().find(|case| case.variant.name == name).ok_or_else(|| {
            let names = Vec::from_iter(cases.iter().map(|case| case.variant.name.as_str()));
            format!("it has no variant {name:?}, only {}", names.join(", "))
        })?;
        writer.write(&case.variant.tag);
        match (self.walker.shapes.group(case.body), body) {
            (group, None) if group.members.is_empty() => Ok(()),
            (group, Some(_)) if group.members.is_empty() => {
                Err(format!("{name} has no fields: write {name:?}"))
            }
            (_, None) => Err(format!("{name} has fields: write {{{name:?}: …}}")),
            (group, Some(body)) => {
                self.at(format_args!(".{name}"), |this| this.fields(group, body, writer))
            }
        }
    }

    fn leaf(&mut self, ty: &Type, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        match ty {
            Type::Bool => match Json::open(json)? {
                Json::Bool(value) => write(writer, Ok(value)),
                other => expected("true or false", &other),
            },
            Type::U8 => write(writer, integer::<u8>(json)),
            Type::U16 => write(writer, integer::<u16>(json)),
            Type::U32 => write(writer, integer::<u32>(json)),
            Type::U64 => write(writer, integer::<u64>(json)),
            Type::U128 => write(writer, integer::<u128>(json)),
            Type::I8 => write(writer, integer::<i8>(json)),
            Type::I16 => write(writer, integer::<i16>(json)),
            Type::I32 => write(writer, integer::<i32>(json)),
            Type::I64 => write(writer, integer::<i64>(json)),
            Type::I128 => write(writer, integer::<i128>(json)),
            Type::F32 => write(writer, float::<f32>(json)),
            Type::F64 => write(writer, float::<f64>(json)),
            Type::Char => {
                write(writer, text(json)?.parse::<char>().or(Err("expected one character".into())))
            }
            Type::String => write(writer, text(json)),
            Type::Duration => {
                let parts = properties(Json::open(json)?, &["secs", "nanos"])?;
                match (integer(parts[0])?, integer(parts[1])?) {
                    (_, 1_000_000_000..) => Err("nanos must be below 1000000000".into()),
                    (secs, nanos) => write(writer, Ok(Duration::new(secs, nanos))),
                }
            }
            Type::Reference => match Json::open(json)? {
                Json::Null => write(writer, Ok(NO_TARGET)),
                json @ Json::Object(_) => self.reference(properties(json, &["ref"])?[0], writer),
                other => expected(r#"null or {"ref": "KEY"}"#, &other),
            },
            Type::Cbor => writer.prefixed(|writer| {
                let start = writer.written().bytes.len();
                match cbor::is_hex(json) {
                    true => self.bytes(json, writer)?,
                    false => self.cbor(json, writer)?,
                }
                let tree = from_bytes::<ciborium::Value>(&writer.written().bytes[start..]);
                tree.map(drop).map_err(|error| error.to_string())
            }),
            Type::Custom(_) => writer.prefixed(|writer| self.bytes(json, writer)),
            Type::Dropped => items(Json::open(json)?, Some(0)).map(drop),
            _ => self.bytes(json, writer),
        }
    }

    fn cbor(&mut self, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let ((bytes, keys), mut done) = (cbor::encode(json)?, 0);
        let with_targets = references::find(&bytes).filter(|reference| reference.has_target());
        for (reference, key) in with_targets.zip(keys) {
            writer.raw(&bytes[done..reference.payload().start]);
            self.reference(key, writer)?;
            done = reference.payload().end;
        }
        writer.raw(&bytes[done..]);
        Ok(())
    }

    fn reference(&mut self, key: &RawValue, writer: &mut Writer<'_>) -> Done {
        let key = text(key)?;
        check_key(&key).map_err(|error| error.to_string())?;
        let fresh = Handle { index: self.keys.len() as u32, generation: 0 };
        writer.reference(Some(*self.keys.entry(key).or_insert(fresh)));
        Ok(())
    }

    fn bytes(&mut self, json: &RawValue, writer: &mut Writer<'_>) -> Done {
        let parts = match Json::open(json)? {
            Json::Object(all) if all.len() > 1 => properties(Json::Object(all), &["hex", "refs"])?,
            json @ Json::Object(_) => properties(json, &["hex"])?,
            other => {
                return expected(r#"{"hex": "…"}, since only the game knows its type"#, &other);
            }
        };
        let bytes =
            hex::decode(text(parts[0])?).map_err(|error| format!("it is not hex: {error}"))?;
        let mut refs = match parts.get(1).map(|&json| Json::open(json)).transpose()? {
            None => Vec::new(),
            Some(Json::Object(all)) => {
                Vec::from_iter(all.iter().map(|(offset, key)| (offset.parse().ok(), *key)))
            }
            Some(other) => return expected("refs to be an object of keys by offset", &other),
        };
        refs.sort_by_key(|&(offset, _)| offset);
        let mut done = 0;
        for (offset, key) in refs {
            let offset =
                offset.filter(|&at: &usize| at >= done && at.saturating_add(4) <= bytes.len());
            let offset = offset.ok_or("each of refs needs the offset of four bytes of its own")?;
            if ![0, NO_TARGET].iter().any(|word| bytes[offset..].starts_with(&word.to_le_bytes())) {
                return Err(format!(
                    "the reference at {offset} would replace data: write 00000000 there"
                ));
            }
            writer.raw(&bytes[done..offset]);
            self.reference(key, writer)?;
            done = offset + 4;
        }
        writer.raw(&bytes[done..]);
        Ok(())
    }
}

/// The items of a set, or the keys of a map, that have been written so far. It detects duplicates.
#[derive(Default)]
struct Seen(HashSet<(Vec<u8>, Vec<Handle>)>);

impl Seen {
    fn once(
        &mut self,
        writer: &mut Writer<'_>,
        write: impl FnOnce(&mut Writer<'_>) -> Done,
    ) -> Done {
        let start = writer.written().bytes.len();
        write(writer)?;
        let all = writer.written();
        let targets = all.links_in(start..all.bytes.len()).iter().map(|link| link.target);
        match self.0.insert((all.bytes[start..].to_vec(), targets.collect())) {
            true => Ok(()),
            false => Err("it is there twice".into()),
        }
    }
}
