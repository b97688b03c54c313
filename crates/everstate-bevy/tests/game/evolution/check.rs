//! The schema file, and the check of a build against it.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    evolution::{SchemaFile, Survey},
    prelude::*,
};

use super::{component, saved};
use crate::fixture::{explicit_app, timeless};

#[derive(Value, Default, Debug, Clone, PartialEq)]
enum OldKind {
    #[default]
    #[value(was = "Lamp")]
    Torch,
    Sword,
}

#[derive(Value, Default, Debug, Clone, PartialEq)]
struct OldItem {
    kind: OldKind,
    count: u8,
    icon: String,
}

#[derive(Value, Debug, Clone, PartialEq)]
enum Kind {
    Axe,
    Torch,
}

#[derive(Value, Debug, Clone, PartialEq)]
struct Item {
    #[value(was = "count")]
    amount: u32,
    kind: Kind,
    maker: Entity,
}

component!(OldBag "Bag" { items: Vec<OldItem>, weight: u32, label: String, mood: u8 });
component!(Bag "Bag", dropped = "mood" { items: Vec<Item>, weight: f32, slots: u8 });
component!(OldHealth "Health" { hp: u32 });
component!(Health "Health", version = 2 { fraction: f32 });
component!(Pet "Pet" { age: u8 });

fn old() -> SchemaFile {
    explicit_app()
        .track::<OldBag>()
        .track::<Pet>()
        .track::<OldHealth>()
        .prefab("wolf", || ())
        .schema()
}

fn new() -> SchemaFile {
    explicit_app()
        .track::<Health>()
        .track::<Bag>()
        .migrate(|_: OldHealth, _: &mut Health| {})
        .schema()
}

#[test]
fn the_file_has_a_line_for_each_field_and_reads_back() {
    let text = r#"{
  "schema": 1,
  "components": [
    {"name": "Bag", "fields": [
      ["items", {"list": {"struct": [
        ["amount", "u32", {"was": ["count"]}],
        ["kind", {"enum": [
          {"name": "Axe", "tag": 0},
          {"name": "Torch", "tag": 1}
        ]}, {"noDefault": true}],
        ["maker", "reference", {"noDefault": true}]
      ]}}],
      ["weight", "f32"],
      ["slots", "u8"],
      ["mood", "dropped"]
    ]},
    {"name": "Health", "version": 2, "fields": [
      ["fraction", "f32"]
    ]}
  ],
  "migrations": [
    {"from": {"name": "Health", "fields": [
      ["hp", "u32"]
    ]}, "to": [
      {"tracked": "Health"}
    ]}
  ]
}
"#;
    assert_eq!(new().to_string(), text);
    assert_eq!(text.parse::<SchemaFile>().unwrap().to_string(), text);
}

#[test]
fn each_change_is_sorted_by_what_it_does() {
    let reread = |schema: SchemaFile| schema.to_string().parse::<SchemaFile>().unwrap();
    let changes = new().changes_since(&old());
    assert_eq!(reread(new()).changes_since(&reread(old())), changes);
    let lines: Vec<_> = changes
        .iter()
        .map(|change| change.to_string().lines().next().unwrap().to_owned())
        .collect();
    let expected = [
        "unreadable  the prefab \"wolf\" is gone",
        "unreadable  Bag.items[].kind.Sword: the variant is gone",
        "unreadable  Bag.items[].kind.Torch: its old name \"Lamp\" is no longer read",
        "unreadable  Bag.items[].maker: added, with no default",
        "unreadable  Bag.weight: u32 becomes f32, which cannot hold every such value",
        "loses data  Bag.items[].icon: no longer declared; its data is kept while its collection is unchanged",
        "loses data  Bag.label: no longer declared; its data is kept unused",
        "loses data  Pet: no longer declared; its data is kept unused",
        "safe        Bag.items[].amount: renamed from \"count\"",
        "safe        Bag.items[].amount: u8 becomes u32",
        "safe        Bag.items[].kind.Axe: a new variant",
        "safe        Bag.mood: dropped, as declared",
        "safe        Bag.slots: added, with its default",
        "safe        Health: migrated from version 1",
    ];
    assert_eq!(lines, expected);
    assert!(
        changes
            .iter()
            .all(|change| change.mend.is_empty() == (change.verdict.to_string() == "safe"))
    );
}

#[test]
fn a_migration_that_is_taken_away_is_missed() {
    let without = explicit_app().track::<Health>().track::<Bag>().schema();
    let changes = without.changes_since(&new());
    assert_eq!(
        changes.iter().map(|change| &*change.what).collect::<Vec<_>>(),
        ["no migration starts from version 1"]
    );

    let mut survey = Survey::default();
    survey.add(&timeless(saved(Health::default()).record("it")));
    assert_eq!(without.changes_for(&survey), []);
    survey.add(&timeless(saved(OldHealth::default()).record("it")));
    assert_eq!(without.changes_for(&survey), changes);
}

#[test]
fn the_one_line_test_fails_with_the_mends() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("schema.json");
    new().write(&path).unwrap();
    new().assert_reads(&path);
    assert_eq!(new().changes_since(&new()), []);

    old().write(&path).unwrap();
    let payload = std::panic::catch_unwind(|| new().assert_reads(&path)).unwrap_err();
    let message = payload.downcast::<String>().unwrap();
    assert!(
        message.contains("mend: if it was renamed, add #[persist(was = \"label\")]"),
        "{message}"
    );
}

#[test]
fn the_old_type_of_a_migration_has_to_keep_the_old_names() {
    component!(Released "Health", was = "Life" { #[persist(was = "points")] hp: u32, kind: OldKind });
    component!(V1 "Health" { hp: u32, kind: Option<Kind> });

    let lines = |new: SchemaFile, old: &SchemaFile| {
        let changes =
            new.changes_since(old).into_iter().filter(|change| change.what.contains("old name"));
        changes.map(|change| format!("{}: {}", change.field, change.what)).collect::<Vec<_>>()
    };
    let expected = [
        "kind.Torch: its old name \"Lamp\" is no longer read",
        ": its old name \"Life\" is no longer read",
        "hp: its old name \"points\" is no longer read",
    ];
    let released = explicit_app().track::<Released>().schema();
    let raised = || explicit_app().track::<Health>().migrate(|_: V1, _: &mut Health| {}).schema();
    assert_eq!(lines(raised(), &released), expected);
    let retired = explicit_app().track::<Pet>().migrate(|_: V1, _: &mut Pet| {}).schema();
    assert_eq!(lines(retired, &released), expected);
    let careful =
        explicit_app().track::<Health>().migrate(|_: Released, _: &mut Health| {}).schema();
    assert_eq!(lines(careful.clone(), &released), [""; 0]);
    assert_eq!(lines(raised(), &careful), expected);
}

#[test]
fn an_old_name_that_a_rollback_left_is_told_from_a_forgotten_field() {
    component!(Both "Hero" { gold: u8, money: u8 });
    component!(Hero "Hero" { #[persist(was = "gold")] money: u8 });

    let mut survey = Survey::default();
    survey.add(&timeless(saved(Both::default()).record("it")));
    let [change] = &explicit_app().track::<Hero>().schema().changes_for(&survey)[..] else {
        panic!()
    };
    assert!(change.field == "gold" && change.what.starts_with("a rollback saved"), "{change}");
}

#[test]
fn a_schema_file_can_be_as_large_as_its_limit() {
    let mut bytes = old().to_string().into_bytes();
    bytes.resize(SchemaFile::MAX_SIZE, b' ');
    assert_eq!(SchemaFile::from_bytes(&bytes).unwrap().to_string(), old().to_string());
    bytes.push(b' ');
    let error = SchemaFile::from_bytes(&bytes).unwrap_err().to_string();
    assert!(error.ends_with("it is over the limit of 67108864 bytes"), "{error}");
}
