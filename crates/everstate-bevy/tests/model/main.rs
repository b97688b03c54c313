//! Checks that the world that comes back is the world that was there.
//!
//! A seed gives a [setup] and a [script] of ordinary Bevy operations. Each is applied to a plain
//! Bevy world, the [oracle], and to an Everstate world that is also restarted, unloaded, handed over
//! and joined. After each disturbance, every server and client has to equal its view of the oracle.
//!
//! - `EVERSTATE_SEEDS` and `EVERSTATE_FIRST_SEED` say how many seeds are run, and from which.
//! - `EVERSTATE_STEPS` says how many steps are drawn for each.
//! - `EVERSTATE_WITHOUT=clone,pose.scale,Children` leaves out families or rows of the table of
//!   [weights], and things that are compared. Leaving out a row changes every seed's script.

#![cfg(all(feature = "files", feature = "sqlite", feature = "transform"))]

mod deployment;
mod draw;
mod edit;
mod failure;
mod game;
mod link;
mod options;
mod oracle;
mod run;
mod script;
mod setup;
mod step;
mod view;
mod weights;

use std::collections::BTreeSet;

use oracle::Effect;
use script::Script;

#[test]
fn the_world_that_comes_back_is_the_world_that_was_there() {
    let (mut failed_seeds, mut topics) = (Vec::new(), BTreeSet::new());
    for seed in options::seeds() {
        let (mut script, _) = Script::draw(seed, options::steps());
        let Err((begun, failure)) = run::run(&script) else { continue };
        failed_seeds.push(seed);
        println!("{:?} fails at step {begun}: {failure}", script.setup);
        // Shrinking takes many runs, so only the first failure on each topic gets it.
        if topics.insert(failure.topic) {
            script.steps.truncate(begun);
            println!("The steps so far:\n{script}");
            let (script, failure) = script.shrink(failure);
            println!("Seed {seed} shrinks to:\n{script}  => {failure}\n");
        }
    }
    assert!(failed_seeds.is_empty(), "these seeds fail: {failed_seeds:?}");
}

#[test]
fn seeds_that_have_found_a_fault_pass() {
    let faults = [
        (176, "cargo that comes back ahead of an unsaved sibling which joined meanwhile"),
        (215, "cargo that is set down while away, by a carrier that has just left its chunk"),
        (228, "a reference from returning cargo to an entity that was never stored"),
        (366, "a one-to-one target that a rival took and let go"),
        (409, "an item with an unmarked parent, which is seen by its own position"),
        (444, "the scale of cargo that is despawned in the frame that set it down"),
        (466, "cargo that is despawned with its siblings, and an unsaved sibling after it"),
        (501, "the scale of cargo that is despawned below an unsaved parent"),
        (588, "a reference from a pending write to an entity that was never stored"),
        (601, "cargo that comes back ahead of an unsaved sibling which followed it"),
        (874, "an item with an unmarked parent, whose target is out of view"),
        (974, "a clone of an item whose target was despawned as cargo in that frame"),
    ];
    for (seed, fault) in faults.into_iter().filter(|_| !options::is_narrowed()) {
        if let Err((_, failure)) = run::run(&Script::draw(seed, options::DEFAULT_STEPS).0) {
            panic!("{fault}: {failure}");
        }
    }
}

/// A run takes every step of its script, and waits for each effect.
#[test]
fn the_default_seeds_take_every_kind_of_step_and_bring_about_every_effect() {
    if options::is_narrowed() {
        return;
    }
    let switched_on = weights::ROWS.iter().filter(|row| row.weight() > 0);
    let mut rows: BTreeSet<_> = switched_on.map(|row| row.name).collect();
    let mut effects = BTreeSet::from(Effect::ALL);
    for seed in options::DEFAULT_SEEDS {
        let (script, brought_about) = Script::draw(seed, options::DEFAULT_STEPS);
        rows.retain(|&row| script.steps.iter().all(|&(taken, _)| taken != row));
        effects.retain(|effect| !brought_about.contains(effect));
    }
    assert!(rows.is_empty() && effects.is_empty(), "no seed has {rows:?} or {effects:?}");
}
