//! Decides which points a history no longer keeps.
//!
//! Removing a point loses nothing else: the undos on both sides of it still lead to the points that are left.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Origin, PieceInfo, Point, PointInfo,
    notes::{Names, Note},
};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// From each age on, only the last point of each period is kept.
const TIERS: [Tier; 3] = [
    Tier { age: 10 * MINUTE, period: MINUTE },
    Tier { age: 3 * HOUR, period: HOUR },
    Tier { age: 3 * DAY, period: DAY },
];

#[derive(Debug, Clone, Copy)]
struct Tier {
    age: i64,
    period: i64,
}

/// How much of its past a store keeps: 30 days, in at most 1 GiB, unless that is changed here.
///
/// The latest point, and the points that the game or an operator has named, are kept whatever the caps are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct History {
    #[serde(rename = "bytes")]
    max_bytes: u64,
    #[serde(rename = "seconds")]
    max_seconds: u64,
}

impl Default for History {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, max_seconds: 30 * 24 * 3600 }
    }
}

impl History {
    /// The most bytes that the past takes in the store. Above that, it is thinned sooner.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// How far back the history reaches. With zero, it keeps only the points that have names.
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_seconds: age.as_secs(), ..self }
    }
}

impl Note for History {
    const NAME: &str = "caps";
}

/// How firmly a point is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Ordinary,
    /// It outlasts thinning, and falls only to a cap.
    Landmark,
    Kept,
}

#[derive(Debug)]
struct Candidate {
    info: PointInfo,
    /// The time since the point, in which no step back of the clock counts.
    age: i64,
    worth: Worth,
}

/// A history's points, oldest first.
#[derive(Debug)]
pub(super) struct Thinning(Vec<Candidate>);

impl Thinning {
    pub(super) fn new(points: &[PointInfo], names: &Names, now: i64) -> Self {
        let is_drastic = |info: &PointInfo| matches!(info.origin, Origin::Rewind | Origin::Import);
        let (mut all, mut age, mut later) = (Vec::new(), 0_i64, None::<&PointInfo>);
        for info in points.iter().rev() {
            age = age
                .saturating_add(later.map_or(now, |later| later.at).saturating_sub(info.at).max(0));
            let named = names.0.iter().filter(|named| named.point == info.point);
            let named =
                named.map(|named| if named.is_automatic { Worth::Landmark } else { Worth::Kept });
            let own = match later {
                None => Worth::Kept,
                Some(later) if is_drastic(later) || is_drastic(info) => Worth::Landmark,
                Some(_) => Worth::Ordinary,
            };
            all.push(Candidate { info: *info, age, worth: named.fold(own, Worth::max) });
            later = Some(info);
        }
        all.reverse();
        Self(all)
    }

    /// The points that are too old for their spacing, or for the history.
    pub(super) fn by_age(&self, caps: History) -> Vec<Point> {
        let max_age = i64::try_from(caps.max_seconds.saturating_mul(1000)).unwrap_or(i64::MAX);
        let is_due = |index: usize, [point, next]: &[Candidate; 2]| {
            // A period is thinned only once all of it is old enough, so that its pieces are merged once.
            let is_thinned = |&Tier { age, period }: &Tier| {
                let rest = period - point.info.at.rem_euclid(period);
                point.age.saturating_sub(rest) >= age && shares_period(point, next, period)
            };
            // The world at the greatest age is that of the last point before then.
            let is_expired = next.age >= max_age && point.worth < Worth::Kept;
            is_expired
                || (index > 0 && point.worth == Worth::Ordinary && TIERS.iter().any(is_thinned))
        };
        let due = self.0.array_windows().enumerate().filter(|&(index, pair)| is_due(index, pair));
        due.map(|(_, [point, _])| point.info.point).collect()
    }

    /// The points to give up next, if the pieces are over the cap. Only the undos before `frontier` can be merged.
    ///
    /// The tier that takes the most bytes has its older half thinned as the next tier is. So a burst of changes
    /// costs its own detail, and not the days before it.
    pub(super) fn by_size(
        &self,
        caps: History,
        pieces: &[PieceInfo],
        frontier: Point,
    ) -> Vec<Point> {
        if pieces.iter().map(|piece| piece.size).sum::<u64>() <= caps.max_bytes {
            return Vec::new();
        }
        let tier_of = |point: &Candidate| TIERS.partition_point(|tier| tier.age <= point.age);
        let mut tiers: [_; TIERS.len() + 1] = std::array::from_fn(|tier| (0, tier));
        for piece in pieces {
            let point =
                self.0.get(self.0.partition_point(|point| point.info.point < piece.span.last));
            tiers[point.map_or(0, tier_of)].0 += piece.size;
        }
        tiers.sort_by_key(|&(size, _)| std::cmp::Reverse(size));
        let settled = &self.0[..self.0.partition_point(|point| point.info.point < frontier)];
        let removable =
            |worth| settled.array_windows().filter(move |[point, _]| point.worth == worth);
        let heaviest = tiers[0].1;
        let of_heaviest =
            || removable(Worth::Ordinary).filter(|[point, _]| tier_of(point) == heaviest);
        let thinned = TIERS[heaviest.min(TIERS.len())..].iter().map(|tier| {
            let close =
                of_heaviest().filter(|[point, next]| shares_period(point, next, tier.period));
            let mut points = Vec::from_iter(close.map(|[point, _]| point.info.point));
            points.truncate(points.len().div_ceil(2));
            points
        });
        let oldest = [Worth::Ordinary, Worth::Landmark].into_iter().map(|worth| {
            Vec::from_iter(removable(worth).take(1).map(|[point, _]| point.info.point))
        });
        thinned.chain(oldest).find(|points| !points.is_empty()).unwrap_or_default()
    }
}

fn shares_period(point: &Candidate, next: &Candidate, period: i64) -> bool {
    point.info.at.div_euclid(period) == next.info.at.div_euclid(period)
}
