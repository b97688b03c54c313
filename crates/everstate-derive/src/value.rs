//! `#[derive(Value)]`, which also encodes the enums that derive `Stateful`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Error, Fields, Ident, LitStr, Member, Result,
    ext::IdentExt, spanned::Spanned,
};

use crate::{
    attributes::{TypeOptions, ValueOptions},
    target::{Flavor, Target},
};

pub(crate) fn expand(input: &DeriveInput, flavor: Flavor) -> Result<TokenStream> {
    let mut target = Target::new(input, flavor, &TypeOptions::parse(&input.attrs, "value")?)?;
    let Bodies { tags, describe, write, read } = Bodies::new(&mut target)?;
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

/// They use `__types`, `__value` and `__writer`, and `__reader`.
pub(crate) struct Bodies {
    /// The constants that the others need in scope.
    pub(crate) tags: TokenStream,
    pub(crate) describe: TokenStream,
    pub(crate) write: TokenStream,
    pub(crate) read: TokenStream,
}

impl Bodies {
    pub(crate) fn new(target: &mut Target<'_>) -> Result<Self> {
        let (input, private, this) = (target.input, target.private.clone(), target.this());
        let name = &input.ident;
        let bodies = match &input.data {
            Data::Struct(data) => {
                let Shape { types, pattern, write, read } = Shape::new(target, &data.fields)?;
                Self {
                    tags: TokenStream::new(),
                    describe: quote!(#private::Type::Struct(#types)),
                    write: quote!(let #name #pattern = __value; #write),
                    read: quote!(::core::result::Result::Ok(#name #read)),
                }
            }
            Data::Enum(data) => Self::of_enum(target, data)?,
            Data::Union(data) => {
                return Err(Error::new_spanned(
                    data.union_token,
                    "a union cannot be tracked: use an enum",
                ));
            }
        };
        let describe = bodies.describe;
        Ok(Self { describe: quote!(__types.compound::<#this>(|__types| #describe)), ..bodies })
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
                &["name"],
                "on a variant, expected `name = \"…\"`",
            )?;
            let (ident, text) =
                (&variant.ident, names.add(options.name.as_ref(), &variant.ident.clone().into())?);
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
            let Shape { types, pattern, write, read } = Shape::new(target, &variant.fields)?;
            describes.push(quote!(#private::Variant::new(#text, #tag, #types)));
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
    fn new(target: &mut Target<'_>, fields: &Fields) -> Result<Self> {
        let (mut types, mut bindings, mut writes, mut reads) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut names = Names::default();
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            let expected = "expected `name = \"…\"`, `serde` or `skip`";
            let options = ValueOptions::parse(&field.attrs, &["name", "serde", "skip"], expected)?;
            let ty = syn::Type::Verbatim(target.without_self(&field.ty));
            if options.skip {
                if !target.input.generics.params.is_empty() {
                    target.require(syn::parse_quote!(#ty: ::core::default::Default));
                }
                reads
                    .push(quote_spanned!(ty.span()=> #member: ::core::default::Default::default()));
                continue;
            }
            let (name, binding) =
                (names.add(options.name.as_ref(), &member)?, format_ident!("__field{index}"));
            let codec = target.codec(&ty, options.encoding);
            types
                .push(quote!((::std::borrow::ToOwned::to_owned(#name), #codec::describe(__types))));
            bindings.push(quote!(#member: #binding));
            writes.push(quote!(#codec::write(#binding, __writer);));
            reads.push(quote!(#member: #codec::read(__reader)?));
        }
        Ok(Self {
            types: quote!(::std::vec![#(#types),*]),
            pattern: quote!({ #(#bindings,)* .. }),
            write: quote!(#(#writes)*),
            read: quote!({ #(#reads),* }),
        })
    }
}

/// The names that are taken among the fields of one type, or among its variants.
#[derive(Default)]
pub(crate) struct Names(Vec<String>);

impl Names {
    /// Takes a name as [`add`](Self::add) does, and its old ones too.
    pub(crate) fn add_all(
        &mut self,
        chosen: Option<&LitStr>,
        was: &[LitStr],
        member: &Member,
    ) -> Result<String> {
        let name = self.add(chosen, member)?;
        for old in was {
            self.add(Some(old), member)?;
        }
        Ok(name)
    }

    /// Takes the name that was chosen, or else the member's own.
    pub(crate) fn add(&mut self, chosen: Option<&LitStr>, member: &Member) -> Result<String> {
        let (name, span) = match (chosen, member) {
            (Some(chosen), _) => (chosen.value(), chosen.span()),
            (None, Member::Named(ident)) => (ident.unraw().to_string(), ident.span()),
            (None, Member::Unnamed(index)) => (index.index.to_string(), index.span),
        };
        if self.0.contains(&name) {
            return Err(Error::new(
                span,
                format!("the name {name:?} is taken twice here: change one of them"),
            ));
        }
        self.0.push(name.clone());
        Ok(name)
    }
}

/// The integer type of an enum's discriminants.
fn representation(attributes: &[Attribute]) -> Ident {
    let lists = attributes
        .iter()
        .filter(|it| it.path().is_ident("repr"))
        .filter_map(|it| it.meta.require_list().ok());
    let integer = lists.flat_map(|list| list.tokens.clone()).find_map(|token| match token {
        proc_macro2::TokenTree::Ident(ident) if ident.to_string().starts_with(['i', 'u']) => {
            Some(ident)
        }
        _ => None,
    });
    integer.unwrap_or_else(|| Ident::new("isize", Span::call_site()))
}
