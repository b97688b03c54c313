//! The map. The size of an answer goes by the window that asks, and not by the world.

mod areas;
mod groups;
mod raster;

use everstate::place::Container;
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::areas::areas;
use self::{
    groups::{Colouring, Groups},
    raster::Raster,
};
use super::{Answer, Failure, Reply};
use crate::ui::{
    index::{Area, Index, RowId},
    world::{Latest, World},
};

/// With more entities in view, they are drawn into cells and not one by one.
const MAX_DOTS: usize = 3000;

/// How many of those in view are named even so.
const SAMPLE: usize = 16;

const MAX_CHUNKS: usize = 2000;

/// The most cells along each side of a view.
const MAX_SIDE: usize = 2048;

/// The axis that goes right, and the other. Z goes down and Y goes up.
#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Plane {
    Xz,
    Xy,
    Zy,
}

/// A rectangle of square cells on a plane.
#[derive(Deserialize)]
pub(super) struct View {
    #[serde(default)]
    scope: String,
    #[serde(default)]
    container: String,
    plane: Plane,
    colour: Colouring,
    /// The id of the one group to show.
    only: Option<String>,
    left: f64,
    top: f64,
    cell: f64,
    columns: usize,
    rows: usize,
}

impl Plane {
    fn project(self, [x, y, z]: [f64; 3]) -> [f64; 2] {
        match self {
            Self::Xz => [x, z],
            Self::Xy => [x, -y],
            Self::Zy => [z, -y],
        }
    }
}

impl View {
    /// In cells from its corner.
    fn locate(&self, position: [f64; 3]) -> [f64; 2] {
        let [across, down] = self.plane.project(position);
        [(across - self.left) / self.cell, (down - self.top) / self.cell]
    }

    fn cell_at(&self, position: [f64; 3]) -> Option<usize> {
        let [column, row] = self.locate(position);
        ((0.0..self.columns as f64).contains(&column) && (0.0..self.rows as f64).contains(&row))
            .then(|| row as usize * self.columns + column as usize)
    }

    fn touches(&self, corners: [[f64; 3]; 2]) -> bool {
        let [a, b] = corners.map(|it| self.locate(it));
        let mut sides = [self.columns, self.rows].into_iter().enumerate();
        sides.all(|(at, side)| a[at].max(b[at]) >= 0.0 && a[at].min(b[at]) <= side as f64)
    }
}

/// Answers with a u32 size, that much JSON, and then the [cells](Raster::cells) if there are too many
/// entities for dots.
pub(super) fn view(world: &World, view: View) -> Answer {
    let is_finite = [view.left, view.top, view.cell].iter().all(|it| it.is_finite());
    if !(is_finite && view.cell > 0.0 && view.columns.max(view.rows) <= MAX_SIDE) {
        return Err(Failure::asked_wrongly(format!(
            "a view has a finite corner, cells larger than 0, and at most {MAX_SIDE} of them a side"
        )));
    }
    let (latest, nowhere) = (world.latest(), Area::default());
    let index = &*latest.index;
    let area = index.areas.get(&(view.scope.clone(), view.container.clone())).unwrap_or(&nowhere);
    let mut groups = Groups::new(&latest, view.colour);
    let only = view.only.as_deref().map(|id| groups.find(id));

    let (mut raster, mut seen) = (Raster::new(view.columns * view.rows), Vec::new());
    let mut count = 0_usize;
    for &id in &area.points {
        let row = &index.rows[id as usize];
        let group = groups.count(row);
        if only.is_none_or(|it| it == Some(group))
            && let Some(cell) = view.cell_at(index.position(row))
        {
            raster.add(cell, id, group);
            count += 1;
            seen.extend((count <= MAX_DOTS).then_some(id));
        }
    }
    groups.choose_colours(world);
    let is_dense = count > MAX_DOTS;
    seen.truncate(if is_dense { SAMPLE } else { MAX_DOTS });

    let mut head = dots(index, &groups, &seen);
    head["count"] = count.into();
    head["isDense"] = is_dense.into();
    head["legend"] = groups.legend();
    head["chunks"] = chunks(&latest, &groups, area, &view).into();
    let head = head.to_string();
    let mut bytes = [&(head.len() as u32).to_le_bytes(), head.as_bytes()].concat();
    if is_dense {
        bytes.extend(raster.cells(|group| groups.colour(group)));
    }
    Ok(Reply { bytes, content_type: "application/octet-stream" })
}

/// A dot names its kind and its worker by their place in `labels`.
fn dots(index: &Index, groups: &Groups<'_>, rows: &[RowId]) -> Value {
    let mut labels = IndexSet::<&str>::new();
    let dots = Value::from_iter(rows.iter().map(|&id| {
        let (row, texts) = (&index.rows[id as usize], index.texts(id));
        json!({
            "key": texts.key,
            "name": texts.name,
            "at": index.position(row),
            "colour": groups.colour(groups.of(row)),
            "kind": labels.insert_full(&index.kinds[row.kind as usize].label).0,
            "worker": labels.insert_full(groups.worker_name(row)).0,
            "isPlayer": row.is_owned && texts.parent.is_empty(),
            "isInside": !(texts.parent.is_empty() && texts.carrier.is_empty()),
        })
    }));
    json!({"dots": dots, "labels": Vec::from_iter(labels)})
}

/// Those in view that have records or a holder, unless there are too many to tell apart.
fn chunks(latest: &Latest, groups: &Groups<'_>, area: &Area, view: &View) -> Option<Vec<Value>> {
    let (index, grid) = (&latest.index, latest.index.grid?);
    let homes = area.chunks.iter().map(|&at| (&index.homes[at as usize], groups.holder(at)));
    let homes = homes.map(|(home, holder)| (&home.container, home.records, holder));
    let is_empty = |it: &&Container| {
        view.container.is_empty() && it.scope() == view.scope && index.home_of(it).is_none()
    };
    let empty = latest.roster.workers.iter().flat_map(|worker| {
        worker.leases.iter().filter(is_empty).map(|it| (it, 0, Some(worker.name.as_str())))
    });
    let shown = homes.chain(empty).filter_map(|(container, records, holder)| {
        let low = container.as_chunk()?.coordinates();
        let corners = [low, low.map(|it| it + 1)].map(|it| grid.origin(it));
        let [a, b] = corners.map(|it| view.plane.project(it));
        let is_flat = a[0] == b[0] || a[1] == b[1];
        (!is_flat && view.touches(corners)).then_some((container, corners, records, holder))
    });
    let shown = Vec::from_iter(shown.take(MAX_CHUNKS + 1));
    (shown.len() <= MAX_CHUNKS).then(|| {
        Vec::from_iter(shown.into_iter().map(|(container, corners, records, holder)| {
            json!({
                "id": container.id(),
                "part": container.part(),
                "corners": corners,
                "records": records,
                "holder": holder,
                "colour": holder.and_then(|name| groups.worker_colour(name)),
            })
        }))
    })
}
