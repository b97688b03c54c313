//! Finds the waiting letters that this server can deliver, and claims them with the recipients that are not in play.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};

use super::envelope::{self, Envelope, Kind, group_of, send_back};
use crate::{
    place::Container,
    record::{ENVELOPE, LETTER_PREFIX, Record, SCENE_PREFIX},
    records::{Checked, Checker, Fetched, Fetcher, Found, GONE, anchor_key, is_destroyed},
    schema::{ComponentId, SINGLETON_PREFIX},
    store::{Checkpoint, Inbox, Select, StoreError},
};

/// A round ends with the letter that takes it to one of these limits. The first bounds the work of a tick.
const PAGE_LETTERS: usize = 128;
const PAGE_RECORDS: usize = 4096;
const PAGE_BYTES: usize = 4 << 20;

/// How long a letter waits for another worker to save its recipient for the first time, or to hand it over.
const PATIENCE: Duration = Duration::from_secs(3);

/// The types of letter that the game handles, each with whether that is on its way back.
pub(crate) type Handlers = HashSet<(ComponentId, bool)>;

/// One look into the mailbox.
#[derive(Debug)]
pub(crate) struct Round {
    /// The key that the last round stopped at, or empty to start over.
    pub(crate) after: String,
    /// The world's time.
    pub(crate) now: Duration,
    pub(crate) handlers: Arc<Handlers>,
    pub(crate) loaded: Arc<HashSet<Container>>,
    /// The containers that are this server's, and that it has not begun to read.
    pub(crate) unread: HashSet<Container>,
    /// The containers whose entities are about to be spawned.
    pub(crate) arriving: HashSet<Container>,
    /// The keys that the game is loading.
    pub(crate) loading: HashSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Collected {
    /// Where the next round is to start, unless this one has reached the end.
    pub(crate) next: Option<String>,
    /// How many letters the mailbox has. Only a round that starts over counts them.
    pub(crate) waiting: Option<u64>,
    /// Whether a letter has been readdressed.
    pub(crate) has_returned: bool,
    /// The containers whose leases this worker lacks, and that have recipients.
    pub(crate) wanted: Vec<Container>,
    /// Why letters wait that this build cannot deliver.
    pub(crate) obstacles: Vec<String>,
    pub(crate) visitors: Vec<Visitor>,
    pub(crate) letters: Vec<Claimed>,
}

/// A family that is brought into play only for its letters.
#[derive(Debug)]
pub(crate) struct Visitor {
    pub(crate) fetched: Fetched,
    /// The container that the family is in, unless its carrier is in play.
    pub(crate) container: Option<Container>,
    /// Whether that container was loaded when the family was claimed.
    pub(crate) was_loaded: bool,
}

#[derive(Debug)]
pub(crate) struct Claimed {
    pub(crate) envelope: Envelope,
    /// The letter as it is stored, at the epoch of its claim.
    pub(crate) record: Record,
    pub(crate) contents: Checked,
    /// The entities that the letter carries, and the keys that it refers to in vain.
    pub(crate) enclosed: Fetched,
}

/// Where a letter's recipient is.
enum Whereabouts {
    /// This server has it.
    Here,
    /// It is stored. These are its record and those of its ancestors that are not in play, the outermost last.
    Stored(Vec<Record>),
    Gone,
    /// It is not this server's to handle, or not yet.
    Unreachable,
}

struct Page {
    letters: Vec<(Record, Envelope)>,
    read: u64,
}

impl Round {
    pub(crate) fn run(&self, fetcher: &mut Fetcher<'_>) -> Result<Collected, StoreError> {
        let mut collected = Collected::default();
        let Page { letters, read } = self.read_page(fetcher, &mut collected)?;
        if self.after.is_empty() {
            let count = |fetcher: &mut Fetcher<'_>| {
                fetcher.store.count(Select::InContainers(&Envelope::containers()))
            };
            collected.waiting = Some(if collected.next.is_some() { count(fetcher)? } else { read });
        }
        let recipients = letters.iter().filter_map(|(_, envelope)| envelope.recipient());
        let records = read_lines(fetcher, recipients.map(|party| party.key.clone()).collect())?;
        let travelling = travelling(fetcher, &records)?;

        let (mut families, mut due, mut returned) = (BTreeMap::new(), Vec::new(), Vec::new());
        // The first letter to an entity is its oldest, and decides for all, so that they keep their order.
        let mut reached = HashMap::default();
        for (mut record, envelope) in letters {
            let Some(key) = envelope.recipient().map(|party| party.key.clone()) else {
                match envelope.is_returned {
                    false => returned.push(record),
                    true if self.loaded.contains(&Container::root()) => {
                        due.push((record, envelope))
                    }
                    true => {}
                }
                continue;
            };
            if envelope.kind == Kind::Child && hangs_from(&key, &record.key, &records) {
                returned.push(record);
                continue;
            }
            let is_young =
                fetcher.is_worker && self.now.saturating_sub(envelope.posted_at) < PATIENCE;
            let whereabouts =
                reached.entry(key).or_insert_with_key(|key| match locate(key, &records, fetcher) {
                    Whereabouts::Stored(line)
                        if ((is_young || line.last().is_some_and(|top| self.is_due_here(top)))
                            && line.iter().any(|record| travelling.contains(&record.key)))
                            || !self.may_visit(&line, fetcher, &mut collected) =>
                    {
                        Whereabouts::Unreachable
                    }
                    found => found,
                });
            match whereabouts {
                Whereabouts::Here => due.push((record, envelope)),
                Whereabouts::Stored(line) => {
                    let top = line.last().expect("a line starts with the recipient");
                    let family: &mut BTreeMap<_, _> = families.entry(top.key.clone()).or_default();
                    family.extend(line.iter().map(|record| (record.key.clone(), record.clone())));
                    due.push((record, envelope));
                }
                Whereabouts::Gone if !is_young => {
                    record.saved_by.clear();
                    returned.push(record);
                }
                Whereabouts::Gone | Whereabouts::Unreachable => {}
            }
        }
        collected.has_returned = readdress(fetcher, returned)?;
        self.claim(fetcher, families, due, &mut collected)?;
        Ok(collected)
    }

    /// Reads the next letters that this build can handle.
    fn read_page(
        &self,
        fetcher: &mut Fetcher<'_>,
        collected: &mut Collected,
    ) -> Result<Page, StoreError> {
        let (mut page, mut size, mut checker) =
            (Page { letters: Vec::new(), read: 0 }, 0, Checker::new(fetcher.schema));
        let (schema, is_held) = (fetcher.schema, fetcher.is_held);
        fetcher.store.read_after(
            Select::InContainers(&Envelope::containers()),
            &self.after,
            &mut |record| {
                let key = record.key.clone();
                (page.read, size) = (page.read + 1, size + record.size());
                let opened = match (Envelope::of(&record), checker.check(&record)) {
                    (_, Err(cause)) => Err(format!("it cannot be read: {cause}")),
                    (None, _) => Err("this build does not know its kind".to_owned()),
                    (Some(envelope), Ok(contents)) => {
                        self.find_obstacle(&envelope, &contents, schema).map_or(Ok(envelope), Err)
                    }
                };
                match opened {
                    // This server has delivered the letter already, or has yet to hear that it is saved.
                    Ok(_) if is_held(&key) => {}
                    Ok(envelope) => page.letters.push((record, envelope)),
                    Err(obstacle) if collected.obstacles.contains(&obstacle) => {}
                    Err(obstacle) => collected.obstacles.push(obstacle),
                }
                if page.letters.len() < PAGE_LETTERS
                    && page.read < PAGE_RECORDS as u64
                    && size < PAGE_BYTES
                {
                    return ControlFlow::Continue(());
                }
                // An entity's other letters wait until the next start, so that none overtakes one that had to wait.
                let has_begun = page
                    .letters
                    .last()
                    .is_some_and(|(last, _)| group_of(&last.key) == group_of(&key));
                collected.next =
                    Some(if has_begun { format!("{}{}", group_of(&key), char::MAX) } else { key });
                ControlFlow::Break(())
            },
        )?;
        Ok(page)
    }

    fn find_obstacle(
        &self,
        envelope: &Envelope,
        contents: &Checked,
        schema: &crate::schema::Schema,
    ) -> Option<String> {
        let mut unknown =
            contents.unknown_data.rest.components.keys().filter(|name| *name != ENVELOPE);
        match (envelope.kind, unknown.next(), &contents.likeness.components[..]) {
            // A handler that lacks a field would lose what the field says.
            (Kind::Letter | Kind::Insert | Kind::Require, Some(name), _) => {
                Some(format!("this build does not know all of {name:?}"))
            }
            (Kind::Letter, _, &[id]) if !self.handlers.contains(&(id, envelope.is_returned)) => {
                let fate = if envelope.is_returned { "comes back" } else { "is delivered" };
                Some(format!(
                    "no global observer handles a {} that {fate}",
                    schema.component(id).name
                ))
            }
            (Kind::Letter, _, [] | [_, _, ..]) => {
                Some("a migration or a drop has not left it one type".to_owned())
            }
            _ => None,
        }
    }

    /// Whether a stored root that is being handed over is about to come into play on this worker.
    fn is_due_here(&self, root: &Record) -> bool {
        !root.owned && home(root).is_some_and(|container| self.loaded.contains(&container))
    }

    /// Whether this server can bring an entity into play for a moment, given its stored line of ancestors.
    fn may_visit(&self, line: &[Record], fetcher: &Fetcher<'_>, collected: &mut Collected) -> bool {
        let mut checker = Checker::new(fetcher.schema);
        if let Some(cause) = line.iter().find_map(|record| checker.check(record).err()) {
            collected.obstacles.push(format!("its recipient cannot be read: {cause}"));
            return false;
        }
        if line.iter().any(|record| self.loading.contains(&record.key)) {
            return false;
        }
        match line.last().and_then(home) {
            None => true,
            Some(container) if self.arriving.contains(&container) => false,
            Some(container)
                if self.loaded.contains(&container) || self.unread.contains(&container) =>
            {
                true
            }
            Some(container) => {
                collected.wanted.extend(fetcher.is_worker.then_some(container));
                !fetcher.is_worker
            }
        }
    }

    /// Claims the families and the letters together.
    fn claim(
        &self,
        fetcher: &mut Fetcher<'_>,
        families: BTreeMap<String, BTreeMap<String, Record>>,
        letters: Vec<(Record, Envelope)>,
        collected: &mut Collected,
    ) -> Result<(), StoreError> {
        let homes = Vec::from_iter(families.iter().map(|(top, records)| home(&records[top])));
        let mut loads = Vec::from_iter(families.into_iter().map(|(top, records)| Found {
            carrier: records[&top].carrier_key.clone(),
            records: records.into_values().collect(),
            ..Found::default()
        }));
        loads.extend(letters.iter().map(|(record, _)| Found::of_root(record.clone())));
        if loads.is_empty() {
            return Ok(());
        }
        fetcher.descend(&mut loads, true)?;
        let (mut checker, mut whole) = (Checker::new(fetcher.schema), Vec::new());
        for (mut load, (record, envelope)) in loads.split_off(homes.len()).into_iter().zip(letters)
        {
            let parent = envelope.recipient().map(|party| &*party.key);
            envelope::unpack(&mut load.records[1..], &record.key, parent);
            parent.unwrap_or_default().clone_into(&mut load.carrier);
            // The letter must not be deleted without its family.
            match load.records[1..].iter().find_map(|record| checker.check(record).err()) {
                Some(cause) => collected
                    .obstacles
                    .push(format!("an entity that it carries cannot be read: {cause}")),
                None if !load.away.is_empty() => {}
                None => {
                    loads.push(load);
                    whole.push((record, envelope));
                }
            }
        }
        let mut claimed = fetcher.claim_records(loads)?.into_iter();
        for (container, fetched) in homes.into_iter().zip(&mut claimed) {
            let was_loaded =
                container.as_ref().is_some_and(|container| self.loaded.contains(container));
            collected.visitors.push(Visitor {
                fetched: fetched.into_batches(),
                container,
                was_loaded,
            });
        }
        for ((record, envelope), mut fetched) in whole.into_iter().zip(claimed) {
            if fetched.entities.first().is_none_or(|first| first.key != record.key) {
                collected.obstacles.push("its record cannot be claimed".to_owned());
                fetcher.unused.extend(fetched.entities.into_iter().map(|entity| entity.key));
                continue;
            }
            let contents = fetched.entities.remove(0);
            let record = Record { epoch: contents.epoch, ..record };
            let enclosed = Fetched { is_displaced: true, ..fetched.into_batches() };
            collected.letters.push(Claimed { envelope, record, contents, enclosed });
        }
        Ok(())
    }
}

/// The container whose server has the authority over a stored root. One whose place is gone belongs to the world's root.
fn home(root: &Record) -> Option<Container> {
    root.container()
        .map(|container| if container.id() == GONE { Container::root() } else { container })
}

/// Reads these records, and those of their ancestors up to one that this server has.
fn read_lines(
    fetcher: &mut Fetcher<'_>,
    mut keys: Vec<String>,
) -> Result<HashMap<String, Record>, StoreError> {
    let (mut records, mut asked) = (HashMap::default(), HashSet::default());
    loop {
        keys.retain(|key| !key.is_empty() && asked.insert(key.clone()));
        keys.retain(|key| fetcher.is_worker || !(fetcher.is_held)(key));
        if keys.is_empty() {
            return Ok(records);
        }
        let found = fetcher.read(Select::Keys(&keys))?;
        let stored = found.iter().filter(|record| !(fetcher.is_held)(&record.key));
        keys = stored.map(|record| anchor_key(record).clone()).collect();
        records.extend(found.into_iter().map(|record| (record.key.clone(), record)));
    }
}

/// The keys among these records whose entities are being handed over.
fn travelling(
    fetcher: &mut Fetcher<'_>,
    records: &HashMap<String, Record>,
) -> Result<HashSet<String>, StoreError> {
    let mut keys = Vec::from_iter(records.keys().filter(|key| !(fetcher.is_held)(key)).cloned());
    if keys.is_empty() || !fetcher.is_worker {
        return Ok(HashSet::default());
    }
    keys.sort();
    let handovers = fetcher.store.handovers(Inbox::Keys(&keys))?.into_iter();
    let current = handovers.filter(|handover| {
        records.get(&handover.key).is_some_and(|record| record.epoch == handover.epoch)
    });
    Ok(current.map(|handover| handover.key).collect())
}

/// Whether a stored entity is below another, as the rider of a mount that is being sent to them is.
fn hangs_from(key: &str, ancestor: &str, records: &HashMap<String, Record>) -> bool {
    let line = std::iter::successors(records.get(key), |record| records.get(anchor_key(record)));
    line.take(records.len()).any(|record| record.key == ancestor)
}

fn locate(key: &str, records: &HashMap<String, Record>, fetcher: &Fetcher<'_>) -> Whereabouts {
    // Another worker sends back a letter whose recipient has no record, so no worker may claim that letter.
    let is_here = |key: &str| {
        !((fetcher.is_leaving)(key) || (fetcher.is_deleted)(key))
            && (records.contains_key(key) || !fetcher.is_worker)
    };
    let mut line = Vec::<Record>::new();
    loop {
        let next = line.last().map_or(key, |record| anchor_key(record));
        let is_part = line.last().is_some_and(|record| !record.parent_key.is_empty());
        match records.get(next) {
            _ if next.is_empty() => return Whereabouts::Stored(line),
            _ if (fetcher.is_held)(next) && (is_part || !is_here(next)) => {
                return Whereabouts::Unreachable;
            }
            _ if (fetcher.is_held)(next) && line.is_empty() => return Whereabouts::Here,
            _ if (fetcher.is_held)(next) => return Whereabouts::Stored(line),
            // A scene entity has no record until it has first been in play.
            None if line.is_empty() && !next.starts_with(SCENE_PREFIX) => return Whereabouts::Gone,
            Some(record) if line.is_empty() && is_destroyed(record) => return Whereabouts::Gone,
            // Only the level can place a scene entity, and only the root's server has a resource. The length ends a cycle.
            Some(record)
                if record.scene_id == 0
                    && ![SINGLETON_PREFIX, LETTER_PREFIX]
                        .iter()
                        .any(|prefix| next.starts_with(prefix))
                    && line.len() < records.len() =>
            {
                line.push(record.clone())
            }
            _ => return Whereabouts::Unreachable,
        }
    }
}

/// Sends letters back, and returns whether any has gone. Among workers a mending does so, which fails if another
/// worker has claimed the letter.
fn readdress(fetcher: &mut Fetcher<'_>, mut letters: Vec<Record>) -> Result<bool, StoreError> {
    letters.iter_mut().for_each(send_back);
    if letters.is_empty() {
        return Ok(false);
    }
    if !fetcher.is_worker {
        fetcher.unused.extend(letters.iter().map(|letter| letter.key.clone()));
        fetcher.store.commit(&Checkpoint { saves: letters, ..Checkpoint::default() })?;
        return Ok(true);
    }
    while !letters.is_empty() {
        match fetcher.store.mend(&letters, &[]) {
            Err(StoreError::Held { key, .. } | StoreError::Changed(key))
                if letters.iter().any(|letter| letter.key == key) =>
            {
                letters.retain(|letter| letter.key != key)
            }
            outcome => return outcome.map(|()| true),
        }
    }
    Ok(false)
}

impl Collected {
    /// Yields the keys that the round has claimed.
    pub(crate) fn keys(&self) -> impl Iterator<Item = crate::ledger::Key> {
        let families = self.visitors.iter().map(|visitor| &visitor.fetched);
        let families = families.chain(self.letters.iter().map(|letter| &letter.enclosed));
        let letters =
            self.letters.iter().map(|letter| crate::ledger::Key::parse(&letter.record.key));
        families.flat_map(Fetched::keys).chain(letters)
    }
}
