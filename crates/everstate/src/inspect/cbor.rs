//! The CBOR of a serde field, to and from JSON.

use ciborium::Value as Cbor;
use serde_json::value::RawValue;

use super::json::Json;
use crate::value::{
    MAX_DEPTH, NO_TARGET, ReadError,
    serde::{
        from_bytes,
        references::{self, Reference},
        to_bytes,
    },
};

/// The only property of the object that stands for a reference. Its value is the target's key, or null.
const REFERENCE: &str = "@ref";

/// Like `REFERENCE`, for a reference that is directly inside an option.
const OPTIONAL_REFERENCE: &str = "@ref?";

/// Converts CBOR to JSON, or returns `None` if that would not convert back to the same bytes. JSON cannot express
/// byte strings, non-text keys, or tags other than references. `key_at` returns the target at an offset.
pub(super) fn json<'k>(
    bytes: &[u8],
    key_at: impl Fn(usize) -> Option<&'k str>,
) -> Result<Option<String>, ReadError> {
    let key = |reference: &Reference| {
        key_at(reference.payload().start).filter(|key| reference.has_target() && !key.is_empty())
    };
    let spelled = references::replace(bytes, |reference| {
        let name = if reference.is_optional() { OPTIONAL_REFERENCE } else { REFERENCE };
        Cbor::Map(vec![(name.into(), key(reference).map_or(Cbor::Null, Cbor::from))])
    });
    let expected = references::replace(bytes, |reference| {
        references::tagged(key(reference).map_or(NO_TARGET, |_| 0), reference.is_optional())
    });
    let json = serde_json::value::to_raw_value(&from_bytes::<Cbor>(&spelled)?).ok();
    let is_exact = |json: &RawValue| {
        !is_hex(json) && encode(json).is_ok_and(|(encoded, _)| encoded == *expected)
    };
    Ok(json.filter(|json| is_exact(json)).map(|json| json.get().to_owned()))
}

/// Whether the JSON is the `{"hex": …}` form of raw bytes, with or without `refs`.
pub(super) fn is_hex(json: &RawValue) -> bool {
    let Ok(Json::Object(all)) = Json::open(json) else {
        return false;
    };
    let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str()));
    matches!(names[..], ["hex"] | ["hex", "refs"] | ["refs", "hex"])
}

/// Converts JSON to CBOR. Also returns, in order, the key of each reference that has a target.
pub(super) fn encode(json: &RawValue) -> Result<(Vec<u8>, Vec<&RawValue>), String> {
    let mut keys = Vec::new();
    Ok((to_bytes(&tree(json, MAX_DEPTH, &mut keys)?), keys))
}

fn tree<'j>(json: &'j RawValue, levels: u32, keys: &mut Vec<&'j RawValue>) -> Result<Cbor, String> {
    let mut inner = |json| tree(json, levels.checked_sub(1).ok_or("it nests too deeply")?, keys);
    Ok(match Json::open(json)? {
        Json::Null => Cbor::Null,
        Json::Bool(value) => value.into(),
        Json::Text(text) => text.into(),
        Json::Number(text) => {
            let number = match text.contains(['.', 'e', 'E']) {
                true => text.parse().ok().filter(|float: &f64| float.is_finite()).map(Cbor::from),
                false => text.parse::<i128>().ok().map(Cbor::from),
            };
            number.ok_or_else(|| format!("{} is out of range", Json::Number(text)))?
        }
        Json::Array(items) => Cbor::Array(items.into_iter().map(inner).collect::<Result<_, _>>()?),
        Json::Object(ref all)
            if let [(name, key)] = &all[..]
                && matches!(name.as_str(), REFERENCE | OPTIONAL_REFERENCE) =>
        {
            let has_target = !matches!(Json::open(key)?, Json::Null);
            keys.extend(has_target.then_some(*key));
            references::tagged(if has_target { 0 } else { NO_TARGET }, name == OPTIONAL_REFERENCE)
        }
        Json::Object(all) => {
            let all = all.into_iter().map(|(name, json)| Ok((name.into(), inner(json)?)));
            Cbor::Map(all.collect::<Result<_, String>>()?)
        }
    })
}
