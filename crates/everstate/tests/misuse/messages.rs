//! Messages that cannot be sent as they are declared.

use everstate::{NetMessage, Value};

#[derive(Value, NetMessage)]
#[net(unreliable, reply = u8)]
struct UnreliableRequest;

#[derive(Value, NetMessage)]
#[net(ordered)]
struct UnknownOption;

#[derive(Value, NetMessage)]
#[net(reply)]
struct ReplyOfNoType;

#[derive(Value, NetMessage)]
struct OnAField(#[net(unreliable)] u8);

#[derive(Value, NetMessage)]
enum OnAVariant {
    #[net(unreliable)]
    Wave,
}

#[derive(NetMessage)]
#[net(engine = ())]
struct NotAValue;

#[derive(Value, NetMessage)]
#[net(engine = (), reply = std::fs::File)]
struct ReplyNotAValue;

#[derive(Value)]
struct NotAMessage;

fn send(_: impl NetMessage) {}

fn main() {
    send(NotAMessage);
    // A type that was refused causes no further error where it is used.
    send(UnreliableRequest);
}
