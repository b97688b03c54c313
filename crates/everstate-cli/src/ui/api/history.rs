//! The points of a store's history, and one entity's past.

use std::collections::BTreeMap;

use everstate::{
    history::tools::{PointInfo, Timeline, changes_of},
    inspect::Inspector,
    record::Record,
};
use serde_json::{Value, json};

use super::{Answer, Nothing, entity::Key, json};
use crate::{
    diff::changes::Change,
    history::Step,
    output::brief,
    ui::{index::clip, world::World},
};

/// The most points that are listed. Of more, an even sample is, with all that have a name.
const MAX_POINTS: usize = 5000;

/// How many of an entity's latest changes are spelled out, and how many are charted.
const MAX_STEPS: usize = 100;
const MAX_CHARTED: usize = 5000;

/// The most numbers of an entity that have a chart.
const MAX_SERIES: usize = 100;

/// The most values that are spelled out for one change of an entity, and the most characters of each.
const MAX_CHANGES: usize = 20;
const MAX_VALUE_LENGTH: usize = 200;

pub(super) fn points(world: &World, _: Nothing) -> Answer {
    let timeline = world.with_journal(|journal| Ok(Timeline::of(journal)?))?;
    let (count, step) = (timeline.points.len(), timeline.points.len().div_ceil(MAX_POINTS));
    let is_listed = |&(at, info): &(usize, &PointInfo)| {
        at % step == 0 || at + 1 == count || timeline.names_of(info.point).next().is_some()
    };
    let listed = timeline.points.iter().enumerate().filter(is_listed);
    json(
        &json!({"count": count, "points": Value::from_iter(listed.map(|(_, &info)| describe(info, &timeline)))}),
    )
}

fn describe(info: PointInfo, timeline: &Timeline) -> Value {
    let names = Vec::from_iter(timeline.names_of(info.point));
    json!({"point": info.point.0, "at": info.at.to_string(), "origin": info.origin.name(), "names": names})
}

/// Answers with the latest changes first. A series has a number, or null, for each of the times.
pub(super) fn past(world: &World, Key { key }: Key) -> Answer {
    let (mut steps, mut times, mut count) = (Vec::new(), Vec::new(), 0_usize);
    let (mut series, mut inspector) =
        (BTreeMap::<String, Vec<Option<f64>>>::new(), Inspector::default());
    world.with_journal(|journal| {
        let timeline = Timeline::of(journal)?;
        Ok(changes_of(journal, &key, |info, old, new| {
            count += 1;
            if count <= MAX_STEPS {
                let step =
                    Step::new([old, new], timeline.points.first() == Some(&info), &mut inspector);
                let earlier = timeline.points.iter().rfind(|earlier| earlier.point < info.point);
                let mut shown = describe(info, &timeline);
                shown["before"] = earlier.map(|earlier| earlier.point.0).into();
                shown["change"] = step.change.into();
                shown["changes"] = spell(&step.changes);
                steps.push(shown);
            }
            if count <= MAX_CHARTED {
                for (name, number) in
                    new.map(|new| numbers(new, &mut inspector)).unwrap_or_default()
                {
                    if series.len() < MAX_SERIES || series.contains_key(&name) {
                        let numbers = series.entry(name).or_default();
                        numbers.resize(times.len(), None);
                        numbers.push(Some(number));
                    }
                }
                times.push(info.at);
            }
        })?)
    })?;
    series.values_mut().for_each(|numbers| numbers.resize(times.len(), None));
    json(&json!({"count": count, "steps": steps, "times": times, "series": series}))
}

/// Each change is its name, its old JSON and its new JSON.
pub(super) fn spell(changes: &[Change]) -> Value {
    Value::from_iter(changes.iter().take(MAX_CHANGES).map(|Change { subject, old, new }| {
        let [old, new] =
            [old, new].map(|side| side.as_ref().map(|json| brief(json.get(), MAX_VALUE_LENGTH)));
        json!([clip(subject.name()), old, new])
    }))
}

/// A record's numbers at any depth, each named as in a condition.
fn numbers(record: &Record, inspector: &mut Inspector) -> Vec<(String, f64)> {
    let entries = inspector.entries(record).unwrap_or_default().into_iter();
    let values = entries.filter_map(|entry| Some((entry.name, entry.json.parse::<Value>().ok()?)));
    let position =
        (record.position != [0.0; 3]).then(|| ("position".to_owned(), json!(record.position)));
    let (mut level, mut found) = (Vec::from_iter(values.chain(position)), Vec::new());
    while !level.is_empty() && found.len() < MAX_SERIES {
        for (name, value) in std::mem::take(&mut level) {
            match value {
                Value::Array(items) => {
                    let items = items.into_iter().take(MAX_SERIES).enumerate();
                    level.extend(items.map(|(at, item)| (format!("{name}[{at}]"), item)));
                }
                Value::Object(fields) => {
                    let fields = fields.into_iter().take(MAX_SERIES);
                    level.extend(
                        fields.map(|(field, item)| (format!("{name}.{}", clip(&field)), item)),
                    );
                }
                value => {
                    found.extend(value.as_f64().map(|number| (clip(&name).to_owned(), number)))
                }
            }
        }
    }
    found
}
