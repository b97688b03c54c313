//! The map. The size of an answer depends on the browser's window, and not on the size of the world.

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

/// With more entities than this in view, they are drawn as a raster instead of as dots.
const MAX_DOTS: usize = 3000;

/// How many of the entities in view are still sent as dots along with a raster.
const SAMPLE: usize = 16;

const MAX_CHUNKS: usize = 2000;

/// The most cells along each side of a view.
const MAX_SIDE: usize = 2048;

/// The horizontal axis, then the vertical one. On the screen Z points down and Y points up.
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
    /// The point of the history to show.
    at: Option<u64>,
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
    /// Converts a position to cells from the view's top left corner.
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
        let [a, b] = corners.map(|corner| self.locate(corner));
        let mut sides = [self.columns, self.rows].into_iter().enumerate();
        sides.all(|(at, side)| a[at].max(b[at]) >= 0.0 && a[at].min(b[at]) <= side as f64)
    }
}

/// Answers with a u32 size, that much JSON, and then the [cells](Raster::cells) if there are too many
/// entities for dots.
pub(super) fn view(world: &World, view: View) -> Answer {
    let is_finite = [view.left, view.top, view.cell].iter().all(|number| number.is_finite());
    if !(is_finite && view.cell > 0.0 && view.columns.max(view.rows) <= MAX_SIDE) {
        return Err(Failure::asked_wrongly(format!(
            "a view has a finite corner, cells larger than 0, and at most {MAX_SIDE} of them a side"
        )));
    }
    let (latest, nowhere) = (world.at(view.at)?, Area::default());
    let index = &*latest.index;
    let area = index.areas.get(&(view.scope.clone(), view.container.clone())).unwrap_or(&nowhere);
    let mut groups = Groups::new(&latest, view.colour);
    let only = view.only.as_deref().map(|id| groups.find(id));

    let (mut raster, mut seen) = (Raster::new(view.columns * view.rows), Vec::new());
    let mut count = 0_usize;
    for &id in &area.points {
        let row = &index.rows[id as usize];
        let group = groups.count(row);
        if only.is_none_or(|only| only == Some(group))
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

/// Describes each row as a dot, whose kind and worker are indices into `labels`.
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

/// Returns the chunks in view that have records or a lease, or `None` if there are too many to tell apart.
fn chunks(latest: &Latest, groups: &Groups<'_>, area: &Area, view: &View) -> Option<Vec<Value>> {
    let (index, grid) = (&latest.index, latest.index.grid?);
    let homes = area.chunks.iter().map(|&at| (&index.homes[at as usize], groups.holder(at)));
    let homes = homes.map(|(home, worker)| (&home.container, home.records, worker));
    let is_empty = |lease: &&Container| {
        view.container.is_empty() && lease.scope() == view.scope && index.home_of(lease).is_none()
    };
    let empty = latest.roster.workers.iter().flat_map(|worker| {
        worker.leases.iter().filter(is_empty).map(|lease| (lease, 0, Some(worker.name.as_str())))
    });
    let shown = homes.chain(empty).filter_map(|(container, records, worker)| {
        let low = container.as_chunk()?.coordinates();
        let corners = [low, low.map(|axis| axis + 1)].map(|corner| grid.origin(corner));
        let [a, b] = corners.map(|corner| view.plane.project(corner));
        let is_flat = a[0] == b[0] || a[1] == b[1];
        (!is_flat && view.touches(corners)).then_some((container, corners, records, worker))
    });
    let shown = Vec::from_iter(shown.take(MAX_CHUNKS + 1));
    (shown.len() <= MAX_CHUNKS).then(|| {
        Vec::from_iter(shown.into_iter().map(|(container, corners, records, worker)| {
            json!({
                "id": container.id(),
                "part": container.part(),
                "corners": corners,
                "records": records,
                "holder": worker,
                "colour": worker.and_then(|name| groups.worker_colour(name)),
            })
        }))
    })
}
