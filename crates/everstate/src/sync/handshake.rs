//! A client's first message: who it says it is, and what it replicates.

use std::collections::BTreeMap;

use super::{
    MAX_LOGIN_SIZE, Violation, tag,
    wire::{Cursor, Put},
};
use crate::schema::Schema;

const PROTOCOL: u64 = 1;

/// A hash of each replicated component and field, by name. Both sides must have the same.
#[derive(Debug)]
pub(super) struct Signature(BTreeMap<String, u64>);

impl Signature {
    pub(super) fn of(schema: &Schema) -> Self {
        let components = schema.components().filter(|(_, component)| component.sync);
        let components = components.map(|(_, it)| (it.name.clone(), u64::from(it.singleton)));
        let fields = schema.fields().filter_map(|(_, field)| {
            let flow = field.sync?;
            // Only a chunk's bytes depend on the version.
            let version =
                if field.is_chunk() { schema.component(field.component).version } else { 0 };
            let text = format!("{} {version} {flow:?}", field.ty);
            Some((field.name.clone(), xxhash_rust::xxh3::xxh3_64(text.as_bytes())))
        });
        Self(components.chain(fields).collect())
    }

    pub(super) fn hello(&self, login: &str) -> Vec<u8> {
        let mut message = vec![tag::HELLO];
        message.number(PROTOCOL);
        message.prefixed(login.as_bytes());
        for (name, &hash) in &self.0 {
            message.prefixed(name.as_bytes());
            message.number(hash);
        }
        message
    }

    /// Gives the login of a client whose signature is this one.
    pub(super) fn check_hello(&self, message: &[u8]) -> Result<String, Violation> {
        let mut cursor = Cursor(message);
        if cursor.byte()? != tag::HELLO {
            return Err(Violation::Malformed("the first message is not a hello"));
        }
        let protocol: u64 = cursor.number()?;
        if protocol != PROTOCOL {
            return Err(Violation::Mismatch(format!(
                "the client speaks version {protocol} of the protocol and the server version {PROTOCOL}"
            )));
        }
        let login = cursor.text()?;
        if login.len() > MAX_LOGIN_SIZE {
            let reason = format!("the login is over the limit of {MAX_LOGIN_SIZE} bytes");
            return Err(Violation::Mismatch(reason));
        }
        let differ = |name: &str, how: &str| {
            let name: String = name.escape_debug().take(200).collect();
            Err(Violation::Mismatch(format!(
                "the client and the server are different builds: {name} {how}"
            )))
        };
        let mut ours = self.0.iter();
        loop {
            let theirs = match cursor.is_empty() {
                true => None,
                false => Some((cursor.text()?, cursor.number::<u64>()?)),
            };
            match (ours.next(), theirs) {
                (None, None) => return Ok(login.to_owned()),
                (Some((name, &hash)), Some((other, their_hash))) if name == other => {
                    if hash != their_hash {
                        return differ(name, "is declared differently");
                    }
                }
                (_, Some((name, _))) if !self.0.contains_key(name) => {
                    return differ(name, "is replicated only by the client");
                }
                (Some((name, _)), _) => return differ(name, "is replicated only by the server"),
                (None, Some(_)) => return Err(Violation::Malformed("a hello repeats a name")),
            }
        }
    }
}
