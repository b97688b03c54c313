//! What differs between two records of one entity.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use everstate::{blob, inspect::Inspector, record::Record};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::output::{component_of, printable, safe_json};

/// The fields of a record's JSON that are bookkeeping, or that are compared only after decoding.
const IGNORED: [&str; 7] =
    ["epoch", "version", "savedAt", "savedBy", "state", "layout", "references"];

#[derive(Serialize)]
pub(crate) struct Change {
    #[serde(flatten)]
    pub(crate) subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) old: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) new: Option<Box<RawValue>>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord, Clone)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Subject {
    Field(String),
    /// A component with no entries. A component that has entries is compared through them.
    Component(String),
    Entry(String),
}

impl Subject {
    pub(crate) fn name(&self) -> &str {
        let (Self::Entry(name) | Self::Field(name) | Self::Component(name)) = self;
        name
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] = [&self.old, &self.new]
            .map(|side| side.as_ref().map_or("nothing".into(), |json| safe_json(json.get())));
        write!(f, "{}: {old} -> {new}", printable(self.subject.name()))
    }
}

pub(crate) fn changes(old: &Record, new: &Record, inspector: &mut Inspector) -> Vec<Change> {
    let mut resaved = old.clone();
    (resaved.epoch, resaved.version, resaved.saved_at) = (new.epoch, new.version, new.saved_at);
    resaved.saved_by.clone_from(&new.saved_by);
    if resaved == *new {
        return Vec::new();
    }
    let [mut before, mut after] = [old, new].map(|record| contents(record, inspector));
    let subjects = BTreeSet::from_iter(before.keys().chain(after.keys()).cloned());
    let has_layouts = old.layout.is_some() && new.layout.is_some();
    let is_excused = |subject: &Subject| match subject {
        // A prefab is identified by its name. Its id is only an index into a list.
        Subject::Field(name) => name == "prefabId" && !old.prefab_name.is_empty(),
        Subject::Component(_) => !has_layouts,
        Subject::Entry(name) => !has_layouts && stored(old, name) == stored(new, name),
    };
    let raw = |json| RawValue::from_string(json).expect("a value is JSON");
    let change = |subject| {
        let (old, new) = (before.remove(&subject), after.remove(&subject));
        (old != new && !is_excused(&subject)).then(|| Change {
            subject,
            old: old.map(raw),
            new: new.map(raw),
        })
    };
    subjects.into_iter().filter_map(change).collect()
}

fn contents(record: &Record, inspector: &mut Inspector) -> BTreeMap<Subject, String> {
    let (entries, json) =
        (inspector.entries(record), serde_json::to_string(record).unwrap_or_default());
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(&json).unwrap_or_default();
    // A state or a layout that cannot be decoded is compared in its stored form.
    let has_layout = inspector.components(record).is_ok();
    fields.retain(|&name, _| match name {
        "state" | "references" if entries.is_err() => true,
        "layout" if !has_layout => true,
        _ => !IGNORED.contains(&name),
    });
    let mut all = BTreeMap::new();
    for (name, json) in fields {
        all.insert(Subject::Field(name.to_owned()), json.get().to_owned());
    }
    let entries = entries.unwrap_or_default();
    let with_entries = BTreeSet::from_iter(entries.iter().map(|entry| component_of(&entry.name)));
    let components = inspector.components(record).unwrap_or_default().iter();
    let markers = components.filter(|name| !with_entries.contains(name.as_str()));
    all.extend(markers.map(|name| (Subject::Component(name.clone()), "{}".to_owned())));
    all.extend(entries.into_iter().map(|entry| (Subject::Entry(entry.name), entry.json)));
    all
}

fn stored<'a>(record: &'a Record, name: &str) -> (Option<Vec<u8>>, BTreeSet<(u32, &'a str)>) {
    let entries = blob::entries(&record.state).unwrap_or_default();
    let references = record.references.iter().filter(|reference| reference.entry == name);
    (
        entries.into_iter().rfind(|item| item.name == name).map(|item| item.payload.into_owned()),
        references.map(|reference| (reference.offset, reference.key.as_str())).collect(),
    )
}
