//! PostgreSQL by hand, with a batch of rows in each statement.

use everstate_bevy::record::Record;
use postgres::{Client, NoTls};

use super::{Failure, Peer, sqlite::references};

const BATCH: usize = 5000;

pub(super) struct Postgres(Client);

impl Postgres {
    pub(super) fn open(url: &str) -> Result<Self, Failure> {
        let mut client = Client::connect(url, NoTls)?;
        client.batch_execute(
            r#"CREATE TABLE entities (
                key text COLLATE "C" PRIMARY KEY, container text COLLATE "C" NOT NULL, epoch bigint NOT NULL,
                version bigint NOT NULL, saved_at bigint NOT NULL, refs text, state bytea NOT NULL);
            CREATE INDEX ON entities (container);"#,
        )?;
        Ok(Self(client))
    }
}

fn column<'a, T>(records: &'a [Record], cell: impl Fn(&'a Record) -> T) -> Vec<T> {
    records.iter().map(cell).collect()
}

impl Peer for Postgres {
    fn upsert(&mut self, records: &[Record]) -> Result<(), Failure> {
        let mut transaction = self.0.transaction()?;
        let upsert = transaction.prepare(
            "INSERT INTO entities SELECT key, container, epoch, 1, saved_at, refs, state
            FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::text[], $6::bytea[])
                AS batch (key, container, epoch, saved_at, refs, state)
            ON CONFLICT (key) DO UPDATE SET container = excluded.container, epoch = excluded.epoch,
                version = entities.version + 1, saved_at = excluded.saved_at, refs = excluded.refs,
                state = excluded.state
            WHERE entities.epoch <= excluded.epoch",
        )?;
        for batch in records.chunks(BATCH) {
            transaction.execute(
                &upsert,
                &[
                    &column(batch, |record| &record.key),
                    &column(batch, |record| &record.container_id),
                    &column(batch, |record| i64::from(record.epoch.0)),
                    &column(batch, |record| record.saved_at),
                    &column(batch, references),
                    &column(batch, |record| &record.state),
                ],
            )?;
        }
        Ok(transaction.commit()?)
    }

    fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>, Failure> {
        let rows = self.0.query("SELECT key, state FROM entities ORDER BY key", &[])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }
}
