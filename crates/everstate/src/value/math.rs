//! glam's vectors, quaternions and matrices.

use glam::{
    Affine2, Affine3A, DMat2, DMat3, DMat4, DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Mat2,
    Mat3, Mat3A, Mat4, Quat, UVec2, UVec3, UVec4, Vec2, Vec3, Vec3A, Vec4,
};

use super::{Field, ReadError, Reader, Type, Types, Value, Writer};

macro_rules! as_array {
    ($to:ident, $from:expr, $describe:expr; $($value:ty: [$item:ty; $count:literal]),*) => {$(
        impl<E> Value<E> for $value {
            fn describe(types: &mut Types) -> Type {
                let describe: fn(Type, usize) -> Type = $describe;
                describe(<$item as Value<E>>::describe(types), $count)
            }

            #[inline]
            fn write(&self, writer: &mut Writer<'_, E>) {
                writer.write(&self.$to());
            }

            #[inline]
            fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
                reader.read::<[$item; $count]>().map($from)
            }
        }
    )*};
}

fn vector(item: Type, count: usize) -> Type {
    let axes = ["x", "y", "z", "w"].into_iter().take(count);
    let zero: fn(&mut Writer<'_>) = match item {
        Type::F64 => |writer| writer.raw(&[0; 8]),
        _ => |writer| writer.raw(&[0; 4]),
    };
    Type::Struct(
        axes.map(|axis| Field::new(axis, item.clone()).implied_default(true, zero)).collect(),
    )
}

as_array!(to_array, Self::from_array, vector;
    Vec2: [f32; 2], Vec3: [f32; 3], Vec3A: [f32; 3], Vec4: [f32; 4],
    DVec2: [f64; 2], DVec3: [f64; 3], DVec4: [f64; 4],
    IVec2: [i32; 2], IVec3: [i32; 3], IVec4: [i32; 4],
    UVec2: [u32; 2], UVec3: [u32; 3], UVec4: [u32; 4]
);
as_array!(to_array, Self::from_array, |item, _| Type::Rotation(item.into());
    Quat: [f32; 4], DQuat: [f64; 4]
);
as_array!(to_cols_array, |array| Self::from_cols_array(&array), |item, count| Type::Array(item.into(), count);
    Mat2: [f32; 4], Mat3: [f32; 9], Mat3A: [f32; 9], Mat4: [f32; 16],
    DMat2: [f64; 4], DMat3: [f64; 9], DMat4: [f64; 16],
    Affine2: [f32; 6], Affine3A: [f32; 12]
);
