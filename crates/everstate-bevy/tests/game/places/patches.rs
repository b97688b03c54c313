//! Places that another build saved.

mod grids;

use bevy_ecs::prelude::*;
use everstate_bevy::record::Record;

use super::on_disk;
use crate::fixture::{
    Disk, Look,
    land::{self, Roam, chunk, middle, thing},
    tags,
};

/// A copy, with one record changed.
fn edited(disk: &Disk, key: &str, change: impl Fn(&mut Record)) -> Disk {
    let (copy, mut records) = (Disk::default(), disk.records());
    records.iter_mut().filter(|record| record.key == key).for_each(change);
    copy.import(records);
    copy
}

#[test]
fn a_part_that_could_not_be_read_is_still_found_after_its_whole_has_changed_chunks() {
    let (mut game, disk, server) = on_disk(|_| {});
    let cart = game[server].spawn(thing(1, middle(0))).id();
    let wheel = game[server].spawn((thing(2, 1.0), ChildOf(cart))).id();
    game.step();
    let key = game.key(server, wheel);
    game.close(server);
    let disk =
        edited(&disk, &key, |record| (record.prefab_id, record.prefab_name) = (0, "newer".into()));

    let server = game.serve(disk.server().places(land::places()));
    game.pin(server, chunk(0));
    assert_eq!(tags(&mut game, server), [1]);
    let cart = game.tagged(server, 1);
    game.walk(server, cart, middle(1));
    game.close(server);

    let disk = edited(&disk, &key, |record| {
        (record.prefab_id, record.prefab_name) = (u16::MAX, "".into())
    });
    let server = game.serve(disk.server().places(land::places()));
    game.pin(server, chunk(0));
    game.pin(server, chunk(1));
    assert_eq!(tags(&mut game, server), [1, 2]);
}
