//! The environment variables that choose and narrow a run.

use std::{env, ops::Range, sync::LazyLock};

use crate::setup::Setup;

pub(crate) const DEFAULT_SEEDS: Range<u64> = 0..2 * Setup::COUNT;
pub(crate) const DEFAULT_STEPS: usize = 50;

static LEFT_OUT: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names = env::var("EVERSTATE_WITHOUT").unwrap_or_default();
    names.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect()
});

pub(crate) fn seeds() -> Range<u64> {
    let first = number("EVERSTATE_FIRST_SEED").unwrap_or(DEFAULT_SEEDS.start);
    first..first + number("EVERSTATE_SEEDS").unwrap_or(DEFAULT_SEEDS.end)
}

pub(crate) fn steps() -> usize {
    number("EVERSTATE_STEPS").map_or(DEFAULT_STEPS, |steps| steps as usize)
}

/// Whether `EVERSTATE_WITHOUT` names a row of the table of weights, its family, or a thing that is compared.
pub(crate) fn is_left_out(name: &str) -> bool {
    let family = name.split('.').next();
    LEFT_OUT.iter().any(|left_out| left_out == name || Some(left_out.as_str()) == family)
}

pub(crate) fn is_narrowed() -> bool {
    !LEFT_OUT.is_empty()
}

fn number(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}
