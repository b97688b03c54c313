//! Options of replication that are badly written or at odds with each other.

use everstate::Stateful;

#[derive(Stateful, Default)]
struct UnknownWriter(#[sync(from = others)] u8);

#[derive(Stateful, Default)]
struct TwoAudiences(#[sync(to = owner, to = others)] u8);

#[derive(Stateful, Default)]
struct HiddenFromItsWriter(#[sync(from = owner, to = others)] u8);

#[derive(Stateful, Default)]
#[sync(from = owner)]
struct OnceFromTheOwner(#[sync(once)] u8);

#[derive(Stateful, Default)]
struct OnceAndOften(#[sync(once, every = "1s")] u8);

#[derive(Stateful, Default)]
struct OnceAndGliding(#[sync(once, interpolate)] f32);

#[derive(Stateful, Default)]
struct FlagWithAValue(#[sync(once = true)] u8);

#[derive(Stateful, Default)]
struct Unquoted(#[sync(every = 250)] u8);

#[derive(Stateful, Default)]
struct Minutes(#[sync(every = "2min")] u8);

#[derive(Stateful, Default)]
struct Negative(#[sync(every = "-1s")] u8);

#[derive(Stateful, Default)]
struct NoInterval(#[sync(every = "0.0ms")] u8);

#[derive(Stateful, Default)]
struct OverAnHour(#[sync(every = "3600.5s")] u8);

#[derive(Stateful, Default)]
struct Exclusive(#[sync(range = 0..100)] u8);

#[derive(Stateful, Default)]
struct OneEnd(#[sync(range = ..=100)] u8);

#[derive(Stateful, Default)]
struct Backwards(#[sync(range = 1..=-1)] i8);

#[derive(Stateful, Default)]
struct Letters(#[sync(range = 0..='z')] u8);

#[derive(Stateful, Default)]
struct NoStep(#[sync(precision = 0.0)] f32);

#[derive(Stateful, Default)]
struct NoBits(#[sync(rotation_bits)] [f32; 4]);

#[derive(Stateful, Default)]
struct PackedSave(#[persist(precision = 0.01)] f32);

#[derive(Stateful, Default)]
struct GlidingHook(#[sync(interpolate, hook = moved)] f32);

#[derive(Stateful, Default)]
#[sync(interpolate)]
struct GlidingEvent(f32, #[persist(event = Moved)] f32);

#[derive(Stateful, Default)]
#[sync(every = "1s")]
struct SlowMarker;

#[derive(Stateful, Default)]
#[sync(range = 0..=9)]
#[state(sync, write = save, read = load)]
struct NothingToPack;

#[derive(Stateful, Default)]
#[state(sync, interpolate, write = save, read = load)]
struct GlidingChunk;

#[derive(Stateful, Default)]
#[state(persist, once, write = save, read = load)]
struct ChunkNotSent;

#[derive(Stateful, Default)]
#[state(sync, once, from = owner, write = save, read = load)]
struct ChunkOnceFromTheOwner;

#[derive(Stateful, Default)]
struct PredictedAndWritten(#[sync(predict, from = owner)] f32);

#[derive(Stateful, Default)]
struct PredictedOnce(#[sync(predict, once)] f32);

#[derive(Stateful, Default)]
struct PredictedUnseen(#[sync(predict, to = others)] f32);

#[derive(Stateful, Default)]
struct TolerantOfNothing(#[sync(tolerance = 0.1)] f32);

#[derive(Stateful, Default)]
struct Intolerant(#[sync(predict, tolerance = -0.1)] f32);

fn main() {}
