//! Reads the attributes, and says what to write when one is wrong.

use proc_macro2::Span;
use syn::{
    Attribute, Error, Expr, Ident, LitInt, LitStr, Meta, Path, Result, Token, Type,
    meta::ParseNestedMeta, parenthesized, spanned::Spanned, token,
};

const MAX_NAME_SIZE: usize = 1024;

fn each(
    attributes: &[Attribute],
    name: &str,
    mut option: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
) -> Result<Option<Span>> {
    let mut found = None;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(name)) {
        found = Some(attribute.path().span());
        match &attribute.meta {
            Meta::Path(_) => {}
            Meta::List(_) => attribute.parse_nested_meta(&mut option)?,
            Meta::NameValue(_) => {
                return Err(Error::new_spanned(
                    attribute,
                    format!("write `#[{name}]` or `#[{name}(…)]`"),
                ));
            }
        }
    }
    Ok(found)
}

fn key(meta: &ParseNestedMeta<'_>) -> String {
    meta.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

fn once<T>(slot: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => {
            Err(Error::new_spanned(&meta.path, format!("`{}` is given twice: keep one", key(meta))))
        }
    }
}

/// Parses `= …`, or says that it should look like `example`.
fn argument<T: syn::parse::Parse>(meta: &ParseNestedMeta<'_>, example: &str) -> Result<T> {
    let parsed = meta.value().and_then(|value| value.parse());
    parsed.map_err(|_| Error::new_spanned(&meta.path, format!("write `{} = {example}`", key(meta))))
}

fn name(meta: &ParseNestedMeta<'_>) -> Result<LitStr> {
    checked(argument(meta, "\"a_name\"")?)
}

fn checked(name: LitStr) -> Result<LitStr> {
    let text = name.value();
    if text.is_empty() || text.len() > MAX_NAME_SIZE || text.contains(['.', '#', '<']) {
        return Err(Error::new_spanned(
            name,
            format!("a name has 1 to {MAX_NAME_SIZE} bytes, and no `.`, `#` or `<`"),
        ));
    }
    Ok(name)
}

/// Fails if any of these attributes is here.
pub(crate) fn forbid(attributes: &[Attribute], names: &[&str], message: &str) -> Result<()> {
    let found = attributes.iter().find(|it| names.iter().any(|name| it.path().is_ident(name)));
    found.map_or(Ok(()), |attribute| Err(Error::new_spanned(attribute, message)))
}

/// `#[stateful(…)]`, or `#[value(…)]` on a type.
#[derive(Default)]
pub(crate) struct TypeOptions {
    pub(crate) name: Option<LitStr>,
    pub(crate) was: Vec<LitStr>,
    pub(crate) dropped: Vec<LitStr>,
    version: Option<u16>,
    /// The functions of a value that is encoded by hand.
    pub(crate) by_hand: Option<(Path, Path)>,
    pub(crate) krate: Option<Path>,
    pub(crate) engine: Option<Type>,
}

impl TypeOptions {
    pub(crate) fn parse(attributes: &[Attribute], attribute: &str) -> Result<Self> {
        let (mut options, is_component) = (Self::default(), attribute == "stateful");
        let (mut write, mut read) = (None, None);
        let found = each(attributes, attribute, |meta| {
            match key(&meta).as_str() {
            "name" => once(&mut options.name, name(&meta)?, &meta),
            "was" => name(&meta).map(|name| options.was.push(name)),
            "dropped" => dropped(&meta, is_component).map(|name| options.dropped.push(name)),
            "version" => once(&mut options.version, version(&meta)?, &meta),
            "write" if !is_component => once(&mut write, argument(&meta, "method_name")?, &meta),
            "read" if !is_component => once(&mut read, argument(&meta, "function_name")?, &meta),
            "crate" => once(&mut options.krate, argument(&meta, "path::to::everstate")?, &meta),
            "engine" => once(&mut options.engine, argument(&meta, "EngineType")?, &meta),
            _ if is_component => Err(meta.error(
                "expected `name`, `was`, `dropped`, `version`, `crate` or `engine`, each with `= …`",
            )),
            _ => Err(meta.error(
                "on a type, expected `dropped`, `write`, `read`, `crate` or `engine`; the other options go on fields",
            )),
        }
        })?;
        let is_named =
            options.name.is_some() || !options.was.is_empty() || options.version.is_some();
        let problem = match (write, read) {
            (Some(write), Some(read)) => {
                options.by_hand = Some((write, read));
                (!options.dropped.is_empty())
                    .then_some("a type that is encoded by hand has no fields to drop")
            }
            (None, None) => (is_named && !is_component).then_some(
                "saves have neither the name nor a version of a value, unless it has `write` and `read`: remove this",
            ),
            _ => Some("write `#[value(write = method, read = function)]`, with both"),
        };
        found.zip(problem).map_or(Ok(options), |(span, problem)| Err(Error::new(span, problem)))
    }

    pub(crate) fn version(&self) -> u16 {
        self.version.unwrap_or(1)
    }
}

fn version(meta: &ParseNestedMeta<'_>) -> Result<u16> {
    let number: LitInt = argument(meta, "2")?;
    let version = number.base10_parse().ok().filter(|&version| version > 0);
    version.ok_or_else(|| Error::new_spanned(number, "a version is from 1 to 65535"))
}

/// The name of a field, or `#state` for a component's chunk.
fn dropped(meta: &ParseNestedMeta<'_>, is_component: bool) -> Result<LitStr> {
    let name: LitStr = argument(meta, "\"a_name\"")?;
    if is_component && name.value() == "#state" { Ok(name) } else { checked(name) }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Encoding {
    #[default]
    Native,
    Serde,
}

/// `#[value(…)]` on a field or a variant.
#[derive(Default)]
pub(crate) struct ValueOptions {
    pub(crate) name: Option<LitStr>,
    pub(crate) was: Vec<LitStr>,
    pub(crate) dropped: Vec<LitStr>,
    pub(crate) default: Option<Expr>,
    pub(crate) encoding: Encoding,
    pub(crate) skip: bool,
}

impl ValueOptions {
    pub(crate) fn parse(
        attributes: &[Attribute],
        allowed: &[&str],
        otherwise: &str,
    ) -> Result<Self> {
        let mut options = Self::default();
        each(attributes, "value", |meta| {
            match key(&meta).as_str() {
                key if !allowed.contains(&key) => return Err(meta.error(otherwise)),
                "name" => once(&mut options.name, name(&meta)?, &meta)?,
                "was" => options.was.push(name(&meta)?),
                "dropped" => options.dropped.push(name(&meta)?),
                "default" => once(&mut options.default, argument(&meta, "expression")?, &meta)?,
                "serde" => options.encoding = Encoding::Serde,
                _ => options.skip = true,
            }
            let is_named = options.name.is_some() || !options.was.is_empty();
            let is_read = options.default.is_some() || options.encoding == Encoding::Serde;
            if options.skip && (is_named || is_read) {
                return Err(meta.error("a field that is skipped takes no other option: keep one"));
            }
            Ok(())
        })?;
        Ok(options)
    }
}

#[derive(Clone)]
pub(crate) enum Hook {
    Method(Path),
    /// The type to generate, and which of `old` and `new` it has.
    Event(Ident, Vec<Ident>),
}

/// `#[persist(…)]` and `#[sync(…)]` together.
#[derive(Clone, Default)]
pub(crate) struct Tracking {
    pub(crate) persist: bool,
    pub(crate) sync: bool,
    pub(crate) from_owner: Option<Span>,
    pub(crate) to_owner: Option<Span>,
    pub(crate) name: Option<LitStr>,
    pub(crate) was: Vec<LitStr>,
    pub(crate) hook: Option<Hook>,
    pub(crate) on_owner: Option<Span>,
    pub(crate) on_server: Option<Span>,
}

impl Tracking {
    /// Adds what these attributes say to `self`.
    pub(crate) fn parse(mut self, attributes: &[Attribute]) -> Result<Self> {
        self.persist |= each(attributes, "persist", |meta| self.option(&meta, false))?.is_some();
        self.sync |= each(attributes, "sync", |meta| self.option(&meta, true))?.is_some();
        match self.on_owner.or(self.on_server) {
            Some(flag) if self.hook.is_none() => Err(Error::new(
                flag,
                "this flag says where a hook runs, and there is none: add `hook = method` or `event = Name`",
            )),
            _ => Ok(self),
        }
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.persist || self.sync
    }

    /// The first option that makes sense only for a single field.
    pub(crate) fn field_option(&self) -> Option<Span> {
        let hook = self.hook.as_ref().map(|hook| match hook {
            Hook::Method(path) => path.span(),
            Hook::Event(name, _) => name.span(),
        });
        hook.or(self.name.as_ref().or(self.was.first()).map(LitStr::span))
    }

    fn option(&mut self, meta: &ParseNestedMeta<'_>, is_sync: bool) -> Result<()> {
        match key(meta).as_str() {
            "name" => once(&mut self.name, name(meta)?, meta)?,
            "was" if is_sync => {
                return Err(meta
                    .error("an old name matters only to saves: write `#[persist(was = \"…\")]`"));
            }
            "was" => self.was.push(name(meta)?),
            "hook" | "event" if self.hook.is_some() => {
                return Err(meta
                    .error("a field has one hook: keep either one `hook = …` or one `event = …`"));
            }
            "hook" => self.hook = Some(Hook::Method(argument(meta, "method_name")?)),
            "event" => self.hook = Some(event(meta)?),
            "on_owner" => self.on_owner = Some(meta.path.span()),
            "on_server" => self.on_server = Some(meta.path.span()),
            key @ ("to" | "from") if !is_sync => {
                return Err(meta.error(format!(
                    "`{key}` is about replication: write `#[sync({key} = owner)]`"
                )));
            }
            "to" => self.to_owner = owner(meta, "all")?,
            "from" => self.from_owner = owner(meta, "server")?,
            "serde" => return Err(meta.error("write `#[value(serde)]` as an attribute of its own")),
            _ => {
                let own = if is_sync { "`to = owner`, `from = owner`" } else { "`was = \"…\"`" };
                let shared =
                    "`name = \"…\"`, `hook = method`, `event = Name`, `on_owner` or `on_server`";
                return Err(meta.error(format!("expected {own}, {shared}")));
            }
        }
        Ok(())
    }
}

fn owner(meta: &ParseNestedMeta<'_>, default: &str) -> Result<Option<Span>> {
    match argument::<Ident>(meta, "owner")? {
        who if who == "owner" || who == default => Ok((who == "owner").then(|| who.span())),
        who => Err(Error::new_spanned(
            who,
            format!("expected `owner`, or `{default}`, which is the default"),
        )),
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
        let Tracking { from_owner, to_owner, .. } = *shared;
        let mut tracking = Tracking { from_owner, to_owner, ..Tracking::default() };
        let (mut write, mut read) = (None, None);
        let found = each(attributes, "state", |meta| {
            match key(&meta).as_str() {
                "persist" => tracking.persist = true,
                "sync" => tracking.sync = true,
                "write" => once(&mut write, argument(&meta, "method_name")?, &meta)?,
                "read" => once(&mut read, argument(&meta, "method_name")?, &meta)?,
                _ => return Err(meta.error(USAGE)),
            }
            Ok(())
        })?;
        match (found, write, read) {
            (None, ..) => Ok(None),
            (_, Some(write), Some(read)) if tracking.is_tracked() => {
                Ok(Some(Self { tracking, write, read }))
            }
            (Some(span), ..) => Err(Error::new(span, USAGE)),
        }
    }
}
