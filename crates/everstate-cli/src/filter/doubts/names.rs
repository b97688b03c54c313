//! The names that a world has, to suggest in place of one that it lacks.

use std::collections::BTreeSet;

/// The most names that are remembered, and the most bytes of each.
const MAX_NAMES: usize = 10_000;
const MAX_NAME_SIZE: usize = 256;

const SUGGESTED: usize = 3;

/// The least Jaro-Winkler similarity of a name that is suggested.
const SIMILAR: f64 = 0.8;

#[derive(Default)]
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn add(&mut self, name: &str) {
        let has_room = self.0.len() < MAX_NAMES && (1..=MAX_NAME_SIZE).contains(&name.len());
        if has_room && !self.0.contains(name) {
            self.0.insert(name.to_owned());
        }
    }

    /// Returns a "did you mean" suffix for a message, or an empty string if no name is similar.
    pub(super) fn suggest(&self, wanted: &str) -> String {
        let wanted = wanted[..wanted.floor_char_boundary(MAX_NAME_SIZE)].to_lowercase();
        let scored =
            self.0.iter().map(|name| (similarity(&wanted, &name.to_lowercase()), name.as_str()));
        let mut scored = Vec::from_iter(scored.filter(|&(score, _)| score >= SIMILAR));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let count = if scored.first().is_some_and(|best| best.0 == 1.0) { 1 } else { SUGGESTED };
        match Vec::from_iter(scored.iter().take(count).map(|&(_, name)| name)).join(" or ") {
            names if names.is_empty() => names,
            names => format!("; did you mean {names}?"),
        }
    }
}

/// Jaro-Winkler similarity, raised for the right field in the wrong component, which is as likely as a typo.
fn similarity(wanted: &str, name: &str) -> f64 {
    let spelling = strsim::jaro_winkler(wanted, name);
    let field = wanted.rsplit('.').next();
    match name.split_once('.') {
        Some((_, found)) if Some(found) == field => spelling.max(0.95),
        _ => spelling,
    }
}
