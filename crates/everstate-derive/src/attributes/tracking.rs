//! `#[persist(…)]`, `#[sync(…)]` and `#[state(…)]`.

use proc_macro2::Span;
use syn::{
    Attribute, Error, Ident, LitStr, Path, Result, Token, meta::ParseNestedMeta, parenthesized,
    spanned::Spanned, token,
};

use super::{Flow, argument, each, flag, key, name, once};

#[derive(Clone)]
pub(crate) enum Hook {
    Method(Path),
    /// The type to generate, and which of `old` and `new` it has.
    Event(Ident, Vec<Ident>),
    ItemMethod(Path),
    ItemEvent(Ident),
}

impl Hook {
    pub(crate) fn span(&self) -> Span {
        match self {
            Self::Method(path) | Self::ItemMethod(path) => path.span(),
            Self::Event(name, _) | Self::ItemEvent(name) => name.span(),
        }
    }

    pub(crate) fn is_for_items(&self) -> bool {
        matches!(self, Self::ItemMethod(_) | Self::ItemEvent(_))
    }
}

/// `#[persist(…)]` and `#[sync(…)]` together.
#[derive(Clone, Default)]
pub(crate) struct Tracking {
    pub(crate) persist: bool,
    pub(crate) sync: bool,
    pub(crate) flow: Flow,
    pub(crate) check: Option<Path>,
    pub(crate) name: Option<LitStr>,
    pub(crate) was: Vec<LitStr>,
    /// The name of the total that the field counts towards, which is empty for the usual one.
    pub(crate) conserved: Option<LitStr>,
    pub(crate) indexed: Option<Span>,
    pub(crate) hook: Option<Hook>,
    pub(crate) on_owner: Option<Span>,
    pub(crate) on_server: Option<Span>,
}

impl Tracking {
    /// Parses these attributes, with the type's own in `shared` as the defaults.
    pub(crate) fn parse(attributes: &[Attribute], shared: &Self) -> Result<Self> {
        let mut own = Self::default();
        let persist = each(attributes, "persist", |meta| own.option(&meta, false))?;
        let sync = each(attributes, "sync", |meta| own.option(&meta, true))?;
        own.persist = shared.persist || persist.is_some();
        own.sync = shared.sync || sync.is_some();
        own.flow = own.flow.over(&shared.flow)?;
        own.refuse_conflicts(shared).map(|()| own)
    }

    fn refuse_conflicts(&self, shared: &Self) -> Result<()> {
        if let (Some(flag), None) = (self.on_owner.or(self.on_server), &self.hook) {
            let message = "this flag says where a hook runs, and there is none: add `hook = method` or `event = Name`";
            return Err(Error::new(flag, message));
        }
        if let (Some(check), false) = (&self.check, self.flow.is_from_owner()) {
            let message = "a check is for what the owner writes: add `from = owner`";
            return Err(Error::new_spanned(check, message));
        }
        if let (Some(hook), Some(_)) = (&self.hook, self.flow.interpolate) {
            let remedy = match shared.flow.interpolate {
                Some(_) => "move `interpolate` from the type to the other fields",
                None => "remove either this or `interpolate`",
            };
            let message = format!(
                "an interpolated field changes in every frame, so it cannot have a hook: {remedy}"
            );
            return Err(Error::new(hook.span(), message));
        }
        Ok(())
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.persist || self.sync
    }

    /// Fails at an option that makes sense only for a single field.
    pub(crate) fn forbid_field_options(&self) -> Result<()> {
        if let Some(span) = self
            .hook
            .as_ref()
            .map(Hook::span)
            .or(self.check.as_ref().map(Path::span))
            .or(self.conserved.as_ref().map(LitStr::span))
            .or(self.indexed)
        {
            return Err(Error::new(span, "this belongs to one field: move it there"));
        }
        let message = "this goes on one field; to rename the type, write `#[stateful(name = \"…\", was = \"…\")]`";
        let name = self.name.as_ref().or(self.was.first());
        name.map_or(Ok(()), |name| Err(Error::new(name.span(), message)))
    }

    fn option(&mut self, meta: &ParseNestedMeta<'_>, is_sync: bool) -> Result<()> {
        match key(meta).as_str() {
            "name" => once(&mut self.name, name(meta)?, meta)?,
            "was" if is_sync => {
                return Err(meta
                    .error("an old name matters only to saves: write `#[persist(was = \"…\")]`"));
            }
            "was" => self.was.push(name(meta)?),
            "conserved" if is_sync => {
                return Err(
                    meta.error("only saved amounts are added up: write `#[persist(conserved)]`")
                );
            }
            "conserved" if meta.input.peek(Token![=]) => {
                once(&mut self.conserved, name(meta)?, meta)?
            }
            "conserved" => once(&mut self.conserved, LitStr::new("", flag(meta)?), meta)?,
            "indexed" if is_sync => {
                return Err(
                    meta.error("only saved fields are indexed: write `#[persist(indexed)]`")
                );
            }
            "indexed" => once(&mut self.indexed, flag(meta)?, meta)?,
            "hook" | "event" | "item_hook" | "item_event" if self.hook.is_some() => {
                return Err(meta.error(
                    "a field has one hook: keep one `hook`, `event`, `item_hook` or `item_event`",
                ));
            }
            "hook" => self.hook = Some(Hook::Method(argument(meta, "method_name")?)),
            "event" => self.hook = Some(event(meta)?),
            "item_hook" => self.hook = Some(Hook::ItemMethod(argument(meta, "method_name")?)),
            "item_event" => self.hook = Some(item_event(meta)?),
            "on_owner" => self.on_owner = Some(flag(meta)?),
            "on_server" => self.on_server = Some(flag(meta)?),
            "check" if is_sync => once(&mut self.check, argument(meta, "method_name")?, meta)?,
            key if Flow::has(key) && is_sync => self.flow.option(meta)?,
            key if Flow::has(key) || key == "check" => {
                let message = format!("`{key}` is about replication: move it to `#[sync(…)]`");
                return Err(meta.error(message));
            }
            "serde" => return Err(meta.error("write `#[value(serde)]` as an attribute of its own")),
            _ => {
                let own = match is_sync {
                    true => {
                        "`to`, `from`, `check`, `once`, `every`, `range`, `precision`, `rotation_bits`, `interpolate`, `predict`, `tolerance`"
                    }
                    false => "`was`, `conserved`, `indexed`",
                };
                let shared =
                    "`name`, `hook`, `event`, `item_hook`, `item_event`, `on_owner` or `on_server`";
                return Err(meta.error(format!("expected {own}, {shared}")));
            }
        }
        Ok(())
    }
}

fn event(meta: &ParseNestedMeta<'_>) -> Result<Hook> {
    let name: Ident = argument(meta, "EventName")?;
    let mut values = Vec::new();
    if meta.input.peek(token::Paren) {
        let content;
        let parentheses = parenthesized!(content in meta.input);
        let parsed = content.parse_terminated(<Ident as syn::parse::Parse>::parse, Token![,]);
        match parsed.map(Vec::from_iter) {
            Ok(names) if names.is_empty() || names == ["new"] || names == ["old", "new"] => {
                values = names
            }
            _ => {
                let message = format!(
                    "write `event = {name}`, `event = {name}(new)` or `event = {name}(old, new)`"
                );
                return Err(Error::new(parentheses.span.join(), message));
            }
        }
    }
    Ok(Hook::Event(name, values))
}

fn item_event(meta: &ParseNestedMeta<'_>) -> Result<Hook> {
    let name: Ident = argument(meta, "EventName")?;
    if meta.input.peek(token::Paren) {
        let message = format!("write `item_event = {name}`: the event always has its `changes`");
        return Err(meta.input.error(message));
    }
    Ok(Hook::ItemEvent(name))
}

/// `#[state(…)]`
pub(crate) struct Chunk {
    pub(crate) tracking: Tracking,
    pub(crate) write: Path,
    pub(crate) read: Path,
}

impl Chunk {
    /// `shared` is what the type's own attributes say.
    pub(crate) fn parse(attributes: &[Attribute], shared: &Tracking) -> Result<Option<Self>> {
        const USAGE: &str = "write `#[state(persist, sync, write = method, read = method)]`, with `persist`, `sync` or both";
        let mut tracking = Tracking::default();
        let (mut write, mut read) = (None, None);
        let found = each(attributes, "state", |meta| {
            match key(&meta).as_str() {
                "persist" => tracking.persist = true,
                "sync" => tracking.sync = true,
                "write" => once(&mut write, argument(&meta, "method_name")?, &meta)?,
                "read" => once(&mut read, argument(&meta, "method_name")?, &meta)?,
                key if Flow::has(key) => tracking.flow.option(&meta)?,
                _ => return Err(meta.error(USAGE)),
            }
            Ok(())
        })?;
        if let Some(span) = tracking.flow.numeric_option() {
            let message = "a chunk is plain bytes, which can be neither packed nor interpolated: remove this, or track the numbers as fields";
            return Err(Error::new(span, message));
        }
        if let (Some(span), false) = (tracking.flow.delivery_option(), tracking.sync) {
            let message = "this is about replication, and the chunk is not sent: add `sync`";
            return Err(Error::new(span, message));
        }
        tracking.flow = tracking.flow.over(&shared.flow.for_chunk())?;
        match (found, write, read) {
            (None, ..) => Ok(None),
            (_, Some(write), Some(read)) if tracking.is_tracked() => {
                Ok(Some(Self { tracking, write, read }))
            }
            (Some(span), ..) => Err(Error::new(span, USAGE)),
        }
    }
}
