//! Hand-written chunks.

use everstate::{
    Handle, Stateful,
    blob::{self, EntityState},
    value::{ReadError, Reader, Writer},
};

use crate::fixture::{Chest, blob_of, bytes, entity, names, read, reload, write};

#[derive(Stateful, Default, Debug, PartialEq)]
#[state(persist, write = write, read = read)]
struct Creature {
    queue: Option<Handle>,
    center: [f32; 3],
    radius: f32,
}

impl Creature {
    fn with(radius: f32) -> Self {
        Self { queue: Some(entity(5)), center: [1.0, 2.0, 3.0], radius }
    }

    fn write(&self, writer: &mut Writer<'_>) {
        writer.write(&self.radius);
        if self.radius > 0.0 {
            writer.write(&self.queue);
            writer.write(&self.center);
        }
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        *self = Self { radius: reader.read()?, ..Self::default() };
        if self.radius > 0.0 {
            (self.queue, self.center) = reader.read()?;
        }
        Ok(())
    }
}

#[test]
fn a_creature_with_a_radius_takes_20_bytes() {
    let creature = Creature::with(0.5);
    let payload = bytes("0000003f 00000000 0000803f 00000040 00004040");
    assert_eq!(write(&creature), blob_of(&[("Creature#state", &payload)]));
    assert_eq!(reload(&creature), creature);

    let alone = Creature { queue: None, ..creature };
    assert_eq!(blob::chunk(&write(&alone), "Creature").unwrap()[4..8], [0xff; 4]);
    assert_eq!(reload(&alone), alone);
}

#[test]
fn a_creature_with_no_positive_radius_takes_4() {
    for radius in [0.0, -0.0, -1.0, f32::NEG_INFINITY, f32::NAN] {
        let creature = Creature::with(radius);
        assert_eq!(*blob::chunk(&write(&creature), "Creature").unwrap(), radius.to_le_bytes());
        let loaded = reload(&creature);
        assert_eq!(loaded.radius.to_bits(), radius.to_bits());
        assert_eq!((loaded.queue, loaded.center), (None, [0.0; 3]));
    }
}

#[test]
fn a_chunk_that_reads_too_much_does_not_reach_the_next_entry() {
    let blob = blob_of(&[("Creature#state", &1f32.to_le_bytes()), ("Chest.coins", &[7; 20])]);
    let (mut creature, mut chest) = <(Creature, Chest)>::default();
    let applied = EntityState::new().read(&blob, &mut [&mut creature, &mut chest]).unwrap();
    assert!(
        matches!(&applied.failed[..], [(name, ReadError::End { .. })] if name == "Creature#state")
    );
    assert_eq!((creature.center, chest.coins), ([0.0; 3], 0x0707_0707));
}

/// Its chunk has a byte for each of its slots.
#[derive(Stateful, Default, Debug, PartialEq)]
#[stateful(was = "Rack")]
#[state(persist, write = write_shelf, read = Self::read)]
struct Shelf {
    #[persist(was = "size")]
    slots: u8,
    items: Vec<u8>,
}

impl Shelf {
    fn write_shelf<E>(&self, writer: &mut Writer<'_, E>) {
        writer.raw(&self.items);
    }

    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        self.items = reader.raw(self.slots.into())?.to_vec();
        Ok(())
    }
}

#[test]
fn a_chunk_of_no_bytes_gets_no_entry() {
    assert_eq!(names(&write(&Shelf::default())), ["Shelf.slots"]);
}

#[test]
fn a_chunk_of_no_bytes_is_no_failure() {
    assert_eq!(read::<Creature>(&blob_of(&[("Creature#state", &[])])).1.failed, []);
}

#[test]
fn a_change_to_a_chunk_makes_it_dirty() {
    let (mut state, mut shelf) = (EntityState::new(), Shelf::default());
    for items in [vec![1], vec![2], vec![]] {
        state.write(&[&shelf]).unwrap();
        assert!(!state.is_dirty(&[&shelf]));
        shelf.items = items;
        assert!(state.is_dirty(&[&shelf]));
    }
}

#[test]
fn a_chunk_is_read_after_the_fields_whatever_their_order_and_names() {
    for (chunk, field) in [("Shelf#state", "Shelf.slots"), ("Rack#state", "Rack.size")] {
        let (shelf, _) = read::<Shelf>(&blob_of(&[(chunk, &[8, 9]), (field, &[2])]));
        assert_eq!(shelf, Shelf { slots: 2, items: vec![8, 9] });
    }
}

#[test]
fn a_chunk_is_as_private_as_its_type_says() {
    #[derive(Stateful, Default)]
    #[sync(to = owner)]
    #[state(sync, write = write, read = read)]
    struct Hand;

    impl Hand {
        fn write(&self, _: &mut Writer<'_>) {}

        fn read(&mut self, _: &mut Reader<'_>) -> Result<(), ReadError> {
            Ok(())
        }
    }

    let flow = Hand::declare().fields[0].sync.unwrap();
    assert_eq!((flow.to, flow.from_owner), (everstate::__private::Recipients::Owner, false));
}
