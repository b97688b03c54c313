//! Makes a type of Bevy's a value by way of another type, or by its public fields.

/// `Type as Mirror: to, from`, where `from` can fail.
macro_rules! mirrors {
    ($($ty:ty as $mirror:ty: $to:expr, $from:expr;)*) => {$(
        impl everstate::Value<$crate::Bevy> for $ty {
            fn describe(types: &mut everstate::value::Types) -> everstate::value::Type {
                <$mirror as everstate::Value<$crate::Bevy>>::describe(types)
            }

            fn write(&self, writer: &mut $crate::Writer<'_>) {
                let to: fn(&Self) -> $mirror = $to;
                writer.write(&to(self));
            }

            fn read(reader: &mut $crate::Reader<'_>) -> Result<Self, $crate::ReadError> {
                let from: fn($mirror, &$crate::Reader<'_>) -> Result<Self, $crate::ReadError> = $from;
                from(reader.read()?, reader)
            }
        }
    )*};
}

/// `Type { fields }: their type`, and then perhaps a function that mends a value which has been read.
macro_rules! structs {
    ($($ty:ident { $($field:ident),* }: $part:ty $(, $mend:expr)?;)*) => {$(
        impl everstate::Value<$crate::Bevy> for $ty {
            fn describe(types: &mut everstate::value::Types) -> everstate::value::Type {
                let part = <$part as everstate::Value<$crate::Bevy>>::describe(types);
                let fields = [$(stringify!($field)),*].map(|name| everstate::value::Field::new(name, part.clone()));
                everstate::value::Type::Struct(fields.into())
            }

            fn write(&self, writer: &mut $crate::Writer<'_>) {
                $(writer.write::<$part>(&self.$field);)*
            }

            fn read(reader: &mut $crate::Reader<'_>) -> Result<Self, $crate::ReadError> {
                Ok(Self { $($field: reader.read()?),* })$(.map($mend))?
            }
        }
    )*};
}

pub(super) use {mirrors, structs};
