//! Coins by post: `/pay COINS NAME` in the chat sends them to any player, here, on another worker or offline.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{
    Player, Purse,
    player::{KEY_PREFIX, check_name},
};

/// Coins on their way. The checkpoint that takes them out of a purse saves the letter.
#[derive(Letter, Default, Debug)]
pub struct Payment {
    #[persist(conserved)]
    pub(super) coins: u32,
}

/// From the server to one player: what has become of a payment.
#[derive(Value, NetMessage, Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    /// It may have names, so it is not safe to show as it is.
    pub text: String,
}

/// A player has typed `/pay`, and this after it.
#[derive(EntityEvent)]
pub(super) struct Pay {
    pub(super) entity: Entity,
    pub(super) words: String,
}

fn tell(commands: &mut Commands, owner: Option<&Owner>, text: String) {
    if let Some(owner) = owner {
        commands.send(To::Client(owner.0), Notice { text });
    }
}

pub(super) fn send(
    pay: On<Pay>,
    mut purses: Query<(&mut Purse, &mut Player, &Owner)>,
    mut commands: Commands,
) {
    let Ok((mut purse, mut player, owner)) = purses.get_mut(pay.entity) else { return };
    let (coins, name) = pay.words.trim().split_once(char::is_whitespace).unwrap_or_default();
    let text = match (coins.parse::<u32>(), name.trim()) {
        (Ok(coins), _) if coins > purse.coins() => format!("You have only {} coins", purse.coins()),
        (Ok(coins @ 1..), name) if check_name(name).is_ok() => {
            commands.entity(pay.entity).post(format!("{KEY_PREFIX}{name}"), purse.withdraw(coins));
            player.given += u64::from(coins);
            format!("{coins} coins are on their way to {name}")
        }
        _ => "To send coins, type /pay COINS NAME, as in /pay 50 ada".to_owned(),
    };
    tell(&mut commands, Some(owner), text);
}

/// An offline player is here for this observer alone, and has no owner.
pub(super) fn receive(
    delivered: On<Delivered<Payment>>,
    mut purses: Query<(&mut Purse, &mut Player, Option<&Owner>)>,
    mut commands: Commands,
) {
    let Ok((mut purse, mut player, owner)) = purses.get_mut(delivered.entity) else { return };
    purse.deposit(&delivered.letter);
    player.taken += u64::from(delivered.letter.coins);
    let text = format!(
        "{} has sent you {} coins",
        name(delivered.from.as_deref()),
        delivered.letter.coins
    );
    tell(&mut commands, owner, text);
}

pub(super) fn take_back(
    returned: On<Returned<Payment>>,
    mut purses: Query<(&mut Purse, &mut Player, Option<&Owner>)>,
    mut commands: Commands,
) {
    // Only an operator deletes a player, and their coins go with them.
    let Some(Ok((mut purse, mut player, owner))) =
        returned.sender.map(|sender| purses.get_mut(sender))
    else {
        return;
    };
    purse.deposit(&returned.letter);
    player.taken += u64::from(returned.letter.coins);
    let (coins, name) = (returned.letter.coins, name(Some(&returned.to)));
    let text = match &returned.cause {
        ReturnCause::NotFound => format!("{coins} coins are back: nobody is called {name}"),
        cause => format!("{coins} coins are back: {cause}"),
    };
    tell(&mut commands, owner, text);
}

fn name(key: Option<&str>) -> &str {
    key.and_then(|key| key.strip_prefix(KEY_PREFIX)).unwrap_or("someone")
}
