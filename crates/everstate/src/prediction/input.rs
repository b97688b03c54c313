//! What a player gives one step.

use std::time::Duration;

use crate::schema::InputValue;

/// Whether a step has the input that was meant for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// The input is this step's own. It always is on a client, and for a host's own player.
    OnTime,
    /// The input was meant for an earlier step, and is used now because it has a press.
    Late,
    /// No input has come. The last one is repeated without its presses for 100 ms, and then the default stands in.
    #[default]
    Missing,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StepInput {
    /// One value for each of the schema's types of input.
    pub(crate) values: Vec<InputValue>,
    pub(crate) view: Option<View>,
}

impl StepInput {
    pub(crate) fn has_press(&self) -> bool {
        self.values.iter().flat_map(InputValue::presses).any(|(_, count)| count > 0)
    }

    pub(super) fn without_presses(&self) -> Self {
        let mut copy = self.clone();
        copy.values.iter_mut().for_each(|value| value.set_presses(|_, _| false));
        copy
    }
}

/// The moment of the server's time that a client was showing when it sampled an input. The inputs that follow
/// keep the same view, and count on from it, so that they can be sent as repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct View {
    /// In units of [`View::UNIT`]. It wraps after 12 days.
    time: u32,
    /// The low bits of that input's number.
    input: u8,
}

impl View {
    pub(crate) const SIZE: usize = 5;
    const UNIT: Duration = Duration::from_micros(250);

    pub(super) fn new(time: Duration, input: u64) -> Self {
        Self { time: Self::units(time), input: input as u8 }
    }

    /// The moment that the input with this number was shown, taken to be within days of `near`.
    pub(crate) fn time(self, input: u64, period: Duration, near: Duration) -> Duration {
        let ahead = self.time.wrapping_sub(Self::units(near)) as i32;
        let near = near - Duration::from_nanos((near.as_nanos() % Self::UNIT.as_nanos()) as u64);
        let first = match Self::UNIT * ahead.unsigned_abs() {
            distance if ahead < 0 => near.saturating_sub(distance),
            distance => near.saturating_add(distance),
        };
        first.saturating_add(period.saturating_mul((input as u8).wrapping_sub(self.input).into()))
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::SIZE] {
        let [a, b, c, d] = self.time.to_le_bytes();
        [a, b, c, d, self.input]
    }

    pub(crate) fn from_bytes([a, b, c, d, input]: [u8; Self::SIZE]) -> Self {
        Self { time: u32::from_le_bytes([a, b, c, d]), input }
    }

    fn units(time: Duration) -> u32 {
        (time.as_nanos() / Self::UNIT.as_nanos()) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_counts_on_by_steps_and_outlasts_the_wrap_of_its_time() {
        let period = Duration::from_millis(10);
        for start in [Duration::from_secs(1), View::UNIT * u32::MAX, Duration::from_secs(9_000_000)]
        {
            let view = View::from_bytes(View::new(start, 1020).to_bytes());
            let now = start + Duration::from_micros(300_010);
            assert_eq!(view.time(1020, period, now), start);
            assert_eq!(view.time(1030, period, now), start + 10 * period);
        }
    }
}
