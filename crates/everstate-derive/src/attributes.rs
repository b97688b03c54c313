//! Reads the attributes, and says what to write when one is wrong.

mod flow;
mod tracking;

pub(crate) use flow::Flow;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{
    Attribute, Error, Expr, Ident, LitInt, LitStr, Meta, Path, Result, Token, Type,
    meta::ParseNestedMeta, spanned::Spanned,
};
pub(crate) use tracking::{Chunk, Hook, Tracking};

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
                let message = format!("write `#[{name}]` or `#[{name}(…)]`");
                return Err(Error::new_spanned(attribute, message));
            }
        }
    }
    Ok(found)
}

fn key(meta: &ParseNestedMeta<'_>) -> String {
    meta.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

fn once<T>(given: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> Result<()> {
    match given.replace(value) {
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

/// Reads an option that takes no value.
fn flag(meta: &ParseNestedMeta<'_>) -> Result<Span> {
    if meta.input.is_empty() || meta.input.peek(Token![,]) {
        return Ok(meta.path.span());
    }
    Err(Error::new_spanned(&meta.path, format!("write `{}` alone, or leave it out", key(meta))))
}

fn name(meta: &ParseNestedMeta<'_>) -> Result<LitStr> {
    checked(argument(meta, "\"a_name\"")?)
}

fn checked(name: LitStr) -> Result<LitStr> {
    let text = name.value();
    if text.is_empty() || text.len() > MAX_NAME_SIZE || text.contains(['.', '#', '<']) {
        let message = format!("a name has 1 to {MAX_NAME_SIZE} bytes, and no `.`, `#` or `<`");
        return Err(Error::new_spanned(name, message));
    }
    Ok(name)
}

/// Fails with `message` if any attribute has one of these names.
pub(crate) fn forbid(attributes: &[Attribute], names: &[&str], message: &str) -> Result<()> {
    let found = attributes.iter().find(|attr| names.iter().any(|name| attr.path().is_ident(name)));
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
    /// Set by `explicit`, which stops the derive from registering the type automatically.
    pub(crate) explicit: Option<Span>,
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
            "explicit" if is_component => once(&mut options.explicit, flag(&meta)?, &meta),
            _ if is_component => Err(meta.error(
                "expected `explicit`, or `name`, `was`, `dropped`, `version`, `crate` or `engine`, each with `= …`",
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

/// Parses the name of a dropped field, or `#state` for a component's hand-written state.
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
    /// Whether a client may send a NaN or an infinity in the field.
    pub(crate) non_finite: bool,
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
                "non_finite" => options.non_finite = true,
                _ => options.skip = true,
            }
            let is_named = options.name.is_some() || !options.was.is_empty();
            let is_read = options.default.is_some()
                || options.encoding == Encoding::Serde
                || options.non_finite;
            if options.skip && (is_named || is_read) {
                return Err(meta.error("a field that is skipped takes no other option: keep one"));
            }
            Ok(())
        })?;
        Ok(options)
    }

    /// The expression that reads the field from `__reader`, with this codec.
    pub(crate) fn read(&self, codec: &TokenStream) -> TokenStream {
        match self.non_finite {
            true => quote!(__reader.non_finite(#codec::read)),
            false => quote!(#codec::read(__reader)),
        }
    }
}

/// `#[net(…)]`
#[derive(Default)]
pub(crate) struct MessageOptions {
    /// The message's name, crate and engine.
    pub(crate) ty: TypeOptions,
    pub(crate) unreliable: Option<Span>,
    pub(crate) reply: Option<Type>,
}

impl MessageOptions {
    pub(crate) fn parse(attributes: &[Attribute]) -> Result<Self> {
        const EXPECTED: &str = "expected `name = \"…\"`, `unreliable`, `reply = Type`, `crate = path` or `engine = Type`";
        let mut options = Self::default();
        each(attributes, "net", |meta| match key(&meta).as_str() {
            "name" => once(&mut options.ty.name, name(&meta)?, &meta),
            "unreliable" => once(&mut options.unreliable, flag(&meta)?, &meta),
            "reply" => once(&mut options.reply, argument(&meta, "ReplyType")?, &meta),
            "crate" => once(&mut options.ty.krate, argument(&meta, "path::to::everstate")?, &meta),
            "engine" => once(&mut options.ty.engine, argument(&meta, "EngineType")?, &meta),
            _ => Err(meta.error(EXPECTED)),
        })?;
        Ok(options)
    }
}
