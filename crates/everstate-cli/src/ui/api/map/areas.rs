//! The maps that a world has, and how to look at one.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Plane;
use crate::ui::{
    api::{Answer, greatest, json},
    index::{Area, Index},
    world::World,
};

const MAX_AREAS: usize = 200;

/// How many points are sampled to decide what counts as an outlier.
const SAMPLE: usize = 4096;

#[derive(Deserialize)]
pub(in crate::ui::api) struct Choice {
    scope: Option<String>,
    #[serde(default)]
    container: String,
    at: Option<u64>,
}

/// Lists the areas and describes the chosen one, by default the one with the most points.
pub(in crate::ui::api) fn areas(world: &World, Choice { scope, container, at }: Choice) -> Answer {
    let (index, nowhere) = (world.at(at)?.index, Area::default());
    let used = index.areas.iter().filter(|(_, area)| area.records > 0);
    let listed = greatest(used, MAX_AREAS, |(_, area)| area.points.len());
    let name = scope.map(|scope| (scope, container));
    let name = name.or_else(|| listed.first().map(|first| first.0.clone())).unwrap_or_default();
    let area = index.areas.get(&name).unwrap_or(&nowhere);
    let describe = |(scope, container): &(String, String), area: &Area| json!({"scope": scope, "container": container, "records": area.records, "placed": area.points.len()});
    let bounds = bounds(&index, area);
    json(&json!({
        "areas": Value::from_iter(listed.iter().map(|&(name, area)| describe(name, area))),
        "area": describe(&name, area),
        "bounds": bounds,
        "plane": plane(&index, area, bounds.unwrap_or_default()),
        "grid": index.grid.filter(|_| !area.chunks.is_empty()),
    }))
}

/// The bounding box of an area's points, without outliers such as an entity that has been falling for a week.
fn bounds(index: &Index, area: &Area) -> Option<[[f64; 3]; 2]> {
    let points = area.points.iter().map(|&id| index.position(&index.rows[id as usize]));
    let sample = area.points.iter().step_by(area.points.len() / SAMPLE + 1);
    let mut sample = Vec::from_iter(sample.map(|&id| index.position(&index.rows[id as usize])));
    let (last, spare) = (sample.len().checked_sub(1)?, sample.len() / 100);
    let fences = [0, 1, 2].map(|axis| {
        sample.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
        let (low, high) = (sample[spare][axis], sample[last - spare][axis]);
        low - 4.0 * (high - low)..=high + 4.0 * (high - low)
    });
    let mut bounds = [[f64::MAX; 3], [f64::MIN; 3]];
    for point in points {
        for axis in (0..3).filter(|&axis| fences[axis].contains(&point[axis])) {
            bounds[0][axis] = bounds[0][axis].min(point[axis]);
            bounds[1][axis] = bounds[1][axis].max(point[axis]);
        }
    }
    Some(bounds)
}

/// Chooses the plane that omits the one axis which the grid does not divide, or else the shortest axis.
fn plane(index: &Index, area: &Area, [low, high]: [[f64; 3]; 2]) -> Plane {
    let [x, y, z] = [0, 1, 2].map(|axis| high[axis] - low[axis]);
    let grid = index.grid.filter(|_| !area.chunks.is_empty());
    match grid.map(|grid| grid.size.map(|side| side.is_some())) {
        Some([true, false, true]) => Plane::Xz,
        Some([true, true, false]) => Plane::Xy,
        Some([false, true, true]) => Plane::Zy,
        _ if y <= x.min(z) => Plane::Xz,
        _ if z <= x => Plane::Xy,
        _ => Plane::Zy,
    }
}
