//! A client's inputs on the wire. Each datagram has all that the server has not acknowledged.
//!
//! ```text
//! datagram: INPUT | token | the tick of the last confirmation | the number of the first input | runs
//! run:      how many inputs are the same × 2, + 1 if they are left out | unless so, their frame
//! frame:    its size | a bit for each byte that differs from the frame before | those bytes
//! content:  each type's form, after its length unless that is fixed | the view, if any
//! ```

use std::{sync::Arc, time::Duration};

use super::{
    Violation,
    fields::{Form, write_links},
    wire::{Cursor, Put},
};
use crate::{
    Handle, Tick,
    ledger::{FieldError, NetId},
    prediction::{InputQueue, MAX_STEPS, StepInput, View},
    schema::{MAX_INPUT_SIZE, Schema},
    transport::MAX_DATAGRAM_SIZE,
    value::{Buffer, Encoded, ReadError, Strictness},
};

/// An input that has not changed waits this long for a datagram. One that has changed is sent at once.
pub(super) const SEND_INTERVAL: Duration = Duration::from_millis(25);

/// Appends inputs to the beginning of a datagram. If not all fit, the oldest that have no press are left out first.
pub(super) fn write<'i>(
    datagram: &mut Vec<u8>,
    confirmed: Tick,
    inputs: impl Iterator<Item = (u64, &'i Arc<StepInput>)>,
    schema: &Schema,
    target: impl Fn(Handle) -> Option<NetId>,
) {
    let mut inputs = Vec::from_iter(inputs);
    datagram.number(confirmed.0);
    let start = datagram.len();
    while let Some(&(mut next, _)) = inputs.first() {
        datagram.truncate(start);
        datagram.number(next);
        let mut previous = Vec::new();
        for run in inputs.chunk_by(|a, b| a.0 + 1 == b.0 && Arc::ptr_eq(a.1, b.1)) {
            if run[0].0 > next {
                datagram.number((run[0].0 - next) * 2 + 1);
            }
            let frame = frame(run[0].1, schema, &target);
            datagram.number(run.len() as u64 * 2);
            write_difference(datagram, &previous, &frame);
            (previous, next) = (frame, run[0].0 + run.len() as u64);
        }
        if datagram.len() <= MAX_DATAGRAM_SIZE {
            return;
        }
        let older = &inputs[..inputs.len() - 1];
        let plain =
            Vec::from_iter(older.iter().filter(|input| !input.1.has_press()).map(|input| input.0));
        match plain.get(plain.len() / 4) {
            Some(&last) => inputs.retain(|input| input.0 > last || input.1.has_press()),
            None => _ = inputs.remove(0),
        }
    }
}

fn frame(input: &StepInput, schema: &Schema, target: impl Fn(Handle) -> Option<NetId>) -> Vec<u8> {
    let mut frame = Vec::new();
    for (value, kind) in input.values.iter().map(|value| value.get()).zip(&schema.inputs) {
        let mut form = Vec::new();
        if kind.may_refer {
            write_links(&mut form, value.links, &target);
        }
        form.extend_from_slice(value.bytes);
        match kind.fixed_size {
            Some(_) => frame.extend(form),
            None => frame.prefixed(&form),
        }
    }
    frame.extend(input.view.into_iter().flat_map(View::to_bytes));
    frame
}

fn write_difference(out: &mut Vec<u8>, previous: &[u8], frame: &[u8]) {
    out.number(frame.len() as u64);
    let mask = out.len();
    out.resize(mask + frame.len().div_ceil(8), 0);
    for (index, &byte) in frame.iter().enumerate() {
        if byte != previous.get(index).copied().unwrap_or(0) {
            out[mask + index / 8] |= 1 << (index % 8);
            out.push(byte);
        }
    }
}

/// Reads the inputs that are new to the queue, and returns the tick of the client's last confirmation.
pub(super) fn read(
    mut cursor: Cursor<'_>,
    queue: &mut InputQueue,
    (schema, strictness): (&Schema, Strictness),
    resolve: impl Fn(NetId) -> Option<Handle>,
) -> Result<Tick, Violation> {
    let (confirmed, mut next) = (cursor.tick()?, cursor.number::<u64>()?);
    let (mut frame, mut buffer) = (Vec::new(), Buffer::default());
    while !cursor.is_empty() {
        let header: u64 = cursor.number()?;
        if !(1..=MAX_STEPS).contains(&(header / 2)) || !(1..InputQueue::MAX_NUMBER).contains(&next)
        {
            return Err(Violation::Malformed("inputs have numbers that they cannot have"));
        }
        let numbers = next..=next + header / 2 - 1;
        next += header / 2;
        if header.is_multiple_of(2) {
            read_difference(&mut cursor, &mut frame)?;
            if *numbers.end() > queue.newest() {
                queue.push(
                    numbers,
                    read_frame(Cursor(&frame), (schema, strictness), &resolve, &mut buffer)?,
                );
            }
        }
    }
    Ok(confirmed)
}

fn read_difference(cursor: &mut Cursor<'_>, frame: &mut Vec<u8>) -> Result<(), Violation> {
    let size: usize = cursor.number()?;
    if size > MAX_INPUT_SIZE + View::SIZE {
        return Err(Violation::Limit(format!(
            "an input is over the limit of {MAX_INPUT_SIZE} bytes"
        )));
    }
    frame.resize(size, 0);
    let mask = cursor.bytes(size.div_ceil(8))?;
    for index in (0..size).filter(|index| mask[index / 8] & 1 << (index % 8) != 0) {
        frame[index] = cursor.byte()?;
    }
    Ok(())
}

fn read_frame(
    mut cursor: Cursor<'_>,
    (schema, strictness): (&Schema, Strictness),
    resolve: impl Fn(NetId) -> Option<Handle>,
    buffer: &mut Buffer,
) -> Result<StepInput, Violation> {
    let mut values = Vec::new();
    for kind in &schema.inputs {
        let size = kind.fixed_size.map_or_else(|| cursor.number(), Ok)?;
        let form = Form::read(cursor.bytes(size)?, kind.may_refer)?;
        let links = Vec::from_iter(form.links(&resolve));
        values.push(
            match (kind.check)(Encoded { bytes: form.bytes, links: &links }, strictness, buffer) {
                Ok(value) => value,
                // A client replaces such an input itself, so only a changed client sends one.
                Err(ReadError::NotFinite) => kind.neutral.clone(),
                Err(cause) => {
                    return Err(FieldError::new(&kind.name, cause, Some(strictness)).into());
                }
            },
        );
    }
    let view = (!cursor.is_empty()).then(|| cursor.array()).transpose()?;
    Ok(StepInput { values, view: view.map(View::from_bytes) })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::{
        Press,
        prediction::Timing,
        schema::{InputValue, Registry},
        value::Reader,
    };

    type Keys = (Press, Vec<u8>, f32);

    const STRICTNESS: Strictness = Strictness { nesting: 32 };

    fn schema() -> Schema {
        let mut registry = <Registry>::default();
        registry.register_input::<Keys>().unwrap();
        registry.schema()
    }

    /// Sends inputs in one datagram, and returns those that steps then get.
    fn deliver(all: &[Keys]) -> Vec<Keys> {
        let input = |keys| InputValue::of::<_, ()>(keys, &mut Buffer::default()).unwrap();
        let inputs = Vec::from_iter(
            all.iter().map(|keys| Arc::new(StepInput { values: vec![input(keys)], view: None })),
        );
        let (mut datagram, mut queue, schema) = (Vec::new(), InputQueue::default(), schema());
        write(&mut datagram, Tick(7), (100..).zip(&inputs), &schema, |_| None);
        assert!(datagram.len() <= MAX_DATAGRAM_SIZE);
        assert_eq!(
            read(Cursor(&datagram), &mut queue, (&schema, STRICTNESS), |_| None).unwrap(),
            Tick(7)
        );
        let steps = (0..100).filter_map(|_| {
            queue.step(Duration::from_millis(10));
            let input = queue
                .applied()
                .input
                .as_ref()
                .filter(|_| queue.applied().timing != Timing::Missing)?;
            Some(<Reader<'_>>::new(input.values[0].get()).read().unwrap())
        });
        steps.collect()
    }

    fn keys(rng: &mut Rng, is_pressed: bool, size: usize) -> Keys {
        let mut press = Press::default();
        if is_pressed {
            press.tap();
        }
        (press, (0..size).map(|_| rng.u8(..)).collect(), rng.f32())
    }

    #[test]
    fn inputs_of_any_size_arrive_as_they_were_sent() {
        let mut rng = Rng::with_seed(1);
        let all =
            Vec::from_iter((0..30).map(|index| keys(&mut rng, index % 3 == 0, index % 7 * 3)));
        assert_eq!(deliver(&all), all);
    }

    #[test]
    fn when_not_all_inputs_fit_the_presses_and_the_newest_do() {
        let mut rng = Rng::with_seed(2);
        let all = Vec::from_iter((0..60).map(|index| keys(&mut rng, index % 20 == 1, 150)));
        let arrived = deliver(&all);
        assert!(
            [1, 21, 41, 59].iter().all(|&index| arrived.contains(&all[index])) && arrived.len() < 9
        );
    }

    #[test]
    fn a_float_that_is_not_finite_never_reaches_a_step() {
        assert_eq!(deliver(&[(Press::default(), vec![1], f32::NAN)]), [Keys::default()]);
    }

    #[test]
    fn any_bytes_are_read_or_refused() {
        let (mut rng, schema, mut accepted) = (Rng::with_seed(3), schema(), 0);
        let value =
            InputValue::of::<_, ()>(&keys(&mut rng, true, 2), &mut Buffer::default()).unwrap();
        let input =
            Arc::new(StepInput { values: vec![value], view: Some(View::from_bytes([1; 5])) });
        let mut valid = Vec::new();
        write(&mut valid, Tick(1), [(5, &input), (9, &input)].into_iter(), &schema, |_| None);
        for _ in 0..20_000 {
            let (mut bytes, mut queue) = (valid.clone(), InputQueue::default());
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..bytes.len());
                bytes.splice(at..=at, (0..rng.usize(..12)).map(|_| rng.u8(..) | rng.u8(..2) << 7));
            }
            accepted += u32::from(
                read(Cursor(&bytes), &mut queue, (&schema, STRICTNESS), |_| None).is_ok(),
            );
            (0..3).for_each(|_| queue.step(Duration::from_millis(10)));
        }
        assert!((1..20_000).contains(&accepted));
    }
}
