//! What lets the Bevy plugin find a type with no call to `track`.

use proc_macro2::TokenStream;
use quote::quote;

use crate::target::{Flavor, Target};

/// Emits the item that registers a stateful type. A generic type is registered only by name, so that using it
/// without tracking it can be refused.
pub(crate) fn stateful(target: &Target<'_>) -> TokenStream {
    let (private, name) = (&target.private, &target.input.ident);
    let entry = match target.input.generics.params.is_empty() {
        true => quote!(#private::Derived::State(|| {
            #[allow(unused_imports)]
            use #private::probes::*;
            (&&&#private::TypeProbe::<#name>::NEW).tracker()
        })),
        false => quote!(#private::Derived::Generic {
            module: ::core::module_path!(),
            name: ::core::stringify!(#name),
        }),
    };
    submit(target, &entry)
}

/// Emits the item that registers a message, unless the message is generic.
pub(crate) fn message(target: &Target<'_>) -> TokenStream {
    let (private, name) = (&target.private, &target.input.ident);
    match target.input.generics.params.is_empty() {
        true => submit(target, &quote!(#private::Derived::Message(#private::message::<#name>))),
        false => TokenStream::new(),
    }
}

/// Emits the item that registers a letter, unless the letter is generic.
pub(crate) fn letter(target: &Target<'_>) -> TokenStream {
    let (private, name) = (&target.private, &target.input.ident);
    match target.input.generics.params.is_empty() {
        true => submit(target, &quote!(#private::Derived::Letter(#private::letter::<#name>))),
        false => TokenStream::new(),
    }
}

/// The method that tells the plugin whether the type is a relationship, or the proxy of one.
pub(crate) fn engine_data(target: &Target<'_>) -> Option<TokenStream> {
    let private = &target.private;
    (target.flavor == Flavor::Bevy).then(|| {
        quote! {
            fn engine_data() -> ::core::option::Option<::std::boxed::Box<dyn ::core::any::Any>> {
                #[allow(unused_imports)]
                use #private::probes::*;
                (&&&#private::TypeProbe::<Self>::NEW).relation()
            }
        }
    })
}

fn submit(target: &Target<'_>, entry: &TokenStream) -> TokenStream {
    let private = &target.private;
    match target.flavor {
        Flavor::Bevy => {
            quote!(#[allow(deprecated)] const _: () = { #private::submit! { #entry } };)
        }
        Flavor::Core => TokenStream::new(),
    }
}
