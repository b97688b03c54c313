//! Chooses the ranks of a list, and changes as few as it can.

use everstate::session::wall_clock;

use crate::ecs::shape::Rank;

/// The room between two new ranks. Sixteen entities can be put into one such gap before it is used up.
const GAP: Rank = 1 << 16;

/// Hands out ranks that follow the clock. So an entity that joins a list comes after every earlier
/// member, even one that is unloaded or on another worker.
#[derive(Debug, Default)]
pub(super) struct Ranks {
    latest: Rank,
}

impl Ranks {
    /// Returns rising ranks for a list whose members have these old ranks, or none yet.
    pub(super) fn assign(&mut self, old: &[Option<Rank>]) -> Vec<Rank> {
        let mut ranks: Vec<Rank> = Vec::with_capacity(old.len());
        for kept in longest_rising(old) {
            let (low, count) = (ranks.last().copied(), (kept - ranks.len()) as Rank);
            let high = old[kept].unwrap_or_default();
            let step = ((high - low.unwrap_or_default()) / (count + 1)).min(GAP * GAP);
            if count > 0 && step == 0 {
                break;
            }
            ranks.extend((0..=count).rev().map(|back| high - back * step));
        }
        if ranks.len() < old.len() {
            let now = wall_clock().as_nanos().try_into().unwrap_or(Rank::MAX / 2);
            let highest = ranks.last().copied().unwrap_or_default();
            // Only a damaged or an edited save has a rank that leaves no room after it.
            if highest > Rank::MAX - GAP * u64::from(u32::MAX) {
                ranks.clear();
            }
            self.latest = self.latest.max(now).max(ranks.last().copied().unwrap_or_default());
            ranks.resize_with(old.len(), || {
                self.latest = self.latest.saturating_add(GAP);
                self.latest
            });
        }
        ranks
    }
}

/// The indices of a longest run of ranks that rises strictly.
fn longest_rising(ranks: &[Option<Rank>]) -> Vec<usize> {
    // For each length, the index of the least rank that ends a run of that length.
    let (mut ends, mut previous) = (Vec::<usize>::new(), vec![None; ranks.len()]);
    for (index, rank) in ranks.iter().enumerate().filter(|(_, rank)| rank.is_some()) {
        let length = ends.partition_point(|&end| ranks[end] < *rank);
        previous[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut run = Vec::from_iter(std::iter::successors(ends.last().copied(), |&at| previous[at]));
    run.reverse();
    run
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_one_member_changes_its_rank_alone_until_a_gap_is_used_up() {
        let (mut random, mut ranks) = (fastrand::Rng::with_seed(1), Ranks::default());
        let (mut list, mut renumberings) = (ranks.assign(&[None; 30]), 0);
        for _ in 0..2000 {
            let moved = list.remove(random.usize(..list.len()));
            list.insert(random.usize(..=list.len()), moved);
            let new = ranks.assign(&Vec::from_iter(list.iter().copied().map(Some)));
            assert!(new.is_sorted_by(|a, b| a < b), "{new:?}");
            renumberings += usize::from(new.iter().zip(&list).filter(|(a, b)| a != b).count() > 1);
            list = new;
        }
        assert!(renumberings < 50, "{renumberings}");
    }

    #[test]
    fn ranks_at_the_ends_of_their_range_leave_a_rising_list() {
        let last = Some(Rank::MAX);
        for old in [[None, Some(0), None], [Some(5), last, None], [last, last, last]] {
            let new = Ranks::default().assign(&old);
            assert!(new.len() == 3 && new.is_sorted_by(|a, b| a < b), "{old:?}: {new:?}");
        }
    }
}
