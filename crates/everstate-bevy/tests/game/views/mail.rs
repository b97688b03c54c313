//! Messages of each kind, and the account of who had to get which.

use std::collections::{BTreeMap, BTreeSet};

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{Bevy, prelude::*};

use super::{audit::ensure, state::Label};

#[derive(Value, Debug, Clone)]
pub(crate) struct Body {
    /// Higher in each message than in the last. The marks of the entity in `about` were raised to this number.
    pub(crate) number: u32,
    pub(crate) about: Option<Entity>,
    pub(crate) padding: Vec<u8>,
}

#[derive(Value, NetMessage)]
pub(crate) struct Note(pub(crate) Body);

#[derive(Value, NetMessage)]
#[net(unreliable)]
pub(crate) struct Blip(pub(crate) Body);

/// It is answered with its number, unless that is a multiple of five.
#[derive(Value, NetMessage)]
#[net(reply = u32)]
pub(crate) struct Question(pub(crate) Body);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Note,
    Blip,
    Question,
}

impl Class {
    pub(crate) const ALL: [Self; 3] = [Self::Note, Self::Blip, Self::Question];

    pub(crate) fn send(self, commands: &mut Commands, to: To, body: Body) {
        match self {
            Self::Note => commands.send(to, Note(body)),
            Self::Blip => commands.send(to, Blip(body)),
            Self::Question => commands.send(to, Question(body)),
        }
    }
}

/// What an app's observers have had since it was last emptied.
#[derive(Resource, Default)]
pub(super) struct Inbox {
    /// Each with its sender, and with the label that its entity had at that moment.
    pub(super) arrivals: Vec<(Option<ClientId>, u32, Option<Label>)>,
    pub(super) replies: Vec<(Option<ClientId>, u32, Result<u32, ReplyError>)>,
}

pub(crate) fn track(app: &mut App) {
    fn note<M: NetMessage<Bevy>>(app: &mut App, body: fn(&M) -> &Body) {
        app.track_message::<M>();
        app.add_observer(
            move |on: On<FromClient<M>>, labels: Query<&Label>, mut inbox: ResMut<Inbox>| {
                let body = body(&on.message);
                let label = body.about.and_then(|entity| labels.get(entity).ok());
                inbox.arrivals.push((Some(on.client), body.number, label.copied()));
            },
        );
        app.add_observer(
            move |on: On<FromServer<M>>, labels: Query<&Label>, mut inbox: ResMut<Inbox>| {
                let body = body(&on.message);
                let label = body.about.or(on.entity).and_then(|entity| labels.get(entity).ok());
                inbox.arrivals.push((None, body.number, label.copied()));
            },
        );
    }

    fn answer(question: &Question, to: ReplyTo<Question>, mut commands: Commands) {
        if !question.0.number.is_multiple_of(5) {
            commands.reply(to, question.0.number);
        }
    }

    app.init_resource::<Inbox>();
    note(app, |note: &Note| &note.0);
    note(app, |blip: &Blip| &blip.0);
    note(app, |question: &Question| &question.0);
    app.add_observer(|on: On<FromClient<Question>>, commands: Commands| {
        answer(&on.message, on.reply_to, commands)
    });
    app.add_observer(|on: On<FromServer<Question>>, commands: Commands| {
        answer(&on.message, on.reply_to, commands)
    });
    app.add_observer(|on: On<Replied<Question>>, mut inbox: ResMut<Inbox>| {
        inbox.replies.push((on.client, on.request.0.number, on.result.clone()));
    });
}

/// One direction between a player and the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Route {
    pub(super) player: usize,
    pub(super) is_to_server: bool,
}

/// One message that may arrive along one route.
#[derive(Debug, Clone, Copy)]
pub(super) struct Posting {
    pub(super) class: Class,
    /// Counts the player's connections.
    pub(super) connection: u32,
    /// Whether it is sure to have been addressed to this recipient.
    pub(super) is_certain: bool,
    /// The tag of its entity.
    pub(super) tag: u32,
    /// Whether the recipient is sure to have that entity, as it was marked or later.
    pub(super) is_marked: bool,
}

#[derive(Default)]
pub(super) struct Postbook {
    postings: BTreeMap<(Route, u32), Posting>,
    arrived: BTreeSet<(Route, u32)>,
    replied: BTreeSet<(Route, u32)>,
    last_reliable: BTreeMap<Route, u32>,
}

impl Postbook {
    pub(super) fn post(&mut self, route: Route, number: u32, posting: Posting) {
        self.postings.insert((route, number), posting);
    }

    pub(super) fn arrive(&mut self, route: Route, number: u32, label: Option<Label>) {
        let what = format!("message {number} on {route:?}");
        let posting = self.postings.get(&(route, number));
        let posting = posting.unwrap_or_else(|| panic!("{what} was not for its recipient"));
        assert!(self.arrived.insert((route, number)), "{what} came twice");
        if posting.class != Class::Blip {
            let last = self.last_reliable.insert(route, number).unwrap_or(0);
            assert!(last < number, "{what} came after {last}");
            let mut passed = self.postings.range((route, last + 1)..(route, number));
            let skipped = passed.find(|(_, earlier)| {
                earlier.class != Class::Blip
                    && earlier.is_certain
                    && earlier.connection == posting.connection
            });
            assert!(skipped.is_none(), "{what} came before {skipped:?}");
        }
        let Some(label) = label else {
            // An unreliable one can come after its entity has gone, and so can any of a client's.
            let may_be_late = posting.class == Class::Blip || route.is_to_server;
            return assert!(!posting.is_marked || may_be_late, "{what} came before its entity");
        };
        assert_eq!(label.tag, posting.tag, "the entity of {what}");
        let mark = match route.is_to_server {
            true => label.owners_mark,
            false => label.mark.min(label.slow_mark),
        };
        assert!(!posting.is_marked || mark >= number, "{what}, {posting:?}, found {label:?}");
    }

    /// `route` is that of the request.
    pub(super) fn reply(&mut self, route: Route, number: u32, result: Result<u32, ReplyError>) {
        let what = format!("request {number} on {route:?}");
        assert!(self.postings.contains_key(&(route, number)), "{what} was never made");
        assert!(self.replied.insert((route, number)), "{what} has two replies");
        if let Ok(reply) = result {
            assert!(reply == number && self.arrived.contains(&(route, number)), "{what}: {reply}");
        }
    }

    /// The server may refuse the writes that this player has made to an entity so far.
    pub(super) fn excuse_writes(&mut self, player: usize, is_at_risk: impl Fn(u32) -> bool) {
        let route = Route { player, is_to_server: true };
        for (_, posting) in self.postings.range_mut((route, 0)..=(route, u32::MAX)) {
            posting.is_marked &= !is_at_risk(posting.tag);
        }
    }

    /// A server that has crashed reports no replies.
    pub(super) fn excuse_server(&mut self, host: Option<usize>) {
        let routes = self.postings.keys().copied();
        self.replied
            .extend(routes.filter(|(route, _)| !route.is_to_server || Some(route.player) == host));
    }

    /// `connection` gives the one that a player has now.
    pub(super) fn check(&self, connection: impl Fn(usize) -> Option<u32>) -> Result<(), String> {
        for (key, posting) in &self.postings {
            let has_arrived = self.arrived.contains(key);
            let is_due = posting.is_certain
                && posting.class != Class::Blip
                && connection(key.0.player) == Some(posting.connection);
            ensure!(has_arrived || !is_due, "{key:?} has not arrived: {posting:?}");
            let is_asked = posting.class == Class::Question && (posting.is_certain || has_arrived);
            ensure!(!is_asked || self.replied.contains(key), "{key:?} has no reply: {posting:?}");
        }
        Ok(())
    }
}
