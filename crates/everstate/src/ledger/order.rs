//! The order in which entities that arrive together are given their components.
//!
//! An engine runs the game's observers as each component is inserted, and observers follow the component's
//! references. So an entity comes after the entities that it refers to.

/// A reference from one entity to another, as their indices in the list that is being ordered.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) from: usize,
    pub(crate) to: usize,
    /// Whether the reference is inside a collection. A cycle, such as a household that lists its members
    /// while each member refers to the household, is broken at such a reference.
    pub(crate) is_listed: bool,
}

/// Returns `0..count`, with each target before its referrers, and otherwise ascending.
pub(crate) fn targets_first(count: usize, mut edges: Vec<Edge>) -> Vec<usize> {
    edges.sort_by_key(|edge| edge.from);
    let order = post_order((0..count).collect(), &edges);
    edges.retain(|edge| !edge.is_listed);
    post_order(order, &edges)
}

/// Searches depth-first from each of `nodes` in turn. `edges` must be sorted by `from`.
fn post_order(nodes: Vec<usize>, edges: &[Edge]) -> Vec<usize> {
    if edges.is_empty() {
        return nodes;
    }
    let first_edge = |node| edges.partition_point(|edge| edge.from < node);
    let mut is_seen = vec![false; nodes.len()];
    let (mut order, mut path) = (Vec::with_capacity(nodes.len()), Vec::new());
    for start in nodes {
        if !std::mem::replace(&mut is_seen[start], true) {
            path.push((start, first_edge(start)));
        }
        while let Some((node, next)) = path.last_mut() {
            let Some(edge) = edges.get(*next).filter(|edge| edge.from == *node) else {
                order.push(*node);
                path.pop();
                continue;
            };
            *next += 1;
            if !std::mem::replace(&mut is_seen[edge.to], true) {
                path.push((edge.to, first_edge(edge.to)));
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(count: usize, edges: &[(usize, usize, bool)]) -> Vec<usize> {
        let edges = edges.iter().map(|&(from, to, is_listed)| Edge { from, to, is_listed });
        targets_first(count, edges.collect())
    }

    #[test]
    fn a_chain_is_filled_from_its_end_and_the_rest_keep_their_order() {
        assert_eq!(order(5, &[(0, 2, false), (2, 3, true)]), [3, 2, 0, 1, 4]);
    }

    #[test]
    fn a_collection_gives_way_in_a_cycle() {
        assert_eq!(order(2, &[(0, 1, true), (1, 0, false)]), [0, 1]);
        assert_eq!(order(2, &[(1, 0, true), (0, 1, false)]), [1, 0]);
    }
}
