//! Adds up the amounts that a game has declared to be conserved.

use std::{collections::BTreeMap, fmt};

use foldhash::HashMap;

use super::past::Pair;
use crate::{
    blob,
    record::{Layout, Record},
    schema::Contents,
    text::printable,
};

/// How many entities an imbalance names.
const MOST_NAMED: usize = 5;

/// A total that a rewind would change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imbalance {
    /// The name in `#[persist(conserved = "…")]`, or empty for the total that has none.
    pub total: String,
    /// The entries that count towards the total, and that the rewind would change.
    pub entries: Vec<String>,
    /// How much the rewind would add to the total. It is negative for a loss.
    pub amount: i128,
    /// The keys outside the rewind whose share has gone the same way since its point, each with by how much. These
    /// are the five greatest.
    pub elsewhere: Vec<(String, i128)>,
}

impl fmt::Display for Imbalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (effect, change) =
            if self.amount > 0 { ("create", "gained") } else { ("destroy", "lost") };
        let name = if self.total.is_empty() { &self.entries.join(" and ") } else { &self.total };
        write!(f, "it would {effect} {} of {}", self.amount.abs(), printable(name))?;
        let shares = self
            .elsewhere
            .iter()
            .map(|(key, amount)| format!("{key:?} has {change} {}", amount.abs()));
        match Vec::from_iter(shares).join(", ") {
            shares if shares.is_empty() => {
                write!(f, ", which nothing else has {change} since then")
            }
            shares => write!(f, ", and since then {shares}"),
        }
    }
}

/// What each changed entity has gained in each conserved entry since a point.
pub(super) struct Gains<'a> {
    /// The total of each entry.
    conserved: &'a BTreeMap<String, String>,
    layouts: HashMap<Layout, Contents>,
    /// By key, and then by entry.
    gains: BTreeMap<String, BTreeMap<&'a str, i128>>,
}

impl<'a> Gains<'a> {
    pub(super) fn new(conserved: &'a BTreeMap<String, String>) -> Self {
        Self { conserved, layouts: HashMap::default(), gains: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, key: &str, pair: &Pair) {
        let mut gains = BTreeMap::new();
        for entry in self.conserved.keys() {
            let [then, now] = [&pair.then, &pair.now]
                .map(|record| record.as_ref().and_then(|record| self.amount(record, entry)));
            gains.extend(
                Some((&**entry, now.unwrap_or(0) - then.unwrap_or(0)))
                    .filter(|&(_, gain)| gain != 0),
            );
        }
        if !gains.is_empty() {
            self.gains.insert(key.to_owned(), gains);
        }
    }

    /// Reads an amount as the type that it was saved with, which a patch may have changed since.
    fn amount(&mut self, record: &Record, entry: &str) -> Option<i128> {
        let payload =
            blob::entry(&record.state, entry).filter(|payload| (1..=8).contains(&payload.len()))?;
        let parse = |layout: &Layout| Contents::parse(layout).unwrap_or_default();
        let layout = record
            .layout
            .as_ref()
            .map(|layout| &*self.layouts.entry(layout.clone()).or_insert_with_key(parse));
        let listed = layout.into_iter().flat_map(|contents| contents.components.values());
        let ty = listed.into_iter().find_map(|listed| listed.types.get(entry));
        let bits = payload.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * payload.len();
        Some(match ty.map(|ty| ty.trim_matches('"')) {
            Some("f32") => (f32::from_bits(bits as u32) as i64).into(),
            Some("f64") => (f64::from_bits(bits) as i64).into(),
            Some("i8" | "i16" | "i32" | "i64") => ((bits << unused).cast_signed() >> unused).into(),
            _ => bits.into(),
        })
    }

    /// The totals that would change if only the chosen entities went back.
    pub(super) fn imbalances(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<Imbalance> {
        let mut totals = BTreeMap::<&str, Imbalance>::new();
        for (key, gains) in &self.gains {
            for (&entry, &gain) in gains {
                let name = &self.conserved[entry];
                let new = || Imbalance {
                    total: name.clone(),
                    entries: Vec::new(),
                    amount: 0,
                    elsewhere: Vec::new(),
                };
                let total = totals.entry(name).or_insert_with(new);
                if is_chosen(key) {
                    total.amount -= gain;
                    if !total.entries.iter().any(|known| known == entry) {
                        total.entries.push(entry.to_owned());
                    }
                } else if let Some((_, sum)) =
                    total.elsewhere.last_mut().filter(|(last, _)| last == key)
                {
                    *sum += gain;
                } else {
                    total.elsewhere.push((key.clone(), gain));
                }
            }
        }
        let mut all = Vec::from_iter(totals.into_values().filter(|total| total.amount != 0));
        for Imbalance { amount, elsewhere, .. } in &mut all {
            elsewhere.retain(|(_, gain)| gain.signum() == amount.signum());
            elsewhere.sort_by_key(|(_, gain)| -gain.abs());
            elsewhere.truncate(MOST_NAMED);
        }
        all
    }
}
