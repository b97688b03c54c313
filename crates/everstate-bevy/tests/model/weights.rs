//! The table of every kind of step, and how often it is drawn. A weight of 0 switches a row off.

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::prelude::*;
use fastrand::Rng;

use crate::{
    draw::Draw,
    edit::{Change, Edit, Marks, Piece, Relink},
    game::{Chest, Id, Loot, Player, Seal},
    link::Link,
    options,
    oracle::Oracle,
    setup::Land,
    step::{Disturbance, Step},
};

pub(crate) struct Row {
    /// The row's family, a dot, and its own name.
    pub(crate) name: &'static str,
    weight: u32,
    pub(crate) draw: fn(&mut Draw<'_>) -> Option<Step>,
}

impl Row {
    pub(crate) fn weight(&self) -> u32 {
        if options::is_left_out(self.name) { 0 } else { self.weight }
    }
}

/// The rows that every script begins with, so that the others have something to work on.
pub(crate) const OPENING: [&str; 4] =
    ["player.join", "spawn.children", "spawn.batch", "cargo.spawn"];

pub(crate) fn named(name: &str) -> &'static Row {
    ROWS.iter().find(|row| row.name == name).expect("there is such a row")
}

pub(crate) fn pick(random: &mut Rng) -> &'static Row {
    let mut left = random.u32(..ROWS.iter().map(Row::weight).sum::<u32>());
    for row in ROWS {
        match left.checked_sub(row.weight()) {
            Some(rest) => left = rest,
            None => return row,
        }
    }
    unreachable!("the number is below the sum of the weights")
}

const fn row(name: &'static str, weight: u32, draw: fn(&mut Draw<'_>) -> Option<Step>) -> Row {
    Row { name, weight, draw }
}

fn edit(edit: Edit) -> Option<Step> {
    Some(Step::Edit(edit))
}

fn disturb(disturbance: Disturbance) -> Option<Step> {
    Some(Step::Disturb(disturbance))
}

/// Heroes are despawned by a row of their own.
fn despawn(id: Id) -> Option<Step> {
    Player::with_hero(id).is_none().then_some(Step::Edit(Edit::Despawn(id)))
}

fn spawn_below(draw: &mut Draw<'_>, link: Link, marks: Marks) -> Option<Step> {
    edit(Edit::SpawnRelated(draw.end(link)?, link, draw.new_entity(marks)))
}

/// A parent with these marks, and marked children. Half of the time it is put below another entity.
fn spawn_between(draw: &mut Draw<'_>, marks: Marks) -> Option<Step> {
    match draw.random.bool() {
        true => spawn_below(draw, Link::ChildOf, marks),
        false => {
            edit(Edit::SpawnWithChildren(draw.land(), draw.new_entity(marks), draw.new_entities()))
        }
    }
}

/// Makes an entity a child or an item of a hero.
fn trade(draw: &mut Draw<'_>, link: Link) -> Option<Step> {
    let hero = draw.player(true)?.hero();
    edit(Edit::Relink(draw.no_hero(Oracle::has_both_markers)?, link, Relink::To(hero)))
}

fn lacks_a_marker(oracle: &Oracle, entity: Entity) -> bool {
    !oracle.has_both_markers(entity)
}

fn has_no_parent(oracle: &Oracle, entity: Entity) -> bool {
    !oracle.has::<ChildOf>(entity)
}

fn can_unload(oracle: &Oracle, entity: Entity) -> bool {
    oracle.has::<Cargo>(entity)
        || (oracle.has::<Persistent>(entity) && oracle.holder::<Persistent>(entity).is_none())
}

/// A row is drawn again if the world has nothing for it to work on, so those that need something rare weigh more.
#[rustfmt::skip]
pub(crate) const ROWS: &[Row] = &[
    row("frame.end", 30, |_| Some(Step::EndFrame)),
    row("frame.compare", 6, |_| disturb(Disturbance::Compare)),

    row("spawn.single", 3, |draw| edit(Edit::Spawn(draw.land(), draw.new_entity(Marks::Both)))),
    row("spawn.batch", 2, |draw| edit(Edit::SpawnBatch(draw.land(), draw.new_entities()))),
    row("spawn.children", 2, |draw| edit(Edit::SpawnWithChildren(draw.land(), draw.new_entity(Marks::Both), draw.new_entities()))),
    row("spawn.child", 3, |draw| spawn_below(draw, Link::ChildOf, Marks::Both)),

    row("despawn.direct", 2, |draw| despawn(draw.any()?)),
    row("despawn.commands", 2, |draw| edit(Edit::DespawnByCommands(draw.no_hero(|_, _| true)?))),
    row("despawn.parent", 2, |draw| despawn(draw.target(Link::ChildOf, 1)?)),
    row("despawn.children", 2, |draw| edit(Edit::DespawnRelated(draw.target(Link::ChildOf, 1)?, Link::ChildOf))),

    row("component.insert", 4, |draw| draw.change::<Id>(|draw| Change::Insert(draw.piece(), draw.value()))),
    row("component.insert_if_new", 2, |draw| draw.change::<Id>(|draw| Change::InsertIfNew(draw.piece(), draw.value()))),
    row("component.insert_batch", 2, |draw| edit(Edit::InsertBatch(vec![draw.any()?, draw.any()?], draw.value()))),
    row("component.immutable", 3, |draw| draw.change::<Id>(|draw| Change::Insert(Piece::Seal, draw.value()))),
    row("component.replace", 2, |draw| draw.change::<Chest>(|draw| Change::Insert(Piece::Chest, draw.value()))),
    row("component.write", 5, |draw| draw.change::<Chest>(|draw| Change::Write(draw.field(), draw.value()))),
    row("component.modify", 8, |draw| draw.change::<Seal>(|draw| Change::Modify(draw.value()))),
    row("component.entry", 2, |draw| draw.change::<Id>(|draw| Change::Entry(draw.value()))),
    row("component.remove", 3, |draw| draw.removal(Change::Remove)),
    row("component.remove_by_id", 2, |draw| draw.removal(Change::RemoveById)),
    row("component.take", 2, |draw| draw.removal(Change::Take)),
    row("component.retain", 2, |draw| draw.change::<Id>(|_| Change::Retain)),
    row("required.remove", 3, |draw| draw.change::<Loot>(|_| Change::Remove(Piece::Loot))),
    row("required.with_requires", 2, |draw| draw.change::<Chest>(|_| Change::RemoveWithRequires)),
    row("unseen.write", 2, |draw| draw.change::<Chest>(|draw| Change::WriteUnseen(draw.field(), draw.value()))),
    row("resource.write", 2, |draw| edit(Edit::SetWeather(draw.value()))),
    row("reference.set", 5, |draw| edit(Edit::Change(draw.any()?, Change::Refer(vec![draw.any()?, draw.any()?])))),

    row("parent.set", 5, |draw| draw.relate(Link::ChildOf)),
    row("parent.remove", 2, |draw| draw.unrelate(Link::ChildOf)),
    row("parent.add_children", 2, |draw| draw.relist(Link::ChildOf, Relink::AddRelated)),
    row("parent.detach", 1, |draw| draw.relist(Link::ChildOf, Relink::RemoveRelated)),
    row("parent.detach_all", 1, |draw| edit(Edit::Relink(draw.target(Link::ChildOf, 1)?, Link::ChildOf, Relink::DetachAll))),
    row("order.insert_children", 3, |draw| draw.relist(Link::ChildOf, |ids| Relink::InsertRelated(ids[0].0 as usize % 3, ids))),
    row("order.replace_children", 2, |draw| draw.relist(Link::ChildOf, Relink::ReplaceRelated)),
    row("order.with_difference", 2, |draw| draw.relist(Link::ChildOf, Relink::ReplaceWithDifference)),
    row("order.swap", 2, |draw| edit(Edit::Relink(draw.target(Link::ChildOf, 2)?, Link::ChildOf, Relink::Swap))),
    row("order.sort", 2, |draw| edit(Edit::Relink(draw.target(Link::ChildOf, 2)?, Link::ChildOf, Relink::Sort))),

    row("relation.item", 5, |draw| draw.relate(Link::ItemOf)),
    row("relation.spawn_item", 4, |draw| spawn_below(draw, Link::ItemOf, Marks::Both)),
    row("relation.trade", 2, |draw| trade(draw, Link::ItemOf)),
    row("relation.like", 5, |draw| draw.relate(Link::Likes)),
    row("relation.guard", 3, |draw| draw.relate(Link::Guards)),
    row("relation.remove", 3, |draw| { let link = draw.one_of([Link::ItemOf, Link::Likes, Link::Guards]); draw.unrelate(link) }),
    row("relation.insert", 3, |draw| { let link = draw.list_link(); draw.relist(link, |ids| Relink::InsertRelated(ids[0].0 as usize % 2, ids)) }),
    row("relation.replace", 2, |draw| { let link = draw.list_link(); draw.relist(link, Relink::ReplaceRelated) }),
    row("relation.detach_all", 1, |draw| { let link = draw.list_link(); edit(Edit::Relink(draw.target(link, 1)?, link, Relink::DetachAll)) }),
    row("relation.despawn_target", 2, |draw| { let link = draw.list_link(); despawn(draw.target(link, 1)?) }),
    row("relation.despawn_related", 2, |draw| { let link = draw.list_link(); edit(Edit::DespawnRelated(draw.target(link, 1)?, link)) }),

    row("cargo.spawn", 4, |draw| spawn_below(draw, Link::ChildOf, Marks::Cargo)),
    row("cargo.mark", 2, |draw| edit(Edit::Change(draw.no_hero(Oracle::has_both_markers)?, Change::Mark(draw.one_of([Marks::Cargo, Marks::Both]))))),
    row("cargo.board", 3, |draw| edit(Edit::Relink(draw.with::<Cargo>()?, Link::ChildOf, Relink::To(draw.any()?)))),
    row("cargo.despawn_carrier", 3, |draw| despawn(draw.carrier(Link::ChildOf)?)),
    row("cargo.despawn_children", 2, |draw| edit(Edit::DespawnRelated(draw.carrier(Link::ChildOf)?, Link::ChildOf))),

    row("unmarked.neither", 3, |draw| spawn_between(draw, Marks::Neither)),
    row("unmarked.persistent", 2, |draw| spawn_between(draw, Marks::Persistent)),
    row("unmarked.replicated", 2, |draw| spawn_between(draw, Marks::Replicated)),
    row("unmarked.adopt", 4, |draw| edit(Edit::Relink(draw.any()?, Link::ChildOf, Relink::To(draw.such(lacks_a_marker)?)))),
    row("unmarked.move", 2, |draw| edit(Edit::Change(draw.such(lacks_a_marker)?, Change::Move(draw.offset())))),
    row("unmarked.mark", 3, |draw| draw.change::<Id>(|draw| Change::Mark(draw.one_of([Marks::Both, Marks::Persistent, Marks::Replicated, Marks::Neither])))),

    row("disabled.insert", 3, |draw| draw.change::<Id>(|_| Change::Disable)),
    row("disabled.remove", 5, |draw| draw.change::<Disabled>(|_| Change::Enable)),
    row("disabled.insert_recursive", 1, |draw| draw.change::<Children>(|_| Change::DisableRecursive)),
    row("disabled.remove_recursive", 5, |draw| draw.change::<Disabled>(|_| Change::EnableRecursive)),

    row("clone.spawn", 2, |draw| edit(Edit::Clone { original: draw.any()?, first_copy: draw.new_ids(1) })),
    row("clone.linked", 2, |draw| edit(Edit::CloneLinked { original: draw.any()?, first_copy: draw.new_ids(10) })),
    row("clone.components", 2, |draw| edit(Edit::CloneComponents { from: draw.with::<Chest>()?, to: draw.any()? })),
    row("clone.move_components", 2, |draw| edit(Edit::MoveComponents { from: draw.with::<Chest>()?, to: draw.any()? })),

    row("pose.move", 3, |draw| draw.change::<Id>(|draw| Change::Move(draw.offset()))),
    row("pose.nudge", 2, |draw| draw.change::<Id>(|_| Change::Nudge)),
    row("pose.turn", 2, |draw| draw.change::<Id>(|draw| Change::Turn(draw.degrees()))),
    row("pose.scale", 2, |draw| draw.change::<Id>(|draw| Change::Scale(draw.one_of([0.5, 1.0, 1.5])))),
    row("pose.travel", 10, |draw| edit(Edit::Change(draw.such(has_no_parent)?, Change::Travel(draw.one_of(Land::ALL))))),

    row("owner.give", 3, |draw| edit(Edit::Change(draw.no_hero(Oracle::has_both_markers)?, Change::Give(Some(draw.player(true)?))))),
    row("owner.take", 8, |draw| edit(Edit::Change(draw.no_hero(Oracle::has_own_owner)?, Change::Give(None)))),
    row("owner.trade", 2, |draw| trade(draw, Link::ChildOf)),
    row("audience.hide", 3, |draw| edit(Edit::Change(draw.such(Oracle::has_both_markers)?, Change::Hide))),
    row("audience.show", 8, |draw| draw.change::<Audience>(|_| Change::Show)),

    row("restart.clean", 2, |_| disturb(Disturbance::Restart)),
    row("restart.crash", 2, |_| disturb(Disturbance::Crash)),
    row("file.move", 1, |_| disturb(Disturbance::MoveToFile)),
    row("file.quickload", 4, |_| disturb(Disturbance::Quickload)),
    row("player.join", 5, |draw| disturb(Disturbance::Join(draw.player(false)?))),
    row("player.leave", 3, |draw| disturb(Disturbance::Leave(draw.player(true)?))),
    row("player.despawn", 1, |draw| edit(Edit::Despawn(draw.player(true)?.hero()))),
    row("player.tamper", 1, |draw| disturb(Disturbance::Tamper(draw.one_of(Player::ALL), draw.with::<Chest>()?))),
    row("key.unload", 6, |draw| disturb(Disturbance::Unload(draw.no_hero(can_unload)?))),
    row("key.load", 6, |draw| disturb(Disturbance::Load(*draw.random.choice(&draw.oracle.unloaded)?))),
    row("chunk.release", 3, |draw| disturb(Disturbance::ReleaseLand(draw.far_land(true)?))),
    row("chunk.load", 4, |draw| disturb(Disturbance::LoadLand(draw.far_land(false)?))),
    row("network.cut", 1, |_| disturb(Disturbance::CutLinks)),
    row("network.bad", 2, |_| disturb(Disturbance::BadNetwork)),
    row("network.good", 2, |_| disturb(Disturbance::GoodNetwork)),
];
