//! The error message for a new value that is not JSON, with advice for the expected type.

use super::json::Form;
use crate::{
    evolution::{Container, Shape, ShapeId, Shapes},
    json_slip::json_slip_in,
    value::{MAX_DEPTH, Type},
};

pub(super) fn not_json(
    text: &str,
    error: &serde_json::Error,
    ty: Option<(&Shapes, ShapeId)>,
) -> String {
    if let Some(slip) = json_slip_in(text, error) {
        return format!("it is not JSON ({error}); {slip}");
    }
    let Some((shapes, id)) = ty.map(|(shapes, id)| (shapes, unwrapped(shapes, id))) else {
        return format!(r#"it is not JSON ({error}); write {{"hex": "…"}}"#);
    };
    let name = shapes.name(id);
    let wanted = match &shapes[id] {
        Shape::Leaf(
            Type::U8
            | Type::U16
            | Type::U32
            | Type::U64
            | Type::U128
            | Type::I8
            | Type::I16
            | Type::I32
            | Type::I64
            | Type::I128,
        ) => format!("a whole number ({name}) with no separators, such as 120"),
        Shape::Leaf(Type::F32 | Type::F64) => {
            format!("a number ({name}) with a point and no other separator, such as 1200.5")
        }
        Shape::Leaf(Type::Bool) => "true or false".to_owned(),
        Shape::Leaf(Type::Reference) => r#"null or {"ref": "KEY"}"#.to_owned(),
        Shape::Leaf(Type::String | Type::Char) => {
            return format!("it is not JSON ({error}); a string needs its double quotes");
        }
        Shape::Enum(_) => {
            return format!(r#"it is not JSON ({error}); write "Variant" or {{"Variant": …}}"#);
        }
        _ => {
            let rules = "names and strings need double quotes, and numbers have no separators";
            return format!("it is not JSON ({error}); {rules}");
        }
    };
    format!("it is not JSON; write {wanted}")
}

/// The shape inside the options and wrappers that JSON does not show.
fn unwrapped(shapes: &Shapes, mut id: ShapeId) -> ShapeId {
    // The bound stops a wrapper that wraps itself from looping forever.
    for _ in 0..MAX_DEPTH {
        match &shapes[id] {
            &Shape::Many(Container::Option | Container::Kept, inner) => id = inner,
            Shape::Fields(group) if let Form::Bare(inner) = Form::of(group) => id = inner,
            _ => break,
        }
    }
    id
}
