//! What the attributes declare about how fields and messages travel.

use std::time::Duration;

use everstate::{
    __private::{Delivery, Flow, Number, PackingOptions, Recipients},
    NetMessage, Stateful, Value,
    value::{ReadError, Reader, Writer},
};

fn flows<T: Stateful>() -> Vec<Flow> {
    T::declare().fields.into_iter().map(|field| field.sync.unwrap()).collect()
}

fn every(milliseconds: u64) -> Flow {
    Flow { interval: Duration::from_millis(milliseconds), ..Flow::PLAIN }
}

#[test]
fn each_option_sets_its_own_part() {
    #[derive(Stateful, Default)]
    struct Ship(
        #[sync] u8,
        #[sync(to = others)] u8,
        #[sync(to = owner, from = owner)] u8,
        #[sync(once)] u8,
        #[sync(interpolate)] f32,
        #[sync(rotation_bits = 10)] glam::Quat,
    );

    let packing = PackingOptions { rotation_bits: Some(10), ..PackingOptions::NONE };
    let expected = [
        Flow::PLAIN,
        Flow { to: Recipients::Others, ..Flow::PLAIN },
        Flow { to: Recipients::Owner, from_owner: true, ..Flow::PLAIN },
        Flow { once: true, ..Flow::PLAIN },
        Flow { interpolate: true, ..Flow::PLAIN },
        Flow { packing, ..Flow::PLAIN },
    ];
    assert_eq!(flows::<Ship>(), expected);
}

#[test]
fn an_interval_is_in_milliseconds_or_seconds() {
    #[derive(Stateful, Default)]
    struct Clock(
        #[sync(every = "250ms")] u8,
        #[sync(every = "0.1s")] u8,
        #[sync(every = "3600s")] u8,
        #[sync(every = "33.3ms")] u8,
    );

    let fraction = Flow { interval: Duration::from_micros(33_300), ..Flow::PLAIN };
    assert_eq!(flows::<Clock>(), [every(250), every(100), every(3_600_000), fraction]);
}

#[test]
fn ranges_and_precisions_are_constants_of_any_numeric_type() {
    const MAX_HP: u16 = 500;
    const STEP: f32 = 0.25;

    macro_rules! declare {
        ($range:expr, $end:expr) => {
            #[derive(Stateful, Default)]
            struct Body<const N: usize>(
                #[sync(range = -100..=100)] i8,
                #[sync(range = 0..=MAX_HP * 2)] u16,
                #[sync(range = -5_000_000_000..=0xffff_ffff_ffff)] i64,
                #[sync(range = -512.0..=Self::REACH, precision = 0.01)] f32,
                #[sync(range = 1..=N, precision = STEP / 2.0)] f32,
                #[sync(range = $range, precision = 2)] f32,
                #[sync(range = -$end..=$end)] i8,
            );
        };
    }
    declare!(0.0..=8.0, 1 + 2);

    impl<const N: usize> Body<N> {
        const REACH: f32 = 512.0;
    }

    let integers = |least, most| (Number::Integer(least), Number::Integer(most));
    let floats = |least, most| (Number::Float(least), Number::Float(most));
    let packings = flows::<Body<7>>().into_iter().map(|flow| flow.packing);
    assert_eq!(
        packings.map(|packing| (packing.range.unwrap(), packing.precision)).collect::<Vec<_>>(),
        [
            (integers(-100, 100), None),
            (integers(0, 1000), None),
            (integers(-5_000_000_000, 0xffff_ffff_ffff), None),
            (floats(-512.0, 512.0), Some(0.01)),
            (integers(1, 7), Some(0.125)),
            (floats(0.0, 8.0), Some(2.0)),
            (integers(-3, 3), None),
        ]
    );
}

#[test]
fn a_fields_option_replaces_the_types() {
    #[derive(Stateful, Default)]
    #[sync(to = others, every = "1s", precision = 0.5)]
    struct Cart(f32, #[sync(to = all, every = "2s", precision = 0.25)] f32, #[sync(once)] f32);

    let step = |step| PackingOptions { precision: Some(step), ..PackingOptions::NONE };
    let shared = Flow { to: Recipients::Others, packing: step(0.5), ..every(1000) };
    let own = Flow { packing: step(0.25), ..every(2000) };
    let once = Flow { once: true, interval: Duration::ZERO, ..shared };
    assert_eq!(flows::<Cart>(), [shared, own, once]);
}

#[test]
fn a_chunk_has_options_of_its_own_and_follows_the_types_but_for_those_of_numbers() {
    #[derive(Stateful, Default)]
    #[sync(to = owner, every = "1s", precision = 0.5, interpolate)]
    #[state(sync, from = owner, write = write, read = read)]
    struct Creature(f32);

    impl Creature {
        fn write(&self, _: &mut Writer) {}

        fn read(&mut self, _: &mut Reader) -> Result<(), ReadError> {
            Ok(())
        }
    }

    let [field, chunk] = flows::<Creature>()[..] else { panic!("a field and a chunk") };
    assert!(field.interpolate && !field.from_owner);
    assert_eq!(chunk, Flow { to: Recipients::Owner, from_owner: true, ..every(1000) });
}

#[test]
fn a_message_has_a_name_a_delivery_and_a_reply() {
    #[derive(Value, NetMessage)]
    struct Chat(String);

    #[derive(Value, NetMessage)]
    #[net(name = "ping", unreliable, engine = (), crate = everstate)]
    enum Ping {
        Here,
    }

    #[derive(Value, NetMessage)]
    #[net(reply = Option<T>)]
    struct Fetch<T>(T);

    fn declared<M: NetMessage<Reply = R>, R>() -> (String, Delivery) {
        (M::name(), M::DELIVERY)
    }

    assert_eq!(declared::<Chat, ()>(), ("Chat".into(), Delivery::Reliable));
    assert_eq!(declared::<Ping, ()>(), ("ping".into(), Delivery::Unreliable));
    assert_eq!(declared::<Fetch<Chat>, Option<Chat>>(), ("Fetch<Chat>".into(), Delivery::Request));
}
