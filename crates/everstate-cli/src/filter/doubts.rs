//! Finds the parts of a filter that no record of a world could meet, and says why.
//!
//! Such a part is far more likely to be mistyped than meant, and an empty list would hide that.

mod names;
mod trial;

use everstate::{inspect::Inspector, record::Record};

use self::{names::Names, trial::ConditionCheck};
use super::{Filter, is_in};
use crate::report;

/// Why a filter finds nothing.
#[derive(serde::Serialize)]
pub(crate) struct FilterWarning {
    pub(crate) message: String,
    /// Whether the filter is certainly wrong, rather than possibly right for records that do not exist yet.
    #[serde(skip)]
    pub(crate) is_mistake: bool,
}

/// Tracks the parts of a filter that no observed record has met. A field is `None` once a record meets it.
pub(crate) struct FilterCheck<'a> {
    filter: &'a Filter,
    trials: Vec<ConditionCheck<'a>>,
    prefab: Option<(&'a str, Names)>,
    scope: Option<(&'a str, Names)>,
    containers: Vec<&'a String>,
    carrier: Option<&'a str>,
    search: Option<&'a str>,
}

impl FilterWarning {
    fn warning(message: String) -> Self {
        Self { message, is_mistake: false }
    }
}

impl<'a> FilterCheck<'a> {
    pub(crate) fn new(filter: &'a Filter) -> Self {
        let given = |text: &'a Option<String>| text.as_deref().filter(|text| !text.is_empty());
        Self {
            filter,
            trials: filter.conditions.iter().map(ConditionCheck::new).collect(),
            prefab: given(&filter.prefab).map(|prefab| (prefab, Names::default())),
            scope: given(&filter.scope).map(|scope| (scope, Names::default())),
            containers: filter.containers.iter().filter(|id| !id.is_empty()).collect(),
            carrier: given(&filter.carrier),
            search: given(&filter.search),
        }
    }

    pub(crate) fn observe(&mut self, record: &Record, inspector: &mut Inspector) {
        for trial in &mut self.trials {
            trial.observe(record, inspector);
        }
        self.trials.retain(|trial| !trial.is_settled());
        for (doubt, found) in
            [(&mut self.prefab, &record.prefab_name), (&mut self.scope, &record.scope_key)]
        {
            doubt.take_if(|(wanted, names)| {
                names.add(found);
                wanted == found
            });
        }
        self.containers.retain(|id| !is_in(id, record));
        self.carrier.take_if(|key| *key == record.key || *key == record.carrier_key);
        self.search.take_if(|_| self.filter.has_text_of(record));
    }

    /// Whether every part of the filter has been met.
    pub(crate) fn is_settled(&self) -> bool {
        let has_texts = self.carrier.or(self.search).is_some() || !self.containers.is_empty();
        self.are_conditions_settled() && self.prefab.is_none() && self.scope.is_none() && !has_texts
    }

    /// Whether further records can change nothing about the conditions.
    pub(crate) fn are_conditions_settled(&self) -> bool {
        self.trials.is_empty()
    }

    /// Prints the warnings that remain, and returns whether there were any. Fails on a certain mistake.
    pub(crate) fn report(self) -> anyhow::Result<bool> {
        let (mistakes, warnings): (Vec<_>, Vec<_>) =
            self.finish().into_iter().partition(|doubt| doubt.is_mistake);
        warnings.iter().for_each(|doubt| report::warning(&doubt.message));
        match mistakes.into_iter().next() {
            Some(mistake) => anyhow::bail!(mistake.message),
            None => Ok(!warnings.is_empty()),
        }
    }

    /// Returns the doubts that remain. Call this after every record has been observed.
    pub(crate) fn finish(self) -> Vec<FilterWarning> {
        let named = [("is of the prefab", self.prefab), ("is in the scope", self.scope)];
        let named = named.into_iter().filter_map(|(what, doubt)| {
            doubt.map(|(name, names)| format!("no record {what} {name:?}{}", names.suggest(name)))
        });
        let others = [
            self.containers.first().map(|id| format!("no record is in the container {id:?}; give its id, or a chunk as c/X/Y/Z")),
            self.carrier.map(|key| format!("no record has the key {key:?}, so it carries nothing")),
            self.search.map(|text| format!(
                "no key or name has {text:?} in it; to look in another value, write a condition such as 'Bag.items ~ sword'"
            )),
        ];
        let others = named.chain(others.into_iter().flatten()).map(FilterWarning::warning);
        self.trials.into_iter().filter_map(ConditionCheck::doubt).chain(others).collect()
    }
}
