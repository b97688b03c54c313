//! Over generated pairs of types, a value is either read right or reported.

mod codec;
mod damage;
mod edits;
mod generate;
mod json;
mod model;
mod rollbacks;
mod unrelated;

use fastrand::Rng;

use super::plan::{Default, Plan};
use crate::value::Type;

/// Runs `count` cases for each seed, and names the one that fails. `EVERSTATE_SEEDS` asks for more seeds. A
/// case returns whether it reached its main assertion, which at least one in `rarity` must.
fn cases((count, rarity): (u64, u64), mut case: impl FnMut(Rng) -> bool) {
    struct Running(u64);

    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("in case {}", self.0);
            }
        }
    }

    let seeds: u64 = std::env::var("EVERSTATE_SEEDS").map_or(12, |count| count.parse().unwrap());
    let all = seeds * count;
    let telling = (0..all).map(Running).filter(|seed| case(Rng::with_seed(seed.0))).count() as u64;
    println!("{telling} of {all} cases got to the end");
    assert!(telling * rarity >= all);
}

/// Makes a plan. The saved type goes through its JSON text first, as it does in a layout.
fn plan(saved: &Type, declared: &Type) -> Plan {
    Plan::new(&parse(&saved.spelling()), declared, Default::Elsewhere).unwrap()
}

fn parse(spelling: &str) -> Type {
    serde_json::from_str(spelling).unwrap()
}
