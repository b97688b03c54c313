//! Writes the steps that give a client its entities and change their structure.

use foldhash::HashMap;

use super::{audience::ServerView, naming::remote_owner};
use crate::{
    ledger::{Edge, Ledger, Relations, Row, Slot, Tables, Touch, targets_first},
    prediction::Sketch,
    schema::{ComponentId, Field, FieldId},
    sync::{
        fields::{Bases, Encoder},
        step, traits,
        wire::Put,
    },
};

/// An entity's structural changes in this tick, which go on the stream to the clients that already have it.
#[derive(Debug, Default)]
pub(super) struct StructureChange {
    /// The entity's index in the ledger's touches.
    pub(super) touch: Option<usize>,
    /// The changed fields, which go along so that the entity's update applies whole.
    pub(super) fields: Vec<FieldId>,
    pub(super) is_teleport: bool,
}

/// Whether a touch has changed anything that clients are sent.
pub(super) fn is_reshaped(touch: &Touch, tables: &Tables) -> bool {
    let (before, row, relations) =
        (touch.before(), tables.row(touch.slot), tables.relations(touch.slot));
    touch.is_moved
        || traits_of(&before.relations, true, tables) != traits_of(relations, true, tables)
        || (before.relations.prefab, &before.row.key, remote_owner(&before.row, &before.relations))
            != (relations.prefab, &row.key, remote_owner(row, relations))
        || touch.before().components.iter().any(|&id| tables.schema.component(id).sync)
}

fn traits_of(relations: &Relations, is_owner: bool, tables: &Tables) -> u8 {
    let takes_input = is_owner && relations.own_owner.is_some() && !tables.schema.inputs.is_empty();
    u8::from(relations.is_stepped) * traits::IS_STEPPED
        + u8::from(takes_input) * traits::TAKES_INPUT
}

/// Identifies a persistent entity on any run of any server, without revealing its key. Other entities get 0.
fn identity(row: &Row, secret: &[u8; 16]) -> u64 {
    row.key.as_ref().map_or(0, |key| key.digest(secret))
}

/// Returns the indices into `slots` in sending order, with each entity after those that it refers to.
pub(super) fn contents_order(slots: &[Slot], tables: &Tables) -> Vec<usize> {
    let (mut indices, mut edges) = (HashMap::default(), Vec::new());
    for (from, &slot) in slots.iter().enumerate().filter(|_| slots.len() > 1) {
        let fields = tables.fields(slot).map(|id| (id, tables.schema.field(id)));
        for (id, field) in fields.filter(|(_, field)| field.may_refer && field.sync.is_some()) {
            for link in tables.value(slot, id).map_or(&[][..], |value| value.links) {
                if indices.is_empty() {
                    indices.extend(slots.iter().map(|&slot| tables.row(slot).handle).zip(0..));
                }
                let (to, is_listed) = (indices.get(&link.target), field.has_collection);
                edges.extend(to.map(|&to| Edge { from, to, is_listed }));
            }
        }
    }
    targets_first(slots.len(), edges)
}

pub(super) struct Steps<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) outlook: ServerView<'a>,
    pub(super) encoder: &'a mut Encoder,
    pub(super) out: &'a mut Vec<u8>,
    pub(super) bases: &'a mut Bases,
}

impl Steps<'_> {
    /// Writes an entity's `SPAWN` step. The more entities are announced before any contents, the fewer
    /// stand-ins their references make on the client.
    pub(super) fn announce(&mut self, slot: Slot) {
        let (row, singleton) = (self.ledger.tables.row(slot), self.ledger.singleton_of(slot));
        match (singleton, self.ledger.spawn_steps.get(&row.handle)) {
            (Some(id), _) => {
                self.begin(step::SPAWN_SINGLETON, slot);
                self.out.number(row.generation);
                self.encoder.numbering.write_component(self.out, id);
            }
            (None, Some(&step)) => {
                self.begin(step::SPAWN_IN_STEP, slot);
                [row.generation.into(), step]
                    .into_iter()
                    .for_each(|number| self.out.number(number));
                let Sketch { kind, floats, rest } = Sketch::of(&self.ledger.tables, slot);
                self.out.extend(kind.to_le_bytes().into_iter().chain([rest, floats.len() as u8]));
                self.out.extend(floats.into_iter().flat_map(f32::to_le_bytes));
            }
            (None, None) => {
                self.begin(step::SPAWN, slot);
                self.out.number(row.generation);
            }
        }
    }

    pub(super) fn contents(&mut self, slot: Slot) {
        let tables = &self.ledger.tables;
        let relations = tables.relations(slot);
        if tables.row(slot).key.is_some() {
            self.identity(slot);
        }
        self.prefab(slot);
        if self.outlook.is_owner(relations) {
            self.begin(step::OWN, slot);
        }
        self.traits(slot, 0);
        tables.components(slot).for_each(|component| self.insert_or_remove(slot, component));
        if relations.parent.is_some() {
            self.parent(slot);
        }
    }

    pub(super) fn leave(&mut self, slot: Slot) {
        self.begin(if self.ledger.is_despawned(slot) { step::DESTROY } else { step::LEAVE }, slot);
        self.bases.forget(slot.number());
    }

    pub(super) fn index(&mut self, slots: &[Slot]) {
        self.out.extend([step::INDEX, 0]);
        self.out.number(slots.len() as u64);
        for (slot, row) in slots.iter().map(|&slot| (slot, self.ledger.tables.row(slot))) {
            self.out.number(slot.number());
            self.out.number(row.generation);
            self.out.number(identity(row, &self.encoder.secret));
        }
    }

    pub(super) fn reshape(&mut self, slot: Slot, reshape: &StructureChange) {
        let (ledger, tables) = (self.ledger, &self.ledger.tables);
        let (row, relations) = (tables.row(slot), tables.relations(slot));
        let touch = reshape.touch.map(|index| &ledger.touches[index]);
        let is_owner = self.outlook.is_owner(relations);
        let is_owner_changed =
            touch.is_some_and(|touch| self.outlook.is_owner(&touch.before().relations) != is_owner);
        if reshape.is_teleport {
            self.begin(step::TELEPORT, slot);
        }
        if is_owner_changed {
            self.begin(if is_owner { step::OWN } else { step::DISOWN }, slot);
        }
        if let Some(touch) = touch {
            let before = &touch.before().relations;
            self.traits(slot, traits_of(before, self.outlook.is_owner(before), tables));
            if touch.before().row.key != row.key {
                self.identity(slot);
            }
            if touch.before().relations.prefab != relations.prefab {
                self.prefab(slot);
            }
            touch.before().components.iter().for_each(|&id| self.insert_or_remove(slot, id));
            if touch.is_moved {
                self.parent(slot);
            }
        }
        // A position under another parent is in another space, and cannot be interpolated to.
        let is_jump = reshape.is_teleport || touch.is_some_and(|touch| touch.is_moved);
        // The old or new owner may have a write that the server never took, so both get the server's values.
        let is_due = |&id: &FieldId| {
            let field: &Field = tables.schema.field(id);
            let is_inserted =
                touch.is_some_and(|touch| touch.before().components.contains(&field.component));
            // An owner does not interpolate to what it writes, and may have a write on its way.
            let is_interpolated = field.blend.is_some() && !(is_owner && field.is_from_owner());
            !is_inserted
                && (reshape.fields.contains(&id)
                    || (is_owner_changed && field.depends_on_owner())
                    || (is_jump && is_interpolated))
        };
        let start = self.out.len();
        self.begin(step::SET, slot);
        if !self.fields(slot, tables.fields(slot).filter(is_due)) {
            self.out.truncate(start);
        }
    }

    fn insert_or_remove(&mut self, slot: Slot, id: ComponentId) {
        let component = self.ledger.tables.schema.component(id);
        if !component.sync {
            return;
        }
        let is_there = self.ledger.tables.has(slot, id);
        self.begin(if is_there { step::INSERT } else { step::REMOVE }, slot);
        self.encoder.numbering.write_component(self.out, id);
        if is_there {
            let flag = self.out.len();
            self.out.push(0);
            self.out[flag] = self.fields(slot, component.fields()).into();
        }
    }

    /// Writes an entity's traits, unless they are those that the client `has`.
    fn traits(&mut self, slot: Slot, has: u8) {
        let relations = self.ledger.tables.relations(slot);
        let traits = traits_of(relations, self.outlook.is_owner(relations), &self.ledger.tables);
        if traits != has {
            self.begin(step::TRAITS, slot);
            self.out.push(traits);
        }
    }

    fn identity(&mut self, slot: Slot) {
        self.begin(step::IDENTITY, slot);
        self.out.extend(identity(self.ledger.tables.row(slot), &self.encoder.secret).to_le_bytes());
    }

    fn prefab(&mut self, slot: Slot) {
        if let Some(id) = self.ledger.tables.relations(slot).prefab {
            self.begin(step::PREFAB, slot);
            self.out.prefixed(self.ledger.tables.schema.prefabs.get(id).name.as_bytes());
        }
    }

    fn parent(&mut self, slot: Slot) {
        let tables = &self.ledger.tables;
        // A client makes the link of a relationship from its component.
        let lineage = [slot].into_iter().chain(tables.ancestors(slot));
        let below = lineage.take_while(|&slot| !tables.placement(slot).is_linked);
        let mut parents = below.filter_map(|slot| tables.relations(slot).parent);
        let parent = parents.find(|&slot| tables.row(slot).marks.replicated);
        self.begin(step::PARENT, slot);
        self.out.number(parent.map_or(0, Slot::number));
    }

    fn fields(&mut self, slot: Slot, fields: impl Iterator<Item = FieldId>) -> bool {
        let source = (&self.ledger.tables, &self.outlook);
        self.encoder.for_stream(self.out, source, (slot, slot.number()), fields, self.bases)
    }

    fn begin(&mut self, step: u8, slot: Slot) {
        self.out.push(step);
        self.out.number(slot.number());
    }
}
