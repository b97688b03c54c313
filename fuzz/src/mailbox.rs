//! The records of letters, and of the entities that they are for. The input is all the records of a world.

pub mod letters;
pub mod reads;

use everstate::{
    __private::LiveEdit,
    inspect::Inspector,
    record::Record,
    session::{Recipient, Sink},
    store::{MemoryStore, Store},
};

use crate::{
    engine::Node,
    game::trading::{self, BUILD, Badge, Gift, Purse},
    parts, record_parts,
};

/// The scope of letters, and of the entities that they carry.
const SCOPE: &str = "everstate:letters";

/// Opens a world on the input's records, unless the store or the session refuses them.
fn open(input: &[u8]) -> Option<(MemoryStore, Node)> {
    let mut store = trading::new_store();
    store.import(&mut record_parts::parse_all(input)?.into_iter().map(Ok)).ok()?;
    let node = trading::open(&store)?;
    Some((store, node))
}

fn spell<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<u8> {
    parts::join(&Vec::from_iter(records.into_iter().cloned().map(record_parts::spell)))
}

/// Returns the records of two traders, and those of each kind of letter with what it carries.
fn sample() -> (Vec<Record>, Vec<Vec<Record>>) {
    let mut store = trading::new_store();
    let mut node = trading::open(&store).unwrap();
    let [ada, bo] = trading::create(&mut node, ["ada", "bo"]);
    node.world.get_mut::<Purse>(ada).unwrap().friend = Some(bo);
    node.session.unload(bo);
    trading::save(&mut node);
    assert!(node.world.exists(bo), "a reference keeps a stand-in");

    let child = node.spawn();
    node.world.insert(child, Badge(3));
    node.publish();
    let mut letters = node.session.letters().unwrap();
    let (gift, key) = (Gift { coins: 5, about: Some(ada) }, |key: &str| Recipient::Key(key.into()));
    letters.post(Some(ada), &Recipient::Entity(bo), &gift).unwrap();
    letters.post(None, &key("ada"), &gift).unwrap();
    letters.post(Some(ada), &key("nobody"), &gift).unwrap();
    for is_required in [false, true] {
        assert!(letters.forward_insert(bo, BUILD.id::<Badge>(), &Badge(2), is_required));
    }
    letters.forward_child(bo, child, Vec::new());
    letters.forward_despawn(bo);
    trading::save(&mut node);

    let shown = store.records().into_iter().find(|record| record.key == "ada").unwrap();
    let mut edited = shown.clone();
    Inspector::default().set(&mut edited, "Purse.coins", "77").unwrap();
    LiveEdit::post(&mut store, &shown, &edited, "Purse.coins").unwrap();

    let (mail, mut traders): (Vec<_>, Vec<_>) =
        store.records().into_iter().partition(|record| record.scope_key == SCOPE);
    traders.retain(|record| ["ada", "bo"].contains(&&*record.key));
    let family = |letter: &Record| {
        let is_member = |record: &&Record| [&record.key, &record.parent_key].contains(&&letter.key);
        Vec::from_iter(mail.iter().filter(is_member).cloned())
    };
    let letters = mail.iter().filter(|record| record.parent_key.is_empty()).map(family);
    let letters = Vec::from_iter(letters);
    assert_eq!((letters.len(), mail.len()), (8, 9));
    (traders, letters)
}
