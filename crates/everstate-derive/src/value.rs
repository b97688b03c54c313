//! `#[derive(Value)]`, which also encodes the enums that derive `Stateful`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Error, Expr, Fields, Ident, LitStr, Member, Path,
    Result, ext::IdentExt, spanned::Spanned,
};

use crate::{
    attributes::{TypeOptions, ValueOptions},
    field::method,
    target::{Flavor, Target},
};

pub(crate) fn expand(input: &DeriveInput, flavor: Flavor) -> Result<TokenStream> {
    let mut options = TypeOptions::parse(&input.attrs, "value")?;
    // The functions take the writer of one engine.
    if options.by_hand.is_some() && flavor == Flavor::Core {
        options.engine.get_or_insert_with(|| syn::parse_quote!(()));
    }
    let mut target = Target::new(input, flavor, &options)?;
    let Bodies { tags, describe, write, read } = match &options.by_hand {
        Some(functions) => Bodies::by_hand(&target, &options, functions)?,
        None if is_bitflags(input) => Bodies::of_bitflags(&target),
        None => Bodies::new(&mut target, &options.dropped)?,
    };
    let (private, engine) = (&target.private, &target.engine);
    let header = target.header(&quote!(#private::Value<#engine>), &target.this());
    Ok(quote! { const _: () = {
        #tags

        #header {
            fn describe(__types: &mut #private::Types) -> #private::Type { #describe }

            #[inline]
            fn write(&self, __writer: &mut #private::Writer<'_, #engine>) {
                let __value = self;
                #write
            }

            #[inline]
            fn read(
                __reader: &mut #private::Reader<'_, #engine>,
            ) -> ::core::result::Result<Self, #private::ReadError> { #read }
        }
    }; })
}

/// Whether the derive is inside `bitflags!`, whose struct has one field of a type that only that macro can name.
fn is_bitflags(input: &DeriveInput) -> bool {
    let Data::Struct(data) = &input.data else {
        return false;
    };
    data.fields.iter().any(|field| match &field.ty {
        syn::Type::Path(ty) => {
            ty.qself.is_some() && ty.path.segments.iter().any(|part| part.ident == "PublicFlags")
        }
        _ => false,
    })
}

/// The bodies of `describe`, `write` and `read`. They use `__types`, `__value` and `__writer`, and `__reader`.
pub(crate) struct Bodies {
    /// The constants for an enum's tags, which the three bodies need in scope.
    pub(crate) tags: TokenStream,
    pub(crate) describe: TokenStream,
    pub(crate) write: TokenStream,
    pub(crate) read: TokenStream,
}

impl Bodies {
    pub(crate) fn new(target: &mut Target<'_>, dropped: &[LitStr]) -> Result<Self> {
        let (input, private, this) = (target.input, target.private.clone(), target.this());
        let name = &input.ident;
        let bodies = match &input.data {
            Data::Struct(data) => {
                let Shape { types, pattern, write, read } =
                    Shape::new(target, &data.fields, dropped)?;
                Self {
                    tags: TokenStream::new(),
                    describe: quote!(#private::Type::Struct(#types)),
                    write: quote!(let #name #pattern = __value; #write),
                    read: quote!(::core::result::Result::Ok(#name #read)),
                }
            }
            Data::Enum(_) if !dropped.is_empty() => {
                let message = "a saved variant has to become something: put `#[value(was = \"…\")]` on the variant that takes its place";
                return Err(Error::new_spanned(&dropped[0], message));
            }
            Data::Enum(data) => Self::of_enum(target, data)?,
            Data::Union(data) => {
                let message = "a union cannot be tracked: use an enum";
                return Err(Error::new_spanned(data.union_token, message));
            }
        };
        let describe = bodies.describe;
        Ok(Self { describe: quote!(__types.compound::<#this>(|__types| #describe)), ..bodies })
    }

    /// Bits that this build has no name for are kept.
    fn of_bitflags(Target { private, engine, .. }: &Target<'_>) -> Self {
        Self {
            tags: TokenStream::new(),
            describe: quote!(#private::describe_bits::<Self, _, #engine>(Self::bits, __types)),
            write: quote!(__writer.write(&__value.bits());),
            read: quote!(__reader.read().map(Self::from_bits_retain)),
        }
    }

    fn by_hand(
        target: &Target<'_>,
        options: &TypeOptions,
        (write, read): &(Path, Path),
    ) -> Result<Self> {
        let (private, engine, was) = (&target.private, &target.engine, &options.was);
        let member = target.input.ident.clone().into();
        let name = Names::default().add_all(options.name.as_ref(), was, &member)?;
        let (version, write, read) = (options.version(), method(write), method(read));
        Ok(Self {
            tags: TokenStream::new(),
            describe: quote!(#private::describe_custom(#name, #version, &[#(#was),*])),
            write: quote!(#private::write_custom::<Self, #engine>((__value, #version), __writer, #write)),
            read: quote!(#private::read_custom::<Self, #engine>(#version, __reader, #read)),
        })
    }

    fn of_enum(target: &mut Target<'_>, data: &DataEnum) -> Result<Self> {
        let (name, private) = (&target.input.ident, target.private.clone());
        let integer = representation(&target.input.attrs);
        let (mut describes, mut writes, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        let (mut base, mut offset, mut names) = (quote!(0), 0i128, Names::default());
        let mut tags = TokenStream::new();
        for (index, variant) in data.variants.iter().enumerate() {
            let options = ValueOptions::parse(
                &variant.attrs,
                &["name", "was", "dropped"],
                "on a variant, expected `name = \"…\"`, `was = \"…\"` or `dropped = \"…\"`",
            )?;
            let (ident, was) = (&variant.ident, &options.was);
            let text = names.add_all(options.name.as_ref(), was, &ident.clone().into())?;
            if let Some((_, expression)) = &variant.discriminant {
                (base, offset) = (target.without_self(expression), 0);
            }
            let tag = format_ident!("__TAG_{index}");
            let span = Span::call_site().located_at(ident.span());
            let check = quote_spanned!(span=>
                ::core::assert!(__tag as i32 as i128 == __tag, "a variant is saved as an i32: give it a number that fits");
            );
            tags.extend(quote!(const #tag: i32 = {
                let __base: #integer = #base;
                let __tag = __base as i128 + #offset;
                #check
                __tag as i32
            };));
            offset += 1;
            let Shape { types, pattern, write, read } =
                Shape::new(target, &variant.fields, &options.dropped)?;
            describes.push(quote!(#private::Variant::new(#text, #tag, #types)#(.was(#was))*));
            writes.push(quote!(#name::#ident #pattern => { __writer.write::<i32>(&#tag); #write }));
            reads.push(quote!(#tag => ::core::result::Result::Ok(#name::#ident #read)));
        }
        let subject = if data.variants.is_empty() { quote!(*__value) } else { quote!(__value) };
        Ok(Self {
            tags,
            describe: quote!(#private::Type::Enum(::std::vec![#(#describes),*])),
            write: quote!(match #subject { #(#writes)* }),
            read: quote!(match __reader.read::<i32>()? {
                #(#reads,)*
                __tag => ::core::result::Result::Err(#private::ReadError::UnknownVariant(__tag)),
            }),
        })
    }
}

/// The fields of a struct or of one variant.
struct Shape {
    types: TokenStream,
    pattern: TokenStream,
    write: TokenStream,
    read: TokenStream,
}

impl Shape {
    fn new(target: &mut Target<'_>, fields: &Fields, dropped: &[LitStr]) -> Result<Self> {
        let (mut types, mut bindings, mut writes, mut reads) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut names = Names::default();
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            let expected = "expected `name = \"…\"`, `was = \"…\"`, `default = …`, `serde`, `non_finite` or `skip`";
            let allowed = ["name", "was", "default", "serde", "non_finite", "skip"];
            let options = ValueOptions::parse(&field.attrs, &allowed, expected)?;
            let ty = syn::Type::Verbatim(target.without_self(&field.ty));
            if options.skip {
                if !target.input.generics.params.is_empty() {
                    target.require(syn::parse_quote!(#ty: ::core::default::Default));
                }
                reads
                    .push(quote_spanned!(ty.span()=> #member: ::core::default::Default::default()));
                continue;
            }
            let name = names.add_all(options.name.as_ref(), &options.was, &member)?;
            let binding = format_ident!("__field{index}");
            let codec = target.codec(&ty, options.encoding);
            let (private, was) = (&target.private, &options.was);
            let default = default(target, (&member, &ty), &codec, options.default.as_ref());
            types.push(quote!(
                #private::Field::new(#name, #codec::describe(__types))#(.was(#was))* #default
            ));
            bindings.push(quote!(#member: #binding));
            writes.push(quote!(#codec::write(#binding, __writer);));
            let read = options.read(&codec);
            reads.push(quote!(#member: #read?));
        }
        names.reserve(dropped)?;
        let private = &target.private;
        types.extend(
            dropped.iter().map(|name| quote!(#private::Field::new(#name, #private::Type::Dropped))),
        );
        Ok(Self {
            types: quote!(::std::vec![#(#types),*]),
            pattern: quote!({ #(#bindings,)* .. }),
            write: quote!(#(#writes)*),
            read: quote!({ #(#reads),* }),
        })
    }
}

/// The call that gives a field its default: the one that was chosen, or else its value in the
/// `Default` of its struct, or else the `Default` of its type.
fn default(
    target: &Target<'_>,
    (member, ty): (&Member, &syn::Type),
    codec: &TokenStream,
    chosen: Option<&Expr>,
) -> TokenStream {
    let (private, this) = (&target.private, target.this());
    let write = |value| quote!(#codec::write(&#value, &mut __writer.for_engine()));
    if let Some(chosen) = chosen {
        let (chosen, write) = (target.without_self(chosen), write(quote!(__value)));
        return quote!(.default(|__writer| { let __value: #ty = #chosen; #write }));
    }
    let mut sources = vec![(quote!(#ty), write(quote!(__default())))];
    if let Data::Struct(_) = target.input.data {
        sources.insert(0, (this, write(quote!(__default().#member))));
    }
    let (types, writes): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    let import = quote!(#[allow(unused_imports)] use #private::NoDefault as _;);
    quote!(.implied_default({ #import #(#private::Probe::<#types>::DEFAULT.is_some())||* }, |__writer| {
        #import
        #(if let ::core::option::Option::Some(__default) = #private::Probe::<#types>::DEFAULT { #writes })else*
    }))
}

/// The names that are taken among the fields of one type, or among its variants.
#[derive(Default)]
pub(crate) struct Names(Vec<String>);

impl Names {
    /// Reserves and returns a name as [`add`](Self::add) does, and reserves its old names too.
    pub(crate) fn add_all(
        &mut self,
        chosen: Option<&LitStr>,
        was: &[LitStr],
        member: &Member,
    ) -> Result<String> {
        let name = self.add(chosen, member)?;
        self.reserve(was)?;
        Ok(name)
    }

    /// Reserves names that no member has, such as old or dropped ones.
    pub(crate) fn reserve(&mut self, names: &[LitStr]) -> Result<()> {
        names.iter().try_for_each(|name| self.add(Some(name), &Member::from(0)).map(drop))
    }

    /// Reserves and returns the chosen name, or else the member's own. Fails if it is taken.
    fn add(&mut self, chosen: Option<&LitStr>, member: &Member) -> Result<String> {
        let (name, span) = match (chosen, member) {
            (Some(chosen), _) => (chosen.value(), chosen.span()),
            (None, Member::Named(ident)) => (ident.unraw().to_string(), ident.span()),
            (None, Member::Unnamed(index)) => (index.index.to_string(), index.span),
        };
        if self.0.contains(&name) {
            let message = format!("the name {name:?} is taken twice here: change one of them");
            return Err(Error::new(span, message));
        }
        self.0.push(name.clone());
        Ok(name)
    }
}

/// The integer type of an enum's discriminants.
fn representation(attributes: &[Attribute]) -> Ident {
    let lists = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("repr"))
        .filter_map(|attribute| attribute.meta.require_list().ok());
    let integer = lists.flat_map(|list| list.tokens.clone()).find_map(|token| match token {
        proc_macro2::TokenTree::Ident(ident) if ident.to_string().starts_with(['i', 'u']) => {
            Some(ident)
        }
        _ => None,
    });
    integer.unwrap_or_else(|| Ident::new("isize", Span::call_site()))
}
