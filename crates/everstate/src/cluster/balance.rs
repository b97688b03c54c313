//! How much load each worker is to give to each other one.
//!
//! Every worker makes this same plan from the roster, and carries out its own part of it. So two workers that have
//! too many containers do not both give to the same worker.

/// Loads may differ by this many percent of their average, so that players who load and unload chunks as they walk do
/// not keep others on the move. Measured times are noisier than counts.
pub(super) const COUNTED_SLACK: usize = 10;
pub(super) const MEASURED_SLACK: usize = 25;

/// Returns how much load `giver` owes to each worker. `loads` is in the order of their names.
pub(super) fn shares(loads: &[usize], giver: usize, slack: usize) -> Vec<usize> {
    let (total, count) = (loads.iter().sum::<usize>(), loads.len());
    let mut owed = vec![0; count];
    let range = loads.iter().min().zip(loads.iter().max());
    if range.is_none_or(|(least, most)| most - least <= 1.max(total / count * slack / 100)) {
        return owed;
    }
    // The workers with the most containers keep the remainder.
    let mut order = Vec::from_iter(0..count);
    order.sort_by_key(|&index| std::cmp::Reverse(loads[index]));
    let mut targets = vec![total / count; count];
    order[..total % count].iter().for_each(|&index| targets[index] += 1);

    let mut room =
        Vec::from_iter((0..count).map(|index| targets[index].saturating_sub(loads[index])));
    for index in 0..=giver {
        let mut spare = loads[index].saturating_sub(targets[index]);
        for (room, owed) in room.iter_mut().zip(&mut owed) {
            *owed = spare.min(*room);
            (spare, *room) = (spare - *owed, *room - *owed);
        }
    }
    owed
}

#[cfg(test)]
mod tests {
    use super::shares;

    #[test]
    fn one_round_evens_any_loads_out_and_the_next_moves_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let loads = Vec::from_iter((0..random.usize(1..8)).map(|_| random.usize(..60)));
            let mut after = loads.clone();
            for giver in 0..loads.len() {
                for (taker, count) in shares(&loads, giver, 10).into_iter().enumerate() {
                    after[giver] -= count;
                    after[taker] += count;
                }
            }
            let spread = after.iter().max().unwrap() - after.iter().min().unwrap();
            assert!(spread <= 1 || (after == loads && spread <= 6), "{loads:?} became {after:?}");
            assert!(
                (0..after.len()).all(|giver| shares(&after, giver, 10).iter().all(|&n| n == 0))
            );
        }
    }
}
