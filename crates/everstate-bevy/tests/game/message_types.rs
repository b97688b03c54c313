//! Messages as the plugin's derive declares them.

use bevy_ecs::prelude::*;
use everstate_bevy::{__private::Delivery, Bevy, prelude::*};

#[test]
fn a_message_and_its_reply_can_refer_to_entities() {
    #[derive(Value, NetMessage)]
    #[net(reply = Option<Entity>)]
    struct Open(Entity);

    #[derive(Value, NetMessage)]
    #[net(name = "at", unreliable)]
    struct Point<T>(T);

    fn declared<M: NetMessage<Bevy, Reply = R>, R>() -> (String, Delivery) {
        (M::name(), M::DELIVERY)
    }

    assert_eq!(declared::<Open, Option<Entity>>(), ("Open".into(), Delivery::Request));
    assert_eq!(declared::<Point<Entity>, ()>(), ("at<Entity>".into(), Delivery::Unreliable));
}
