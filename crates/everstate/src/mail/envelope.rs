//! What a letter's record says besides the letter: its kind, its recipient and its sender.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Handle,
    ledger::{Birth, Key, Slot, Tables},
    place::{Container, Places},
    record::{LETTER_PREFIX, LETTER_SCOPE, Record, TO_KEY},
    records::{StateBuilder, StateFault, displace},
    value::{Buffer, Type},
};

/// The containers of the letters that are on their way out and back, and of the entities that letters carry.
const WAITING: &str = "waiting";
const RETURNED: &str = "returned";
const ENCLOSED: &str = "enclosed";

/// The containers of the letters whose handler has ended the game: on their way back, and after it has done so again.
const FAILED: &str = "failed";
const STUCK: &str = "stuck";

/// What the key of an operator's edit starts with. Unlike a letter, an edit is no part of the history.
const EDIT_PREFIX: &str = "everstate:edit:";

const TO: &str = "everstate:Envelope.to";
const FROM: &str = "everstate:Envelope.from";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A letter of the game's.
    Letter,
    /// Components that were inserted on a stand-in.
    Insert,
    /// Components that those require, and that the recipient gets only if it lacks them.
    Require,
    /// A child that a stand-in was given.
    Child,
    Despawn,
    /// An operator's edit.
    Edit,
}

impl Kind {
    const NAMES: [(Self, &str); 6] = [
        (Self::Letter, "letter"),
        (Self::Insert, "insert"),
        (Self::Require, "require"),
        (Self::Child, "child"),
        (Self::Despawn, "despawn"),
        (Self::Edit, "edit"),
    ];
}

/// A sender or a recipient.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Party {
    pub(crate) key: String,
    pub(crate) birth: Option<Birth>,
    /// Whether it is whichever entity has the key, even one that is made later.
    is_by_key: bool,
}

impl Party {
    pub(crate) fn by_key(key: &str) -> Self {
        Self { key: key.to_owned(), birth: None, is_by_key: true }
    }

    /// An entity that is in play, or the one that a stand-in stands for.
    pub(crate) fn of(tables: &Tables, entity: Handle) -> Option<Self> {
        let birth = tables.slot(entity).and_then(|slot: Slot| tables.birth(slot));
        Some(Self { key: tables.key_of(entity)?.to_string(), birth, is_by_key: false })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Envelope {
    pub(crate) kind: Kind,
    pub(crate) to: Option<Party>,
    pub(crate) from: Option<Party>,
    pub(crate) is_returned: bool,
    /// The world's time when the letter was posted.
    pub(crate) posted_at: Duration,
}

impl Envelope {
    pub(super) fn containers() -> [Container; 3] {
        [WAITING, RETURNED, FAILED].map(|id| Container::from_ids(LETTER_SCOPE, id, ""))
    }

    /// Returns `None` for a record of a kind that this build does not know.
    pub(super) fn of(record: &Record) -> Option<Self> {
        let party = |entry| {
            let found = record.references.iter().find(|reference| reference.entry == entry)?;
            Some(Party { key: found.key.clone(), birth: found.birth, is_by_key: entry == TO_KEY })
                .filter(|party| !party.key.is_empty())
        };
        let time = record.key.get(group_of(&record.key).len()..)?.get(..12)?;
        Some(Self {
            kind: Kind::NAMES.iter().find(|(_, name)| *name == record.name)?.0,
            to: party(TO).or_else(|| party(TO_KEY)),
            from: party(FROM),
            is_returned: record.container_id != WAITING,
            posted_at: Duration::from_millis(u64::from_str_radix(time, 16).ok()?),
        })
    }

    /// The entity that the letter is on its way to. A letter that comes back to nobody is for the root's server.
    pub(crate) fn recipient(&self) -> Option<&Party> {
        if self.is_returned { self.from.as_ref() } else { self.to.as_ref() }
    }

    /// Makes the letter's record. The keys of the letters to one entity are adjacent, in the order of posting.
    pub(crate) fn seal(&self, serial: &Key, mut state: StateBuilder) -> Result<Record, StateFault> {
        let prefix = if self.kind == Kind::Edit { EDIT_PREFIX } else { LETTER_PREFIX };
        let to = self.to.as_ref().map_or("", |to| &to.key).as_bytes();
        // The first half of a generated key differs between two runs of one seed, whose order of delivery must not.
        let group = xxh3_64(if to.len() == 24 { &to[12..] } else { to });
        let (time, mut buffer) = (self.posted_at.as_millis(), Buffer::default());
        let to = if self.to.as_ref().is_some_and(|to| to.is_by_key) { TO_KEY } else { TO };
        for (entry, party) in [(to, &self.to), (FROM, &self.from)] {
            let target = party.as_ref().map(|_| Handle { index: 0, generation: 0 });
            let value = buffer
                .encode::<()>(|writer| writer.write(&target))
                .expect("a reference can be written");
            let name = |_| party.clone().map(|party| (party.key, party.birth)).unwrap_or_default();
            state.push(entry, Some(Type::Option(Type::Reference.into()).spelling()), value, name);
        }
        let name = Kind::NAMES
            .iter()
            .find(|(kind, _)| *kind == self.kind)
            .expect("each kind has a name")
            .1;
        let mut record = Record {
            name: name.to_owned(),
            scope_key: LETTER_SCOPE.to_owned(),
            container_id: if self.is_returned { RETURNED } else { WAITING }.to_owned(),
            owned: true,
            replicated: false,
            ..Record::new(format!("{prefix}{group:016x}:{time:012x}{serial}"))
        };
        state.finish(&mut record)?;
        Ok(record)
    }
}

/// The start of a letter's key that the letters to the same entity share.
pub(super) fn group_of(key: &str) -> &str {
    key.rfind(':').map_or(key, |end| &key[..=end])
}

/// Readdresses a letter whose recipient is gone: to its sender, and if that is gone too, to nobody.
pub(crate) fn send_back(record: &mut Record) {
    if record.container_id == WAITING {
        return RETURNED.clone_into(&mut record.container_id);
    }
    for reference in record.references.iter_mut().filter(|reference| reference.entry == FROM) {
        (reference.key, reference.birth) = Default::default();
    }
}

/// Keeps a letter whose handler has ended the game from doing so at every start. It goes back, unless it was on its way back.
pub(crate) fn set_aside(record: &mut Record) {
    let is_returned = record.container_id != WAITING;
    let fate = if is_returned { "is kept, and not tried again" } else { "goes back to its sender" };
    let to =
        Envelope::of(record).and_then(|envelope| envelope.to).map(|to| to.key).unwrap_or_default();
    tracing::error!(
        "the game has ended while handling the letter {:?} for {to:?}, which {fate}",
        record.key
    );
    (if is_returned { STUCK } else { FAILED }).clone_into(&mut record.container_id);
}

/// Why a letter that is on its way back was not delivered.
pub(crate) fn return_cause(record: &Record) -> super::ReturnCause {
    if record.container_id == FAILED {
        super::ReturnCause::Failed
    } else {
        super::ReturnCause::NotFound
    }
}

/// Makes a family a part of the letter with this key. Its root comes first, and its references in components for which
/// `is_relationship` holds are to the letter meanwhile.
pub(crate) fn enclose(
    family: &mut [Record],
    letter: &str,
    is_relationship: impl Fn(&str) -> bool,
    geography: &Places,
) {
    let Some(root) = family.first_mut() else { return };
    displace(root, ENCLOSED, geography);
    letter.clone_into(&mut root.parent_key);
    for reference in root
        .references
        .iter_mut()
        .filter(|reference| is_relationship(crate::schema::split_entry(&reference.entry).0))
    {
        (reference.key, reference.birth) = (letter.to_owned(), None);
    }
    for record in family {
        (record.scope_key, record.part_id) = (LETTER_SCOPE.to_owned(), String::new());
        if record.carrier_key.is_empty() {
            (record.container_id, record.owned) = (ENCLOSED.to_owned(), true);
        }
    }
}

/// Takes a family out of its letter, and puts its root below the entity with this key, or with none in the world.
pub(super) fn unpack(family: &mut [Record], letter: &str, parent: Option<&str>) {
    for record in family {
        (record.scope_key, record.container_id, record.owned) = Default::default();
        if record.parent_key == letter {
            let is_cargo = record.traits().is_some_and(|traits| traits.cargo);
            record.parent_key.clear();
            let anchor = if is_cargo { &mut record.carrier_key } else { &mut record.parent_key };
            parent.unwrap_or_default().clone_into(anchor);
            for reference in
                record.references.iter_mut().filter(|reference| reference.key == letter)
            {
                parent.unwrap_or_default().clone_into(&mut reference.key);
            }
        }
    }
}
