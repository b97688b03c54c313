//! Holds groups equal to the plain updates that they stand for.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use glam::Quat;

use super::{cache::MAX_ENCODINGS, *};
use crate::{
    Handle, Stateful, Tick,
    ledger::{Ledger, NetId, Slot, Tables},
    schema::{ComponentId, FieldId, Registry},
    sync::{
        fields::{Decoder, Encoder, Numbering, View, Written},
        packets::{Header, MAX_GROUP_SIZE, Moment, Packer, read_entities},
        wire::{ConnectionToken, Cursor},
    },
    transport::{Bytes, MAX_DATAGRAM_SIZE},
};

#[derive(Stateful, Default, Clone)]
struct Sample {
    #[sync(range = -1024.0..=1024.0, precision = 0.002)]
    position: [f32; 3],
    #[sync(rotation_bits = 10)]
    rotation: Quat,
    #[sync(from = owner, precision = 1e-6)]
    unbounded: [f64; 2],
    #[sync(range = 0..=1i64 << 55)]
    tagged: (i64, bool, char),
    #[sync(range = 0..=9)]
    list: Vec<u8>,
    #[sync]
    text: String,
    #[sync]
    plain: u32,
}

impl Sample {
    /// Moves smoothly, and with `chaos` percent for each field, at random.
    fn change(&mut self, tick: u64, chaos: u8, random: &mut Rng) {
        let mut jumps = || random.u8(..100) < chaos;
        let jumps: [_; 7] = std::array::from_fn(|_| jumps());
        let angle = tick as f32 / 20.0;
        self.position = [angle.sin() * 4.0, angle.cos() * 4.0, angle];
        self.rotation = Quat::from_rotation_y(angle);
        if jumps[0] {
            self.position = [0; 3].map(|_| random.f32() * 2100.0 - 1050.0);
        }
        if jumps[1] {
            self.rotation = Quat::from_array([0; 4].map(|_| random.f32() - 0.5));
        }
        if jumps[2] {
            self.unbounded = [f64::from_bits(random.u64(..)), angle.into()];
        }
        if jumps[3] {
            self.tagged = (random.i64(0..1 << 55) >> random.u8(..56), random.u8(..9) == 0, 'a');
        }
        if jumps[4] {
            self.list = vec![random.u8(..10); random.usize(..9)];
        }
        if jumps[5] {
            self.text = "x".repeat(random.usize(..250));
        }
        self.plain += u32::from(jumps[6]);
    }
}

struct Everything;

impl View for Everything {
    fn sends(&self, _: &Tables, _: Slot, _: FieldId) -> bool {
        true
    }

    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick {
        tables.changed_at(slot, field).unwrap()
    }

    fn target(&self, _: &Tables, _: Handle) -> Option<NetId> {
        None
    }
}

struct Sender {
    ledger: Ledger,
    component: ComponentId,
    entities: Vec<(Slot, Sample)>,
    numbering: Arc<Numbering>,
    encoder: Encoder,
    cache: GroupCache,
    is_in_zone: bool,
    /// The plain updates of this tick, and their groups.
    updates: BTreeMap<u32, Vec<u8>>,
    groups: Vec<Group>,
}

impl Sender {
    fn new(count: u32, is_in_zone: bool) -> Self {
        let mut registry = Registry::<()>::default();
        let component = registry.register::<Sample>().unwrap();
        let mut ledger = Ledger::for_test(registry.schema());
        let add = |index| (ledger.add(Handle { index, generation: 0 }), Sample::default());
        let entities = (0..count).map(add).collect();
        let numbering = Numbering::new(ledger.tables.schema.clone());
        Self {
            encoder: Encoder::new(numbering.clone(), false, usize::MAX),
            cache: GroupCache::new(&numbering),
            updates: BTreeMap::new(),
            groups: Vec::new(),
            ledger,
            component,
            entities,
            numbering,
            is_in_zone,
        }
    }

    fn tick(&mut self, chaos: u8, random: &mut Rng) -> Tick {
        self.cache.end_tick(&mut [0]);
        self.ledger.end_tick();
        let (tick, mut size) = (self.ledger.tick, 0);
        self.cache.begin_tick(tick);
        self.updates.clear();
        self.groups.clear();
        for &mut (slot, ref mut sample) in &mut self.entities {
            if random.u8(..100) < chaos {
                continue;
            }
            sample.change(tick.0 + u64::from(slot.number()), chaos, random);
            self.ledger.publish::<_, ()>(slot, self.component, sample);
            let (tables, mut update) = (&self.ledger.tables, Vec::new());
            let changed =
                tables.fields(slot).filter(|&id| tables.changed_at(slot, id) == Some(tick));
            let written =
                self.encoder.for_datagram(&mut update, (tables, &Everything), slot, changed);
            if written == Written::Fields && self.cache.add(slot, &update) {
                size += update.len() + Group::MAX_GAP_SIZE;
                let last =
                    self.groups.last_mut().filter(|_| self.is_in_zone && size <= MAX_GROUP_SIZE);
                if !last.is_some_and(|last| last.try_add(slot)) {
                    self.groups.push(Group::of(slot, self.is_in_zone));
                    size = update.len() + Group::MAX_GAP_SIZE;
                }
                self.updates.insert(slot.number(), update);
            }
        }
        tick
    }

    /// This tick's datagrams for one client, each from its groups on, and the groups that each has.
    fn datagrams(&mut self, receipts: &Receipts) -> Vec<(Bytes, Vec<Group>)> {
        let mut packer = Packer::default();
        for &group in &self.groups {
            let encoding = self.cache.encode(group, receipts);
            packer.push_group(self.cache.take(encoding));
        }
        let header = Header { sent: Moment::untimed(self.ledger.tick), index: 0, needs: 0 };
        let (datagrams, manifest) =
            (packer.datagrams(ConnectionToken::NONE, header), packer.take_manifest());
        let strip = |(index, datagram): (usize, &Bytes)| {
            assert!(datagram.len() <= MAX_DATAGRAM_SIZE);
            let mut cursor = Cursor(&datagram[1 + ConnectionToken::SIZE..]);
            Header::read(&mut cursor, false).unwrap();
            assert!(cursor.prefixed().unwrap().is_empty());
            (datagram.slice_ref(cursor.0), manifest.groups(index).to_vec())
        };
        datagrams.iter().enumerate().map(strip).collect()
    }

    /// Splits expanded groups into updates, by the reader of plain datagrams.
    fn split(&self, expanded: &[u8]) -> Vec<(u32, Vec<u8>)> {
        let (mut decoder, mut updates) =
            (Decoder::new(self.numbering.clone(), false, usize::MAX), Vec::new());
        read_entities(Cursor(expanded), |slot, cursor| {
            let before = cursor.0;
            decoder.skip(cursor)?;
            updates.push((slot, before[..before.len() - cursor.0.len()].to_vec()));
            Ok(())
        })
        .unwrap();
        updates
    }
}

struct Receiver {
    decoder: GroupDecoder,
    receipts: Receipts,
    /// The acknowledged groups, each with the tick at which the server hears of it and its own tick.
    acknowledged: Vec<(u64, Tick, Group)>,
}

impl Receiver {
    fn new(sender: &Sender) -> Self {
        let decoder = GroupDecoder::new(&sender.numbering);
        Self { decoder, receipts: Receipts::default(), acknowledged: Vec::new() }
    }

    /// Takes the datagrams that arrive, in any order, and checks what they expand to. Returns the bytes sent.
    fn receive(
        &mut self,
        sender: &mut Sender,
        (loss, round_trip): (u8, u64),
        random: &mut Rng,
    ) -> usize {
        let tick = sender.ledger.tick;
        for (_, sent, group) in self.acknowledged.extract_if(.., |&mut (due, ..)| due <= tick.0) {
            self.receipts.add(sent, group);
        }
        self.receipts.forget_old(tick);
        let mut datagrams = sender.datagrams(&self.receipts);
        let size = datagrams.iter().map(|(bytes, _)| bytes.len()).sum();
        datagrams.extend(datagrams.first().cloned());
        random.shuffle(&mut datagrams);
        for (bytes, groups) in datagrams {
            if random.u8(..100) < loss {
                continue;
            }
            let expanded = self.decoder.expand(tick, Cursor(&bytes), &mut [0]).unwrap().unwrap();
            let slots = groups.iter().copied().flat_map(Group::slots).map(Slot::number);
            let plain = Vec::from_iter(slots.map(|slot| (slot, sender.updates[&slot].clone())));
            assert_eq!(sender.split(&expanded), plain);
            let due = tick.0 + round_trip + random.u64(..=u64::from(loss / 8));
            self.acknowledged.extend(groups.into_iter().map(|group| (due, tick, group)));
        }
        size
    }
}

#[test]
fn a_group_expands_to_the_plain_updates_whatever_each_client_has_acknowledged() {
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let (mut sender, chaos) =
            (Sender::new(70, seed % 2 == 0), [0, 3, 30, 90][seed as usize / 2]);
        let links = [(0, 1), (5, 3), (40, 4), (20, 12), (0, 29), (5, 40)];
        let mut receivers = links.map(|_| Receiver::new(&sender));
        let (mut sizes, mut plain) = (links.map(|_| 0), 0);
        for _ in 0..70 {
            sender.tick(chaos, random);
            plain += sender.updates.values().map(|update| update.len() + 1).sum::<usize>();
            for ((receiver, link), size) in receivers.iter_mut().zip(links).zip(&mut sizes) {
                *size += receiver.receive(&mut sender, link, random);
            }
        }
        assert!(sizes.iter().all(|&size| size <= plain + plain / 20), "{sizes:?} against {plain}");
        assert!(chaos > 3 || sizes[1] < plain * 2 / 3, "{sizes:?} against {plain}");
    }
}

#[test]
fn a_steady_turn_takes_few_bytes_even_where_the_rotation_omits_another_part() {
    let (random, mut sender) = (&mut Rng::with_seed(1), Sender::new(1, false));
    let mut receiver = Receiver::new(&sender);
    // The omitted part changes in every half turn, which takes 63 ticks.
    let sizes = Vec::from_iter((0..150).map(|_| {
        sender.tick(0, random);
        receiver.receive(&mut sender, (0, 3), random)
    }));
    assert!(sizes[12..].iter().all(|&size| size <= 8), "{sizes:?}");
}

#[test]
fn a_group_is_encoded_a_few_times_for_any_number_of_clients() {
    for (loss, round_trips, most) in [(0, 1, 1), (10, 20, MAX_ENCODINGS + 1)] {
        let (random, mut sender) = (&mut Rng::with_seed(1), Sender::new(5, true));
        let mut receivers = Vec::from_iter((0..60).map(|_| Receiver::new(&sender)));
        for _ in 0..45 {
            sender.tick(0, random);
            for (index, receiver) in (0..).zip(&mut receivers) {
                receiver.receive(&mut sender, (loss, 2 + index % round_trips), random);
            }
            let mut sent = Vec::from_iter(
                receivers.iter().map(|receiver| sender.datagrams(&receiver.receipts).remove(0).0),
            );
            sent.sort();
            sent.dedup();
            assert!(sent.len() <= most, "{} encodings", sent.len());
        }
    }
}

#[test]
fn a_datagram_whose_baselines_are_gone_is_dropped_and_is_no_error() {
    let (random, mut sender) = (&mut Rng::with_seed(1), Sender::new(3, true));
    let (mut receiver, mut late) = (Receiver::new(&sender), Vec::new());
    for _ in 0..2 * WINDOW {
        let tick = sender.tick(0, random);
        receiver.receive(&mut sender, (0, 2), random);
        late.push((tick, sender.datagrams(&receiver.receipts).remove(0).0));
    }
    let expands = [10, late.len() - 10].map(|index| {
        receiver.decoder.expand(late[index].0, Cursor(&late[index].1), &mut [0]).unwrap().is_some()
    });
    assert_eq!(expands, [false, true]);
}

#[test]
fn hostile_groups_give_an_error_or_a_bounded_expansion() {
    let (random, mut outcomes) = (&mut Rng::with_seed(2), [0; 3]);
    for is_in_zone in [false, true] {
        let mut sender = Sender::new(6, is_in_zone);
        let mut receiver = Receiver::new(&sender);
        for _ in 0..40 {
            let tick = sender.tick(10, random);
            receiver.receive(&mut sender, (0, 1), random);
            // The copy is damaged with the baselines in place, and then keeps what it made of the damage.
            let mut victim = GroupDecoder::new(&sender.numbering);
            let (whole, _) = sender.datagrams(&Receipts::default()).remove(0);
            for age in (1..12).filter(|&age| age < tick.0) {
                victim.expand(Tick(tick.0 - age), Cursor(&whole), &mut [0]).unwrap();
            }
            let (original, _) = sender.datagrams(&receiver.receipts).remove(0);
            for _ in 0..250 {
                let mut bytes = original.repeat(if random.u8(..30) == 0 { 20 } else { 1 });
                for _ in 0..random.u8(1..4) {
                    let (at, any) = (random.usize(..bytes.len()), random.u8(..));
                    let (byte, count) = (
                        random.choice([0, 0xff, any]).unwrap(),
                        random.choice([1, 1, 5, 12]).unwrap(),
                    );
                    bytes[at..].iter_mut().take(count).for_each(|old| *old = byte);
                }
                let tick =
                    random.choice([tick.0, tick.0, tick.0, tick.0 + 1, 0, u64::MAX]).unwrap();
                let outcome = victim.expand(Tick(tick), Cursor(&bytes), &mut [0]);
                assert!(outcome.iter().flatten().all(|updates| updates.len() <= MAX_EXPANDED_SIZE));
                outcomes[outcome.map_or(0, |updates| 1 + usize::from(updates.is_some()))] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 200), "{outcomes:?}");
}

#[test]
fn receipts_say_what_a_list_of_acknowledgements_would() {
    let mut random = Rng::with_seed(3);
    for is_in_zone in [false, true] {
        let (mut receipts, mut model, mut tick) = (Receipts::default(), Vec::new(), 100);
        for _ in 0..1500 {
            tick += if random.u8(..100) == 0 { 40 } else { random.u64(..2) };
            receipts.forget_old(Tick(tick));
            let [added, asked] =
                [0; 2].map(|_| Group::of(Slot::new(random.u32(62..66)).unwrap(), is_in_zone));
            let sent = tick - random.u64(1..45);
            receipts.add(Tick(sent), added);
            model.push((sent, added));
            model.retain(|&(sent, _)| sent + 50 > tick);
            let has = |age: usize| model.contains(&(tick - age as u64, asked));
            let expected = std::array::from_fn(|age| if has(age) { asked.members() } else { 0 });
            assert_eq!(receipts.by_age(Tick(tick), asked), expected);
        }
    }
}

#[test]
fn a_tick_of_history_stops_growing_at_its_limit() {
    let mut history = history::History::default();
    let kept =
        (0..20_000).filter(|&slot| history.add(Tick(1), slot, &[0; MAX_UPDATE_SIZE])).count();
    assert!((15_000..=(4 << 20) / MAX_UPDATE_SIZE).contains(&kept), "{kept}");
}
