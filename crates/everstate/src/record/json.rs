//! The JSON form of a record.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{
        self, DeserializeSeed, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer,
    },
};

use super::{Epoch, Layout, Record, Reference, check_key};

/// The version of the JSON form. Each record has it, since a line of an export stands alone.
const VERSION: u64 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a> {
    #[serde(flatten, with = "RecordJson")]
    record: &'a Record,
    format_version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Record", rename_all = "camelCase", default = "keyless")]
struct RecordJson {
    #[serde(deserialize_with = "key")]
    key: String,
    prefab_id: u16,
    prefab_name: String,
    scene_id: u32,
    scope_key: String,
    container_id: String,
    part_id: String,
    carrier_key: String,
    #[serde(with = "floats")]
    position: [f32; 3],
    #[serde(with = "floats")]
    rotation: [f32; 4],
    #[serde(with = "floats")]
    velocity: [f32; 3],
    #[serde(with = "EpochJson")]
    epoch: Epoch,
    server_driven: bool,
    owned: bool,
    name: String,
    #[serde(with = "state")]
    state: Vec<u8>,
    version: u64,
    saved_at: i64,
    saved_by: String,
    parent_key: String,
    replicated: bool,
    #[serde(with = "layout")]
    layout: Option<Layout>,
    references: Vec<Reference>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Epoch", transparent)]
struct EpochJson(u32);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Reference", expecting = "an object with an entry, an offset and a key")]
struct ReferenceJson {
    entry: String,
    offset: u32,
    key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    birth: Option<u64>,
}

fn keyless() -> Record {
    Record::new("")
}

fn key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let key = String::deserialize(deserializer)?;
    check_key(&key).map_err(de::Error::custom)?;
    Ok(key)
}

/// Writes a JSON object with every field, named in camel case, and a `formatVersion` of 1. This is meant for
/// `serde_json` only.
///
/// The state is padded base64. A float that is not finite is `"NaN"`, `"Infinity"` or `"-Infinity"`,
/// and a NaN other than the usual one has its bits, as in `"NaN(0xffc00000)"`.
impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Versioned { record: self, format_version: VERSION }.serialize(serializer)
    }
}

/// Only `key` is required; the other properties default as in [`Record::new`], and unknown ones are ignored.
/// A number that does not fit its field is an error, and so is a `formatVersion` other than 1.
///
/// ```
/// use everstate::record::{Epoch, Record};
///
/// let record: Record = serde_json::from_str(r#"{"key": "crate-1", "epoch": 4}"#)?;
/// assert_eq!(record.epoch, Epoch(4));
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

/// Accepts only an object. The derived code alone would also accept an array, such as `["text"]`, as a record.
struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Record;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record, as an object with a key")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Record, A::Error> {
        let record = RecordJson::deserialize(MapAccessDeserializer::new(Properties(map)))?;
        if record.key.is_empty() {
            return Err(de::Error::missing_field("key"));
        }
        Ok(record)
    }
}

/// Yields the properties of a record, except `formatVersion`, which it checks.
struct Properties<A>(A);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Properties<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some(Name(name)) = self.0.next_key()? {
            if name != "formatVersion" {
                return seed.deserialize(name.into_deserializer()).map(Some);
            }
            let version: u64 = self.0.next_value()?;
            if version != VERSION {
                let advice = if version > VERSION { "; use a newer build" } else { "" };
                return Err(de::Error::custom(format_args!(
                    "the record has format version {version}, and this build reads version {VERSION}{advice}"
                )));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

/// Writes an object with `entry`, `offset`, `key` and, if there is one, `birth`.
impl Serialize for Reference {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ReferenceJson::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Reference {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ReferenceJson::deserialize(deserializer)
    }
}

mod state {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(state: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(state))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(Option::<String>::deserialize(from)?.unwrap_or_default())
            .map_err(|error| Error::custom(format_args!("not padded base64: {error}")))
    }
}

pub(crate) mod layout {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use serde_json::value::RawValue;

    use super::Layout;

    pub(crate) fn serialize<S: Serializer>(
        layout: &Option<Layout>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        layout
            .as_ref()
            .map(|layout| serde_json::from_str::<&RawValue>(layout.as_json()))
            .transpose()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Layout>, D::Error> {
        match Option::<Box<RawValue>>::deserialize(from)? {
            None => Ok(None),
            Some(json) if !json.get().starts_with('{') => {
                Err(de::Error::custom("a layout is an object or null"))
            }
            // The parentheses keep serde_json from reading the layout's line and column as the record's.
            Some(json) => Layout::from_json(json.get())
                .map(Some)
                .map_err(|error| de::Error::custom(format_args!("bad layout ({})", error.0))),
        }
    }
}

mod floats {
    use std::fmt;

    use serde::{
        Deserialize, Deserializer, Serialize, Serializer,
        de::{Error, Unexpected, Visitor},
    };

    pub(super) fn serialize<S: Serializer>(floats: &[f32], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(floats.iter().copied().map(Float))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, const N: usize>(
        from: D,
    ) -> Result<[f32; N], D::Error> {
        let floats = <[Float; N]>::try_from(Vec::deserialize(from)?).map_err(|found| {
            Error::custom(format_args!("expected {N} numbers, found {}", found.len()))
        })?;
        Ok(floats.map(|float| float.0))
    }

    /// The bits of the positive quiet NaN with no payload.
    const USUAL_NAN: u32 = 0x7fc0_0000;

    fn nan_with_bits(text: &str) -> Option<f32> {
        let bits = u32::from_str_radix(text.strip_prefix("NaN(0x")?.strip_suffix(')')?, 16).ok()?;
        Some(f32::from_bits(bits)).filter(|float| float.is_nan())
    }

    struct Float(f32);

    impl Serialize for Float {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                f32::INFINITY => serializer.serialize_str("Infinity"),
                f32::NEG_INFINITY => serializer.serialize_str("-Infinity"),
                float if float.to_bits() == USUAL_NAN => serializer.serialize_str("NaN"),
                float if float.is_nan() => {
                    serializer.collect_str(&format_args!("NaN({:#x})", float.to_bits()))
                }
                float => serializer.serialize_f32(float),
            }
        }
    }

    impl<'de> Deserialize<'de> for Float {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_any(FloatVisitor).map(Self)
        }
    }

    struct FloatVisitor;

    impl Visitor<'_> for FloatVisitor {
        type Value = f32;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(r#"a number that fits in an f32, "NaN", "Infinity" or "-Infinity""#)
        }

        fn visit_i64<E>(self, number: i64) -> Result<f32, E> {
            Ok(number as f32)
        }

        fn visit_u64<E>(self, number: u64) -> Result<f32, E> {
            Ok(number as f32)
        }

        /// Converts through text, since a cast would round a second time and turn 7.038531e-26 into its neighbour.
        fn visit_f64<E: Error>(self, number: f64) -> Result<f32, E> {
            format!("{number:e}")
                .parse()
                .ok()
                .filter(|float: &f32| float.is_finite())
                .ok_or_else(|| E::invalid_value(Unexpected::Other(&format!("{number:e}")), &self))
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<f32, E> {
            match text {
                "NaN" => Ok(f32::from_bits(USUAL_NAN)),
                "Infinity" => Ok(f32::INFINITY),
                "-Infinity" => Ok(f32::NEG_INFINITY),
                _ => nan_with_bits(text)
                    .ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self)),
            }
        }
    }
}
