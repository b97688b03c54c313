//! Resources, whose records are keyed by their names.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::Build;
use crate::fixture::Disk;

#[derive(Resource, Stateful, Default)]
struct Clock(#[persist] u16);

fn saved_clock() -> Disk {
    let disk = Disk::default();
    let mut build = Build::of::<Clock>(&disk);
    build.world().resource_mut::<Clock>().0 = 7;
    build.close();
    disk
}

fn keys(disk: &Disk) -> Vec<String> {
    disk.records().into_iter().map(|record| record.key).collect()
}

#[test]
fn a_renamed_resource_moves_to_its_new_key() {
    #[derive(Resource, Stateful, Default)]
    #[stateful(was = "Clock")]
    struct Calendar(#[persist] u32);

    let disk = saved_clock();
    for _ in 0..2 {
        let mut build = Build::of::<Calendar>(&disk);
        assert_eq!(build.world().resource::<Calendar>().0, 7);
        build.close();
        assert_eq!(keys(&disk), ["resource:Calendar"]);
    }
}

#[test]
fn a_renamed_resource_that_cannot_be_read_stops_the_world() {
    #[derive(Resource, Stateful, Default)]
    #[stateful(was = "Clock")]
    struct Calendar(#[persist] String);

    let disk = saved_clock();
    let before = disk.records();
    assert!(
        Build::of::<Calendar>(&disk).report()[0]
            .starts_with("\"resource:Clock\" cannot be restored")
    );
    assert_eq!(disk.records(), before);
}

#[test]
fn an_unknown_resource_is_left_alone_until_it_is_dropped() {
    let disk = saved_clock();
    let before = disk.records();
    let mut build = Build::open(&disk, |app| app);
    assert_eq!(build.report(), ["Kept Clock in resource:Clock"]);
    assert_eq!(build.game.all::<Persistent>(build.server), []);
    build.close();
    assert_eq!(disk.records(), before);

    Build::open(&disk, |app| app.drop_component("Clock")).close();
    assert_eq!(keys(&disk), [""; 0]);
}
