//! Finds the parts of a filter that no record of a world could meet, and says why.
//!
//! Such a part is far more likely to be mistyped than meant, and an empty list would hide that.

mod names;
mod trial;

use everstate::{inspect::Inspector, record::Record};

use self::{names::Names, trial::ConditionCheck};
use super::Filter;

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
    container: Option<&'a str>,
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
            container: given(&filter.container),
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
        self.container.take_if(|_| self.filter.has_container_of(record));
        self.carrier.take_if(|key| *key == record.key || *key == record.carrier_key);
        self.search.take_if(|_| self.filter.has_text_of(record));
    }

    /// Whether further records can change nothing about the conditions.
    pub(crate) fn are_conditions_settled(&self) -> bool {
        self.trials.is_empty()
    }

    /// Returns the doubts that remain. Call this after every record has been observed.
    pub(crate) fn finish(self) -> Vec<FilterWarning> {
        let named = [("is of the prefab", self.prefab), ("is in the scope", self.scope)];
        let named = named.into_iter().filter_map(|(what, doubt)| {
            doubt.map(|(name, names)| format!("no record {what} {name:?}{}", names.suggest(name)))
        });
        let others = [
            self.container.map(|id| format!("no record is in the container {id:?}; give its id, or a chunk as c/X/Y/Z")),
            self.carrier.map(|key| format!("no record has the key {key:?}, so it carries nothing")),
            self.search.map(|text| format!(
                "no key or name has {text:?} in it; to look in another value, write a condition such as 'Bag.items ~ sword'"
            )),
        ];
        let others = named.chain(others.into_iter().flatten()).map(FilterWarning::warning);
        self.trials.into_iter().filter_map(ConditionCheck::doubt).chain(others).collect()
    }
}
