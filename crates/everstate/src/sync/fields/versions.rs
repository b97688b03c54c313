//! Long forms and their deltas, each made once however many peers are sent it.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::{ledger::Slot, schema::FieldId, sync::delta};

type Form = Arc<Vec<u8>>;

#[derive(Debug, Default)]
pub(super) struct Versions {
    /// The forms that have been made in this tick.
    current: HashMap<(Slot, FieldId), Form>,
    /// Keyed by the addresses of the base and the form. The base is kept so that its address is not reused.
    deltas: HashMap<(usize, usize), (Form, Vec<u8>)>,
    /// The forms that peers may still have as bases, so that a peer that joins later shares their memory.
    earlier: HashMap<(Slot, FieldId), Weak<Vec<u8>>>,
    size_after_purge: usize,
}

impl Versions {
    pub(super) fn form(&mut self, key: (Slot, FieldId), write: impl FnOnce(&mut Vec<u8>)) -> Form {
        let form = self.current.entry(key).or_insert_with(|| {
            let mut bytes = Vec::new();
            write(&mut bytes);
            let earlier = self.earlier.get(&key).and_then(Weak::upgrade);
            earlier.filter(|earlier| **earlier == bytes).unwrap_or_else(|| {
                bytes.shrink_to_fit();
                let form = Arc::new(bytes);
                self.earlier.insert(key, Arc::downgrade(&form));
                form
            })
        });
        form.clone()
    }

    pub(super) fn delta(&mut self, base: &Form, form: &Form) -> &[u8] {
        let key = (Arc::as_ptr(base).addr(), Arc::as_ptr(form).addr());
        let (_, bytes) = self.deltas.entry(key).or_insert_with(|| {
            let mut bytes = Vec::new();
            delta::encode(base, form, &mut bytes);
            (base.clone(), bytes)
        });
        bytes
    }

    pub(super) fn end_tick(&mut self) {
        if !self.current.is_empty() {
            (self.current, self.deltas) = Default::default();
        }
        if self.earlier.len() > 2 * self.size_after_purge + 64 {
            self.earlier.retain(|_, form| form.strong_count() > 0);
            self.size_after_purge = self.earlier.len();
        }
    }
}
