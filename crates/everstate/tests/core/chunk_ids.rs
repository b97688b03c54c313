use everstate::{
    place::{Chunk, Container},
    record::Record,
};

fn placed(scope: &str, container: &str, part: &str) -> Record {
    let mut record = Record::new("a");
    (record.scope_key, record.container_id) = (scope.into(), container.into());
    record.part_id = part.into();
    record
}

#[test]
fn ids_match_the_vectors() {
    let lines = Vec::from_iter(include_str!("../vectors/chunk-ids.csv").lines().skip(1));
    assert_eq!(lines.len(), 12);
    for line in lines {
        let [scope, part, id] = Vec::from_iter(line.split(',')).try_into().unwrap();
        let chunk: Chunk = part.parse().unwrap();
        let container = Container::chunk(chunk).in_scope(scope);
        assert_eq!([container.scope(), container.part(), container.id()], [scope, part, id]);
        assert_eq!(container.in_scope("other").in_scope(scope).id(), id);
        assert_eq!(Container::from_ids(scope, id, part).as_chunk(), Some(chunk));
        assert_eq!(placed(scope, id, part).chunk(), Some(chunk));
        assert_eq!(placed(scope, id, part).container(), Some(container));

        // Only in the public world does the id itself say which chunk it is.
        for part in ["", "junk", "c/7/7/7"] {
            assert_eq!(
                placed(scope, id, part).chunk(),
                scope.is_empty().then_some(chunk),
                "{line}"
            );
        }
    }
}

#[test]
fn a_part_may_have_a_plus_and_leading_zeros() {
    let chunk: Chunk = "c/+1/-0000000000000/-002".parse().unwrap();
    assert_eq!(chunk.to_string(), "c/1/0/-2");
    let record = placed("world/alpha", "rt_7764605123837071696", "c/+1/00/-02");
    assert_eq!(record.chunk(), Some(chunk));
    assert_eq!(record.container().unwrap().part(), "c/1/0/-2");
}

#[test]
fn anything_else_is_no_part() {
    let shapes = ["", "c/", "c/1/2", "c/1/2/3/", "c/1/2/3/4", "C/1/2/3", "1/2/3", "c/1//3"];
    let numbers = ["1048576", "-1048577", "4294967296", " 1", "1.0", "0x1", "+-1", "+", "١"];
    for part in
        shapes.map(String::from).into_iter().chain(numbers.map(|number| format!("c/0/{number}/0")))
    {
        assert!(part.parse::<Chunk>().is_err(), "{part:?}");
    }
}

#[test]
fn cargo_and_named_containers_have_no_chunk() {
    for id in ["", "plaza", "rt_", "rt_x", "rt_-1", "rt_18446744073709551616"] {
        assert_eq!(placed("", id, "c/0/0/0").chunk(), None, "{id:?}");
    }
    let mut cargo = placed("", "rt_0", "c/0/0/0");
    cargo.carrier_key = "cart".into();
    assert_eq!((cargo.chunk(), cargo.container()), (None, None));
}

#[test]
fn a_runtime_container_is_no_chunk() {
    let container = Container::runtime(0);
    assert_eq!((container.id(), container.as_chunk()), ("rt_9223372036854775808", None));
}
