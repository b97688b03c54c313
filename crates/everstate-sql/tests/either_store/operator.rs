//! An operator and a writer at work on the same records.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use everstate::{
    record::Record,
    store::{Claim, Select, Store, StoreError},
};
use everstate_sql::open_to_mend;

use crate::calls::{all, assert_fails, read, save};

pub(crate) fn get(store: &mut dyn Store, key: &str) -> Record {
    read(store, Select::Keys(&[key.into()])).unwrap().remove(0)
}

/// Adds a byte to a record's state.
pub(crate) fn append(store: &mut dyn Store, key: &str, byte: u8) -> Result<(), StoreError> {
    let mut record = get(store, key);
    record.state.push(byte);
    store.mend(&[record], &[])
}

/// Plays a record, and gives whether the claim went through.
fn play(writer: &mut dyn Store, key: &str) -> bool {
    let mut record = get(writer, key);
    match writer.claim(&[Claim::record(&record)]) {
        Err(StoreError::Changed(_)) => return false,
        epochs => record.epoch = epochs.unwrap()[0],
    }
    record.state.push(0);
    save(writer, [record]).unwrap();
    writer.release(&[key.into()]).unwrap();
    true
}

/// The writer and two operators each add bytes of their own to one record, and none goes missing.
pub(crate) fn race(url: &str, writer: &mut dyn Store) {
    const EDITS: usize = 40;
    save(writer, [Record::new("a")]).unwrap();
    let is_playing = AtomicBool::new(true);
    let operate = |byte: u8| {
        let (mut store, mut edits) = (open_to_mend(url).unwrap(), 0);
        while edits < EDITS {
            match append(&mut *store, "a", byte) {
                Ok(()) => edits += 1,
                Err(StoreError::Held { .. } | StoreError::Changed(_)) => {}
                Err(error) => panic!("{error}"),
            }
            thread::sleep(Duration::from_millis(1));
        }
    };
    let plays = thread::scope(|scope| {
        let operators = [1, 2].map(|byte| scope.spawn(move || operate(byte)));
        let game = scope.spawn(|| {
            let mut plays = 0;
            while is_playing.load(Ordering::Relaxed) || plays < EDITS {
                plays += usize::from(play(writer, "a"));
                thread::sleep(Duration::from_millis(2));
            }
            plays
        });
        let operated = operators.map(|thread| thread.join().is_ok());
        is_playing.store(false, Ordering::Relaxed);
        assert_eq!(operated, [true; 2]);
        game.join().unwrap()
    });
    let state = get(writer, "a").state;
    let counts = [0, 1, 2].map(|byte| state.iter().filter(|&&found| found == byte).count());
    assert_eq!(counts, [plays, EDITS, EDITS]);
}

/// The store has the one record "a", which nobody holds.
pub(crate) fn assert_only_mends(url: &str) {
    let mut reader = everstate_sql::open_read_only(url).unwrap();
    assert_fails(append(&mut *reader, "a", 1), &["only for reading"]);
    let mut operator = open_to_mend(url).unwrap();
    assert_fails(save(&mut *operator, [Record::new("b")]), &["only for mending"]);
    append(&mut *operator, "a", 2).unwrap();
    let [record] = all(&mut *reader).try_into().unwrap();
    assert_eq!(record.state, [2]);
}
