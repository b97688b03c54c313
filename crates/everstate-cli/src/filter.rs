//! Chooses records by their place and their values.

mod condition;

pub(crate) use condition::Condition;
use everstate::{inspect::Inspector, record::Record};

/// A record has to meet all of it.
#[derive(clap::Args, Debug, Default, Clone)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filter {
    /// Only those in this scope; '' is the public world
    #[arg(long, value_name = "KEY")]
    pub(crate) scope: Option<String>,
    /// Only those directly in this container, by its id or as c/X/Y/Z; '' is the root
    #[arg(long, value_name = "ID")]
    pub(crate) container: Option<String>,
    /// Only those that this entity carries
    #[arg(long, value_name = "KEY")]
    pub(crate) carrier: Option<String>,
    /// Only those of this prefab
    #[arg(long, value_name = "NAME")]
    pub(crate) prefab: Option<String>,
    /// Only players, and their parts
    #[arg(long)]
    pub(crate) owned: bool,
    /// Only those with this in their key or their name, in any case
    #[arg(long, value_name = "TEXT")]
    pub(crate) search: Option<String>,
    /// Only those that meet this, such as 'Purse.coins > 100', 'Bag.items ~ sword' or 'Locked'
    ///
    /// The operators are == != < <= > >= and ~, which looks for text anywhere in the value. A part of
    /// a value is named as in Bag.items[0].count. A name alone asks for the entry or the component.
    #[arg(long = "where", value_name = "CONDITION")]
    pub(crate) conditions: Vec<Condition>,
}

impl Filter {
    pub(crate) fn accepts(&self, record: &Record, inspector: &mut Inspector) -> bool {
        let is =
            |wanted: &Option<String>, found: &str| wanted.as_ref().is_none_or(|it| it == found);
        let is_in = |id: &String| {
            let is_chunk = || record.chunk().is_some_and(|chunk| id.parse() == Ok(chunk));
            record.carrier_key.is_empty() && (*id == record.container_id || is_chunk())
        };
        let is_named = |text: &String| contains(&record.key, text) || contains(&record.name, text);
        is(&self.scope, &record.scope_key)
            && is(&self.carrier, &record.carrier_key)
            && is(&self.prefab, &record.prefab_name)
            && (record.owned || !self.owned)
            && self.container.as_ref().is_none_or(is_in)
            && self.search.as_ref().is_none_or(is_named)
            && self.conditions.iter().all(|condition| condition.holds(record, inspector))
    }
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
