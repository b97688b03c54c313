//! `#[derive(Stateful)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Data, DataEnum, DataStruct, DeriveInput, Error, Ident, Member, Result, Type, ext::IdentExt,
    parse_quote, spanned::Spanned,
};

use crate::{
    attributes::{Chunk, Encoding, Tracking, TypeOptions, ValueOptions, forbid},
    checks,
    field::{Field, method},
    hooks, registration,
    target::{Flavor, Target},
    value::{Bodies, Names},
};

/// What the type is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Component,
    /// All of a letter is saved, and none of it is sent.
    Letter,
}

pub(crate) fn expand(input: &DeriveInput, flavor: Flavor, kind: Kind) -> Result<TokenStream> {
    let mut options = TypeOptions::parse(&input.attrs, "stateful")?;
    // `#[value]` may be on the type for `derive(Value)`. Parse it so that a field's option there is an error.
    TypeOptions::parse(&input.attrs, "value")?;
    let (version, dropped) = (options.version(), options.dropped.clone());
    let always = Tracking { persist: kind == Kind::Letter, ..Tracking::default() };
    let tracking = Tracking::parse(&input.attrs, &always)?;
    let state = Chunk::parse(&input.attrs, &tracking)?;
    let member = input.ident.clone().into();
    let base = Names::default().add_all(options.name.as_ref(), &options.was, &member)?;
    // The functions of hand-written state take the writer of one engine.
    if state.is_some() && flavor == Flavor::Core {
        options.engine.get_or_insert_with(|| parse_quote!(()));
    }
    let mut target = Target::new(input, flavor, &options)?;
    if !input.generics.params.is_empty() {
        let this = target.this();
        target.require(parse_quote!(#this: ::core::default::Default));
    }
    let (fields, whole) = match &input.data {
        Data::Struct(data) => (struct_fields(&mut target, data, &tracking)?, TokenStream::new()),
        Data::Enum(data) => enum_field(&mut target, data, &tracking)?,
        Data::Union(data) => {
            let message = "a union cannot be tracked: use an enum";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    let of_state = state.as_ref().map(|state| &state.tracking);
    let all = || fields.iter().map(|field| &field.tracking).chain(of_state).chain([&tracking]);
    let (persist, sync) = (all().any(|part| part.persist), all().any(|part| part.sync));
    let predict = all().any(|part| part.sync && part.flow.is_predicted());
    if !(persist || sync) {
        return Err(nothing_tracked(input));
    }
    if kind == Kind::Letter
        && (sync || all().any(|part| part.hook.is_some() || part.indexed.is_some()))
    {
        let message = "a letter is only saved, and has no `sync`, hook or index: for a message to a client, derive `NetMessage`";
        return Err(Error::new_spanned(&input.ident, message));
    }
    let is_state_sent = of_state.is_some_and(|state| state.sync);
    let delivery = tracking.flow.delivery_option().filter(|_| !is_state_sent);
    if let Some(span) = delivery.or(tracking.flow.numeric_option())
        && fields.is_empty()
    {
        let message = "this applies to fields, and the type has none: remove it, or add a field";
        return Err(Error::new(span, message));
    }

    let is_taken = |name: String| match &state {
        Some(state) if name == "#state" => state.tracking.persist,
        _ => fields.iter().filter(|field| field.tracking.persist).any(|field| {
            field.name == name || field.tracking.was.iter().any(|old| old.value() == name)
        }),
    };
    if let Some(name) = dropped.iter().find(|name| is_taken(name.value())) {
        let message = "this name is dropped, and yet a field is saved or read under it: keep one";
        return Err(Error::new_spanned(name, message));
    }

    let hooks = hooks::expand(&mut target, &fields)?;
    let take_write = checks::expand(&target, &fields);
    let (private, engine) = (&target.private, &target.engine);
    let (mut declarations, mut writes, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for Field { name, ty: field_type, place, functions, read, tracking, .. } in &fields {
        let total = tracking.conserved.as_ref().map(|total| {
            let amount = quote_spanned!(total.span()=> <#field_type as #private::Amount>);
            quote!(#amount::of_total(#total))
        });
        let ty = quote!(#functions::describe(&mut ::core::default::Default::default()));
        declarations.push(declaration(private, &format!(".{name}"), &ty, tracking, total));
        writes.push(quote!(#functions::write(&#place, __writer)));
        reads.push(quote!({ #place = #read?; }));
    }
    if let Some(Chunk { tracking, write, read }) = &state {
        let ty = quote!(#private::Type::Opaque);
        declarations.push(declaration(private, "#state", &ty, tracking, None));
        let (writer, reader) = (method(write), method(read));
        writes.push(
            quote!(#private::WriteHandwritten::<Self, #engine, _>::call(#writer, self, __writer)),
        );
        reads.push(quote!(#private::read_handwritten(#version, __reader, |__reader| {
            #private::ReadHandwritten::<Self, #engine, _>::call(#reader, self, __reader)
        })?));
    }

    let name = target.name(&base);
    let (count, was) = (declarations.len(), &options.was);
    let indices: Vec<_> = (0..count).collect();
    let tracks_all = !matches!(&input.data, Data::Struct(data) if data.fields.len() > fields.len());
    let header = target.header(&quote!(#private::Stateful<#engine>), &target.this());
    let hooks::Output { run_hook, items } = hooks;
    let listing = options.explicit.is_none().then(|| match kind {
        Kind::Component => registration::stateful(&target),
        Kind::Letter => registration::letter(&target),
    });
    let indexes = indexes(&target, &fields);
    let letter = (kind == Kind::Letter).then(|| {
        let header = target.header(&quote!(#private::Letter<#engine>), &target.this());
        quote!(#header {})
    });
    let engine_data = registration::engine_data(&target);
    Ok(quote! {
        #items

        #listing

        #letter

        #indexes

        const _: () = {
            #whole

            #header {
                const FIELDS: usize = #count;
                const TRACKS_ALL: bool = #tracks_all;

                fn declare() -> #private::Declaration {
                    #private::Declaration {
                        name: #name,
                        was: &[#(#was),*],
                        version: #version,
                        dropped: &[#(#dropped),*],
                        persist: #persist,
                        sync: #sync,
                        predict: #predict,
                        fields: ::std::vec![#(#declarations),*],
                    }
                }

                #[inline]
                fn write_field(&self, __index: usize, __writer: &mut #private::Writer<'_, #engine>) {
                    match __index { #(#indices => #writes,)* _ => {} }
                }

                #[inline]
                fn read_field(
                    &mut self,
                    __index: usize,
                    __reader: &mut #private::Reader<'_, #engine>,
                ) -> ::core::result::Result<(), #private::ReadError> {
                    match __index { #(#indices => #reads,)* _ => {} }
                    ::core::result::Result::Ok(())
                }

                #engine_data

                #take_write

                #run_hook
            }
        };
    })
}

/// Emits a constant for each indexed field, by which a read names it.
fn indexes(target: &Target<'_>, fields: &[Field]) -> Option<TokenStream> {
    let private = &target.private;
    let constants = fields.iter().enumerate().filter_map(|(index, field)| {
        let Field { ty, setter, visibility, tracking, .. } = field;
        let own = setter.to_string().strip_prefix("set_").unwrap_or("value").to_uppercase();
        let name = match own.starts_with(|first: char| first.is_ascii_digit()) {
            true => format_ident!("FIELD_{own}"),
            false => format_ident!("{own}"),
        };
        let doc = format!("The indexed field `{}`.", field.name);
        let new = quote_spanned!(tracking.indexed?=> #private::Indexed::<Self, #ty>::new);
        Some(quote! {
            #[doc = #doc]
            #visibility const #name: #private::Indexed<Self, #ty> = #new(#index);
        })
    });
    let (constants, name) = (Vec::from_iter(constants), &target.input.ident);
    let (parameters, arguments, bounds) = target.input.generics.split_for_impl();
    (!constants.is_empty()).then(
        || quote!(#[allow(dead_code)] impl #parameters #name #arguments #bounds { #(#constants)* }),
    )
}

fn nothing_tracked(input: &DeriveInput) -> Error {
    let place = match &input.data {
        Data::Struct(data) if !data.fields.is_empty() => "a field",
        _ => "the type",
    };
    let message = format!(
        "nothing of `{}` is saved or sent: put `#[persist]`, `#[sync]` or both on {place}",
        input.ident
    );
    Error::new_spanned(&input.ident, message)
}

fn struct_fields(
    target: &mut Target<'_>,
    data: &DataStruct,
    shared: &Tracking,
) -> Result<Vec<Field>> {
    shared.forbid_field_options()?;
    let (mut fields, mut names) = (Vec::new(), Names::default());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let message = "this attribute goes on the type, not on a field";
        forbid(&field.attrs, &["state", "stateful"], message)?;
        let tracking = Tracking::parse(&field.attrs, shared)?;
        let expected = "on a component's field, expected `serde`, `non_finite` or `skip`; a name goes in `#[persist(name = \"…\")]`";
        let value = ValueOptions::parse(&field.attrs, &["serde", "non_finite", "skip"], expected)?;
        if value.skip {
            let message = "this field is skipped: remove either this attribute or `#[value(skip)]`";
            forbid(&field.attrs, &["persist", "sync"], message)?;
            continue;
        }
        if !tracking.is_tracked() {
            let message = "this field is not tracked: add `#[persist]`, `#[sync]` or both";
            forbid(&field.attrs, &["value"], message)?;
            continue;
        }
        if let Some(hook) = tracking.hook.as_ref().filter(|hook| hook.is_for_items())
            && value.encoding == Encoding::Serde
        {
            let message = "serde encodes a field whole, so it has no items: write `hook` or `event`, or put `#[value(serde)]` inside the item's type";
            return Err(Error::new(hook.span(), message));
        }
        let name = names.add_all(tracking.name.as_ref(), &tracking.was, &member)?;
        let ty = Type::Verbatim(target.without_self(&field.ty));
        let functions = target.codec(&ty, value.encoding);
        fields.push(Field {
            name,
            place: quote!(self.#member),
            read: value.read(&functions),
            functions,
            ty,
            setter: match &member {
                Member::Named(name) => format_ident!("set_{}", name.unraw()),
                Member::Unnamed(index) => format_ident!("set_{}", index.index),
            },
            visibility: field.vis.clone(),
            tracking,
        });
    }
    Ok(fields)
}

/// The enum gets a codec of its own, so that it is free to derive `Value` too.
fn enum_field(
    target: &mut Target<'_>,
    data: &DataEnum,
    tracking: &Tracking,
) -> Result<(Vec<Field>, TokenStream)> {
    for variant in &data.variants {
        let of_fields = variant.fields.iter().map(|field| &field.attrs);
        for attributes in [&variant.attrs].into_iter().chain(of_fields) {
            let message = "an enum is tracked whole: put this attribute on the enum itself";
            forbid(attributes, &["persist", "sync", "state", "stateful"], message)?;
        }
    }
    if !tracking.is_tracked() {
        return Ok(Default::default());
    }
    let Bodies { tags, describe, write, read } = Bodies::new(target, &[])?;
    let (private, engine, this) = (&target.private, &target.engine, target.this());
    let header = target.header(&quote!(#private::Codec<#this, #engine>), &quote!(__Whole));
    let whole = quote! {
        #tags

        struct __Whole;

        #header {
            fn describe(__types: &mut #private::Types) -> #private::Type { #describe }

            fn write(__value: &#this, __writer: &mut #private::Writer<'_, #engine>) { #write }

            fn read(
                __reader: &mut #private::Reader<'_, #engine>,
            ) -> ::core::result::Result<#this, #private::ReadError> { #read }
        }
    };
    let member = Ident::new("value", target.input.span()).into();
    let functions = quote!(<__Whole as #private::Codec<#this, #engine>>);
    let field = Field {
        name: Names::default().add_all(tracking.name.as_ref(), &tracking.was, &member)?,
        ty: parse_quote!(#this),
        place: quote!(*self),
        read: ValueOptions::default().read(&functions),
        functions,
        setter: format_ident!("set"),
        visibility: target.input.vis.clone(),
        tracking: tracking.clone(),
    };
    Ok((vec![field], whole))
}

fn declaration(
    private: &TokenStream,
    suffix: &str,
    ty: &TokenStream,
    tracking: &Tracking,
    total: Option<TokenStream>,
) -> TokenStream {
    let optional = |is_some, value| match is_some {
        true => quote!(::core::option::Option::Some(#value)),
        false => quote!(::core::option::Option::None),
    };
    let persist = tracking.persist;
    let (on_owner, on_server) = (tracking.on_owner.is_some(), tracking.on_server.is_some());
    let sync = optional(tracking.sync, tracking.flow.expand(private));
    let flags = quote!(#private::HookFlags { on_owner: #on_owner, on_server: #on_server });
    let hook = optional(tracking.hook.is_some(), flags);
    let conserved = optional(total.is_some(), total.unwrap_or_default());
    let indexed = tracking.indexed.is_some();
    let was = tracking.was.iter().map(|name| format!(".{}", name.value()));
    quote!(#private::FieldDeclaration {
        suffix: #suffix,
        was: &[#(#was),*],
        ty: #ty,
        persist: #persist,
        sync: #sync,
        hook: #hook,
        conserved: #conserved,
        indexed: #indexed,
    })
}
