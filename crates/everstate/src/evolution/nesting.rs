//! Decides which layer of options, collections and wrappers a type has gained or lost.

use super::shape::{Container, Group, GroupKind, Member, Shape, ShapeId, Shapes};

/// Bounds the search through layers. Only a wrapper that contains itself has more.
const MAX_LAYERS: usize = 128;

/// How the outermost layers of a saved and a declared type go together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    /// The two outermost layers correspond to each other.
    Alike,
    /// The declared type has a new layer around the saved value.
    Gained,
    /// The saved type has a layer that the declared one lacks.
    Lost,
    /// More than one match is possible, as from `Vec<T>` to `Vec<Vec<T>>`.
    Ambiguous,
    Unrelated,
}

pub(super) fn nesting(shapes: &Shapes, saved: ShapeId, declared: ShapeId) -> Nesting {
    let Some(ignores_wrappers) = ignores_wrappers(shapes, saved, declared) else {
        return Nesting::Ambiguous;
    };
    if ignores_wrappers && wrapped(shapes, saved).is_some() {
        return Nesting::Lost;
    }
    if ignores_wrappers && wrapped(shapes, declared).is_some() {
        return Nesting::Gained;
    }
    let [old, new] = [saved, declared].map(|id| layers(shapes, id, ignores_wrappers).0);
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
            short.split_first().is_some_and(|(&top, rest)| is_alike(top, long[0]) && fits(rest));
        match (can_pair, fits(short)) {
            (true, true) => return Nesting::Ambiguous,
            (true, false) => return Nesting::Alike,
            (false, true) => return change,
            (false, false) => {}
        }
    }
    Nesting::Unrelated
}

/// Whether a wrapper exists on one side only, as opposed to being a struct that both sides have. Names do not
/// decide that, since every wrapper and tuple has a field `0`. Returns `None` if it is ambiguous.
fn ignores_wrappers(shapes: &Shapes, saved: ShapeId, declared: ShapeId) -> Option<bool> {
    let sides = [saved, declared];
    let group = |id, ignores_wrappers| match &shapes[layers(shapes, id, ignores_wrappers).1] {
        Shape::Fields(group) => Some(group),
        _ => None,
    };
    let (Some(old), Some(new)) = (group(saved, false), group(declared, false)) else {
        return Some(true);
    };
    let innermost = sides.map(|id| group(id, true));
    let can_see_through = matches!(innermost, [Some(old), Some(new)] if is_same_type(old, new));
    let is_wrapper = [old, new].map(Group::is_wrapper);
    if is_wrapper == [false; 2] || sides.iter().all(|&id| wrapped(shapes, id).is_some()) {
        return Some(false);
    }
    if !is_same_type(old, new) {
        return Some(true);
    }
    if !share_a_name(old, new) || (is_wrapper != [true; 2] && !can_see_through) {
        return Some(can_see_through);
    }
    let paths = sides.map(|id| spine(shapes, id, false));
    let is_extra =
        |side: usize| is_wrapper[side] && spine(shapes, sides[side], true) == paths[1 - side];
    match (is_extra(0) || is_extra(1), paths[0] == paths[1]) {
        (true, false) if paths[0].len() < MAX_LAYERS => Some(true),
        (false, is_alike) if is_alike || is_wrapper == [true; 2] => Some(false),
        _ => None,
    }
}

#[derive(PartialEq)]
enum Step {
    Option,
    Collection,
    Field,
}

/// The path inwards through options, collections and each field `0`. `skips_a_field` omits the first field.
fn spine(shapes: &Shapes, mut id: ShapeId, mut skips_a_field: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    while steps.len() < MAX_LAYERS {
        id = match &shapes[id] {
            &Shape::Many(kind, item) => {
                match kind {
                    Container::Kept | Container::Rotation => {}
                    Container::Option => steps.push(Step::Option),
                    _ => steps.push(Step::Collection),
                }
                item
            }
            Shape::Fields(group) => {
                let is_first = |member: &&Member| member.field.names().any(|name| name == "0");
                let Some(first) = group.members.iter().find(is_first) else { break };
                if !std::mem::take(&mut skips_a_field) {
                    steps.push(Step::Field);
                }
                first.shape
            }
            _ => break,
        };
    }
    steps
}

/// Structs with no field in common count as different types, and so do tuples of different lengths.
pub(super) fn is_same_type(old: &Group, new: &Group) -> bool {
    let is_tuple = |group: &Group| matches!(group.kind, GroupKind::Tuple | GroupKind::Pair);
    if is_tuple(old) || is_tuple(new) {
        let mut names = new.members.iter().map(|member| &member.field.name);
        return old.members.len() == new.members.len()
            && names.all(|name| old.position(name).is_some());
    }
    old.members.is_empty() || new.members.is_empty() || share_a_name(old, new)
}

/// Whether the declared group has, had or has dropped any field of the saved one.
fn share_a_name(saved: &Group, declared: &Group) -> bool {
    let dropped = declared.dropped.iter().map(String::as_str);
    let mut names = declared.members.iter().flat_map(|member| member.field.names()).chain(dropped);
    names.any(|name| saved.position(name).is_some())
}

/// The inner shape, if `id` is a struct or a tuple around a single value.
pub(super) fn wrapped(shapes: &Shapes, id: ShapeId) -> Option<ShapeId> {
    match &shapes[id] {
        Shape::Fields(group) if group.is_wrapper() => Some(group.members[0].shape),
        _ => None,
    }
}

/// A shape's options and collections from the outside in, and the shape inside them all.
fn layers(shapes: &Shapes, mut id: ShapeId, ignores_wrappers: bool) -> (Vec<Container>, ShapeId) {
    let mut layers = Vec::new();
    for _ in 0..MAX_LAYERS {
        id = match (&shapes[id], wrapped(shapes, id)) {
            (_, Some(inner)) if ignores_wrappers => inner,
            (&Shape::Many(kind, item), _) if kind != Container::Rotation => {
                layers.push(kind);
                item
            }
            _ => break,
        };
    }
    (layers, id)
}
