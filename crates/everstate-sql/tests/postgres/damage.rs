//! Rows whose bytes have changed.

use everstate::record::Record;
use everstate_sql::open;
use everstate_test_postgres::Server;

use crate::{
    calls::{all, save},
    checksums::{self, chest, damaged_keys},
};

fn sql(server: &Server) -> impl Fn(&str) {
    |sql| _ = server.sql(&format!("SET search_path = everstate_default; {sql}"))
}

#[test]
fn a_change_to_any_column_marks_its_record_alone() {
    let Some(server) = Server::start() else { return };
    checksums::assert_every_column_is_covered(&server.url(), &sql(&server));
}

#[test]
fn a_changed_layout_marks_its_records_until_a_save_restores_it() {
    let Some(server) = Server::start() else { return };
    checksums::assert_a_layout_is_covered_and_new_saves_are_sound(&server.url(), &sql(&server));
    assert_eq!(damaged_keys(&mut *open(&server.url()).unwrap()), [""; 0]);
}

#[test]
fn neither_a_claim_nor_a_copy_makes_a_damaged_record_sound() {
    let Some(server) = Server::start() else { return };
    let urls = [&*server.url(), &format!("{}&world=copy", server.url())];
    checksums::assert_damage_outlasts_claims_and_copies(urls, &sql(&server));
}

#[test]
fn an_operator_can_replace_or_delete_a_damaged_record() {
    let Some(server) = Server::start() else { return };
    checksums::assert_an_operator_can_replace_or_delete_it(&server.url(), &sql(&server));
}

#[test]
fn a_cell_that_makes_no_sense_marks_its_record_and_names_its_column() {
    let Some(server) = Server::start() else { return };
    let mut store = open(&server.url()).unwrap();
    let changes = [
        ("epoch", "-1"),
        ("layout_id", "99"),
        ("name", "chr(1)"),
        ("position", "'short'"),
        ("prefab_id", "65536"),
        ("refs", "'['"),
    ];
    save(&mut *store, changes.iter().map(|(column, _)| chest(column)).chain([Record::new("z")]))
        .unwrap();
    for (column, value) in changes {
        sql(&server)(&format!("UPDATE records SET {column} = {value} WHERE key = '{column}'"));
    }
    let mut records = all(&mut *store);
    assert_eq!((records.pop().unwrap().damage(), records.len()), (None, changes.len()));
    for record in records {
        assert!(
            record.damage().unwrap().contains(&format!("column {} ", record.key)),
            "{record:?}"
        );
    }
}
