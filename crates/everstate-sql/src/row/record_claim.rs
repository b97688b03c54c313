//! The usual case of [`KeyState::claim`], in a form that a statement can decide with no look-up first.

use everstate::{
    record::Epoch,
    store::{Claim, KeyState},
};

/// A claim that is granted if the record of its key has this epoch and this version.
pub(crate) struct RecordClaim<'a> {
    /// The claim's position among those of its call.
    pub(crate) index: usize,
    pub(crate) key: &'a str,
    pub(crate) epoch: i64,
    pub(crate) version: i64,
    pub(crate) new_epoch: Epoch,
}

impl<'a> RecordClaim<'a> {
    /// Returns such claims among `claims`, sorted by key. A key that is claimed twice is left out, since the
    /// order of its claims matters. So those returned can be granted before the others, with the same outcome.
    pub(crate) fn sorted(claims: &[Claim<'a>]) -> Vec<Self> {
        let mut sorted = Vec::from_iter(claims.iter().enumerate());
        sorted.sort_by_key(|(_, claim)| claim.key);
        let of_each_key = sorted.chunk_by(|(_, a), (_, b)| a.key == b.key);
        let sole = of_each_key.filter_map(|claims| match *claims {
            [(index, claim)] => Self::new(index, claim),
            _ => None,
        });
        sole.collect()
    }

    fn new(index: usize, claim: &Claim<'a>) -> Option<Self> {
        let (epoch, version) = claim.seen?;
        let new_epoch = KeyState::Record { epoch, version }.claim(claim).ok()?;
        let (epoch, version) = (epoch.0.into(), version.cast_signed());
        Some(Self { index, key: claim.key, epoch, version, new_epoch })
    }
}
