//! Which crate and engine the output is for, and the bounds that it needs there.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    ConstParam, DeriveInput, Error, GenericParam, Generics, Ident, Result, Type, TypeParam,
    WherePredicate, parse_quote, spanned::Spanned,
};

use crate::attributes::{Encoding, TypeOptions};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavor {
    Core,
    Bevy,
}

pub(crate) struct Target<'a> {
    pub(crate) input: &'a DeriveInput,
    pub(crate) flavor: Flavor,
    /// The module that has everything that the output names.
    pub(crate) private: TokenStream,
    pub(crate) engine: TokenStream,
    /// Whether the output is generic over every engine for which the fields implement `Value`.
    is_generic: bool,
    bounds: Vec<WherePredicate>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        input: &'a DeriveInput,
        flavor: Flavor,
        options: &TypeOptions,
    ) -> Result<Self> {
        if let Some(lifetime) = input.generics.lifetimes().next() {
            let message = "tracked state cannot borrow: use owned types, such as `String`";
            return Err(Error::new_spanned(lifetime, message));
        }
        let private = match (&options.krate, flavor) {
            (Some(path), _) => quote!(#path::__private),
            (None, Flavor::Core) => quote!(::everstate::__private),
            (None, Flavor::Bevy) => quote!(::everstate_bevy::__private),
        };
        let engine = match (&options.engine, flavor) {
            (Some(engine), _) => quote!(#engine),
            (None, Flavor::Core) => quote!(__Engine),
            (None, Flavor::Bevy) => quote!(#private::Bevy),
        };
        let statics = input.generics.type_params().map(|parameter| &parameter.ident);
        Ok(Self {
            input,
            flavor,
            private,
            engine,
            is_generic: options.engine.is_none() && flavor == Flavor::Core,
            bounds: statics.map(|parameter| parse_quote!(#parameter: 'static)).collect(),
        })
    }

    /// Returns the codec of a field, and adds the bounds that the codec needs to the output.
    pub(crate) fn codec(&mut self, ty: &Type, encoding: Encoding) -> TokenStream {
        let (private, engine) = (&self.private, &self.engine);
        let codec = match encoding {
            Encoding::Native => quote!(#private::Value<#engine>),
            Encoding::Serde => quote!(#private::Serde<#engine>),
        };
        let parameters = self.input.generics.type_params().map(|parameter| &parameter.ident);
        let parameters: Vec<_> =
            parameters.filter(|name| mentions(ty.to_token_stream(), name)).collect();
        let is_recursive = mentions(ty.to_token_stream(), &self.input.ident);
        // A bound on a recursive type would be cyclic, so its type parameters are bounded instead.
        if is_recursive && encoding == Encoding::Native {
            for name in &parameters {
                self.bounds.push(parse_quote!(#name: #private::Value<#engine>));
            }
        } else if self.is_generic || !parameters.is_empty() {
            // A use of the type that fails this bound then points back at the field.
            let bound = codec.clone().into_iter().map(|mut token| {
                if let TokenTree::Punct(_) = token {
                    token.set_span(ty.span());
                }
                token
            });
            self.bounds.push(parse_quote!(#ty: #(#bound)*));
        }
        // An error about the type then points at the field, and is given once.
        quote!(<#ty as #codec>)
    }

    /// Spells out each `Self`, which means another type in an event or in the codec of an enum.
    pub(crate) fn without_self(&self, tokens: &impl ToTokens) -> TokenStream {
        let (_, arguments, _) = self.input.generics.split_for_impl();
        let replace = |token| match token {
            TokenTree::Ident(ident) if ident == "Self" => {
                let (mut name, arguments) = (self.input.ident.clone(), arguments.as_turbofish());
                // A lint would otherwise tell the user to write `Self` where they did.
                name.set_span(Span::call_site().located_at(ident.span()));
                quote!(#name #arguments)
            }
            TokenTree::Group(group) => {
                let mut replaced =
                    Group::new(group.delimiter(), self.without_self(&group.stream()));
                replaced.set_span(group.span());
                replaced.into_token_stream()
            }
            token => token.into(),
        };
        tokens.to_token_stream().into_iter().map(replace).collect()
    }

    pub(crate) fn require(&mut self, bound: WherePredicate) {
        self.bounds.push(bound);
    }

    /// Whether the output has type parameters, so that it must state the bounds that it needs.
    pub(crate) fn has_parameters(&self) -> bool {
        self.is_generic || !self.input.generics.params.is_empty()
    }

    pub(crate) fn this(&self) -> TokenStream {
        let (name, (_, arguments, _)) = (&self.input.ident, self.input.generics.split_for_impl());
        quote!(#name #arguments)
    }

    /// The type's name, with the arguments of a generic one.
    pub(crate) fn name(&self, base: &str) -> TokenStream {
        let (private, parameters) = (&self.private, &self.input.generics.params);
        if parameters.is_empty() {
            return quote!(::std::borrow::ToOwned::to_owned(#base));
        }
        let arguments = parameters.iter().filter_map(|parameter| match parameter {
            GenericParam::Type(TypeParam { ident, .. }) => {
                Some(quote!(::core::any::type_name::<#ident>()))
            }
            GenericParam::Const(ConstParam { ident, .. }) => {
                Some(quote!(&::std::format!("{:?}", #ident)))
            }
            GenericParam::Lifetime(_) => None,
        });
        quote!(#private::generic_name(#base, &[#(#arguments),*]))
    }

    /// The engine as a type parameter, if it is one.
    pub(crate) fn engine_parameter(&self) -> Option<&TokenStream> {
        self.is_generic.then_some(&self.engine)
    }

    /// `impl<…> #what for #subject where …`
    pub(crate) fn header(&self, what: &TokenStream, subject: &TokenStream) -> TokenStream {
        let mut generics: Generics = self.input.generics.clone();
        generics.params.extend(
            self.engine_parameter().map(|engine| -> GenericParam { parse_quote!(#engine) }),
        );
        generics.make_where_clause().predicates.extend(self.bounds.iter().cloned());
        let (parameters, _, bounds) = generics.split_for_impl();
        quote! {
            #[automatically_derived]
            #[allow(deprecated, clippy::type_repetition_in_bounds)]
            impl #parameters #what for #subject #bounds
        }
    }
}

/// Whether the tokens have this name, other than at the end of a longer path.
fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    let mut is_in_path = false;
    tokens.into_iter().any(|token| {
        let is_colon = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':');
        let follows_colon = std::mem::replace(&mut is_in_path, is_colon);
        match token {
            TokenTree::Ident(ident) => ident == *name && !follows_colon,
            TokenTree::Group(group) => mentions(group.stream(), name),
            _ => false,
        }
    })
}
