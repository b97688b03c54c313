//! Entity references, wherever they lie in a value.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use everstate::{
    Handle, Stateful, Value,
    blob::{EntityState, Target},
};

use crate::fixture::{assert_survives, bytes, decode, entity, round_trip, try_encode};

const A: Handle = entity(1);
const B: Handle = entity(2);
const C: Handle = entity(3);

#[derive(Stateful, Default)]
struct Pet {
    #[persist(was = "master")]
    owner: Option<Handle>,
}

#[test]
fn a_reference_is_four_bytes_with_its_target_beside_them() {
    let encoded = try_encode((7u8, A, None::<Handle>, Some(B), Handle::NONE)).unwrap();
    assert_eq!(encoded, (bytes("07 00000000 ffffffff 00000000 ffffffff"), vec![(1, A), (9, B)]));
}

#[test]
fn a_reference_with_no_target_is_none() {
    assert_eq!(decode(&bytes("00000000 05000000")), Ok((Handle::NONE, None::<Handle>)));
    assert_eq!(round_trip(Some(Handle::NONE)), None);
}

#[test]
fn references_survive_in_lists_sets_maps_and_enums() {
    #[derive(Value, Debug, Clone, PartialEq)]
    enum Goal {
        Rest,
        Guard { name: String, whom: Option<Box<Handle>> },
    }

    assert_survives((vec![C, A, C], [Some(B), None], [A; 40]));
    assert_survives((BTreeSet::from([A, B]), HashSet::from([C, A, B])));
    assert_survives(BTreeMap::from([(A, vec![B, C]), (B, vec![])]));
    assert_survives(vec![Goal::Rest, Goal::Guard { name: "x".into(), whom: Some(B.into()) }]);
}

#[test]
fn sorting_a_hashed_collection_moves_its_references_along() {
    let item = |index: u32| (entity(index), (0..index % 7).map(entity).collect::<HashSet<_>>());
    let forwards: HashMap<_, _> = (0..40).map(item).collect();
    let backwards: HashMap<_, _> = (0..40).rev().map(item).collect();
    assert_eq!(try_encode(forwards.clone()), try_encode(backwards));
    assert_survives((A, forwards, B));
}

#[test]
fn a_long_length_in_a_map_moves_the_references_after_it() {
    let long = |first| (first, vec![0u8; 70_000], C);
    let inner = BTreeMap::from([(long(A), long(B))]);
    let offsets = try_encode(inner.clone()).unwrap().1.into_iter().map(|(offset, _)| offset);
    assert_eq!(offsets.collect::<Vec<_>>(), [13, 70_023, 70_033, 140_043]);
    assert_survives((A, HashMap::from([(B, inner.clone()), (A, BTreeMap::new()), (C, inner)]), B));
}

#[test]
fn pointing_elsewhere_makes_it_dirty() {
    let mut state = EntityState::new();
    state.write(&[&Pet { owner: Some(A) }]).unwrap();
    assert_eq!(state.targets(), [Target::new("Pet.owner", 0, A)]);
    assert!(state.is_dirty(&[&Pet { owner: Some(B) }]));
}

#[test]
fn a_blob_never_takes_the_targets_of_another() {
    let (mut state, mut pet) = (EntityState::new(), Pet { owner: Some(A) });
    let older = state.write(&[&pet]).unwrap();
    let targets = state.targets().to_vec();
    state.write(&[&Pet { owner: Some(B) }]).unwrap();
    state.read(&older, &mut [&mut pet]).unwrap();
    assert_eq!(pet.owner, None);

    state.with_targets(targets).read(&older, &mut [&mut pet]).unwrap();
    assert_eq!(pet.owner, Some(A));
    state.read(&older, &mut [&mut pet]).unwrap();
    assert_eq!(pet.owner, None);
}

#[test]
fn targets_go_by_the_name_in_the_blob_and_by_exact_offset() {
    let blob = crate::fixture::blob_of(&[("Pet.master", &[0; 4])]);
    let target = Target::new;
    let targets =
        [target("Pet.master", 9, A), target("Pet.owner", 0, B), target("Pet.master", 0, C)];
    let mut pet = Pet::default();
    EntityState::new().with_targets(targets).read(&blob, &mut [&mut pet]).unwrap();
    assert_eq!(pet.owner, Some(C));
}
