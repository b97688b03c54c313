//! Random records and selections, drawn from so few values that they often match.

use fastrand::Rng;

use crate::{
    place::Container,
    record::{Layout, Record, Reference},
    store::Select,
};

const NAMES: [&str; 6] = ["", "", "p", "q", "r", "s"];

fn name(rng: &mut Rng) -> String {
    NAMES[rng.usize(..NAMES.len())].to_owned()
}

/// Changes only a few fields, so that a record often keeps its place and resembles its previous version.
pub(super) fn vary(record: &mut Record, rng: &mut Rng) {
    record.version = rng.u64(..4);
    for _ in 0..rng.u8(..5) {
        match rng.u8(..20) {
            0 => record.prefab_id = rng.u16(..3),
            1 => record.prefab_name = name(rng),
            2 => record.scene_id = rng.u32(..3),
            3 => record.scope_key = name(rng),
            4 => record.container_id = name(rng),
            5 => record.part_id = name(rng),
            6 => record.carrier_key = name(rng),
            7 => record.parent_key = name(rng),
            8 => record.position[0] = rng.u8(..2).into(),
            9 => record.rotation[3] = rng.u8(..2).into(),
            10 => record.velocity[2] = rng.u8(..2).into(),
            11 => record.server_driven ^= true,
            12 => record.owned ^= true,
            13 => record.replicated ^= true,
            14 => record.name = name(rng),
            15 => record.saved_by = name(rng),
            16 => {
                let json = format!(r#"{{"kind": {}}}"#, rng.u8(..3));
                record.layout = Layout::from_json(&json).ok().filter(|_| rng.bool());
            }
            17 => {
                let reference = Reference::new("Chest.owner", 0, name(rng));
                record.references = vec![reference; rng.usize(..2)];
            }
            _ => record.state = vec![rng.u8(..); rng.usize(..3)],
        }
    }
}

/// The keys, containers and scope that a `Select` borrows.
pub(super) struct Choice {
    names: Vec<String>,
    containers: Vec<Container>,
    scope: String,
}

impl Choice {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let names = (0..rng.u8(..8)).map(|_| name(rng)).collect();
        let count = rng.u8(..8);
        let containers = (0..count).map(|_| Container::from_ids(&name(rng), &name(rng), ""));
        Self { names, containers: containers.collect(), scope: name(rng) }
    }

    pub(super) fn select(&self, rng: &mut Rng) -> Select<'_> {
        match rng.u8(..5) {
            0 => Select::ChildrenOf(&self.names),
            1 => Select::CarriedBy(&self.names),
            2 => Select::InContainers(&self.containers),
            3 => Select::UnownedIn(&self.containers),
            _ => Select::InScope(&self.scope),
        }
    }
}

pub(super) fn is_chosen(record: &Record, select: Select<'_>) -> bool {
    let is_linked = |link: &String, keys: &[String]| !link.is_empty() && keys.contains(link);
    let is_inside = |containers: &[Container]| {
        let place = (&*record.scope_key, &*record.container_id);
        let is_place = |container: &Container| (container.scope(), container.id()) == place;
        record.carrier_key.is_empty() && containers.iter().any(is_place)
    };
    match select {
        Select::All => true,
        Select::Keys(keys) => keys.contains(&record.key),
        Select::ChildrenOf(keys) => is_linked(&record.parent_key, keys),
        Select::CarriedBy(keys) => is_linked(&record.carrier_key, keys),
        Select::InContainers(containers) => is_inside(containers),
        Select::UnownedIn(containers) => is_inside(containers) && !record.owned,
        Select::InScope(scope) => record.scope_key == scope,
    }
}
