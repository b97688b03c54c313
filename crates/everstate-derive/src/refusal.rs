//! What a derive emits when it refuses a type: the error, and an impl that is never run.
//!
//! Without the impl, each use of the type would be a further error that says to add the derive.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, Result, parse_quote};

use crate::{
    attributes::{MessageOptions, TypeOptions},
    target::{Flavor, Target},
};

pub(crate) fn stateful(input: &DeriveInput, flavor: Flavor, error: &Error) -> TokenStream {
    refuse(input, flavor, error, TypeOptions::parse(&input.attrs, "stateful"), |target| {
        let (private, engine, this) =
            (target.private.clone(), target.engine.clone(), target.this());
        // The unused `for<'__any>` keeps the compiler from rejecting a bound that is trivially false.
        target.require(parse_quote!(for<'__any> #this: ::core::default::Default));
        let header = target.header(&quote!(#private::Stateful<#engine>), &this);
        quote! {
            #header {
                const FIELDS: usize = 0;

                fn declare() -> #private::Declaration { ::core::unreachable!() }

                fn write_field(&self, _: usize, _: &mut #private::Writer<'_, #engine>) {}

                fn read_field(&mut self, _: usize, _: &mut #private::Reader<'_, #engine>)
                    -> ::core::result::Result<(), #private::ReadError> { ::core::unreachable!() }
            }
        }
    })
}

pub(crate) fn value(input: &DeriveInput, flavor: Flavor, error: &Error) -> TokenStream {
    refuse(input, flavor, error, TypeOptions::parse(&input.attrs, "value"), |target| {
        let Target { private, engine, .. } = &target;
        let header = target.header(&quote!(#private::Value<#engine>), &target.this());
        quote! {
            #header {
                fn describe(_: &mut #private::Types) -> #private::Type { ::core::unreachable!() }

                fn write(&self, _: &mut #private::Writer<'_, #engine>) {}

                fn read(_: &mut #private::Reader<'_, #engine>)
                    -> ::core::result::Result<Self, #private::ReadError> { ::core::unreachable!() }
            }
        }
    })
}

pub(crate) fn message(input: &DeriveInput, flavor: Flavor, error: &Error) -> TokenStream {
    let options = MessageOptions::parse(&input.attrs).map(|options| options.ty);
    refuse(input, flavor, error, options, |target| {
        let (private, engine, this) =
            (target.private.clone(), target.engine.clone(), target.this());
        target.require(parse_quote!(
            for<'__any> #this: #private::Value<#engine> + ::core::marker::Send + ::core::marker::Sync
        ));
        let header = target.header(&quote!(#private::NetMessage<#engine>), &this);
        quote! {
            #header {
                type Reply = ();

                const DELIVERY: #private::Delivery = #private::Delivery::Reliable;

                fn name() -> ::std::string::String { ::core::unreachable!() }
            }
        }
    })
}

fn refuse(
    input: &DeriveInput,
    flavor: Flavor,
    error: &Error,
    options: Result<TypeOptions>,
    stand_in: impl FnOnce(&mut Target<'_>) -> TokenStream,
) -> TokenStream {
    let options = options.unwrap_or_default();
    let stand_in =
        Target::new(input, flavor, &options).ok().map(|mut target| stand_in(&mut target));
    let error = error.to_compile_error();
    quote!(#error #stand_in)
}
