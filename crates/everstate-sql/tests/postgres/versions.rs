//! PostgreSQL 17 and later.

use std::{ops::ControlFlow, thread, time::Duration};

use everstate::{
    record::Record,
    store::{Select, conformance},
};
use everstate_sql::{import, open, open_read_only};
use everstate_test_postgres::{PoolMode, Pooler, Server};

use crate::workers::assert_conforms;

#[test]
fn a_new_server_conforms() {
    let Some(server) = Server::start_17() else { return };
    conformance::run(|name| open(&format!("{}&world={name}", server.url())));
    server.sql("CREATE DATABASE shared");
    assert_conforms(&server, &format!("{}&dbname=shared", server.url()));
}

#[test]
fn imports_and_exports_outlast_the_timeouts_of_the_role() {
    let Some(server) = Server::start_17() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 5) else { return };
    server.sql(
        "ALTER ROLE game SET transaction_timeout = '1s';
        ALTER ROLE game SET idle_in_transaction_session_timeout = '1s';
        ALTER ROLE game SET statement_timeout = '1s'",
    );
    let outlast = || thread::sleep(Duration::from_millis(1500));
    for url in [format!("{}&world=direct", server.url()), pooler.url()] {
        let mut records = (0..3000).map(|index| {
            if index == 1 {
                outlast();
            }
            Ok(Record::new(index.to_string()))
        });
        assert_eq!(import(&url, &mut records).unwrap().imported, 3000);

        let mut count = 0;
        let mut visit = |_| {
            count += 1;
            if count == 1 {
                outlast();
            }
            ControlFlow::Continue(())
        };
        open_read_only(&url).unwrap().read(Select::All, &mut visit).unwrap();
        assert_eq!(count, 3000);
    }
}
