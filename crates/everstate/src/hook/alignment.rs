//! Aligns two lists with few edits, in near-linear time whatever they contain.
//!
//! A text diff knows only inserts and removals. Among repeated items, such as the empty cells of an
//! inventory, it reports one changed item as an insert here and a removal far away. So this is Ukkonen's
//! search for the edit distance, which also knows substitutions, cut off at a fixed depth.

use std::iter::repeat_n;

use foldhash::HashMap;

/// How many changes one search looks ahead. Up to this many, the result is the shortest there is.
const DEPTH: usize = 32;

/// The run lengths that `landmarks` tries as anchors: single items, then runs for lists that repeat items.
const LANDMARK_LENGTHS: [usize; 2] = [1, 16];

/// What is done with the next item of the old list, of the new one, or of both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Keep,
    Change,
    Insert,
    Remove,
}

/// Returns the steps from `old` to `new`. Equal items must have equal numbers, counted up from 0.
///
/// The steps never have more changes than a comparison index by index.
pub(super) fn align(old: &[u32], new: &[u32]) -> Vec<Step> {
    let head = equal_run(old.iter(), new.iter());
    let (old, new) = (&old[head..], &new[head..]);
    let tail = equal_run(old.iter().rev(), new.iter().rev());
    let middle = shortest(&old[..old.len() - tail], &new[..new.len() - tail]);
    repeat_n(Step::Keep, head).chain(middle).chain(repeat_n(Step::Keep, tail)).collect()
}

fn shortest(old: &[u32], new: &[u32]) -> Vec<Step> {
    let mut best = by_index(old, new);
    let floor = fewest_possible(old, new);
    if cost(&best) == floor {
        return best;
    }
    // A search misaligns at a run of more than `DEPTH` inserts or removals. Landmarks bridge such a run, but
    // a landmark that was itself moved misaligns the rest, so the search is tried with and without them.
    let guided = LANDMARK_LENGTHS.into_iter().map(|length| landmarks(old, new, length));
    for landmarks in [Vec::new()].into_iter().chain(guided.filter(|found| !found.is_empty())) {
        let steps = by_landmarks(old, new, &landmarks);
        if cost(&steps) < cost(&best) {
            best = steps;
        }
        if cost(&best) <= floor.max(DEPTH) {
            break;
        }
    }
    best
}

fn cost(steps: &[Step]) -> usize {
    steps.iter().filter(|&&step| step != Step::Keep).count()
}

fn equal_run<'a>(old: impl Iterator<Item = &'a u32>, new: impl Iterator<Item = &'a u32>) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).count()
}

/// A lower bound on the changes: each item of the longer list with no equal in the other costs one.
fn fewest_possible(old: &[u32], new: &[u32]) -> usize {
    let kinds = old.iter().chain(new).max().map_or(0, |&most| most as usize + 1);
    let mut counts = vec![[0, 0]; kinds];
    for (side, items) in [old, new].into_iter().enumerate() {
        items.iter().for_each(|&item| counts[item as usize][side] += 1);
    }
    old.len().max(new.len())
        - counts.into_iter().map(|[old, new]| usize::min(old, new)).sum::<usize>()
}

fn by_index(old: &[u32], new: &[u32]) -> Vec<Step> {
    let pairs =
        old.iter().zip(new).map(|(old, new)| if old == new { Step::Keep } else { Step::Change });
    let rest = if old.len() < new.len() { Step::Insert } else { Step::Remove };
    pairs.chain(repeat_n(rest, old.len().abs_diff(new.len()))).collect()
}

/// Searches each range between two landmarks. A landmark is an old and a new index that are to be aligned.
fn by_landmarks(old: &[u32], new: &[u32], landmarks: &[(usize, usize)]) -> Vec<Step> {
    let (mut steps, mut search, mut at) = (Vec::new(), Search::default(), (0, 0));
    for &end in landmarks.iter().chain([&(old.len(), new.len())]) {
        while at != end {
            let passed = search.advance(&old[at.0..end.0], &new[at.1..end.1], &mut steps);
            at = (at.0 + passed.0, at.1 + passed.1);
        }
    }
    steps
}

/// Of the runs that occur exactly once in each list, finds the most that are in the same order in both.
fn landmarks(old: &[u32], new: &[u32], length: usize) -> Vec<(usize, usize)> {
    // How often each list has the run, and where the old one has it last.
    let mut runs = HashMap::<&[u32], ([u32; 2], usize)>::default();
    for (index, run) in old.windows(length).enumerate() {
        let (counts, last) = runs.entry(run).or_default();
        (counts[0], *last) = (counts[0] + 1, index);
    }
    for run in new.windows(length) {
        if let Some((counts, _)) = runs.get_mut(run) {
            counts[1] += 1;
        }
    }
    let pairs = new.windows(length).enumerate().filter_map(|(new, run)| match runs.get(run) {
        Some(&([1, 1], old)) => Some((old, new)),
        _ => None,
    });
    longest_rising(&Vec::from_iter(pairs))
}

/// The longest subsequence of `pairs` whose first numbers increase.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    // The lowest end of a chain of each length, and the pair before each in its chain.
    let (mut ends, mut before) = (Vec::<usize>::new(), Vec::with_capacity(pairs.len()));
    for (index, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|&end| pairs[end].0 < pair.0);
        before.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| before[index]);
    let mut chain = Vec::from_iter(chain.map(|index| pairs[index]));
    chain.reverse();
    chain
}

/// How far into both lists a number of changes leads.
#[derive(Clone, Copy)]
struct Path {
    old: usize,
    new: usize,
    /// The path that this one extends, and the change that it adds. A run of equal items follows the change.
    from: Option<(usize, Step)>,
}

/// Scratch space for the paths, which is reused so that searching does not allocate.
#[derive(Default)]
struct Search {
    paths: Vec<Path>,
}

impl Search {
    /// Appends the steps that get furthest with `DEPTH` changes. Returns how many items of each list they cover.
    fn advance(&mut self, old: &[u32], new: &[u32], steps: &mut Vec<Step>) -> (usize, usize) {
        let slide = |path: Path| {
            let run = equal_run(old[path.old..].iter(), new[path.new..].iter());
            Path { old: path.old + run, new: path.new + run, ..path }
        };
        let passed = |path: &Path| path.old + path.new;
        self.paths.clear();
        self.paths.push(slide(Path { old: 0, new: 0, from: None }));
        // The best path on each diagonal (removals minus inserts). Index `middle` is the diagonal 0.
        let (mut front, middle, mut furthest) = ([None; 2 * DEPTH + 3], DEPTH + 1, 0);
        front[middle] = Some(0);
        for depth in 1..=DEPTH {
            if passed(&self.paths[furthest]) == old.len() + new.len() {
                break;
            }
            let last = front;
            for diagonal in middle - depth..=middle + depth {
                let moves = [
                    (last[diagonal + 1], Step::Insert, 0, 1),
                    (last[diagonal - 1], Step::Remove, 1, 0),
                    (last[diagonal], Step::Change, 1, 1),
                ];
                let extended = moves.into_iter().filter_map(|(from, step, in_old, in_new)| {
                    let (index, from) = (from?, self.paths[from?]);
                    let path = Path {
                        old: from.old + in_old,
                        new: from.new + in_new,
                        from: Some((index, step)),
                    };
                    (path.old <= old.len() && path.new <= new.len()).then_some(path)
                });
                // A diagonal that has reached the end of a list keeps its path.
                let previous = last[diagonal].map(|index| self.paths[index].old);
                let is_gain = |path: &Path| previous.is_none_or(|reached| path.old > reached);
                if let Some(path) = extended.max_by_key(passed).filter(is_gain).map(slide) {
                    if passed(&path) > passed(&self.paths[furthest]) {
                        furthest = self.paths.len();
                    }
                    front[diagonal] = Some(self.paths.len());
                    self.paths.push(path);
                }
            }
        }
        self.retrace(furthest, steps);
        (self.paths[furthest].old, self.paths[furthest].new)
    }

    fn retrace(&self, index: usize, steps: &mut Vec<Step>) {
        let path = self.paths[index];
        let mut kept = path.old;
        if let Some((from, step)) = path.from {
            self.retrace(from, steps);
            steps.push(step);
            kept -= self.paths[from].old + usize::from(step != Step::Insert);
        }
        steps.extend(repeat_n(Step::Keep, kept));
    }
}
