//! Workers that want the same things at the same moment.

use std::{sync::Barrier, thread};

use everstate::{
    place::Container,
    record::{Layout, Record},
    store::{Checkpoint, Claim, Select, StoreError},
};
use everstate_test_postgres::Server;

use super::{LONG, Worker, join, try_join};
use crate::calls::{all, read, save};

const COUNT: usize = 4;

/// Runs `work` on a thread for each item, all at once.
fn race<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(usize, I) -> T + Sync,
) -> Vec<T> {
    let items = Vec::from_iter(items);
    let (start, work) = (&Barrier::new(items.len()), &work);
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().enumerate().map(|(index, item)| {
            scope.spawn(move || {
                start.wait();
                work(index, item)
            })
        }));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn crew(server: &Server) -> Vec<Worker> {
    race(0..COUNT, |index, _| join(&server.url(), &index.to_string()))
}

#[test]
fn workers_start_together_and_one_gets_each_name() {
    let Some(server) = Server::start() else { return };
    let joins = race(["a", "a", "b", "b", "c", "c"], |_, name| try_join(&server.url(), name, LONG));
    for pair in joins.chunks(2) {
        let errors = Vec::from_iter(pair.iter().filter_map(|join| join.as_ref().err()));
        assert!(matches!(errors[..], [StoreError::NameTaken(_)]), "{errors:?}");
    }
}

#[test]
fn all_agree_on_who_got_each_lease() {
    let Some(server) = Server::start() else { return };
    let mut workers = crew(&server);
    for round in 0..10 {
        let wanted =
            Vec::from_iter((0..50).map(|index| Container::named(&format!("{round}/{index}"))));
        let views = race(&mut workers, |index, worker| {
            let mut wanted = wanted.clone();
            wanted.rotate_left(index * 10);
            let mut holders = worker.store.lease(&wanted).unwrap();
            holders.rotate_right(index * 10);
            Vec::from_iter(holders.into_iter().map(|holder| holder.unwrap_or(index.to_string())))
        });
        assert!(views.iter().all(|view| *view == views[0]), "{views:?}");
    }
}

#[test]
fn one_worker_gets_a_vacant_key_and_its_record_is_not_overwritten() {
    let Some(server) = Server::start() else { return };
    let mut workers = crew(&server);
    for round in 0..30 {
        let keys = ["a", "b"].map(|key| format!("{key}{round}"));
        let wins = race(&mut workers, |index, worker| {
            let claims = [0, 1].map(|place| Claim::vacant(&keys[(index + place) % 2]));
            match worker.store.claim(&claims) {
                Ok(_) => {
                    save(&mut *worker.store, keys.iter().map(Record::new)).map(|()| 1).unwrap()
                }
                Err(StoreError::Held { .. } | StoreError::Changed(_)) => 0,
                Err(error) => panic!("{error}"),
            }
        });
        assert_eq!(wins.iter().sum::<u32>(), 1);
    }
    assert!(all(&mut *workers[0].store).iter().all(|record| record.version == 1));
    assert_eq!(server.sql("SELECT count(*) FROM everstate_default.vacant_keys").trim(), "0");
}

#[test]
fn saves_of_the_same_new_keys_and_layouts_all_count() {
    let Some(server) = Server::start() else { return };
    let mut workers = crew(&server);
    for round in 0..10 {
        let layout = Layout::from_json(&format!(r#"{{"round":{round}}}"#)).unwrap();
        race(&mut workers, |index, worker| {
            let mut record = Record::new(format!("{round}/{}", index % 2));
            record.layout = Some(layout.clone());
            save(&mut *worker.store, [record]).unwrap();
        });
    }
    let versions = all(&mut *workers[0].store).into_iter().map(|record| record.version);
    assert_eq!(Vec::from_iter(versions), [2; 20]);
    assert_eq!(server.sql("SELECT count(*) FROM everstate_default.vacant_keys").trim(), "0");
}

#[test]
fn no_update_is_lost_between_claims_of_the_same_records() {
    let Some(server) = Server::start() else { return };
    let mut workers = crew(&server);
    let keys = ["a", "b"].map(String::from);
    save(&mut *workers[0].store, keys.iter().map(Record::new)).unwrap();
    let successes = race(&mut workers, |_, Worker { store, .. }| {
        let mut append = || {
            let mut records = read(&mut **store, Select::Keys(&keys))?;
            let epochs = store.claim(&Vec::from_iter(records.iter().map(Claim::record)))?;
            for (record, epoch) in records.iter_mut().zip(epochs) {
                record.epoch = epoch;
                record.state.push(0);
            }
            save(&mut **store, records)
        };
        let outcomes = (0..40).map(|_| match append() {
            Ok(()) => 1,
            Err(StoreError::Changed(_) | StoreError::Stale { .. }) => 0,
            Err(error) => panic!("{error}"),
        });
        outcomes.sum::<usize>()
    });
    let total: usize = successes.iter().sum();
    let sizes = all(&mut *workers[0].store).into_iter().map(|record| record.state.len());
    assert!(total > 0);
    assert_eq!(Vec::from_iter(sizes), [total; 2]);
}

#[test]
fn checkpoints_that_deadlock_are_tried_again() {
    let Some(server) = Server::start() else { return };
    let mut workers = ["a", "b"].map(|name| join(&server.url(), name));
    save(&mut *workers[0].store, ["0", "1"].map(Record::new)).unwrap();
    // Each locks the key that it saves, dawdles, and then wants the one that the other has.
    server.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NEW; END';
        CREATE TRIGGER dawdle BEFORE UPDATE ON everstate_default.records
            FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    let outcomes = race(&mut workers, |index, worker| {
        let (mut checkpoint, record) = (Checkpoint::default(), Record::new(index.to_string()));
        checkpoint.deletes.push(((1 - index).to_string(), record.epoch));
        checkpoint.saves.push(record);
        worker.store.commit(&checkpoint)
    });
    let errors = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    assert!(matches!(errors[..], [StoreError::Stale { .. }]), "{errors:?}");
    assert_eq!(all(&mut *workers[0].store).len(), 1);
}
