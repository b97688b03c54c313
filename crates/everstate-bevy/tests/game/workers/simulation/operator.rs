//! An operator who renames and deletes records at random. Entities keep their names through all saves.

use everstate::{__private::despawn, store::journal::fold_all};
use everstate_bevy::store::StoreError;

use super::{
    Run,
    books::{all_records, tag_of},
    play::in_play,
};

impl Run<'_> {
    pub(super) fn operate(&mut self) {
        let books = self.books.lock();
        let tagged = books.records.values().filter_map(|record| Some((tag_of(record)?, record)));
        let mut all =
            Vec::from_iter(tagged.map(|(tag, record)| (tag, record.key.clone(), record.owned)));
        drop(books);
        all.sort();
        if let Some((_, key, is_owned)) = self.random.choice(all) {
            let is_delete = !is_owned && self.random.usize(..8) == 0;
            self.mend(&key, is_delete);
        }
    }

    /// Audits a point of the history. Now and then it folds the journal first, as a minute's wait would.
    pub(super) fn look_back(&mut self, seed: u64) {
        if self.books.lock().records.is_empty() {
            return;
        }
        let store = &mut **self.operator.get_or_insert_with(|| self.site.operator().unwrap());
        let mut books = self.books.lock();
        let mut random = fastrand::Rng::with_seed(seed);
        if random.usize(..6) == 0 {
            let before = all_records(store);
            fold_all(store.journal().unwrap()).unwrap();
            books.count("fold");
            if all_records(store) != before {
                books.breach("a fold has changed the world".into());
            }
        }
        if let Err(breach) = books.past.audit(store, |count| random.usize(..count)) {
            books.breach(breach);
        }
    }

    /// Gives whether it went through, which it may only if nothing that it touches is in play.
    pub(super) fn mend(&mut self, key: &str, is_delete: bool) -> bool {
        let mut playing = Vec::new();
        for (_, peer) in self.authorities() {
            playing.extend(in_play(&mut self.game[peer]).into_iter().map(|(tag, _)| tag));
        }
        let store = &mut **self.operator.get_or_insert_with(|| self.site.operator().unwrap());
        // No other call reaches the store while the books are held.
        let mut books = self.books.lock();
        let before = all_records(store);
        let Some(mut record) = before.get(key).cloned() else { return true };
        let outcome = if is_delete {
            despawn(store, record, "operator").map(drop)
        } else {
            record.name = books.fresh().to_string();
            store.mend(&[record], &[])
        };
        let deed = if is_delete { "delete" } else { "edit" };
        let line = format!("the operator tries to {deed} {}: {outcome:?}", books.name(key));
        books.note(line);
        match outcome {
            Ok(()) => books.count(deed),
            Err(StoreError::Held { .. }) => books.count("refused edit"),
            Err(ref error) => books.breach(format!("the operator is refused: {error}")),
        }
        let after = all_records(store);
        let touched = before.values().filter(|&record| after.get(&record.key) != Some(record));
        for tag in touched.filter_map(tag_of).filter(|tag| playing.contains(tag)) {
            books.breach(format!("#{tag} has been mended in play"));
        }
        books.audit_mending(before, after);
        books.note_point(store);
        outcome.is_ok()
    }
}
