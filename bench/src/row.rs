//! A row: one piece of work, done by Everstate and by its peer, if it has one.

use std::{error::Error, time::Duration};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
    pub(crate) target: Target,
    pub(crate) measure: Measure,
}

/// Fails if either side did the work wrongly.
pub(crate) type Measure = fn() -> Result<Samples, Box<dyn Error>>;

impl Row {
    pub(crate) const fn timed(name: &'static str, lead: f64, measure: Measure) -> Self {
        Self::beside_peer(name, Unit::Milliseconds, lead, measure)
    }

    pub(crate) const fn beside_peer(
        name: &'static str,
        unit: Unit,
        lead: f64,
        measure: Measure,
    ) -> Self {
        Self { name, unit, target: Target::Lead(lead), measure }
    }

    pub(crate) const fn alone(name: &'static str, unit: Unit, measure: Measure) -> Self {
        Self { name, unit, target: Target::None, measure }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    /// The least that Everstate's lead over the peer may be.
    Lead(f64),
    /// The most that Everstate's figure may be.
    AtMost(f64),
    None,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Unit {
    Milliseconds,
    Bytes,
    Megabytes,
    PerSecond,
    Times,
    Count,
}

/// A figure for each side. Lower is better.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Figures {
    pub(crate) everstate: f64,
    pub(crate) peer: f64,
}

/// What a row reports.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Medians {
    pub(crate) everstate: f64,
    pub(crate) peer: Option<f64>,
}

impl Medians {
    pub(crate) fn lead(self) -> Option<f64> {
        self.peer.map(|peer| peer / self.everstate)
    }
}

/// Figures that were taken in turn, so that a busy spell on the machine slows both sides.
#[derive(Debug, Default, Clone)]
pub(crate) struct Samples {
    everstate: Vec<f64>,
    peer: Vec<f64>,
}

impl Samples {
    /// The one figure of a row that has no peer.
    pub(crate) fn alone(figure: f64) -> Self {
        Self { everstate: vec![figure], peer: Vec::new() }
    }

    pub(crate) fn push(&mut self, figures: Figures) {
        self.everstate.push(figures.everstate);
        self.peer.push(figures.peer);
    }

    pub(crate) fn medians(&self) -> Medians {
        Medians {
            everstate: median(self.everstate.iter().copied()),
            peer: (!self.peer.is_empty()).then(|| median(self.peer.iter().copied())),
        }
    }
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians() {
        let mut samples = Samples::default();
        for (everstate, peer) in [(90.0, 10.0), (1.0, 30.0), (2.0, 20.0)] {
            samples.push(Figures { everstate, peer });
        }
        assert_eq!(samples.medians(), Medians { everstate: 2.0, peer: Some(20.0) });
        samples.push(Figures { everstate: 4.0, peer: 40.0 });
        assert_eq!(samples.medians(), Medians { everstate: 3.0, peer: Some(25.0) });
    }
}
