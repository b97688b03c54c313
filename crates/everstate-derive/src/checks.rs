//! What `check = method` adds to a component.

use proc_macro2::TokenStream;
use quote::quote;

use crate::{
    field::{Field, method},
    target::Target,
};

/// Returns the `take_write` method of the `Stateful` impl, if any field has a check.
pub(crate) fn expand(target: &Target<'_>, fields: &[Field]) -> Option<TokenStream> {
    let Target { private, engine, .. } = target;
    let arm = |(index, field): (usize, &Field)| {
        let Field { ty, place, functions, read, tracking, .. } = field;
        let check = method(tracking.check.as_ref()?);
        Some(quote!(#index => {
            let __new = __write.value(#functions::write, |__reader| #read)?;
            let __verdict = #private::Check::<Self, #ty, _>::call(#check, self, __new);
            if let ::core::option::Option::Some(__accepted) = __verdict {
                #place = __accepted;
            }
            ::core::result::Result::Ok(())
        }))
    };
    let arms: Vec<_> = fields.iter().enumerate().filter_map(arm).collect();
    (!arms.is_empty()).then(|| {
        quote! {
            fn take_write(
                &mut self,
                __index: usize,
                __write: &mut #private::OwnerWrite<'_, #engine>,
            ) -> ::core::result::Result<(), #private::ReadError> {
                match __index {
                    #(#arms)*
                    _ => #private::Stateful::<#engine>::read_field(self, __index, __write.reader()),
                }
            }
        }
    })
}
