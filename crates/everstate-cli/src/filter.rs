//! Chooses records by their place and their values.

mod condition;
mod doubts;
mod operand;

pub(crate) use condition::Condition;
pub(crate) use doubts::FilterCheck;
use everstate::{inspect::Inspector, place::Chunk, record::Record};

use crate::{name::name_of, output::part_id};

/// A record has to meet all of it.
#[derive(clap::Args, Debug, Default, Clone)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filter {
    /// Only those in this scope; '' is the public world
    #[arg(long, value_name = "KEY")]
    pub(crate) scope: Option<String>,
    /// Only those directly in this container, by its id or as c/X/Y/Z; '' is the root. Repeat it for any of several
    #[arg(long = "container", value_name = "ID")]
    pub(crate) containers: Vec<String>,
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
    ///
    /// A name is the record's own, or a string in a field `name` or in a component `Name`.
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
        let is = |wanted: &Option<String>, found: &str| wanted.iter().all(|wanted| wanted == found);
        is(&self.scope, &record.scope_key)
            && is(&self.carrier, &record.carrier_key)
            && is(&self.prefab, &record.prefab_name)
            && (record.owned || !self.owned)
            && (self.containers.is_empty() || self.containers.iter().any(|id| is_in(id, record)))
            && self.has_text_of(record)
            && self.conditions.iter().all(|condition| condition.holds(record, inspector))
    }

    /// Whether any part of the filter is about an entity's place.
    pub(crate) fn asks_where(&self) -> bool {
        self.scope.is_some() || !self.containers.is_empty()
    }

    /// Whether any part of the filter is about the entity itself.
    pub(crate) fn asks_what(&self) -> bool {
        let texts = [&self.carrier, &self.prefab, &self.search];
        self.owned || !self.conditions.is_empty() || texts.iter().any(|text| text.is_some())
    }

    fn has_text_of(&self, record: &Record) -> bool {
        let Some(text) = self.search.as_deref().map(str::trim) else { return true };
        contains(&record.key, text) || contains(&name_of(record), text)
    }
}

fn is_in(container: &str, record: &Record) -> bool {
    let is_part = || match container.parse::<Chunk>() {
        Ok(chunk) => record.chunk() == Some(chunk) && part_id(record) == chunk.to_string(),
        Err(_) => !container.is_empty() && container == record.part_id,
    };
    record.carrier_key.is_empty() && (container == record.container_id || is_part())
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
