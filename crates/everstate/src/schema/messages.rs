//! The messages that a build knows.

use std::any::{Any, TypeId, type_name};

use super::RegisterError;
use crate::{
    NetMessage, Value,
    message::Delivery,
    value::{Buffer, Encoded, MAX_DEPTH, ReadError, Reader, Spelling, Strictness, Types},
};

/// A message type's index in the [`Registry`](super::Registry) that issued it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(u32);

impl MessageId {
    /// Returns the index, which counts from 0 in the order of registration.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

type Decode = fn(Encoded<'_>, Option<Strictness>) -> Result<Box<dyn Any + Send>, ReadError>;

#[derive(Debug, Clone)]
pub(crate) struct MessageType {
    pub(crate) name: String,
    pub(crate) ty: Spelling,
    pub(crate) reply: Spelling,
    /// Whether the message or its reply can contain a reference.
    pub(crate) may_refer: bool,
    pub(crate) delivery: Delivery,
    pub(crate) decode: Decode,
    pub(crate) decode_reply: Decode,
    /// Hashes a message of this type, apart from its floats and the targets of its references.
    pub(crate) outline: fn(&dyn Any) -> u64,
    type_id: TypeId,
    type_name: &'static str,
}

impl MessageType {
    /// Whether a server would refuse this message, or this reply to it, for a NaN or an infinity.
    pub(crate) fn is_not_finite(&self, value: Encoded<'_>, is_reply: bool) -> bool {
        let decode = if is_reply { self.decode_reply } else { self.decode };
        matches!(decode(value, Some(Strictness { nesting: MAX_DEPTH })), Err(ReadError::NotFinite))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Messages(Vec<MessageType>);

impl Messages {
    pub(super) fn add<M: NetMessage<E>, E>(&mut self) -> Result<MessageId, RegisterError> {
        if let Some(id) = self.id_of::<M>() {
            return Ok(id);
        }
        let name = M::name();
        if let Some(other) = self.0.iter().find(|known| known.name == name) {
            let reason = format!(
                "`{}` and `{}` are both messages of this name: give one of them another with #[net(name = \"…\")]",
                other.type_name,
                type_name::<M>()
            );
            return Err(RegisterError::Invalid { name, reason });
        }
        let (ty, reply) =
            (M::describe(&mut Types::default()), M::Reply::describe(&mut Types::default()));
        self.0.push(MessageType {
            name,
            ty: ty.spelling(),
            reply: reply.spelling(),
            may_refer: ty.may_refer() || reply.may_refer(),
            delivery: M::DELIVERY,
            decode: decode::<M, E>,
            decode_reply: decode::<M::Reply, E>,
            outline: outline::<M, E>,
            type_id: TypeId::of::<M>(),
            type_name: type_name::<M>(),
        });
        Ok(MessageId(self.0.len() as u32 - 1))
    }

    pub(crate) fn id_of<M: 'static>(&self) -> Option<MessageId> {
        self.ids().find(|&id| self.get(id).type_id == TypeId::of::<M>())
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = MessageId> + use<> {
        (0..self.0.len() as u32).map(MessageId)
    }

    pub(crate) fn get(&self, id: MessageId) -> &MessageType {
        &self.0[id.index()]
    }
}

fn decode<T: Value<E> + Send, E>(
    value: Encoded<'_>,
    strictness: Option<Strictness>,
) -> Result<Box<dyn Any + Send>, ReadError> {
    Ok(Box::new(Reader::<E>::strict(value, strictness).read::<T>()?))
}

fn outline<T: Value<E>, E>(message: &dyn Any) -> u64 {
    let mut buffer = Buffer::without_floats();
    let encoded =
        message.downcast_ref::<T>().map(|message| buffer.encode(|writer| message.write(writer)));
    xxhash_rust::xxh3::xxh3_64(encoded.and_then(Result::ok).unwrap_or_default().bytes)
}
