//! What records say of one another: their references, parents and carriers. It keeps keys, not records.

use std::fmt;

use everstate::record::Record;
use string_interner::{DefaultStringInterner as Names, DefaultSymbol as Id, Symbol};

/// The two ways to be attached to another record. They are separate trees, so a rider can be the parent of the
/// horse that carries them.
const RELATIONS: [&str; 2] = ["parent", "carrier"];

/// A key that has a record, or that a record refers to.
#[derive(Clone, Copy, Default)]
struct Node {
    has_record: bool,
    /// In the order of [`RELATIONS`].
    ties: [Option<Id>; 2],
}

/// A reference that was read before any record of its target.
struct Pending {
    from: Id,
    entry: Id,
    offset: u32,
    to: Id,
}

#[derive(Default)]
pub(super) struct Links {
    keys: Names,
    entries: Names,
    /// By the id of each key. Ids count up from 0.
    nodes: Vec<Node>,
    pending: Vec<Pending>,
}

impl Links {
    pub(super) fn add(&mut self, record: &Record) {
        let from = self.id(&record.key);
        let ties = [&record.parent_key, &record.carrier_key];
        let ties = ties.map(|key| (!key.is_empty()).then(|| self.id(key)));
        self.nodes[from.to_usize()] = Node { has_record: true, ties };
        for reference in &record.references {
            let to = self.id(&reference.key);
            if !self.has_record(to) {
                let entry = self.entries.get_or_intern(&reference.entry);
                self.pending.push(Pending { from, entry, offset: reference.offset, to });
            }
        }
    }

    /// Calls `report` with the key of each record on a cycle. Records that only descend from a cycle are valid.
    pub(super) fn cycles(&self, mut report: impl FnMut(&str, String)) {
        for (index, tie) in RELATIONS.into_iter().enumerate() {
            let next = |id: Id| self.nodes[id.to_usize()].ties[index];
            // The walk that first reached each node. No node is walked twice, so this takes linear time.
            let mut walks = vec![None; self.nodes.len()];
            for (start, _) in &self.keys {
                let mut end = Some(start);
                while let Some(id) = end.filter(|&id| walks[id.to_usize()].is_none()) {
                    walks[id.to_usize()] = Some(start);
                    end = next(id);
                }
                // A walk that ends on a node that it visited itself has found a cycle.
                let first = end.filter(|&id| walks[id.to_usize()] == Some(start));
                let mut member = first;
                while let Some((id, above)) = member.zip(member.and_then(next)) {
                    let name = text(&self.keys, above);
                    let cause = format!("its {tie} {name:?} leads back to it, in a cycle");
                    report(text(&self.keys, id), cause);
                    member = Some(above).filter(|_| Some(above) != first);
                }
            }
        }
    }

    /// Parents and carriers come first, so that a flood of references does not hide them.
    pub(super) fn dangling(&self) -> impl Iterator<Item = Dangling<'_>> {
        let ties = self.keys.iter().zip(&self.nodes).flat_map(|((from, _), node)| {
            let ties = RELATIONS.into_iter().zip(node.ties);
            ties.filter_map(move |(tie, to)| Some((from, Link::Tie(tie), to?)))
        });
        let references = self.pending.iter().map(|&Pending { from, entry, offset, to }| {
            (from, Link::Reference { entry: text(&self.entries, entry), offset }, to)
        });
        ties.chain(references).filter(|&(.., to)| !self.has_record(to)).map(|(from, link, to)| {
            Dangling { key: text(&self.keys, from), link, target: text(&self.keys, to) }
        })
    }

    fn id(&mut self, key: &str) -> Id {
        let id = self.keys.get_or_intern(key);
        self.nodes.resize(self.keys.len(), Node::default());
        id
    }

    fn has_record(&self, id: Id) -> bool {
        self.nodes[id.to_usize()].has_record
    }
}

fn text(names: &Names, id: Id) -> &str {
    names.resolve(id).expect("the id is of these names")
}

enum Link<'a> {
    Tie(&'static str),
    Reference { entry: &'a str, offset: u32 },
}

/// A link whose target has no record.
pub(super) struct Dangling<'a> {
    key: &'a str,
    link: Link<'a>,
    target: &'a str,
}

impl fmt::Display for Dangling<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "record {:?}: ", self.key)?;
        match self.link {
            Link::Tie(tie) => write!(f, "its {tie}")?,
            Link::Reference { entry, offset } => {
                write!(f, "the reference at byte {offset} of {entry}")?;
            }
        }
        match self.target {
            "" => write!(f, " is dangling: its target was dead or unsaved when this was saved"),
            target => write!(f, " is dangling: {target:?} has no record"),
        }
    }
}
