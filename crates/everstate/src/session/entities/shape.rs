//! What an adapter says of an entity's shape besides its parent, and what it asks to keep that right.

use crate::{
    Handle, Stateful,
    ledger::{Marks, Presence, Slot},
    session::Session,
    value::{Buffer, Reader},
};

impl<E> Session<E> {
    /// Says that an entity's [parent](Self::set_parent) is the target of a relationship and not above it
    /// in the hierarchy. It is a part of that parent all the same, but the [`Sink`](super::super::Sink) is
    /// not told of the link, and its pose is in the space of the world.
    #[doc(hidden)]
    pub fn set_linked(&mut self, entity: Handle, is_linked: bool) {
        if let Some(slot) = self.slot(entity).filter(|_| self.role().is_authority())
            && self.ledger.tables.placement(slot).is_linked != is_linked
        {
            self.ledger.placement_mut(slot).is_linked = is_linked;
            self.ledger.touch_family(slot);
        }
    }

    /// Says that an entity is about to be despawned, and which is its nearest persistent ancestor by now.
    /// Its cargo that is not in play is set down there.
    #[doc(hidden)]
    pub fn set_last_holder(&mut self, entity: Handle, holder: Option<Handle>) {
        if let Some(slot) =
            self.slot(entity).filter(|&it| self.ledger.tables.placement(it).scene_id == 0)
            && (holder.is_some()
                || !self.moves.is_empty()
                || self.ledger.last_holder(slot).is_some())
        {
            self.ledger.set_last_holder(slot, holder.and_then(|holder| self.slot(holder)));
        }
    }

    /// Gives the scale that goes with an entity's [pose](Self::set_pose). Cargo that is not in play is
    /// set down by it.
    #[doc(hidden)]
    #[inline]
    pub fn set_scale(&mut self, entity: Handle, scale: [f32; 3]) {
        let scale = Some(scale).filter(|&scale| scale != [1.0; 3]);
        if let Some(slot) = self.slot(entity)
            && self.ledger.tables.placement(slot).scale != scale
            && scale.iter().flatten().all(|part| part.is_finite())
        {
            self.ledger.placement_mut(slot).scale = scale;
        }
    }

    /// Whether a tracked entity has been given a pose, by the adapter or by its record.
    #[doc(hidden)]
    #[inline]
    pub fn has_pose(&self, entity: Handle) -> bool {
        self.slot(entity)
            .is_some_and(|slot| self.ledger.tables.placement(slot).motion.pose.is_some())
    }

    /// Whether any entity may have a pose.
    #[doc(hidden)]
    pub fn has_poses(&self) -> bool {
        self.ledger.has_placements
    }

    /// Applies the parents that have been reported, and gives the entities that a host's own player may
    /// have gained or lost since the last call. A part has the owner of its parent unless it has its own.
    #[doc(hidden)]
    pub fn settle_owners(&mut self) -> Vec<Handle> {
        self.apply_moves();
        self.ledger.take_reowned()
    }

    /// The tracked entities in the next `count` slots after `cursor`, which moves on and in the end starts over.
    #[doc(hidden)]
    pub fn next_tracked(&self, cursor: &mut u32, count: u32) -> impl Iterator<Item = Handle> {
        let tables = &self.ledger.tables;
        let start = if *cursor < tables.slot_count { *cursor } else { 0 };
        *cursor = start.saturating_add(count).min(tables.slot_count);
        let rows = (start + 1..=*cursor).filter_map(Slot::new).map(|slot| tables.row(slot));
        rows.filter(|row| row.presence == Presence::Present).map(|row| row.handle)
    }

    /// Gives one value the tracked fields of another. One that cannot be encoded stays as it is.
    #[doc(hidden)]
    pub fn copy_fields<T: Stateful<E>>(from: &T, to: &mut T) {
        let mut buffer = Buffer::default();
        for index in 0..T::FIELDS {
            if let Ok(encoded) = buffer.encode(|writer| from.write_field(index, writer)) {
                _ = to.read_field(index, &mut Reader::new(encoded));
            }
        }
    }

    /// The marks that an entity is tracked with.
    #[doc(hidden)]
    pub fn marks(&self, entity: Handle) -> Marks {
        self.slot(entity).map(|slot| self.ledger.tables.row(slot).marks).unwrap_or_default()
    }

    /// Whether the entity is a player's.
    #[doc(hidden)]
    pub fn is_player(&self, entity: Handle) -> bool {
        self.slot(entity).is_some_and(|slot| self.ledger.tables.relations(slot).is_player)
    }
}
