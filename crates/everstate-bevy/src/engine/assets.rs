//! A `Handle` as a value: its asset's path.
//!
//! A value is read with no world at hand, so the app's asset server is lent to the thread that uses its session. Where there
//! is none, as on a headless server or in a migration, a handle is a UUID that stands for its path and is written as that path.

use std::{
    any::TypeId,
    cell::RefCell,
    fmt,
    hash::BuildHasher,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use bevy_asset::{
    Asset, AssetId, AssetPath, AssetServer, Assets, Handle, UntypedAssetId, UntypedHandle,
    uuid::Uuid,
};
use bevy_ecs::prelude::*;
use bevy_platform::{
    collections::{HashMap, HashSet},
    hash::FixedHasher,
};
use bevy_utils::prelude::ShortName;
use everstate::{
    Value,
    value::{ReadError, Type, Types},
};

use super::{Bevy, Reader, Writer};

/// Starts the text of a handle that is a UUID of the game's own.
const UUID_PREFIX: &str = "uuid://";

const DEFAULT_UUID: Uuid = AssetId::<()>::DEFAULT_UUID;

/// The most bytes of paths that UUIDs stand for. Each counts 64 more than its length.
const MAX_STAND_IN_BYTES: usize = 64 << 20;

/// An app's asset server, to be lent to a thread.
#[derive(Clone)]
pub(crate) struct Loader(Arc<AppAssets>);

/// A load of a type with no `Assets` would panic, so the app's resources are listed by type and by short name.
struct AppAssets {
    server: AssetServer,
    resources: HashSet<TypeId>,
    #[cfg_attr(not(feature = "reflect"), expect(dead_code))]
    names: HashSet<String>,
}

thread_local! {
    static LOADER: RefCell<Option<Loader>> = const { RefCell::new(None) };
}

/// Gives the thread its earlier loader back when it is dropped.
pub(crate) struct Lent(Option<Loader>);

impl Loader {
    pub(crate) fn of(world: &World) -> Option<Self> {
        let server = world.get_resource::<AssetServer>()?.clone();
        let all = world.components().iter_registered();
        let all = all.filter(|(id, _)| world.contains_resource_by_id(*id));
        let (resources, names) = all
            .filter_map(|(_, info)| Some((info.type_id()?, info.name().shortname().to_string())))
            .unzip();
        Some(Self(Arc::new(AppAssets { server, resources, names })))
    }

    /// Has this thread read handles through `loader`, until the result is dropped.
    pub(crate) fn lend(loader: Option<Self>) -> Lent {
        Lent(LOADER.replace(loader))
    }

    fn server(has_type: impl FnOnce(&AppAssets) -> bool) -> Option<AssetServer> {
        let Self(assets) = LOADER.try_with(|own| own.borrow().clone()).ok()??;
        has_type(&assets).then(|| assets.server.clone())
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        LOADER.set(self.0.take());
    }
}

#[derive(Default)]
struct StandIns {
    paths: HashMap<Uuid, String>,
    bytes: usize,
}

impl StandIns {
    fn lock() -> MutexGuard<'static, Self> {
        static ALL: LazyLock<Mutex<StandIns>> = LazyLock::new(Mutex::default);
        ALL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn id_of(path: &str) -> Uuid {
        Uuid::from_u64_pair(FixedHasher.hash_one((0, path)), FixedHasher.hash_one((path, 1)))
    }

    fn find(&self, path: &str) -> Option<Uuid> {
        Some(Self::id_of(path)).filter(|id| self.paths.get(id).is_some_and(|known| known == path))
    }

    fn add(&mut self, path: &str) -> Option<Uuid> {
        let (id, bytes) = (Self::id_of(path), self.bytes + path.len() + 64);
        if bytes <= MAX_STAND_IN_BYTES && !self.paths.contains_key(&id) {
            self.paths.insert(id, path.to_owned());
            self.bytes = bytes;
        }
        self.find(path)
    }
}

/// Why a handle of the type with this name cannot be written.
pub(crate) struct NoPath(pub(crate) ShortName<'static>);

impl fmt::Display for NoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "its `{}` has no path, since the asset was added and not loaded: load it with the `AssetServer`, \
             give it a `uuid_handle!`, or keep the handle in a field that is not tracked",
            self.0
        )
    }
}

/// The text of a handle, which is empty for the default one. Returns `None` for an asset that was added.
pub(crate) fn to_text(id: UntypedAssetId, path: Option<&AssetPath<'_>>) -> Option<String> {
    match (id, path) {
        (_, Some(path)) => Some(path.to_string()),
        (UntypedAssetId::Uuid { uuid: DEFAULT_UUID, .. }, _) => Some(String::new()),
        (UntypedAssetId::Uuid { uuid, .. }, _) => {
            let path = StandIns::lock().paths.get(&uuid).cloned();
            Some(path.unwrap_or_else(|| format!("{UUID_PREFIX}{uuid}")))
        }
        (UntypedAssetId::Index { .. }, None) => None,
    }
}

/// Reads the handles of one type of asset.
pub(crate) struct HandleReader {
    type_id: TypeId,
    /// `None` if the app has no assets of the type.
    server: Option<AssetServer>,
}

impl HandleReader {
    fn of<A: Asset>() -> Self {
        let server = Loader::server(|own| own.resources.contains(&TypeId::of::<Assets<A>>()));
        Self { type_id: TypeId::of::<A>(), server }
    }

    /// Reflection cannot name the type `Assets<A>`, so it is found by the short name of `Handle<A>`.
    #[cfg(feature = "reflect")]
    pub(crate) fn reflected(type_id: TypeId, handle_name: &str) -> Self {
        let name = handle_name.replacen("Handle", "Assets", 1);
        Self { type_id, server: Loader::server(|own| own.names.contains(&name)) }
    }

    pub(crate) fn read(
        self,
        text: &str,
        is_from_client: bool,
    ) -> Result<UntypedHandle, &'static str> {
        let type_id = self.type_id;
        let by_uuid = |uuid| UntypedHandle::Uuid { type_id, uuid };
        if text.is_empty() {
            return Ok(by_uuid(DEFAULT_UUID));
        }
        if let Some(Ok(uuid)) = text.strip_prefix(UUID_PREFIX).map(Uuid::try_parse) {
            return Ok(by_uuid(uuid));
        }
        let server = self.server.zip(AssetPath::try_parse(text).ok());
        // A client must not make a server open the files that it chooses.
        if is_from_client {
            let known = server
                .and_then(|(server, path)| server.get_path_and_type_id_handle(&path, type_id));
            let known = known.or_else(|| StandIns::lock().find(text).map(by_uuid));
            return known.ok_or("it names an asset that the server has not loaded");
        }
        // The asset server answers a path that it forbids with the default handle, which would lose the path.
        let loaded = server
            .map(|(server, path)| server.load_builder().load_erased(type_id, path.into_owned()));
        let loaded = loaded.filter(|handle| handle.path().is_some());
        loaded.or_else(|| StandIns::lock().add(text).map(by_uuid)).ok_or(
            "it names an asset, and too many others have been named with no asset server to load them",
        )
    }
}

impl<A: Asset> Value<Bevy> for Handle<A> {
    fn describe(_: &mut Types) -> Type {
        Type::String
    }

    fn write(&self, writer: &mut Writer<'_>) {
        match to_text(self.id().untyped(), self.path()) {
            Some(text) => writer.write(&text),
            None => writer.fail(NoPath(ShortName::of::<Self>())),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, ReadError> {
        let text: String = reader.read()?;
        let handle = HandleReader::of::<A>().read(&text, reader.is_from_client());
        handle.map(UntypedHandle::typed).map_err(ReadError::invalid)
    }
}
