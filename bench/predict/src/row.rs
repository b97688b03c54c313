//! The rows, and how each figure follows from the frames of a round.

use crate::{
    game::FrameReport,
    workload::{STEPS_PER_SECOND, Scenario},
};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
    pub(crate) scenario: Scenario,
    pub(crate) figure: fn(&[FrameReport]) -> f64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Unit {
    Milliseconds,
    Steps,
    BytesPerSecond,
}

impl Unit {
    pub(crate) fn format(self, figure: f64) -> String {
        match self {
            Self::Milliseconds => format!("{figure:.3} ms"),
            Self::Steps => format!("{figure:.2} steps"),
            Self::BytesPerSecond => format!("{figure:.0} bytes/s"),
        }
    }
}

pub(crate) const ROWS: &[Row] = &[
    Row {
        name: "predict/rollback",
        unit: Unit::Milliseconds,
        scenario: Scenario::Nudged,
        figure: |frames| mean(rollbacks(frames).map(milliseconds)),
    },
    Row {
        name: "predict/rollback-steps",
        unit: Unit::Steps,
        scenario: Scenario::Nudged,
        figure: |frames| mean(rollbacks(frames).map(|frame| f64::from(frame.replayed_steps))),
    },
    Row {
        name: "predict/steady",
        unit: Unit::Milliseconds,
        scenario: Scenario::Steady,
        figure: |frames| mean(frames.iter().map(milliseconds)),
    },
    Row {
        name: "predict/input-bytes",
        unit: Unit::BytesPerSecond,
        scenario: Scenario::Steady,
        figure: |frames| per_second(frames.iter().map(|frame| frame.sent_bytes)),
    },
    Row {
        name: "predict/input-bytes-messages",
        unit: Unit::BytesPerSecond,
        scenario: Scenario::Steady,
        figure: |frames| per_second(frames.iter().map(|frame| frame.input_bytes)),
    },
];

fn rollbacks(frames: &[FrameReport]) -> impl Iterator<Item = &FrameReport> {
    frames.iter().filter(|frame| frame.replayed_steps > 0)
}

fn milliseconds(frame: &FrameReport) -> f64 {
    frame.client_time.as_secs_f64() * 1000.0
}

fn per_second(bytes_per_frame: impl Iterator<Item = usize>) -> f64 {
    mean(bytes_per_frame.map(|bytes| bytes as f64)) * f64::from(STEPS_PER_SECOND)
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}
