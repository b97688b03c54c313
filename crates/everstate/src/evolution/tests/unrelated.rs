//! Converts between two types that were generated independently.

use super::{
    cases,
    codec::{decode, encode},
    generate::Generator,
    model::Val,
    plan,
};
use crate::evolution::plan::Effect;

#[test]
fn what_is_read_as_an_unrelated_type_has_the_same_leaves_under_the_same_names() {
    cases((800, 50), |rng| {
        let mut random = Generator::new(rng);
        let depths = [(); 2].map(|()| random.rng.u32(..3));
        let new = random.ty(depths[0]);
        random.has_kept = true;
        let old = random.ty(depths[1]);
        let (plan, value) = (plan(&old.describe(), &new.describe()), random.value(&old, &old, 2));
        let Ok(converted) = plan.convert(encode(&old, &value).unwrap().get()) else {
            return false;
        };
        let found = decode(&new, converted.value.get());
        let (mut before, mut after) = (Vec::new(), Vec::new());
        leaves(&value, "", &mut before);
        leaves(&found, "", &mut after);
        for leaf in &after {
            let index = before.iter().position(|other| other == leaf);
            before
                .remove(index.unwrap_or_else(|| panic!("{old:?}\n{new:?}\n{value:?}\n{found:?}")));
        }
        let is_noted =
            converted.applied.iter().any(|&id| plan.findings[id].effect == Effect::Unknown);
        assert!(before.is_empty() || is_noted, "{old:?}\n{new:?}\n{value:?}\n{found:?}");
        !after.is_empty()
    });
}

/// Collects each leaf with its path. Options, collections and wrappers leave no trace in a path.
fn leaves<'v>(value: &'v Val, path: &str, all: &mut Vec<(String, Option<&'v Val>)>) {
    let path = match value {
        Val::Reference(None) => return,
        Val::Items(items) => return items.iter().for_each(|item| leaves(item, path, all)),
        Val::Fields(_) => path.to_owned(),
        Val::Variant(name, _) => {
            all.push((format!("{path}.{name}"), None));
            format!("{path}.{name}")
        }
        leaf => return all.push((path.to_owned(), Some(leaf))),
    };
    for (name, value) in value.fields() {
        leaves(value, &if name == "0" { path.clone() } else { format!("{path}.{name}") }, all);
    }
}
