//! Makes a store's index from an earlier one and the records that have changed, without reading the rest.

use anyhow::Result;
use everstate::history::tools::Changes;
use foldhash::HashMap;

use super::{Builder, Index, RowId, Texts};

impl Index {
    /// The changes are those from this index's bookmark.
    pub(in crate::ui) fn successor(&self, changes: Changes) -> Result<Self> {
        let (mut builder, mut stats) = (Builder::new(false), self.stats.copy());
        changes
            .records
            .values()
            .filter_map(|[old, _]| old.as_ref())
            .for_each(|old| stats.remove(old));
        builder.start_from(stats);

        let mut adopted = HashMap::default();
        let mut changed = changes.records.into_iter().peekable();
        let (mut rotations, mut references) = (&self.rotations[..], &self.references[..]);
        for (row, id) in self.rows.iter().zip(0 as RowId..) {
            let Texts { key, name, parent, carrier } = self.texts(id);
            let rotation = take_while(&mut rotations, |own| own.0 == id).first().map(|own| own.1);
            let targets =
                take_while(&mut references, |link| link.1 == id).iter().map(|link| link.0);
            let mut is_replaced = false;
            while let Some((found, [_, new])) = changed.next_if(|(found, _)| **found <= *key) {
                is_replaced = found == key;
                new.map(|record| builder.add(record)).transpose()?;
            }
            if !is_replaced {
                let items = adopted
                    .entry([row.container, row.kind, row.saver, row.layout])
                    .or_insert_with(|| builder.adopt(self, row));
                builder.push(
                    *items,
                    (row.saved, row.is_owned),
                    [key, name, parent, carrier],
                    rotation,
                    targets,
                );
            }
        }
        changed.filter_map(|(_, [_, new])| new).try_for_each(|record| builder.add(record))?;
        builder.finish(Some(changes.to))
    }
}

fn take_while<'a, T>(items: &mut &'a [T], test: impl Fn(&T) -> bool) -> &'a [T] {
    let taken;
    (taken, *items) = items.split_at(items.iter().take_while(|item| test(item)).count());
    taken
}
