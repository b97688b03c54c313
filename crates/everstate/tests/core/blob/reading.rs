//! How a blob is applied to components.

use std::io::{self, Read};

use everstate::{
    Cause, Stateful,
    blob::{BlobError, EntityState, StateError},
    value::ReadError,
};

use crate::fixture::{Chest, blob_of, chest, read, write};

const SEVEN: &[u8] = &[7, 0, 0, 0];
const NINE: &[u8] = &[9, 0, 0, 0];

/// Also checks that nothing changed.
#[track_caller]
fn refusal(blob: &[u8]) -> BlobError {
    let (mut state, mut live) = (EntityState::new(), chest(1, "live"));
    let errors = [state.read(blob, &mut [&mut live]), state.read_from(blob, &mut [&mut live])];
    assert_eq!(live, chest(1, "live"));
    assert!(state.is_dirty(&[&live]));
    match errors {
        [Err(StateError::Blob(direct)), Err(StateError::Blob(streamed))] if direct == streamed => {
            direct
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn unknown_entries_are_skipped_and_missing_ones_leave_the_default() {
    let blob = blob_of(&[("Gone.field", &[1, 2]), ("Chest.coins", SEVEN), ("Chest.glow", &[5])]);
    let (loaded, applied) = read::<Chest>(&blob);
    assert_eq!(loaded, chest(7, ""));
    assert_eq!(applied.unknown, ["Gone.field", "Chest.glow"]);
}

#[test]
fn names_are_case_sensitive() {
    let (loaded, applied) =
        read::<Chest>(&blob_of(&[("chest.coins", SEVEN), ("Chest.Coins", SEVEN)]));
    assert_eq!((loaded.coins, applied.unknown.len()), (0, 2));
}

#[derive(Stateful, Default)]
#[stateful(was = "Chest", was = "Trunk")]
struct Coffer {
    #[persist(was = "coins", was = "money")]
    gold: u32,
}

#[test]
fn a_renamed_component_starts_fresh_unless_it_declares_its_old_name() {
    #[derive(Stateful, Default)]
    struct Strongbox {
        #[persist]
        coins: u32,
    }

    assert_eq!(read::<Strongbox>(&write(&chest(7, ""))).0.coins, 0);
    for name in ["Chest.coins", "Chest.gold", "Trunk.money", "Coffer.money"] {
        assert_eq!(read::<Coffer>(&blob_of(&[(name, SEVEN)])).0.gold, 7, "{name}");
    }
}

#[test]
fn todays_name_beats_an_old_one_in_either_order() {
    let (new, old) = (("Coffer.gold", SEVEN), ("Chest.coins", NINE));
    assert_eq!(read::<Coffer>(&blob_of(&[new, old])).0.gold, 7);
    assert_eq!(read::<Coffer>(&blob_of(&[old, new])).0.gold, 7);
}

#[test]
fn of_a_name_given_twice_the_last_applies() {
    assert_eq!(
        read::<Chest>(&blob_of(&[("Chest.coins", SEVEN), ("Chest.coins", NINE)])).0.coins,
        9
    );
}

#[test]
fn reading_too_much_fails_inside_that_entry_alone() {
    let blob = blob_of(&[("Chest.coins", &[7, 0]), ("Chest.label", b"\x02\0a")]);
    let (loaded, applied) = read::<Chest>(&blob);
    assert_eq!(loaded, chest(0, "a"));
    let [(name, ReadError::End { offset: 0, wanted: 4, left: 2, .. })] = &applied.failed[..] else {
        panic!("{:?}", applied.failed);
    };
    assert_eq!(name, "Chest.coins");
}

#[test]
fn unread_bytes_and_bytes_after_the_last_entry_are_ignored() {
    let mut blob = blob_of(&[("Chest.coins", &[7, 0, 0, 0, 1, 2]), ("Chest.label", b"\x02\0abc")]);
    blob.extend(b"trailer");
    let (loaded, applied) = read::<Chest>(&blob);
    assert_eq!((loaded, applied.failed), (chest(7, "a"), vec![]));
}

#[test]
fn version_0_reads_as_1_and_a_newer_one_is_refused() {
    let mut blob = write(&chest(7, "a"));
    blob[0] = 0;
    assert_eq!(read::<Chest>(&blob).0, chest(7, "a"));
    for version in [2, 255] {
        blob[0] = version;
        assert_eq!(refusal(&blob), BlobError::Newer(version));
    }
}

#[test]
fn a_blob_of_no_bytes_applies_nothing() {
    assert_eq!(read::<Chest>(&[]).0, Chest::default());
}

#[test]
fn a_blob_cut_anywhere_changes_nothing() {
    let blob = write(&chest(7, "saved"));
    for cut in 1..blob.len() {
        let start = [22, 3, 0].into_iter().find(|&start| start <= cut).unwrap();
        assert_eq!(refusal(&blob[..cut]), BlobError::Truncated(start), "cut at {cut}");
    }
}

#[test]
fn a_name_that_is_not_text_is_damage() {
    let mut blob = write(&chest(7, "a"));
    blob[24] = 0xff;
    assert_eq!(refusal(&blob), BlobError::Name(22));
}

#[test]
fn the_callers_reader_is_left_at_the_end_of_each_blob() {
    let stream = [write(&chest(1, "a")), write(&chest(2, "bb")), b"tail".to_vec()].concat();
    let (mut stream, mut loaded) = (&stream[..], Chest::default());
    for expected in [chest(1, "a"), chest(2, "bb")] {
        EntityState::new().read_from(&mut stream, &mut [&mut loaded]).unwrap();
        assert_eq!(loaded, expected);
    }
    assert_eq!(stream, b"tail");
}

#[test]
fn a_reader_that_fails_changes_nothing() {
    struct Broken;

    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("unplugged"))
        }
    }

    let (blob, mut loaded) = (write(&chest(7, "a")), Chest::default());
    let error = EntityState::new().read_from(blob[..25].chain(Broken), &mut [&mut loaded]);
    assert_eq!(error.unwrap_err().to_string(), "unplugged");
    assert_eq!(loaded, Chest::default());
}

#[test]
fn an_unsaved_change_that_the_blob_does_not_replace_stays_dirty() {
    for entries in [&[][..], &[("Chest.coins", &[7][..])]] {
        let (mut state, mut live) = (EntityState::new(), Chest::default());
        state.write(&[&live]).unwrap();
        live.coins = 1;
        state.read(&blob_of(entries), &mut [&mut live]).unwrap();
        assert!(state.is_dirty(&[&live]));
    }
}

#[derive(Stateful, Default)]
struct Bank {
    #[persist(hook = on_coins)]
    coins: u32,
    #[persist(hook = on_gems)]
    gems: u32,
    pays_bonus: bool,
    log: Vec<String>,
}

impl Bank {
    fn on_coins(&mut self, old: u32, new: u32, cause: Cause) {
        self.log.push(format!("coins {old} {new} {cause:?}, with {} gems", self.gems));
        self.gems += u32::from(self.pays_bonus);
    }

    fn on_gems(&mut self, old: u32, new: u32) {
        self.log.push(format!("gems {old} {new}"));
    }
}

#[test]
fn hooks_run_after_the_whole_blob_in_the_order_of_declaration_and_leave_it_clean() {
    let (mut state, mut bank) = (EntityState::new(), Bank::default());
    state.read(&blob_of(&[("Bank.gems", NINE), ("Bank.coins", SEVEN)]), &mut [&mut bank]).unwrap();
    assert_eq!(bank.log, ["coins 0 7 Restore, with 9 gems", "gems 0 9"]);
    assert!(!state.is_dirty(&[&bank]));
}

#[test]
fn a_field_that_ends_as_it_was_runs_no_hook() {
    let blob = blob_of(&[("Bank.coins", SEVEN), ("Bank.coins", &[0; 4]), ("Bank.gems", &[1])]);
    assert_eq!(read::<Bank>(&blob).0.log, [""; 0]);
}

#[test]
fn what_a_hook_writes_is_dirty() {
    let coins = ("Bank.coins", SEVEN);
    for blob in [blob_of(&[coins]), blob_of(&[coins, ("Bank.gems", NINE)])] {
        let (mut state, mut bank) =
            (EntityState::new(), Bank { pays_bonus: true, ..Bank::default() });
        state.read(&blob, &mut [&mut bank]).unwrap();
        assert!(state.is_dirty(&[&bank]));
    }
}
