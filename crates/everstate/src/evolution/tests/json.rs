//! Generated values, through JSON and back.

use super::{
    cases,
    codec::{Bytes, encode},
    damage::{damage_type, damage_value, on_a_small_stack},
    generate::Generator,
};
use crate::{
    blob::Builder,
    inspect::Inspector,
    record::{Layout, Record, Reference},
    value::{Link, Type},
};

fn record(ty: &Type, value: &Bytes) -> Record {
    let layout = serde_json::json!({ "version": 1, "components": { "A": { "A.b": ty } } });
    let reference = |link: &Link| Reference::new("A.b", link.offset, link.target.to_string());
    let (mut record, mut blob) = (Record::new("key"), Builder::new());
    blob.push("A.b", &value.bytes);
    record.state = blob.finish().unwrap();
    record.layout = Layout::from_json(&layout.to_string()).ok();
    record.references = value.links.iter().map(reference).collect();
    record
}

fn generate(random: &mut Generator) -> (Type, Bytes) {
    random.has_kept = true;
    let depth = random.rng.u32(..4);
    let ty = random.ty(depth);
    let value = random.value(&ty, &ty, 2);
    (ty.describe(), encode(&ty, &value).unwrap())
}

#[test]
fn a_value_that_is_set_as_it_is_shown_has_the_same_bytes_and_references() {
    cases((200, 1), |rng| {
        let ((ty, value), mut inspector) =
            (generate(&mut Generator::new(rng)), Inspector::default());
        let saved = record(&ty, &value);
        let entry = inspector.entries(&saved).unwrap().remove(0);
        assert_eq!((&entry.fault, entry.type_name.is_some()), (&None, true), "{ty:?}");
        let mut edited = record(&ty, &Bytes::default());
        inspector.set(&mut edited, "A.b", &entry.json).unwrap();
        assert_eq!(edited, saved, "{}", entry.json);
        true
    });
}

#[test]
fn damage_is_shown_as_json_too_and_whatever_can_be_set_is_sound() {
    on_a_small_stack(|| {
        cases((200, 10), |rng| {
            let (mut random, mut inspector) = (Generator::new(rng), Inspector::default());
            let (mut ty, mut value) = generate(&mut random);
            let sound = inspector.entries(&record(&ty, &value)).unwrap().remove(0).json;
            (0..random.rng.u8(..3)).for_each(|_| damage_type(&mut ty, &mut random));
            (0..random.rng.u8(..3)).for_each(|_| damage_value(&mut value, &mut random));
            let mut record = record(&ty, &value);
            let json = inspector.entries(&record).unwrap().remove(0).json;
            serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
            let is_set = inspector.set(&mut record, "A.b", &sound).is_ok();
            assert!(!is_set || inspector.entries(&record).unwrap()[0].fault.is_none(), "{ty:?}");
            is_set
        });
    });
}
