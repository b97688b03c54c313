use serde_json::{Value, json};

use crate::hamlet::on_each_store;

#[test]
fn records_and_bytes_are_added_up_three_ways() {
    on_each_store(|shell, store| {
        assert_eq!(
            shell.succeeds(&format!("stats {store} --top 2")),
            "\
5 records, 169 bytes of state, 2 owned, 0 unreadable

PREFAB    RECORDS  BYTES  SHARE
(none)          3     89  52.7%
chest           1     40  23.7%
(1 more)        1     40  23.7%

CONTAINER  RECORDS  BYTES  SHARE
c/0/0/1          1     67  39.6%
(cargo)          1     40  23.7%
(2 more)         3     62  36.7%

COMPONENT  RECORDS  BYTES  SHARE
Purse            2     38  22.5%
Seed             2     36  21.3%
(5 more)         5     83  49.1%
"
        );
        let stats: Value = shell.succeeds(&format!("stats {store} --json")).parse().unwrap();
        let cellar = json!({ "scope": "keep", "name": "cellar", "records": 1, "bytes": 40 });
        assert_eq!((&stats["records"], &stats["containers"][2]), (&json!(5), &cellar));
        assert_eq!(stats["components"][6], json!({ "name": "Locked", "records": 1, "bytes": 0 }));
    });
}
