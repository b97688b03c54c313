//! How much space each kind, component and container takes.

use serde_json::{Value, json};

use super::{Answer, Nothing, greatest, json};
use crate::{
    stats::{Share, Shares},
    ui::{index::clip, world::World},
};

/// How many rows of each table are named. The rest are added up.
const MAX_ROWS: usize = 25;

pub(super) fn space(world: &World, _: Nothing) -> Answer {
    let index = world.latest().index;
    let kinds = greatest(&index.kinds, usize::MAX, |&(id, kind)| (kind.bytes, id));
    let kinds = kinds.into_iter().map(|(id, kind)| {
        ([id, &*kind.label], Share { records: kind.records.into(), bytes: kind.bytes })
    });
    json(&json!({
        "total": index.stats.total,
        "owned": index.stats.owned,
        "unreadable": index.stats.unreadable,
        "kinds": table("id", kinds),
        "components": shares(&index.stats.components),
        "containers": shares(&index.stats.containers),
    }))
}

fn shares(shares: &Shares) -> Value {
    table("scope", shares.rows().into_iter().map(|row| ([row.scope, row.name], row.share)))
}

/// Each row is `[qualifier, name]` and a share. The qualifier tells apart rows of the same name.
fn table<'a>(qualifier: &str, mut rows: impl Iterator<Item = ([&'a str; 2], Share)>) -> Value {
    let named = Vec::from_iter(rows.by_ref().take(MAX_ROWS).map(|([first, name], share)| {
        json!({qualifier: clip(first), "name": clip(name), "records": share.records, "bytes": share.bytes})
    }));
    let (count, bytes) = rows.fold((0_u64, 0), |sums, row| (sums.0 + 1, sums.1 + row.1.bytes));
    json!({"rows": named, "rest": {"count": count, "bytes": bytes}})
}
