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
            && self.has_container_of(record)
            && self.has_text_of(record)
            && self.conditions.iter().all(|condition| condition.holds(record, inspector))
    }

    fn has_container_of(&self, record: &Record) -> bool {
        let Some(id) = &self.container else { return true };
        let is_part = || match id.parse::<Chunk>() {
            Ok(chunk) => record.chunk() == Some(chunk) && part_id(record) == chunk.to_string(),
            Err(_) => !id.is_empty() && *id == record.part_id,
        };
        record.carrier_key.is_empty() && (*id == record.container_id || is_part())
    }

    fn has_text_of(&self, record: &Record) -> bool {
        let Some(text) = self.search.as_deref().map(str::trim) else { return true };
        contains(&record.key, text) || contains(&name_of(record), text)
    }
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}
