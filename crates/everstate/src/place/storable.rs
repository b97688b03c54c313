//! Replaces the name of a scope or a container that is not valid in a store.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::container::{Container, MAX_NAME_SIZE};

/// How many bytes of the name's hash its replacement ends with.
const HASH_SIZE: usize = 16;

impl Container {
    /// Returns the container that an entity ends up in if the game puts it in this one. That is the same
    /// container, unless it fails its [check](Self::check).
    ///
    /// An invalid name is truncated, has `?` for each NUL, and ends with `~` and a hash of the whole name. So
    /// entities that were given the same name stay together, and apart from all others.
    #[must_use]
    pub fn storable(&self) -> Self {
        match self.as_chunk() {
            _ if self.check().is_ok() => self.clone(),
            Some(_) => self.in_scope(&storable(self.scope())),
            None => Self::from_ids(&storable(self.scope()), &storable(self.id()), self.part()),
        }
    }
}

fn storable(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_SIZE && !name.contains('\0') {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME_SIZE - 1 - 2 * HASH_SIZE)];
    let digest = Sha256::digest(name);
    let hash = digest[..HASH_SIZE].iter().fold(0u128, |hash, &byte| hash << 8 | u128::from(byte));
    format!("{}~{hash:032x}", start.replace('\0', "?")).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::place::Chunk;

    #[test]
    fn each_bad_name_has_a_good_replacement_of_its_own() {
        let long = "é".repeat(MAX_NAME_SIZE);
        let names =
            [format!("{long}a"), format!("{long}b"), "\0".into(), "\0\0".into(), "?".into()];
        let mut all = std::collections::BTreeSet::new();
        for name in &names {
            let chunk = Container::chunk(Chunk::new(1, 2, 3)).in_scope(name);
            for container in [Container::named(name), Container::root().in_scope(name), chunk] {
                let stored = container.storable();
                assert_eq!((stored.check(), stored.as_chunk()), (Ok(()), container.as_chunk()));
                assert!(stored.storable() == stored && all.insert(stored));
            }
        }
    }

    #[test]
    fn a_replacement_never_changes() {
        assert_eq!(Container::named("\0").storable().id(), "?~6e340b9cffb37a989ca544e6bb780a2c");
    }
}
