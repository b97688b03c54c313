//! Decides which layer of options, collections and wrappers a type has gained or lost.

use super::shape::{Container, Group, Shape, ShapeId, Shapes};

/// Only a wrapper that contains itself has more layers.
const MAX_LAYERS: usize = 128;

/// How the outermost layers of a saved and a declared type go together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    /// Each stands for the other.
    Alike,
    /// The declared type has a new layer around the saved value.
    Gained,
    /// The saved type has a layer that the declared one lacks.
    Lost,
    /// It could be either, as from `Vec<T>` to `Vec<Vec<T>>`.
    Ambiguous,
    Unrelated,
}

pub(super) fn nesting(shapes: &Shapes, saved: ShapeId, declared: ShapeId) -> Nesting {
    // A wrapper is looked through unless the other side has it too.
    let cores = [saved, declared].map(|id| layers(shapes, id, false).1);
    let sees_through = !matches!(cores.map(|id| &shapes[id]), [Shape::Fields(old), Shape::Fields(new)] if share_a_name(old, new));
    if sees_through && wrapped(shapes, saved).is_some() {
        return Nesting::Lost;
    }
    if sees_through && wrapped(shapes, declared).is_some() {
        return Nesting::Gained;
    }
    let [old, new] = [saved, declared].map(|id| layers(shapes, id, sees_through).0);
    let (short, long, change) = match old.len().cmp(&new.len()) {
        std::cmp::Ordering::Equal => return Nesting::Alike,
        std::cmp::Ordering::Less => (&old, &new, Nesting::Gained),
        std::cmp::Ordering::Greater => (&new, &old, Nesting::Lost),
    };
    let rules: [fn(Container, Container) -> bool; 2] =
        [|a, b| a == b, |a, b| (a == Container::Option) == (b == Container::Option)];
    for is_alike in rules {
        let fits = |short: &[Container]| {
            let mut rest = long[1..].iter();
            short.iter().all(|&layer| rest.any(|&other| is_alike(layer, other)))
        };
        let can_pair =
            short.split_first().is_some_and(|(&it, rest)| is_alike(it, long[0]) && fits(rest));
        match (can_pair, fits(short)) {
            (true, true) => return Nesting::Ambiguous,
            (true, false) => return Nesting::Alike,
            (false, true) => return change,
            (false, false) => {}
        }
    }
    Nesting::Unrelated
}

/// Whether the declared group has, had or has dropped any field of the saved one.
pub(super) fn share_a_name(saved: &Group, declared: &Group) -> bool {
    let dropped = declared.dropped.iter().map(String::as_str);
    let mut names = declared.members.iter().flat_map(|it| it.field.names()).chain(dropped);
    names.any(|name| saved.position(name).is_some())
}

/// What a struct or a tuple around a single value holds.
pub(super) fn wrapped(shapes: &Shapes, id: ShapeId) -> Option<ShapeId> {
    match &shapes[id] {
        Shape::Fields(group) if group.is_wrapper() => Some(group.members[0].shape),
        _ => None,
    }
}

/// Its options and collections from the outside in, and what is inside them all.
fn layers(shapes: &Shapes, mut id: ShapeId, sees_through: bool) -> (Vec<Container>, ShapeId) {
    let mut layers = Vec::new();
    for _ in 0..MAX_LAYERS {
        id = match (&shapes[id], wrapped(shapes, id)) {
            (_, Some(inner)) if sees_through => inner,
            (&Shape::Many(kind, item), _) if kind != Container::Rotation => {
                layers.push(kind);
                item
            }
            _ => break,
        };
    }
    (layers, id)
}
