use fastrand::Rng;

use crate::{
    Handle, Stateful,
    blob::{self, Builder},
    ledger::{Ledger, Marks},
    record::{Record, Reference},
    records::{Checked, Checker, Encoder},
    session::Registry,
};

#[derive(Stateful, Default)]
#[persist]
struct Chest {
    coins: u32,
    lid: char,
    friends: Vec<Handle>,
}

#[derive(Stateful, Default)]
#[persist]
struct Name(String);

/// Makes one random change to a record that a tool, an older build or damage might have made.
fn spoil(record: &mut Record, random: &mut Rng) {
    let entries = blob::entries(&record.state).unwrap().into_iter();
    let mut entries =
        Vec::from_iter(entries.map(|entry| (entry.name.to_owned(), entry.payload.to_vec())));
    let (a, b) = (random.usize(..entries.len()), random.usize(..entries.len()));
    match random.u8(..7) {
        0 => _ = entries.remove(a),
        1 => entries.swap(a, b),
        2 => entries.insert(a, entries[b].clone()),
        3 => entries.push(("Chest.glow".to_owned(), vec![1])),
        4 => _ = entries[a].1.pop(),
        5 => random.fill(&mut entries[a].1),
        _ => record.references.push(Reference::new(&entries[a].0, random.u32(..8), "other")),
    }
    let mut blob = Builder::new();
    entries.iter().for_each(|(name, payload)| blob.push(name, payload));
    record.state = blob.finish().unwrap();
}

#[test]
fn a_record_is_checked_as_evolution_would_check_it() {
    let (mut registry, mut random) = (Registry::<()>::default(), Rng::with_seed(1));
    let (chest, name) =
        (registry.register::<Chest>().unwrap(), registry.register::<Name>().unwrap());
    let mut ledger = Ledger::for_test(registry.schema());
    let (schema, mut encoder) = (ledger.tables.schema.clone(), Encoder::new("test"));
    let (mut quick, mut plain) = (Checker::new(&schema), Checker::new(&schema));
    let mut outcomes = [0; 3];
    for index in 0..500 {
        let handle = |index| Handle { index, generation: 0 };
        let slot = ledger.add(handle(index));
        ledger.set_marks(slot, Marks::new(true, random.bool()));
        let friends = (0..random.u8(..3)).map(|_| handle(random.u32(..600))).collect();
        ledger.publish::<_, ()>(slot, chest, &Chest { coins: index, lid: 'x', friends });
        if random.bool() {
            ledger.publish::<_, ()>(slot, name, &Name("n".repeat(random.usize(..40))));
        }
        let mut record = encoder.record(&ledger.tables, slot).unwrap();
        (0..random.u8(..3)).for_each(|_| spoil(&mut record, &mut random));

        let checked = [quick.check(&record), plain.check_with(&record, false)].map(|result| {
            result.map(|checked| {
                let targets = Vec::from_iter(checked.targets().map(str::to_owned));
                let unknown =
                    format!("{:?} {:?}", checked.unknown_data.rest, checked.unknown_data.nested);
                let Checked { likeness, values, remarks, singleton, .. } = checked;
                (likeness, values, remarks, singleton, targets, unknown)
            })
        });
        assert_eq!(format!("{:?}", checked[0]), format!("{:?}", checked[1]), "{record:?}");
        outcomes[checked[0].as_ref().map_or(2, |parts| usize::from(!parts.2.is_empty()))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 30), "{outcomes:?}");
}
