//! The first piece in each direction: a client's hello, with its login and schema, and the server's welcome.

use std::collections::BTreeMap;

use super::{
    MAX_LOGIN_SIZE, Violation, tag,
    wire::{ConnectionToken, Cursor, Put},
};
use crate::schema::Schema;

const PROTOCOL: u64 = 3;

/// The flags of a hello. With `HAS_PASS`, a pass follows the login.
const IS_REPAIR: u8 = 1;
const HAS_PASS: u8 = 2;

/// The bytes that a hello can have besides a login and the names that the server has too.
const HELLO_ROOM: usize = 256 << 10;

/// A hash of each replicated component, field and message, by name. Both sides must have the same.
#[derive(Debug)]
pub(super) struct Signature(BTreeMap<String, u64>);

#[derive(Debug)]
pub(super) struct Hello {
    pub(super) login: String,
    /// Empty unless another server has redirected the client here.
    pub(super) pass: Vec<u8>,
    /// Whether the client still has a world from an earlier connection.
    pub(super) is_repair: bool,
}

impl Signature {
    pub(super) fn of(schema: &Schema) -> Self {
        let hash = |text: String| xxhash_rust::xxh3::xxh3_64(text.as_bytes());
        let components = schema.components().filter(|(_, component)| component.sync);
        let components = components.map(|(_, component)| {
            (
                component.name.clone(),
                u64::from(component.singleton) + 2 * u64::from(component.is_predicted),
            )
        });
        let fields = schema.fields().filter_map(|(_, field)| {
            // Only the bytes of hand-written state (`#state`) depend on the component's version.
            let version =
                if field.is_handwritten() { schema.component(field.component).version } else { 0 };
            let text = format!("{} {version} {}", field.ty, field.sync?.spelling());
            Some((field.name.clone(), hash(text)))
        });
        let messages = schema.messages.ids().map(|id| schema.messages.get(id)).map(|message| {
            let text = format!("{} {} {}", message.ty, message.reply, message.delivery as u8);
            (format!("the message {}", message.name), hash(text))
        });
        let inputs =
            schema.inputs.iter().map(|input| (input.name.clone(), hash(input.ty.to_string())));
        Self(components.chain(fields).chain(messages).chain(inputs).collect())
    }

    /// The size of the largest hello that is accepted, in bytes.
    pub(super) fn hello_limit(&self) -> usize {
        self.hello("", &[], false).len() + MAX_LOGIN_SIZE + HELLO_ROOM
    }

    pub(super) fn hello(&self, login: &str, pass: &[u8], is_repair: bool) -> Vec<u8> {
        let mut piece = vec![tag::HELLO];
        piece.number(PROTOCOL);
        piece.push(
            if is_repair { IS_REPAIR } else { 0 } | if pass.is_empty() { 0 } else { HAS_PASS },
        );
        piece.prefixed(login.as_bytes());
        if !pass.is_empty() {
            piece.prefixed(pass);
        }
        for (name, &hash) in &self.0 {
            piece.prefixed(name.as_bytes());
            piece.number(hash);
        }
        piece
    }

    /// Fails unless the client's signature is this one.
    pub(super) fn check_hello(&self, piece: &[u8]) -> Result<Hello, Violation> {
        let mut cursor = Cursor(piece);
        if cursor.byte()? != tag::HELLO {
            return Err(Violation::Malformed("the first message is not a hello"));
        }
        let protocol: u64 = cursor.number()?;
        if protocol != PROTOCOL {
            return Err(Violation::Mismatch(format!(
                "the client speaks version {protocol} of the protocol and the server version {PROTOCOL}"
            )));
        }
        let (bits, login) = (cursor.byte()?, cursor.text()?);
        let pass = if bits & HAS_PASS == 0 { &[] } else { cursor.prefixed()? };
        let is_repair = bits & IS_REPAIR != 0;
        if login.len() > MAX_LOGIN_SIZE {
            let reason = format!("the login is over the limit of {MAX_LOGIN_SIZE} bytes");
            return Err(Violation::Limit(reason));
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
                (None, None) => {
                    return Ok(Hello { login: login.to_owned(), pass: pass.to_vec(), is_repair });
                }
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

/// The answer to a hello of the same build. It precedes the login check, and has none of the world's state.
#[derive(Debug, Clone, Copy)]
pub(super) struct Welcome {
    /// Identifies this run of the server. Entities keep their `NetId`s within a run.
    pub(super) run: u64,
    /// The token on this connection's packets.
    pub(super) stamp: ConnectionToken,
    /// The client's number, which is unique within this run.
    pub(super) client: u64,
    pub(super) value_size: usize,
    pub(super) byte_rate: u64,
    /// The world's time less the server's own, in microseconds. It wraps.
    pub(super) clock_offset: u64,
}

impl Welcome {
    /// The token on packets that clients share. It is odd, and a connection's own token is even.
    pub(super) fn shared_token(run: u64) -> ConnectionToken {
        ConnectionToken(run as u32 | 1)
    }

    pub(super) fn write(self) -> Vec<u8> {
        let mut piece = vec![tag::WELCOME];
        let numbers = [
            self.run,
            self.stamp.0.into(),
            self.client,
            self.value_size as u64,
            self.byte_rate,
            self.clock_offset,
        ];
        numbers.into_iter().for_each(|number| piece.number(number));
        piece
    }

    pub(super) fn read(piece: &[u8]) -> Result<Self, Violation> {
        let mut cursor = Cursor(piece);
        if cursor.byte()? != tag::WELCOME {
            return Err(Violation::Malformed("the first message is not a welcome"));
        }
        Ok(Self {
            run: cursor.number()?,
            stamp: ConnectionToken(cursor.number()?),
            client: cursor.number()?,
            value_size: cursor.number()?,
            byte_rate: cursor.number()?,
            clock_offset: cursor.number()?,
        })
    }
}
