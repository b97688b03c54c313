//! The CBOR of a serde field, to and from JSON.

use ciborium::Value as Cbor;
use serde_json::value::RawValue;

use super::json::Json;
use crate::value::{
    MAX_DEPTH, ReadError,
    serde::{from_bytes, to_bytes},
};

/// Gives none unless the JSON would turn back into the same bytes. It has no tags, no byte strings,
/// and no keys but text.
pub(super) fn json(bytes: &[u8]) -> Result<Option<String>, ReadError> {
    let json = serde_json::value::to_raw_value(&from_bytes::<Cbor>(bytes)?).ok();
    let is_exact = |json: &RawValue| !is_hex(json) && encode(json).is_ok_and(|it| it == bytes);
    Ok(json.filter(|json| is_exact(json)).map(|json| json.get().to_owned()))
}

/// Whether it is the spelling of plain bytes.
pub(super) fn is_hex(json: &RawValue) -> bool {
    matches!(Json::open(json), Ok(Json::Object(all)) if matches!(&all[..], [(name, _)] if name == "hex"))
}

pub(super) fn encode(json: &RawValue) -> Result<Vec<u8>, String> {
    Ok(to_bytes(&tree(json, MAX_DEPTH)?))
}

fn tree(json: &RawValue, levels: u32) -> Result<Cbor, String> {
    let inner = |json| tree(json, levels.checked_sub(1).ok_or("it nests too deeply")?);
    Ok(match Json::open(json)? {
        Json::Null => Cbor::Null,
        Json::Bool(it) => it.into(),
        Json::Text(text) => text.into(),
        Json::Number(text) => {
            let number = match text.contains(['.', 'e', 'E']) {
                true => text.parse().ok().filter(|it: &f64| it.is_finite()).map(Cbor::from),
                false => text.parse::<i128>().ok().map(Cbor::from),
            };
            number.ok_or_else(|| format!("{} is out of range", Json::Number(text)))?
        }
        Json::Array(items) => Cbor::Array(items.into_iter().map(inner).collect::<Result<_, _>>()?),
        Json::Object(all) => {
            let all = all.into_iter().map(|(name, json)| Ok((name.into(), inner(json)?)));
            Cbor::Map(all.collect::<Result<_, String>>()?)
        }
    })
}
