//! The points of a history with their names, and which of them a time or a name means.

use std::time::{Duration, SystemTime};

use super::RewindError;
use crate::store::{
    Journal, StoreError,
    journal::{Access, NamedPoint, Names, Note, Point, PointInfo, Tables},
};

/// The most bytes in the name of a point, and the most names.
const MAX_NAME_SIZE: usize = 256;
const MAX_NAMES: usize = 10_000;

/// How many names a message lists.
const NAMES_SHOWN: usize = 10;

/// A moment in a world's past. A time means the last point at or before it that the history still has.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// A point, by its number.
    Point(Point),
    /// The point that has this name.
    Named(String),
    /// A time on the store's clock.
    At(SystemTime),
    /// This long before now.
    Ago(Duration),
}

impl From<Point> for When {
    fn from(point: Point) -> Self {
        Self::Point(point)
    }
}

impl From<&str> for When {
    fn from(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}

/// A history's points at one moment.
#[derive(Debug, Clone)]
pub struct Timeline {
    /// Oldest first.
    pub points: Vec<PointInfo>,
    names: Vec<NamedPoint>,
    now: i64,
}

impl Timeline {
    /// Reads the points and their names.
    pub fn of(journal: &mut dyn Journal) -> Result<Self, StoreError> {
        journal.run(Access::Read, |transaction| Self::read(transaction.tables))
    }

    pub(super) fn read(tables: &mut dyn Tables) -> Result<Self, StoreError> {
        Ok(Self {
            points: tables.points()?,
            names: Names::read_leniently(tables)?.0,
            now: tables.now()?,
        })
    }

    /// The names of a point, in the order in which they were given.
    pub fn names_of(&self, point: Point) -> impl Iterator<Item = &str> {
        self.names.iter().filter(move |named| named.point == point).map(|named| &*named.name)
    }

    /// Whether any point has this name.
    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|named| named.name == name)
    }

    /// Fails with a message that says which points there are.
    pub fn find(&self, when: &When) -> Result<PointInfo, RewindError> {
        let (Some(first), Some(last)) = (self.points.first(), self.points.last()) else {
            return Err(RewindError::NoSuchPoint(
                "the history has no points yet; it begins with the next checkpoint".into(),
            ));
        };
        let millis = |time: Duration| i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
        let found = match when {
            When::Point(point) => self.numbered(*point),
            When::Named(name) => self.named(name),
            When::At(time) => {
                self.at(time.duration_since(SystemTime::UNIX_EPOCH).map_or(i64::MIN, millis))
            }
            When::Ago(time) => self.ago(millis(*time)),
        };
        found.map_err(|problem| {
            RewindError::NoSuchPoint(format!(
                "{problem}; the history runs from {} to {}",
                spell(first),
                spell(last)
            ))
        })
    }

    fn numbered(&self, point: Point) -> Result<PointInfo, String> {
        match self.points.binary_search_by_key(&point, |info| info.point) {
            Ok(index) => Ok(self.points[index]),
            Err(index)
                if index > 0
                    && let Some(next) = self.points.get(index) =>
            {
                Err(format!(
                    "point {point} has been thinned out, between {} and {}",
                    spell(&self.points[index - 1]),
                    spell(next)
                ))
            }
            Err(_) => Err(format!("there is no point {point}")),
        }
    }

    fn named(&self, name: &str) -> Result<PointInfo, String> {
        if let Some(named) = self.names.iter().find(|named| named.name == name) {
            return self.numbered(named.point);
        }
        let latest =
            self.names.iter().rev().take(NAMES_SHOWN).map(|named| format!("{:?}", named.name));
        Err(match Vec::from_iter(latest).join(", ") {
            names if names.is_empty() => format!("no point is named {name:?}, nor anything else"),
            names => format!("no point is named {name:?}, and the latest names are {names}"),
        })
    }

    fn at(&self, time: i64) -> Result<PointInfo, String> {
        let ends =
            self.points.iter().skip(1).map(|next| next.at).chain([self.now.saturating_add(1)]);
        let current =
            self.points.iter().zip(ends).filter(|(info, end)| (info.at..*end).contains(&time));
        let mut found = Vec::from_iter(current.map(|(info, _)| info));
        // A time that was copied from a point means that point, even if the clock has stepped back since.
        if found.is_empty() {
            found.extend(self.points.iter().rfind(|info| info.at == time));
        }
        match found[..] {
            [info] => Ok(*info),
            [] => Err(format!("{} is outside the history", spell_time(time))),
            [first, .., last] => Err(format!(
                "{} came twice, since the clock stepped back, and can mean point {} or point {}",
                spell_time(time),
                first.point,
                last.point
            )),
        }
    }

    /// Counts back through the points, so that a step back of the clock counts as no time.
    fn ago(&self, time: i64) -> Result<PointInfo, String> {
        let (mut age, mut later) = (0_i64, self.now);
        let found = self.points.iter().rev().find(|info| {
            age = age.saturating_add(
                std::mem::replace(&mut later, info.at).saturating_sub(info.at).max(0),
            );
            age >= time
        });
        found.copied().ok_or_else(|| {
            format!("{} is outside the history", spell_time(self.now.saturating_sub(time)))
        })
    }
}

fn spell(info: &PointInfo) -> String {
    format!("point {} at {}", info.point, spell_time(info.at))
}

/// Spells milliseconds since the Unix epoch as RFC 3339, in UTC.
pub fn spell_time(millis: i64) -> String {
    const YEAR_10000: u64 = 253_402_300_800_000;
    match u64::try_from(millis) {
        Ok(since @ ..YEAR_10000) => {
            humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_millis(since))
                .to_string()
        }
        Ok(_) => "a time after 9999".to_owned(),
        Err(_) => "a time before 1970".to_owned(),
    }
}

/// Names a point, or else the latest. Returns the point that then has the name, which stays with the first point
/// that was given it.
pub fn name_point(
    journal: &mut dyn Journal,
    name: &str,
    when: Option<&When>,
) -> Result<Point, RewindError> {
    if name.trim().is_empty() || name.len() > MAX_NAME_SIZE {
        let problem =
            format!("the name of a point has 1 to {MAX_NAME_SIZE} bytes, and not only spaces");
        return Err(RewindError::Name(problem));
    }
    journal.run(Access::Upkeep, |transaction| {
        transaction.tables.lock_notes()?;
        let timeline = Timeline::read(transaction.tables)?;
        match timeline.find(when.unwrap_or(&When::Ago(Duration::ZERO))) {
            Ok(PointInfo { point, .. }) => add_name(
                transaction.tables,
                NamedPoint { name: name.to_owned(), point, is_automatic: false },
            ),
            Err(error) => Ok(Err(error)),
        }
    })?
}

/// The caller has locked the notes.
pub(super) fn add_name(
    tables: &mut dyn Tables,
    new: NamedPoint,
) -> Result<Result<Point, RewindError>, StoreError> {
    let mut names = Names::read_leniently(tables)?;
    if let Some(named) = names.0.iter().find(|named| named.name == new.name) {
        return Ok(Ok(named.point));
    }
    if names.0.len() >= MAX_NAMES {
        return Ok(Err(RewindError::Name(format!(
            "the history has {MAX_NAMES} names, and takes no more"
        ))));
    }
    let point = names.0.push_mut(new).point;
    names.write(tables).map(|()| Ok(point))
}

/// Takes a name away, so that its point is thinned like any other. Returns whether there was such a name.
pub fn unname_point(journal: &mut dyn Journal, name: &str) -> Result<bool, StoreError> {
    journal.run(Access::Upkeep, |transaction| {
        transaction.tables.lock_notes()?;
        let mut names = Names::read(transaction.tables)?;
        let had_it = names.0.extract_if(.., |named| named.name == name).count() > 0;
        names.write(transaction.tables).map(|()| had_it)
    })
}
