//! A tracked field, as every part of the derive sees it.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, Path, Type, Visibility};

use crate::attributes::Tracking;

/// One tracked field, or the whole of an enum.
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) ty: Type,
    /// The field, as an expression that can be assigned to.
    pub(crate) place: TokenStream,
    /// A type with `describe`, `write` and `read` for the field.
    pub(crate) functions: TokenStream,
    /// The expression that reads the field's value from `__reader`.
    pub(crate) read: TokenStream,
    pub(crate) setter: Ident,
    pub(crate) visibility: Visibility,
    pub(crate) tracking: Tracking,
}

/// A bare name is a method of the type. Any longer path stands as it is.
pub(crate) fn method(path: &Path) -> TokenStream {
    match path.get_ident() {
        Some(name) => quote_spanned!(name.span()=> Self::#name),
        None => {
            // A lint would otherwise tell the user to shorten `self::function` to a bare name.
            let mut path = path.clone();
            if let Some(last) = path.segments.last_mut() {
                last.ident.set_span(Span::call_site().located_at(last.ident.span()));
            }
            quote!(#path)
        }
    }
}
