//! `#[derive(NetMessage)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Result, parse_quote};

use crate::{
    attributes::{MessageOptions, forbid},
    registration,
    target::{Flavor, Target},
    value::Names,
};

pub(crate) fn expand(input: &DeriveInput, flavor: Flavor) -> Result<TokenStream> {
    let options = MessageOptions::parse(&input.attrs)?;
    forbid_inside(&input.data)?;
    let delivery = match (options.unreliable, &options.reply) {
        (None, None) => quote!(Reliable),
        (None, Some(_)) => quote!(Request),
        (Some(_), None) => quote!(Unreliable),
        (Some(span), Some(_)) => {
            let message = "a request is always reliable: keep either `unreliable` or `reply`";
            return Err(Error::new(span, message));
        }
    };
    let base =
        Names::default().add_all(options.ty.name.as_ref(), &[], &input.ident.clone().into())?;
    let mut target = Target::new(input, flavor, &options.ty)?;
    let (private, engine, this) = (target.private.clone(), target.engine.clone(), target.this());
    let reply = options.reply.map_or(quote!(()), |reply| target.without_self(&reply));
    // Where nothing is generic, the trait's own bounds give an error that points at the type.
    if target.has_parameters() {
        for ty in [&this, &reply] {
            target.require(parse_quote!(
                #ty: #private::Value<#engine> + ::core::marker::Send + ::core::marker::Sync
            ));
        }
    }
    let name = target.name(&base);
    let header = target.header(&quote!(#private::NetMessage<#engine>), &this);
    let listing = registration::message(&target);
    Ok(quote! {
        #listing

        #header {
            type Reply = #reply;

            const DELIVERY: #private::Delivery = #private::Delivery::#delivery;

            fn name() -> ::std::string::String {
                #name
            }
        }
    })
}

fn forbid_inside(data: &Data) -> Result<()> {
    let attribute_lists: Vec<_> = match data {
        Data::Struct(data) => data.fields.iter().map(|field| &field.attrs).collect(),
        Data::Enum(data) => {
            let fields = data.variants.iter().flat_map(|variant| &variant.fields);
            let variants = data.variants.iter().map(|variant| &variant.attrs);
            variants.chain(fields.map(|field| &field.attrs)).collect()
        }
        // `derive(Value)` refuses a union.
        Data::Union(_) => Vec::new(),
    };
    let message = "a message travels whole: put this attribute on the type";
    attribute_lists.into_iter().try_for_each(|attributes| forbid(attributes, &["net"], message))
}
