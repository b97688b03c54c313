//! Which point of a history an operator means.

use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};
use everstate::history::{
    Point, When,
    tools::{PointInfo, Timeline, spell_time},
};

/// The option of the commands that can read the past.
#[derive(clap::Args)]
pub(crate) struct At {
    /// Reads a store as it was: at a point, a point's name, a time such as 2027-01-02T12:00Z, or '10m ago'
    #[arg(long, value_name = "WHEN")]
    pub(crate) at: Option<String>,
}

/// Fails with a message that says which points there are.
pub(crate) fn find(timeline: &Timeline, text: &str) -> Result<PointInfo> {
    let named = timeline.find(&When::Named(text.to_owned()));
    let text = text.trim();
    let named = named.or_else(|_| timeline.find(&When::Named(text.to_owned())));
    match (named, parse(text).map(|when| timeline.find(&when))) {
        (Ok(named), Some(Ok(other))) if named.point != other.point => bail!(
            "{text:?} can be read two ways: as the name of point {} at {}, or as point {} at {}; give the \
             time of the one that you mean",
            named.point,
            spell_time(named.at),
            other.point,
            spell_time(other.at)
        ),
        (Ok(named), _) => Ok(named),
        (Err(_), Some(found)) => Ok(found?),
        (Err(_), None) if has_no_zone(text) => {
            let ends = timeline.points.first().zip(timeline.points.last());
            let ends = ends.map(|(first, last)| {
                format!(
                    "; the history runs from {} to {}",
                    spell_time(first.at),
                    spell_time(last.at)
                )
            });
            bail!(
                "{text:?} is another time in each time zone; give the date and the zone, as in \
                 2027-01-02T12:00Z or 2027-01-02T13:00+01:00{}",
                ends.unwrap_or_default()
            )
        }
        (Err(error), None) => Err(anyhow!(
            "{error}; give a point, a name, a time such as 2027-01-02T12:00Z, or a span such as '10m ago'"
        )),
    }
}

/// Reads a point's number, a time with a zone, or a span before now.
pub(crate) fn parse(text: &str) -> Option<When> {
    let ago = || humantime::parse_duration(text.strip_suffix("ago")?.trim()).ok();
    let time = || text.parse::<jiff::Timestamp>().and_then(SystemTime::try_from).ok();
    let point = text.parse().ok().map(|number| When::Point(Point(number)));
    point.or_else(|| ago().map(When::Ago)).or_else(|| time().map(When::At))
}

fn has_no_zone(text: &str) -> bool {
    text.parse::<jiff::civil::DateTime>().is_ok() || text.parse::<jiff::civil::Time>().is_ok()
}
