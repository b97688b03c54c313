//! Tells Nebula's records from Everstate's, and reads the forms that only Nebula writes.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use everstate::record::{Epoch, Record, check_key};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};
use serde_json::value::RawValue;

use super::piece::{Fault, Piece};

const LISTING: &str = "this is the listing of Nebula's dashboard, which has `stateBytes` and no \
    `state`, and so is no backup; import Nebula's store, or the backup that its restore drill writes";

/// Who wrote a record, where that changes what its place means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Everstate, or a person who follows its manual.
    Everstate,
    Nebula,
    /// The backup of Nebula's restore drill, which leaves out part ids.
    NebulaDrill,
}

/// The properties that show who wrote a record.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OriginHints {
    key: Option<IgnoredAny>,
    #[serde(rename = "Key")]
    drill_key: Option<IgnoredAny>,
    state: Option<IgnoredAny>,
    state_bytes: Option<IgnoredAny>,
    saved_by: Option<IgnoredAny>,
    /// Nebula has no such property, not even as null.
    #[serde(default, deserialize_with = "is_there")]
    layout: bool,
    format_version: Option<IgnoredAny>,
}

impl OriginHints {
    /// Every record that Everstate exports has a `formatVersion`. A Nebula record that was taken out of its
    /// wrapper, for example by `jq`, is recognized by its `savedBy`.
    fn origin(&self, is_wrapped: bool) -> Origin {
        let is_ours = self.layout || self.format_version.is_some();
        match !is_ours && (is_wrapped || self.saved_by.is_some()) {
            true => Origin::Nebula,
            false => Origin::Everstate,
        }
    }
}

/// `is_wrapped` says whether the record was under `records` or `record`.
pub(super) fn record(piece: &Piece, is_wrapped: bool) -> Result<(Record, Origin), Fault> {
    let plain = match piece.try_parse::<Record>() {
        Some(record) if record.layout.is_some() => return Ok((record, Origin::Everstate)),
        plain => plain,
    };
    let signs = piece.try_parse::<OriginHints>().unwrap_or_default();
    if signs.state_bytes.is_some() && signs.state.is_none() {
        return Err(Fault { line: piece.place.line, cause: LISTING.to_owned() });
    }
    if signs.drill_key.is_some() && signs.key.is_none() {
        return Ok((piece.parse::<DrillRecord>()?.into(), Origin::NebulaDrill));
    }
    let origin = signs.origin(is_wrapped);
    let record = match plain {
        Some(record) => record,
        None if origin == Origin::Nebula => without_nulls(piece).parse()?,
        None => piece.parse()?,
    };
    Ok((record, origin))
}

/// Replaces Nebula's nulls: a null float is one that is not finite, and a null string is empty, as in Nebula's
/// other forms. Only those bytes change, so that any other fault is still reported on its line.
fn without_nulls(piece: &Piece) -> Piece {
    let mut patches = Vec::new();
    for (name, json) in piece.try_parse::<BTreeMap<String, &RawValue>>().unwrap_or_default() {
        let (values, replacement) = match &*name {
            "position" | "rotation" | "velocity" => {
                (serde_json::from_str(json.get()).unwrap_or_default(), r#""NaN""#)
            }
            "prefabName" | "scopeKey" | "containerId" | "partId" | "carrierKey" | "name"
            | "savedBy" => (vec![json], r#""""#),
            _ => continue,
        };
        // A longer vector is refused anyway.
        for null in values.iter().take(4).map(|value| value.get()).filter(|&text| text == "null") {
            // `null` is a slice of `piece.text`, so their addresses give its offset.
            patches.push((null.as_ptr().addr() - piece.text.as_ptr().addr(), replacement));
        }
    }
    patches.sort_unstable();
    let mut text = piece.text.clone();
    for (offset, replacement) in patches.into_iter().rev() {
        text.splice(offset..offset + "null".len(), replacement.bytes());
    }
    Piece { text, ..*piece }
}

/// A record of the restore drill. Each property that has no default here is required, so that a backup
/// of another shape is refused and not read as empty.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DrillRecord {
    #[serde(deserialize_with = "key")]
    key: String,
    prefab_id: u16,
    #[serde(deserialize_with = "text")]
    prefab_name: String,
    scene_id: u32,
    #[serde(default, deserialize_with = "text")]
    scope_key: String,
    #[serde(deserialize_with = "text")]
    container_id: String,
    #[serde(deserialize_with = "text")]
    carrier_key: String,
    #[serde(rename = "px", deserialize_with = "float")]
    px: f32,
    #[serde(rename = "py", deserialize_with = "float")]
    py: f32,
    #[serde(rename = "pz", deserialize_with = "float")]
    pz: f32,
    #[serde(rename = "rx", deserialize_with = "float")]
    rx: f32,
    #[serde(rename = "ry", deserialize_with = "float")]
    ry: f32,
    #[serde(rename = "rz", deserialize_with = "float")]
    rz: f32,
    #[serde(rename = "rw", deserialize_with = "float")]
    rw: f32,
    #[serde(rename = "vx", deserialize_with = "float")]
    vx: f32,
    #[serde(rename = "vy", deserialize_with = "float")]
    vy: f32,
    #[serde(rename = "vz", deserialize_with = "float")]
    vz: f32,
    epoch: u32,
    server_driven: bool,
    owned: bool,
    #[serde(deserialize_with = "text")]
    name: String,
    #[serde(deserialize_with = "text")]
    saved_by: String,
    #[serde(rename = "state", deserialize_with = "state")]
    state: Vec<u8>,
}

impl From<DrillRecord> for Record {
    fn from(drill: DrillRecord) -> Self {
        let mut record = Self::new(drill.key);
        record.prefab_id = drill.prefab_id;
        record.prefab_name = drill.prefab_name;
        record.scene_id = drill.scene_id;
        record.scope_key = drill.scope_key;
        record.container_id = drill.container_id;
        record.carrier_key = drill.carrier_key;
        record.position = [drill.px, drill.py, drill.pz];
        record.rotation = [drill.rx, drill.ry, drill.rz, drill.rw];
        record.velocity = [drill.vx, drill.vy, drill.vz];
        record.epoch = Epoch(drill.epoch);
        record.server_driven = drill.server_driven;
        record.owned = drill.owned;
        record.name = drill.name;
        record.saved_by = drill.saved_by;
        record.state = drill.state;
        record
    }
}

fn is_there<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    IgnoredAny::deserialize(from).map(|_| true)
}

fn key<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let key = String::deserialize(from)?;
    check_key(&key).map_err(Error::custom)?;
    Ok(key)
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn float<'de, D: Deserializer<'de>>(from: D) -> Result<f32, D::Error> {
    match <&RawValue>::deserialize(from)?.get() {
        "null" | r#""NaN""# => Ok(f32::NAN),
        r#""Infinity""# => Ok(f32::INFINITY),
        r#""-Infinity""# => Ok(f32::NEG_INFINITY),
        json => match json.parse::<f32>() {
            Ok(float) if float.is_finite() => Ok(float),
            Ok(_) => Err(Error::custom("number out of range")),
            Err(_) => Err(Error::custom(format_args!("expected a number, found {json}"))),
        },
    }
}

fn state<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    let bytes = BASE64_STANDARD.decode(text(from)?);
    bytes.map_err(|error| Error::custom(format_args!("not padded base64: {error}")))
}
