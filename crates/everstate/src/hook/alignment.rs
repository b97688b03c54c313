//! Lines up two lists with few changes, in time that is near linear whatever they hold.
//!
//! A diff of texts knows only inserts and removals. Among repeated items, such as the empty slots of
//! an inventory, it reports one changed item as an insert here and a removal far away. So this is
//! Ukkonen's search for the edit distance, which also knows changes, cut off at a fixed depth.

use std::iter::repeat_n;

use foldhash::HashMap;

/// How many changes one search looks ahead. Up to this many, the result is the shortest there is.
const DEPTH: usize = 32;

/// The lengths of the runs that are tried as landmarks: single items, then runs for lists that repeat them.
const LANDMARK_LENGTHS: [usize; 2] = [1, 16];

/// What is done with the next item of the old list, of the new one, or of both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Keep,
    Change,
    Insert,
    Remove,
}

/// The steps from `old` to `new`, in which equal items have equal numbers, counted up from 0.
///
/// They never have more changes than a comparison index by index.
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
    // A search loses its way at a run of more than `DEPTH` inserts or removals. Landmarks lead it
    // across, but one that was itself moved leads it astray, so each way is tried.
    let guided = LANDMARK_LENGTHS.into_iter().map(|length| landmarks(old, new, length));
    for landmarks in [Vec::new()].into_iter().chain(guided.filter(|it| !it.is_empty())) {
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

/// Each item of the longer list takes a change, unless the other list has its like.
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

/// Searches the stretches between the landmarks, each of which is an old and a new index.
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

/// Of the runs that each list has just once, the most that are in the same order in both.
fn landmarks(old: &[u32], new: &[u32], length: usize) -> Vec<(usize, usize)> {
    // How often each list has the run, and where the old one has it last.
    let mut runs = HashMap::<&[u32], ([u32; 2], usize)>::default();
    for (index, run) in old.windows(length).enumerate() {
        let (counts, last) = runs.entry(run).or_default();
        (counts[0], *last) = (counts[0] + 1, index);
    }
    for run in new.windows(length) {
        runs.get_mut(run).into_iter().for_each(|(counts, _)| counts[1] += 1);
    }
    let pairs = new.windows(length).enumerate().filter_map(|(new, run)| match runs.get(run) {
        Some(&([1, 1], old)) => Some((old, new)),
        _ => None,
    });
    longest_rising(&Vec::from_iter(pairs))
}

/// The longest chain of these pairs in which the first numbers rise.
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
    /// The path that it extends, with the change that it adds. After that it keeps all that it can.
    from: Option<(usize, Step)>,
}

/// It is reused, so that searching does not allocate.
#[derive(Default)]
struct Search {
    paths: Vec<Path>,
}

impl Search {
    /// Adds the steps that get furthest with `DEPTH` changes, and says how many items of each list they pass.
    fn advance(&mut self, old: &[u32], new: &[u32], steps: &mut Vec<Step>) -> (usize, usize) {
        let slide = |path: Path| {
            let run = equal_run(old[path.old..].iter(), new[path.new..].iter());
            Path { old: path.old + run, new: path.new + run, ..path }
        };
        let passed = |path: &Path| path.old + path.new;
        self.paths.clear();
        self.paths.push(slide(Path { old: 0, new: 0, from: None }));
        // The best path for each difference between removals and inserts, with none in the middle.
        let (mut front, middle, mut furthest) = ([None; 2 * DEPTH + 3], DEPTH + 1, 0);
        front[middle] = Some(0);
        for depth in 1..=DEPTH {
            if passed(&self.paths[furthest]) == old.len() + new.len() {
                break;
            }
            let last = front;
            for lane in middle - depth..=middle + depth {
                let moves = [
                    (last[lane + 1], Step::Insert, 0, 1),
                    (last[lane - 1], Step::Remove, 1, 0),
                    (last[lane], Step::Change, 1, 1),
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
                // A lane that has reached the end of a list keeps its path.
                let is_gain =
                    |path: &Path| last[lane].is_none_or(|it| path.old > self.paths[it].old);
                if let Some(path) = extended.max_by_key(passed).filter(is_gain).map(slide) {
                    if passed(&path) > passed(&self.paths[furthest]) {
                        furthest = self.paths.len();
                    }
                    front[lane] = Some(self.paths.len());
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
