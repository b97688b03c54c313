//! Opens, closes, loads, unloads and sends, in order with a system's other commands.

use bevy_ecs::prelude::*;
use everstate::{
    __private::{Letter, NetMessage},
    ClientId,
    session::Session,
};

use crate::{
    Bevy, LoadError, WorldSetup,
    apply::Contents,
    engine::handle,
    frame::{
        self,
        requests::{Request, request},
    },
    history::{Rewind, RewindError, RewindFailed},
    info::with_open_world,
    letters::Recipient,
    messages::{ReplyTo, To},
    open_world::OpenWorld,
    place::{Container, ContainerFailed, Drained, ReadFailed, Selection},
    read::{ReadData, ReadQuery, Rows},
};

/// What a game does with its world, as methods of `Commands`.
pub trait EverstateCommands: sealed::Sealed {
    /// Opens a world, after closing the one that is open.
    /// [`WorldOpened`](crate::events::WorldOpened) follows, or
    /// [`WorldClosed`](crate::events::WorldClosed) with an error.
    fn open_world(&mut self, setup: WorldSetup);

    /// Saves the world, ends its connections and [detaches](crate::Detached) its entities, so that
    /// despawning them after this command deletes nothing.
    /// [`WorldClosed`](crate::events::WorldClosed) follows once all is durable.
    ///
    /// An app that exits does this by itself, and waits for it.
    fn close_world(&mut self);

    /// Gives a client its player entity: the one with this key, or a new one with `bundle` if, and
    /// only if, the store is known to have none.
    ///
    /// The entity is persistent, replicated and owned by the client. When the client leaves it is
    /// saved and unloaded, and it is never restored unless it is asked for. If it is here already, it
    /// passes to this client. [`Loaded`](crate::events::Loaded) or
    /// [`LoadFailed`](crate::events::LoadFailed) follows.
    fn load_player(&mut self, client: ClientId, key: impl Into<String>, bundle: impl Bundle);

    /// Like [`load_player`](Self::load_player), for a persistent entity that belongs to nobody.
    fn load_or_spawn(&mut self, key: impl Into<String>, bundle: impl Bundle);

    /// Loads the entity with this key, and fails if there is none.
    fn load(&mut self, key: impl Into<String>);

    /// Keeps a container loaded, on whichever worker has it, until it is released or the world closes.
    /// [`ContainerLoaded`](crate::place::ContainerLoaded) follows there, unless it is loaded already.
    ///
    /// A container that a player is in or near is loaded without this.
    fn load_container(&mut self, container: Container);

    /// Like [`load_container`](Self::load_container), on this worker. Another worker that has the container
    /// hands it over, unless that worker has pinned it too.
    fn pin_container(&mut self, container: Container);

    /// Takes back a load or a pin. The container is unloaded once it has been
    /// [idle](crate::place::Places::idle_time) for a while.
    fn release_container(&mut self, container: Container);

    /// Deletes all that is in a container, loaded or not, in one checkpoint. Players are
    /// [displaced](crate::place::Displaced) along with what they carry: an offline player when they return.
    /// [`Retired`](crate::place::Retired) follows. A scope's root stands for the whole scope.
    fn retire_container(&mut self, container: Container);

    /// Like [`retire_container`](Self::retire_container), for every container of an instance. Its name can
    /// then be used for a fresh one. The public world is refused, with a log entry.
    fn retire_scope(&mut self, scope: &str);

    /// Like [`post`](EverstateEntityCommands::post) on an entity, for a letter that has no sender.
    fn post<L: Letter<Bevy>>(&mut self, to: impl Into<Recipient>, letter: L);

    /// Reads components of saved entities, in play or not, with all that has changed here up to now. The system `then`
    /// runs once, a frame or more later, with the rows or the error.
    fn read<D: ReadData, M>(
        &mut self,
        query: ReadQuery<D>,
        then: impl IntoSystem<In<Rows<D>>, (), M>,
    );

    /// Reads records without spawning them, once all that has changed here up to now is in the store. They come
    /// in [`RecordsRead`](crate::place::RecordsRead) a page at a time, until the last or a
    /// [`ReadFailed`](crate::place::ReadFailed).
    fn read_records(&mut self, selection: Selection);

    /// Like [`read_records`](Self::read_records), but answers with one
    /// [`RecordsCounted`](crate::place::RecordsCounted) instead of the records.
    fn count_records(&mut self, selection: Selection);

    /// Names the store's latest point, which the [history](crate::history) then keeps. That point has nothing from
    /// this frame or later. A name stays with the first point that was given it, so this can be called at each start.
    fn name_point(&mut self, name: impl Into<String>);

    /// Takes the world, or a part of it, back to how it was, on every worker.
    /// [`Rewound`](crate::history::Rewound) or [`RewindFailed`](crate::history::RewindFailed) follows.
    fn rewind(&mut self, rewind: Rewind);

    /// Hands all of this worker's containers and clients to the other workers, and takes no more.
    /// [`Drained`](crate::place::Drained) follows, at once if there is no other worker.
    fn drain(&mut self);

    /// Saves the world to a world file as it is at the end of the next tick, while play goes on.
    /// [`FileSaved`](crate::file::FileSaved) or [`FileFailed`](crate::file::FileFailed) follows.
    #[cfg(feature = "files")]
    fn save_world(&mut self, request: crate::file::SaveFile);

    /// Loads a world file into the open world, once all of it has been read and checked.
    /// [`FileLoaded`](crate::file::FileLoaded) or [`FileFailed`](crate::file::FileFailed) follows.
    #[cfg(feature = "files")]
    fn load_world(&mut self, request: crate::file::LoadFile);

    /// Has a browser ask the player for a world file, and stores that as `path`, which no world may be using. A file that
    /// was there is [kept](crate::file::kept). Call it on a click or a key.
    /// [`FileUploaded`](crate::file::FileUploaded) or [`FileFailed`](crate::file::FileFailed) follows, unless the player cancels.
    #[cfg(feature = "files")]
    fn upload_world(&mut self, path: impl Into<std::path::PathBuf>);

    /// Answers [`LoginRequested`](crate::events::LoginRequested): lets the client in as this account, and
    /// drops any other client of that account. Any number of clients can share the empty account.
    fn admit(&mut self, client: ClientId, account: impl Into<String>);

    /// Answers [`LoginRequested`](crate::events::LoginRequested) as it is answered when nothing observes it:
    /// lets the client in if its name is free or belongs to its [key](crate::PlayerKey), or as a guest.
    fn admit_by_key(&mut self, client: ClientId);

    /// Frees a name, for a player who has lost their key. The name and the player's entities go to the next
    /// key that logs in with that name.
    fn reset_account(&mut self, name: impl Into<String>);

    /// Answers [`LoginRequested`](crate::events::LoginRequested): drops the client, and tells it why.
    fn refuse(&mut self, client: ClientId, reason: impl Into<String>);

    /// Ends a client's connection, and tells it why. Messages that were sent to the client earlier go
    /// first. From here on, no message is sent to it and none from it is handled.
    fn disconnect(&mut self, client: ClientId, reason: impl Into<String>);

    /// Sets what this client logs in with when it next reconnects, for tokens that expire.
    fn renew_login(&mut self, login: impl Into<String>);

    /// Gives one client a [bandwidth](crate::Limits::bandwidth) of its own, or no limit but its link's.
    fn set_bandwidth(&mut self, client: ClientId, bytes_per_second: Option<u64>);

    /// Sends a [message](crate::messages) at the next tick. [`SendFailed`](crate::events::SendFailed)
    /// follows if it cannot be sent.
    fn send<M: NetMessage<Bevy>>(&mut self, to: To, message: M);

    /// Replies to a message that declares a `reply`. Only the first reply counts.
    fn reply<M: NetMessage<Bevy>>(&mut self, to: ReplyTo<M>, reply: M::Reply);
}

/// What a game does with one tracked entity, as a method of `EntityCommands`.
pub trait EverstateEntityCommands: sealed::Sealed {
    /// At the next tick, saves the entity and its descendants and takes them out of the world.
    ///
    /// They come back when the entity is loaded by its [key](crate::Everstate::key), or when their
    /// container next loads. Only [cargo](crate::place::Cargo) and the root of a persistent hierarchy can be unloaded.
    fn unload(&mut self) -> &mut Self;

    /// Posts a [letter](crate::letters) from this entity to another, wherever that is. It is saved together with all else
    /// that this frame has changed, and exactly one [`Delivered`](crate::letters::Delivered) or
    /// [`Returned`](crate::letters::Returned) follows, even after a crash.
    fn post<L: Letter<Bevy>>(&mut self, to: impl Into<Recipient>, letter: L) -> &mut Self;

    /// Sends this persistent entity with its descendants to another, wherever that is, as a [letter](crate::letters) goes. It
    /// leaves at the next tick, and then hangs from the recipient by the relationship that it has now, or else as a child.
    /// If there is no such recipient, it comes back to what it has hung from.
    fn send_to(&mut self, to: impl Into<Recipient>) -> &mut Self;

    /// Makes clients skip interpolation, and jump to the values that the entity's interpolated fields have
    /// at the next tick. A client can call this for an entity that it owns.
    fn teleport(&mut self) -> &mut Self;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Commands<'_, '_> {}

    impl Sealed for super::EntityCommands<'_> {}
}

fn queue(commands: &mut Commands<'_, '_>, what: Request) {
    commands.queue(move |world: &mut World| request(world, what));
}

fn queue_work(
    commands: &mut Commands<'_, '_>,
    work: impl FnOnce(&mut World) + Send + Sync + 'static,
) {
    queue(commands, Request::Other(Box::new(work)));
}

fn with_session(
    commands: &mut Commands<'_, '_>,
    work: impl FnOnce(&mut OpenWorld) + Send + Sync + 'static,
) {
    queue_work(commands, |world| _ = with_open_world(world, |_, open| work(open)));
}

/// Like `with_session`, but triggers `refusal` if no world is open.
fn with_session_or(
    commands: &mut Commands<'_, '_>,
    work: impl FnOnce(&mut OpenWorld) + Send + Sync + 'static,
    refusal: impl for<'a> Event<Trigger<'a>: Default>,
) {
    queue_work(commands, |world| {
        if with_open_world(world, |_, open| work(open)).is_none() {
            world.trigger(refusal);
        }
    });
}

fn with_container(
    commands: &mut Commands<'_, '_>,
    container: Container,
    work: fn(&mut Session<Bevy>, &Container),
) {
    let refusal = ContainerFailed { container: container.clone(), error: LoadError::NotOpen };
    with_session_or(commands, move |open| work(&mut open.session, &container), refusal);
}

fn with_selection(
    commands: &mut Commands<'_, '_>,
    selection: Selection,
    work: fn(&mut Session<Bevy>, Selection),
) {
    let refusal = ReadFailed { selection: selection.clone().into(), error: LoadError::NotOpen };
    with_session_or(commands, move |open| work(&mut open.session, selection), refusal);
}

fn contents(bundle: impl Bundle) -> Option<Contents> {
    Some(Contents(Box::new(move |entity| _ = entity.insert(bundle))))
}

impl EverstateCommands for Commands<'_, '_> {
    fn open_world(&mut self, setup: WorldSetup) {
        queue(self, Request::Open(setup.into()));
    }

    fn close_world(&mut self) {
        queue(self, Request::Close);
    }

    fn load_player(&mut self, client: ClientId, key: impl Into<String>, bundle: impl Bundle) {
        queue(self, Request::Load(key.into(), Some(client), contents(bundle)));
    }

    fn load_or_spawn(&mut self, key: impl Into<String>, bundle: impl Bundle) {
        queue(self, Request::Load(key.into(), None, contents(bundle)));
    }

    fn load(&mut self, key: impl Into<String>) {
        queue(self, Request::Load(key.into(), None, None));
    }

    fn load_container(&mut self, container: Container) {
        with_container(self, container, Session::load_container);
    }

    fn pin_container(&mut self, container: Container) {
        with_container(self, container, Session::pin_container);
    }

    fn release_container(&mut self, container: Container) {
        with_session(self, move |open| open.session.release_container(&container));
    }

    fn retire_container(&mut self, container: Container) {
        with_container(self, container, Session::retire_container);
    }

    fn retire_scope(&mut self, scope: &str) {
        self.retire_container(Container::root().in_scope(scope));
    }

    fn post<L: Letter<Bevy>>(&mut self, to: impl Into<Recipient>, letter: L) {
        let to = to.into();
        queue_work(self, move |world| frame::letters::post(world, None, to, letter));
    }

    fn read<D: ReadData, M>(
        &mut self,
        query: ReadQuery<D>,
        then: impl IntoSystem<In<Rows<D>>, (), M>,
    ) {
        let then = IntoSystem::into_system(then);
        queue_work(self, move |world| frame::reads::start(world, query, then));
    }

    fn read_records(&mut self, selection: Selection) {
        with_selection(self, selection, Session::read_records);
    }

    fn count_records(&mut self, selection: Selection) {
        with_selection(self, selection, Session::count_records);
    }

    fn name_point(&mut self, name: impl Into<String>) {
        let name = name.into();
        queue_work(self, move |world| {
            if with_open_world(world, |_, open| open.session.name_point(&name)).is_none() {
                tracing::error!("no point is named {name:?}: {}", RewindError::NoHistory);
            }
        });
    }

    fn rewind(&mut self, rewind: Rewind) {
        let refusal = RewindFailed { error: RewindError::NoHistory };
        with_session_or(self, move |open| open.session.rewind(rewind), refusal);
    }

    fn drain(&mut self) {
        with_session_or(self, |open| open.session.drain(), Drained);
    }

    #[cfg(feature = "files")]
    fn save_world(&mut self, request: crate::file::SaveFile) {
        queue(self, Request::file(crate::file::FileRequest::Save(request)));
    }

    #[cfg(feature = "files")]
    fn load_world(&mut self, request: crate::file::LoadFile) {
        queue(self, Request::file(crate::file::FileRequest::Load(request)));
    }

    #[cfg(feature = "files")]
    fn upload_world(&mut self, path: impl Into<std::path::PathBuf>) {
        let path = path.into();
        queue(self, Request::Other(Box::new(move |world| frame::uploads::start(world, path))));
    }

    fn disconnect(&mut self, client: ClientId, reason: impl Into<String>) {
        let reason = reason.into();
        with_session(self, move |open| open.session.disconnect(client, &reason));
    }

    fn admit(&mut self, client: ClientId, account: impl Into<String>) {
        let account = account.into();
        with_session(self, move |open| open.session.admit(client, &account));
    }

    fn admit_by_key(&mut self, client: ClientId) {
        with_session(self, move |open| open.session.admit_by_key(client));
    }

    fn reset_account(&mut self, name: impl Into<String>) {
        let name = name.into();
        with_session(self, move |open| open.session.reset_account(&name));
    }

    fn refuse(&mut self, client: ClientId, reason: impl Into<String>) {
        let reason = reason.into();
        with_session(self, move |open| open.session.refuse(client, &reason));
    }

    fn renew_login(&mut self, login: impl Into<String>) {
        let login = login.into();
        with_session(self, move |open| open.session.renew_login(&login));
    }

    fn set_bandwidth(&mut self, client: ClientId, bytes_per_second: Option<u64>) {
        with_session(self, move |open| {
            open.session.set_bandwidth(client, bytes_per_second, open.now())
        });
    }

    fn send<M: NetMessage<Bevy>>(&mut self, to: To, message: M) {
        queue_work(self, move |world| frame::messages::send(world, to, message));
    }

    fn reply<M: NetMessage<Bevy>>(&mut self, to: ReplyTo<M>, reply: M::Reply) {
        queue_work(self, move |world| frame::messages::reply(world, to, &reply));
    }
}

impl EverstateEntityCommands for EntityCommands<'_> {
    fn unload(&mut self) -> &mut Self {
        let entity = handle(self.id());
        with_session(&mut self.commands(), move |open| open.session.unload(entity));
        self
    }

    fn post<L: Letter<Bevy>>(&mut self, to: impl Into<Recipient>, letter: L) -> &mut Self {
        let (sender, to) = (self.id(), to.into());
        queue_work(&mut self.commands(), move |world| {
            frame::letters::post(world, Some(sender), to, letter)
        });
        self
    }

    fn send_to(&mut self, to: impl Into<Recipient>) -> &mut Self {
        let (entity, to) = (self.id(), to.into());
        queue_work(&mut self.commands(), move |world| {
            frame::letters::send_entity(world, entity, &to)
        });
        self
    }

    fn teleport(&mut self) -> &mut Self {
        let entity = handle(self.id());
        with_session(&mut self.commands(), move |open| open.session.teleport(entity));
        self
    }
}
