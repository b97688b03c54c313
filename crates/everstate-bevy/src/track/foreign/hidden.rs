//! Finds the entities that reflection would leave to serde's trait objects, which write them as plain numbers.

use std::any::TypeId;

use bevy_ecs::entity::Entity;
use bevy_reflect::{
    NamedField, ReflectSerialize, TypeInfo, TypeRegistry, UnnamedField, enums::VariantInfo,
};

/// The name of a registered type that has both `#[reflect(Serialize)]` and an entity somewhere in it.
pub(super) fn type_that_hides_an_entity(registry: &TypeRegistry) -> Option<&'static str> {
    let mut all = registry.iter_with_data::<ReflectSerialize>().map(|(own, _)| own.type_info());
    all.find(|info| has_entity(info, registry)).map(|info| info.type_path_table().short_path())
}

fn has_entity(info: &TypeInfo, registry: &TypeRegistry) -> bool {
    let (mut found, mut next) = (parts(info), 0);
    while let Some(&id) = found.get(next) {
        for part in registry.get_type_info(id).map(parts).unwrap_or_default() {
            if !found.contains(&part) {
                found.push(part);
            }
        }
        next += 1;
    }
    found.contains(&TypeId::of::<Entity>())
}

/// The types of a type's own fields or items.
fn parts(info: &TypeInfo) -> Vec<TypeId> {
    let fields = |variant: &VariantInfo| match variant {
        VariantInfo::Struct(own) => own.iter().map(NamedField::type_id).collect(),
        VariantInfo::Tuple(own) => own.iter().map(UnnamedField::type_id).collect(),
        VariantInfo::Unit(_) => Vec::new(),
    };
    match info {
        TypeInfo::Struct(own) => own.iter().map(NamedField::type_id).collect(),
        TypeInfo::TupleStruct(own) => own.iter().map(UnnamedField::type_id).collect(),
        TypeInfo::Tuple(own) => own.iter().map(UnnamedField::type_id).collect(),
        TypeInfo::Enum(own) => own.iter().flat_map(fields).collect(),
        TypeInfo::List(own) => vec![own.item_ty().id()],
        TypeInfo::Array(own) => vec![own.item_ty().id()],
        TypeInfo::Map(own) => vec![own.key_ty().id(), own.value_ty().id()],
        TypeInfo::Set(own) => vec![own.value_ty().id()],
        TypeInfo::Opaque(_) => Vec::new(),
    }
}
