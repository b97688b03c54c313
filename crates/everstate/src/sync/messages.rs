//! Messages on the wire.
//!
//! ```text
//! step:     MESSAGE | the slot of the entity that it is addressed through, or 0 | body
//! datagram: MESSAGE | token | moment | its number | pieces that it needs | that slot | body | entities
//! body:     that entity's generation, if any | the message's number × 2, + 1 for a reply |
//!           the number of the request, if it is one or answers one | length | form
//! ```

use std::any::Any;

use super::{
    Violation,
    fields::{Decoder, Form, Numbering, write_links},
    wire::{Cursor, Put},
};
use crate::{
    ClientId, Handle,
    ledger::{FieldError, NetId, Slot},
    message::Delivery,
    schema::MessageId,
    value::{Cell, Encoded, Strictness},
};

/// Whether a message stands alone, or is a request or a reply, with the number of the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Alone,
    Request(u64),
    Reply(u64),
}

#[derive(Debug, Clone)]
pub(crate) struct OutgoingMessage {
    pub(crate) id: MessageId,
    pub(crate) part: Part,
    pub(crate) through: Option<Handle>,
    pub(crate) value: Cell,
}

/// A message in the bytes that every peer gets.
#[derive(Debug)]
pub(crate) struct EncodedMessage {
    pub(super) id: MessageId,
    pub(super) is_reliable: bool,
    /// The encoded message, from the slot of the entity that it is addressed through.
    pub(super) bytes: Vec<u8>,
    /// The entities that must be up to date when the message arrives.
    pub(super) entities: Vec<Slot>,
}

/// A message that has arrived, decoded.
#[derive(Debug)]
pub(crate) struct Arrival {
    /// The client that sent the message, or `None` for the server.
    pub(crate) from: Option<ClientId>,
    pub(crate) id: MessageId,
    pub(crate) part: Part,
    pub(crate) through: Option<Handle>,
    pub(crate) value: Box<dyn Any + Send>,
}

impl EncodedMessage {
    /// `name` returns an entity's slot in the local ledger and its id on the wire.
    pub(super) fn new(
        outgoing: &OutgoingMessage,
        numbering: &Numbering,
        name: impl Fn(Handle) -> Option<(Slot, NetId)>,
    ) -> Self {
        let (value, mut bytes) = (outgoing.value.get(), Vec::new());
        match outgoing.through.and_then(&name) {
            Some((_, id)) => [id.slot, id.generation].into_iter().for_each(|n| bytes.number(n)),
            None => bytes.push(0),
        }
        let is_reply = matches!(outgoing.part, Part::Reply(_));
        bytes.number(numbering.message_number(outgoing.id) * 2 + u32::from(is_reply));
        if let Part::Request(number) | Part::Reply(number) = outgoing.part {
            bytes.number(number);
        }
        let mut links = Vec::new();
        write_links(&mut links, value.links, |handle| Some(name(handle)?.1));
        bytes.number((links.len() + value.bytes.len()) as u64);
        bytes.extend(links.iter().chain(value.bytes));

        let handles = value.links.iter().map(|link| link.target).chain(outgoing.through);
        let mut entities: Vec<_> = handles.filter_map(|handle| Some(name(handle)?.0)).collect();
        entities.sort_unstable();
        entities.dedup();
        let delivery = numbering.schema.messages.get(outgoing.id).delivery;
        Self { id: outgoing.id, is_reliable: delivery != Delivery::Unreliable, bytes, entities }
    }
}

/// A message whose header has been parsed, but not its value.
#[derive(Debug)]
pub(super) struct UndecodedMessage<'a> {
    id: MessageId,
    part: Part,
    through: Option<NetId>,
    form: Form<'a>,
}

impl<'a> UndecodedMessage<'a> {
    /// Parses a message's header. The cursor is just after `slot`.
    pub(super) fn read(
        slot: u32,
        cursor: &mut Cursor<'a>,
        decoder: &mut Decoder,
    ) -> Result<Self, Violation> {
        let size_before = cursor.0.len();
        let generation = (slot != 0).then(|| cursor.number()).transpose()?;
        let number: usize = cursor.number()?;
        let id = decoder.numbering.message(number / 2)?;
        let part = match (decoder.numbering.schema.messages.get(id).delivery, number % 2) {
            (Delivery::Request, 0) => Part::Request(cursor.number()?),
            (Delivery::Request, _) => Part::Reply(cursor.number()?),
            (_, 0) => Part::Alone,
            _ => return Err(Violation::Malformed("a reply is to a message that takes none")),
        };
        let form = Form::read(cursor.prefixed()?, true)?;
        decoder.count_message(id, 1 + size_before - cursor.0.len());
        Ok(Self {
            id,
            part,
            through: generation.map(|generation| NetId { slot, generation }),
            form,
        })
    }

    /// Decodes the value. On a server, `from` is the sending client, with its limits on size and nesting.
    pub(super) fn open(
        self,
        from: Option<(ClientId, usize, u32)>,
        numbering: &Numbering,
        mut resolve: impl FnMut(NetId) -> Option<Handle>,
    ) -> Result<Arrival, Violation> {
        let Self { id, part, through, form } = self;
        let kind = numbering.schema.messages.get(id);
        if let Some((_, limit, _)) = from.filter(|&(_, limit, _)| form.bytes.len() > limit) {
            let name = &kind.name;
            return Err(Violation::Limit(format!("{name} is over the limit of {limit} bytes")));
        }
        let links: Vec<_> = form.links(&mut resolve).collect();
        let strictness = from.map(|(_, _, nesting)| Strictness { nesting });
        let decode = if let Part::Reply(_) = part { kind.decode_reply } else { kind.decode };
        let value = decode(Encoded { bytes: form.bytes, links: &links }, strictness)
            .map_err(|cause| FieldError::new(&kind.name, cause, strictness))?;
        let through = through.and_then(resolve);
        Ok(Arrival { from: from.map(|(client, ..)| client), id, part, through, value })
    }
}
