//! What a hook adds to a component: its call, its setter and its event type.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Ident, Index, Result, Type, ext::IdentExt, parse_quote};

use crate::{
    attributes::Hook,
    field::{Field, method},
    target::{Flavor, Target},
};

#[derive(Default)]
pub(crate) struct Output {
    /// The `run_hook` method of the `Stateful` impl.
    pub(crate) run_hook: TokenStream,
    /// The event types and the setters, which are emitted beside the type.
    pub(crate) items: TokenStream,
}

pub(crate) fn expand(target: &mut Target<'_>, fields: &[Field]) -> Result<Output> {
    let (private, engine) = (target.private.clone(), target.engine.clone());
    let (mut arms, mut setters, mut events) = (Vec::new(), Vec::new(), Vec::new());
    let mut event_names = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let Field { ty, functions, .. } = field;
        let Some(hook) = &field.tracking.hook else {
            continue;
        };
        let call = match hook {
            Hook::Method(path) => {
                let method = method(path);
                let call = quote!(#private::Method::<Self, #ty, _>::call(#method, self, __change));
                quote!(#call; ::core::option::Option::None)
            }
            Hook::ItemMethod(path) => {
                let (method, [key, item]) = (method(path), item_types(target, ty, &engine));
                let call = quote!(#private::ItemMethod::<Self, #key, #item, _>::call(#method, self, __change));
                quote!(#call; ::core::option::Option::None)
            }
            Hook::Event(name, _) | Hook::ItemEvent(name) => {
                if event_names.contains(&name) {
                    let message = format!(
                        "each field has an event type of its own, and `{name}` is taken: choose another name"
                    );
                    return Err(Error::new(name.span(), message));
                }
                event_names.push(name);
                let members = members(target, ty, hook);
                events.push(event_type(target, name, &members));
                event(target, name, &members)
            }
        };
        if hook.is_for_items() && target.has_parameters() {
            for part in item_types(target, ty, &engine) {
                target.require(parse_quote!(#part: #private::Value<#engine>));
            }
        }
        let change = if hook.is_for_items() { quote!(items::<#ty, _, _>) } else { quote!(change) };
        arms.push(quote!(#index => {
            let __change = __call.#change(#functions::write, #functions::read)?;
            #call
        }));
        setters.push(setter(target, field, index));
    }
    if arms.is_empty() {
        return Ok(Output::default());
    }
    let (this, (parameters, _, bounds)) = (target.this(), target.input.generics.split_for_impl());
    Ok(Output {
        run_hook: quote! {
            fn run_hook(
                &mut self,
                __index: usize,
                __call: &#private::HookCall<'_, #engine>,
            ) -> ::core::option::Option<::std::boxed::Box<dyn ::core::any::Any + ::core::marker::Send>> {
                match __index { #(#arms)* _ => ::core::option::Option::None }
            }
        },
        items: quote! {
            #(#events)*

            #[allow(dead_code, deprecated, non_snake_case, private_interfaces)]
            impl #parameters #this #bounds { #(#setters)* }
        },
    })
}

fn setter(target: &Target<'_>, field: &Field, index: usize) -> TokenStream {
    let Field { ty, place, setter, visibility, .. } = field;
    let (private, engine, parameter) = (&target.private, &target.engine, target.engine_parameter());
    quote! {
        /// Sets the field, and runs its hook at once if the value changed and the hook runs here.
        #visibility fn #setter<#parameter>(&mut self, value: #ty, hooks: impl #private::Notify<Self, #engine>) {
            #place = value;
            hooks.notify(self, #index);
        }
    }
}

/// The types of a collection's keys and of its items.
fn item_types(target: &Target<'_>, ty: &Type, engine: &TokenStream) -> [TokenStream; 2] {
    let private = &target.private;
    [quote!(Key), quote!(Item)].map(|part| quote!(<#ty as #private::Collection<#engine>>::#part))
}

/// A field of an event.
struct Member {
    name: TokenStream,
    ty: TokenStream,
    doc: &'static str,
    /// The index of the field's value in the `__change` tuple.
    position: Index,
}

/// The fields of a hook's event, besides `entity`.
fn members(target: &Target<'_>, ty: &Type, hook: &Hook) -> Vec<Member> {
    let private = &target.private;
    let member =
        |name, ty, doc, position: usize| Member { name, ty, doc, position: position.into() };
    let cause =
        |position| member(quote!(cause), quote!(#private::Cause), "Why the hook runs.", position);
    if let Hook::Event(_, values) = hook {
        let values = values.iter().map(|name| match name == "old" {
            true => member(quote!(#name), quote!(#ty), "The old value.", 0),
            false => member(quote!(#name), quote!(#ty), "The new value.", 1),
        });
        return [cause(2)].into_iter().chain(values).collect();
    }
    // An event has no engine parameter. In an impl for every engine, the item types are the same in all.
    let engine = target.engine_parameter().map_or(target.engine.clone(), |_| quote!(()));
    let [key, item] = item_types(target, ty, &engine);
    let changes = quote!(::std::vec::Vec<#private::ItemChange<#key, #item>>);
    vec![cause(1), member(quote!(changes), changes, "What happened to the items, in order.", 0)]
}

fn event(target: &Target<'_>, name: &Ident, members: &[Member]) -> TokenStream {
    let (private, (_, arguments, _)) = (&target.private, target.input.generics.split_for_impl());
    let arguments = arguments.as_turbofish();
    let marker = (!target.input.generics.params.is_empty())
        .then(|| quote!(component: ::core::marker::PhantomData));
    let values =
        members.iter().map(|Member { name, position, .. }| quote!(#name: __change.#position));
    quote!(::core::option::Option::Some(#private::hook_event(#name #arguments {
        entity: #private::entity(__call.entity()),
        #(#values,)*
        #marker
    })))
}

fn event_type(target: &mut Target<'_>, name: &Ident, members: &[Member]) -> TokenStream {
    let (input, private, this) = (target.input, target.private.clone(), target.this());
    let (visibility, generics) = (&input.vis, &input.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let is_generic = !generics.params.is_empty();
    let shareable = quote!(#name #arguments: ::core::marker::Send + ::core::marker::Sync + 'static);
    if is_generic {
        target.require(parse_quote!(#shareable));
    }
    let marker = is_generic.then(|| quote!(component: ::core::marker::PhantomData<fn() -> #this>));
    let doc = format!("A hooked field of `{}` has changed.", input.ident.unraw());
    let members =
        members.iter().map(|Member { name, ty, doc, .. }| quote!(#[doc = #doc] pub #name: #ty));
    let predicates = bounds.map(|bounds| &bounds.predicates);
    let engine_impls = (target.flavor == Flavor::Bevy).then(|| {
        quote! {
            impl #parameters #private::Event for #name #arguments where #shareable, #predicates {
                type Trigger<'a> = #private::EntityTrigger;
            }

            impl #parameters #private::EntityEvent for #name #arguments where #shareable, #predicates {
                fn event_target(&self) -> #private::Entity {
                    self.entity
                }
            }
        }
    });
    quote! {
        #[doc = #doc]
        #[allow(dead_code, private_interfaces)]
        #[non_exhaustive]
        #visibility struct #name #generics #bounds {
            /// The entity that has the component.
            pub entity: #private::Entity,
            #(#members,)*
            #marker
        }

        #[automatically_derived]
        impl #parameters ::core::fmt::Debug for #name #arguments #bounds {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.debug_struct(::core::stringify!(#name))
                    .field("entity", &self.entity)
                    .field("cause", &self.cause)
                    .finish_non_exhaustive()
            }
        }

        #engine_impls
    }
}
