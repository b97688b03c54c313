//! Changes that need a function.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Build, component, saved};
use crate::fixture::Disk;
use crate::fixture::explicit_app;

component!(First "Health" { hp: u32, max: u32, mana: u32, armour: u8 });
component!(Second "Health", version = 2 { fraction: f32, mana: u32, armour: u8 });
component!(Health "Health", version = 3 { fraction: f32, armour: u16 });
component!(Mana "Mana" { points: u32 });
component!(HealthV1 "Health" { hp: u32, max: u32 });
component!(HealthV2 "Health", version = 2 { fraction: f32, mana: u32 });

fn to_fraction(old: HealthV1, new: &mut HealthV2) -> Result<(), MigrationError> {
    if old.max == 0 {
        return Err(MigrationError::new("max", "it is zero"));
    }
    new.fraction = old.hp as f32 / old.max as f32;
    Ok(())
}

fn split(old: HealthV2, _: &mut Health, mana: &mut Option<Mana>) {
    *mana = (old.mana > 0).then_some(Mana { points: old.mana });
}

fn latest(app: &mut App) -> &mut App {
    app.migrate(split).track::<Health>().track::<Mana>().migrate(to_fraction)
}

#[test]
fn steps_chain_from_any_older_version() {
    let (health, mana) = (Health { fraction: 0.5, armour: 7 }, Mana { points: 9 });
    let disks = [
        (saved(First { hp: 5, max: 10, mana: 9, armour: 7 }), 1),
        (saved(Second { fraction: 0.5, mana: 9, armour: 7 }), 2),
    ];
    for (disk, version) in disks {
        let mut build = Build::open(&disk, latest);
        assert_eq!((build.get("it"), build.get("it")), (Some(&health), Some(&mana)));
        assert_eq!(build.report()[0], format!("Migrated({version}) Health in it"));
        build.close();

        let mut build = Build::open(&disk, |app| app.track::<Health>().track::<Mana>());
        assert_eq!((build.get("it"), build.get("it")), (Some(&health), Some(&mana)));
        assert_eq!(build.report(), [""; 0]);
    }
    assert_eq!(Build::open(&saved(Second::default()), latest).get::<Mana>("it"), None);
}

#[test]
fn a_record_whose_migration_fails_is_left_until_that_is_mended() {
    let disk = Disk::default();
    let mut build = Build::of::<First>(&disk);
    for max in 0..10 {
        build.spawn(&format!("wolf{max}"), First { hp: 1, max, mana: 2, armour: 3 });
    }
    build.close();
    let before = disk.record("wolf0");

    let mut build = Build::open(&disk, latest);
    assert_eq!(
        build.report()[0],
        "wolf0: Health.max cannot be migrated from version 1: it is zero"
    );
    assert_eq!(build.game.all::<Health>(build.server).len(), 9);
    for armour in 0..3 {
        build.edit("wolf1", |health: &mut Health| health.armour = armour);
        build.game.run(20);
    }
    build.close();
    assert_eq!(disk.record("wolf0"), before);

    let mended =
        |old: HealthV1, new: &mut HealthV2| new.fraction = old.hp as f32 / old.max.max(1) as f32;
    let build = Build::open(&disk, move |app| {
        app.track::<Health>().track::<Mana>().migrate(mended).migrate(split)
    });
    assert_eq!(build.get("wolf0"), Some(&Health { fraction: 1.0, armour: 3 }));
    assert_eq!(build.get("wolf1"), Some(&Health { fraction: 1.0, armour: 2 }));
}

#[test]
fn any_error_or_panic_names_the_fields_that_the_step_reads() {
    let disk = saved(First::default());
    let failing = |_: HealthV1, _: &mut Second| {
        "x\u{1b}".parse::<u8>().map(drop).map_err(|_| "bad \"x\u{1b}\"")
    };
    let panicking = |old: HealthV1, new: &mut Second| new.mana = old.hp / old.max;
    let prefix = "it: Health.{hp, max} cannot be migrated from version 1";
    let mut build = Build::open(&disk, move |app| app.track::<Second>().migrate(failing));
    assert_eq!(build.report(), [format!("{prefix}: bad \"x\\u{{1b}}\"")]);
    let mut build = Build::open(&disk, move |app| app.track::<Second>().migrate(panicking));
    assert_eq!(build.report(), [format!("{prefix}: it panicked: attempt to divide by zero")]);
}

#[test]
fn a_version_that_nothing_reads_is_held_back() {
    assert_eq!(
        Build::of::<Second>(&saved(Health::default())).report(),
        ["it: Health was saved at version 3, and this build reads up to version 2"]
    );
    let mut build =
        Build::open(&saved(First::default()), |app| app.track::<Health>().migrate(split));
    assert_eq!(
        build.report(),
        [
            "it: Health was saved at version 1, and this build has no migration from there to version 3"
        ]
    );
}

#[test]
fn a_retired_component_merges_into_another_with_its_references() {
    component!(Leash "Leash" { held_by: Option<Entity> });
    component!(OldPet "Pet" { age: u8 });
    component!(Pet "Pet", version = 2 { months: u16, friends: Vec<Entity> });

    let disk = Disk::default();
    let mut build = Build::open(&disk, |app| app.track::<Leash>().track::<OldPet>());
    let leash = Leash { held_by: Some(build.spawn("ann", ())) };
    build.spawn("dog", (leash.clone(), OldPet { age: 2 }));
    build.spawn("stray", leash);
    build.close();

    let build = Build::open(&disk, |app| {
        app.track::<Pet>()
            .migrate(|old: Leash, pet: &mut Pet| pet.friends.extend(old.held_by))
            .migrate(|old: OldPet, pet: &mut Pet| pet.months = 12 * u16::from(old.age))
    });
    let friends = vec![build.find("ann")];
    assert_eq!(build.get("dog"), Some(&Pet { months: 24, friends: friends.clone() }));
    assert_eq!(build.get("stray"), Some(&Pet { months: 0, friends }));
    build.close();
    assert!(!disk.record("dog").layout.unwrap().as_json().contains("Leash"));
}

#[test]
fn a_hand_written_serializer_is_told_the_version_of_its_bytes() {
    macro_rules! dial {
        ($component:ident, $value:ident, $version:literal) => {
            #[derive(Value, Default, Debug, PartialEq)]
            #[value(name = "Needle", version = $version, write = write, read = read)]
            struct $value(u16);

            impl $value {
                fn write(&self, writer: &mut Writer) {
                    writer.write(&self.0);
                }

                fn read(reader: &mut Reader) -> Result<Self, ReadError> {
                    Ok(Self(reader.read::<u16>()? * 10 + reader.version()))
                }
            }

            #[derive(Component, Stateful, Default)]
            #[stateful(name = "Dial", version = $version)]
            #[state(persist, write = write, read = read)]
            struct $component {
                #[persist]
                needle: $value,
                first_read_at: u16,
            }

            impl $component {
                fn write(&self, writer: &mut Writer) {
                    writer.write(&self.first_read_at);
                }

                fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
                    self.first_read_at = Some(reader.read()?)
                        .filter(|&version| version != 0)
                        .unwrap_or(reader.version());
                    Ok(())
                }
            }
        };
    }

    dial!(Old, OldNeedle, 2);
    dial!(New, NewNeedle, 5);
    let disk = saved(Old::default());
    let build = Build::of::<New>(&disk);
    let dial = build.get::<New>("it").unwrap();
    // The value is written at today's version on its way, and so read once more.
    assert_eq!((dial.first_read_at, &dial.needle), (2, &NewNeedle(25)));
    assert_eq!(Build::of::<New>(&saved(New::default())).get::<New>("it").unwrap().first_read_at, 5);
}

#[test]
fn a_migration_that_cannot_be_right_is_refused_at_registration() {
    let refusal = |register: fn(&mut App) -> &mut App| {
        let payload = std::panic::catch_unwind(|| _ = register(&mut explicit_app())).unwrap_err();
        payload.downcast::<String>().unwrap()
    };
    let skipping = refusal(|app| app.migrate(|_: HealthV1, _: &mut Health| {}));
    assert!(skipping.contains("must give version 2, not 3"), "{skipping}");
    let unraised = refusal(|app| app.migrate(|_: HealthV1, _: &mut Mana| {}).track::<First>());
    assert!(unraised.contains("put #[stateful(version = 2)] on Health"), "{unraised}");
    let lacking = refusal(|app| app.track::<Second>().migrate(|_: HealthV1, _: &mut Mana| {}));
    assert!(lacking.contains("add a `&mut` argument"), "{lacking}");
    assert!(refusal(|app| app.migrate(split).migrate(split)).contains("is given twice"));
    assert!(refusal(|app| app.drop_component("Mana").track::<Mana>()).contains("it is dropped"));
}

#[test]
fn a_chunk_that_passes_by_a_migration_is_told_its_own_version() {
    macro_rules! dial {
        ($type:ident, $version:literal) => {
            #[derive(Component, Stateful, Default)]
            #[stateful(name = "Dial", version = $version)]
            #[state(persist, write = write, read = read)]
            struct $type {
                told: u16,
            }

            impl $type {
                fn write(&self, writer: &mut Writer) {
                    writer.write(&self.told);
                }

                fn read(&mut self, reader: &mut Reader) -> Result<(), ReadError> {
                    self.told = Some(reader.read()?)
                        .filter(|&version| version != 0)
                        .unwrap_or(reader.version());
                    Ok(())
                }
            }
        };
    }

    dial!(Old, 1);
    dial!(New, 3);
    component!(V1 "Dial" {});
    component!(V2 "Dial", version = 2 {});

    let disk = || saved(Old::default());
    let one: fn(&mut App) -> &mut App = |app| app.track::<New>().migrate(|_: V1, _: &mut V2| {});
    assert_eq!(Build::open(&disk(), one).get::<New>("it").unwrap().told, 1);
    let build = Build::open(&disk(), move |app| one(app).migrate(|_: V2, _: &mut New| {}));
    assert_eq!(build.get::<New>("it").unwrap().told, 1);
}

#[test]
fn what_is_left_of_a_retired_component_starts_no_other_migration() {
    component!(Saved "Magic" { points: u32, school: u8 });
    component!(V1 "Magic" { points: u32 });
    component!(V2 "Magic", version = 2 { tenths: u32 });

    let disk = saved(Saved { points: 7, school: 1 });
    for _ in 0..2 {
        let build = Build::open(&disk, |app| {
            app.track::<Mana>()
                .migrate(|old: V1, mana: &mut Mana| mana.points = old.points)
                .migrate(|old: V2, mana: &mut Mana| mana.points = old.tenths / 10)
        });
        assert_eq!(build.get("it"), Some(&Mana { points: 7 }));
        build.close();
    }
}

#[test]
fn a_nested_field_that_only_the_old_type_lacks_is_not_reported() {
    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Full {
        id: u8,
        rune: u8,
    }

    #[derive(Value, Default, Debug, Clone, PartialEq)]
    struct Plain {
        id: u8,
    }

    component!(Saved "Hero" { sword: Full });
    component!(V1 "Hero" { sword: Plain });
    component!(Hero "Hero", version = 2 { sword: Full });

    let register: fn(&mut App) -> &mut App =
        |app| app.track::<Hero>().migrate(|_: V1, new: &mut Hero| new.sword.id += 1);
    let mut build = Build::open(&saved(Saved { sword: Full { id: 1, rune: 5 } }), register);
    assert_eq!(build.get("it"), Some(&Hero { sword: Full { id: 2, rune: 5 } }));
    assert_eq!(build.report(), ["Migrated(1) Hero in it"]);
    let old = explicit_app().track::<Saved>().schema();
    let changes = register(&mut explicit_app()).schema().changes_since(&old);
    assert!(changes.iter().all(|change| change.mend.is_empty()), "{changes:?}");
}

#[test]
fn a_retired_component_that_was_renamed_is_one_component() {
    component!(Saved "Magic" { points: u32, bonus: u32 });
    component!(V1 "Magic" { points: u32 });
    component!(V2 "Spell", was = "Magic", version = 2 { tenths: u32, bonus: u32 });

    let build = Build::open(&saved(Saved { points: 7, bonus: 1 }), |app| {
        app.track::<Mana>()
            .migrate(|old: V1, new: &mut V2| new.tenths = 10 * old.points)
            .migrate(|old: V2, mana: &mut Mana| mana.points = old.tenths / 10 + old.bonus)
    });
    assert_eq!(build.get("it"), Some(&Mana { points: 8 }));
}

#[test]
fn a_field_of_the_old_type_that_was_never_saved_is_reported() {
    component!(Misspelt "Health" { mp: u32 });

    let mut build = Build::open(&saved(First::default()), |app| {
        app.track::<Second>().migrate(|old: Misspelt, new: &mut Second| new.mana = old.mp)
    });
    assert!(build.report().contains(&"Defaulted Health.mp in it".to_owned()));
}
