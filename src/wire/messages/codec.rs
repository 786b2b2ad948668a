//! How each type of field is read and written, and the macro that lays fields out by version.

use bytes::{BufMut, Bytes};

use crate::wire::cursor::{Cursor, Fault};
use crate::wire::writer::Writer;
use crate::{ErrorCode, TopicId};

/// The most array entries in one message. An entry of a few bytes can take a hundred in memory.
const MAX_ENTRIES: usize = 1 << 21;

pub(crate) struct Decoder<'a> {
    pub(super) cursor: Cursor<'a>,
    pub(super) version: i16,
    /// What the cursor reads, so that fields of bytes can share it.
    body: &'a Bytes,
    entries_left: usize,
    is_null_empty: bool,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(body: &'a Bytes, version: i16, flexible: bool) -> Self {
        Self {
            cursor: Cursor::new(body, flexible),
            version,
            body,
            entries_left: MAX_ENTRIES,
            is_null_empty: false,
        }
    }

    /// For responses: beside an error, other brokers than Kafka leave strings and arrays null.
    pub(super) fn null_as_empty(self) -> Self {
        Self { is_null_empty: true, ..self }
    }

    fn not_null<T: Default>(&mut self, name: &'static str) -> Result<T, Fault>
    where
        Option<T>: Field,
    {
        let offset = self.cursor.offset();
        let value = Option::<T>::read(self, name)?.or(self.is_null_empty.then(T::default));
        value.ok_or_else(|| Fault::new(name, offset, format_args!("is null")))
    }

    /// `dyn`, or each of some 200 structures would compile a copy.
    pub(super) fn tags(
        &mut self,
        read: &mut dyn FnMut(u32, &mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut outer = self.cursor.clone();
        outer.tags("tagged fields", |tag, value| {
            self.cursor = value;
            read(tag, self)
        })?;
        self.cursor = outer;
        Ok(())
    }
}

pub(crate) trait Field: Sized {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault>;
    fn write(&self, writer: &mut Writer, version: i16);
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
                decoder.cursor.array(name).map(Self::from_be_bytes)
            }

            fn write(&self, writer: &mut Writer, _: i16) {
                writer.bytes.extend_from_slice(&self.to_be_bytes());
            }
        }
    )*};
}

integers!(i8, i16, i32, i64);

/// For a tagged field whose default isn't 0. `None` is never written.
impl Field for Option<i64> {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        i64::read(decoder, name).map(Some)
    }

    fn write(&self, writer: &mut Writer, version: i16) {
        self.unwrap_or(-1).write(writer, version);
    }
}

impl Field for bool {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        decoder.cursor.bool(name)
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.bytes.put_u8((*self).into());
    }
}

impl Field for ErrorCode {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        decoder.cursor.i16(name).map(Self::new)
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.bytes.put_i16(self.get());
    }
}

impl Field for Option<TopicId> {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        decoder.cursor.array(name).map(TopicId::from_bytes)
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.bytes.put_slice(&self.map_or([0; 16], TopicId::to_bytes));
    }
}

impl Field for String {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        decoder.not_null(name)
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.string(Some(self));
    }
}

impl Field for Option<String> {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        Ok(decoder.cursor.nullable_string(name)?.map(str::to_owned))
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.string(self.as_deref());
    }
}

/// Null reads as empty: no message that kmeta speaks gives them different meanings.
impl Field for Bytes {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        let len = decoder.cursor.nullable_count(name, 1)?.unwrap_or(0);
        Ok(decoder.body.slice_ref(decoder.cursor.take(name, len)?))
    }

    fn write(&self, writer: &mut Writer, _: i16) {
        writer.count(Some(self.len()));
        writer.bytes.extend_from_slice(self);
    }
}

impl<T: Field> Field for Option<Vec<T>> {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        let offset = decoder.cursor.offset();
        let Some(count) = decoder.cursor.nullable_count(name, 1)? else { return Ok(None) };
        let over_limit = || {
            Fault::new(name, offset, format_args!("is over the limit of {MAX_ENTRIES} entries in a message"))
        };
        decoder.entries_left = decoder.entries_left.checked_sub(count).ok_or_else(over_limit)?;
        (0..count).map(|_| T::read(decoder, name)).collect::<Result<_, _>>().map(Some)
    }

    fn write(&self, writer: &mut Writer, version: i16) {
        match self {
            Some(entries) => entries.write(writer, version),
            None => writer.count(None),
        }
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(decoder: &mut Decoder<'_>, name: &'static str) -> Result<Self, Fault> {
        decoder.not_null(name)
    }

    fn write(&self, writer: &mut Writer, version: i16) {
        writer.count(Some(self.len()));
        self.iter().for_each(|entry| entry.write(writer, version));
    }
}

/// Ends a structure with the tagged fields that have a value, each already written to its own buffer.
pub(super) fn write_tags(writer: &mut Writer, tags: &[Option<(usize, Vec<u8>)>]) {
    if writer.flexible {
        writer.varint(tags.iter().flatten().count());
        for (tag, value) in tags.iter().flatten() {
            writer.varint(*tag);
            writer.varint(value.len());
            writer.bytes.extend_from_slice(value);
        }
    }
}

pub(super) fn tagged<T: Field + Default + PartialEq>(
    tag: usize,
    value: &T,
    version: i16,
) -> Option<(usize, Vec<u8>)> {
    (*value != T::default()).then(|| {
        let mut writer = Writer::new(Vec::new(), true);
        value.write(&mut writer, version);
        (tag, writer.bytes)
    })
}

/// Declares structures as Kafka's message specs do. A field is `name: Type [versions] = default`,
/// and has its default in the versions that lack it. Tagged fields follow a `;`.
macro_rules! structures {
    ($(
        $(#[$doc:meta])*
        $name:ident {
            $($(#[$field_doc:meta])* $field:ident: $type:ty $([$versions:expr])? $(= $default:expr)?),* $(,)?
            $(; $($tag:literal => $tagged:ident: $tagged_type:ty [$tagged_versions:expr]),+ $(,)?)?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub(crate) $field: $type,)*
            $($(pub(crate) $tagged: $tagged_type,)+)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: None$(.or(Some($default)))?.unwrap_or_default(),)*
                    $($($tagged: Default::default(),)+)?
                }
            }
        }

        #[allow(unused_variables, reason = "not every structure has versions or tags")]
        impl crate::wire::messages::codec::Field for $name {
            fn read(decoder: &mut crate::wire::messages::codec::Decoder<'_>, _: &'static str) -> Result<Self, crate::wire::cursor::Fault> {
                let (mut value, version) = (Self::default(), decoder.version);
                $(if true $(&& ($versions).contains(&version))? {
                    value.$field = crate::wire::messages::codec::Field::read(decoder, stringify!($field))?;
                })*
                decoder.tags(&mut |tag, decoder| {
                    $($(if tag == $tag && ($tagged_versions).contains(&version) {
                        value.$tagged = crate::wire::messages::codec::Field::read(decoder, stringify!($tagged))?;
                    })+)?
                    Ok(())
                })?;
                Ok(value)
            }

            fn write(&self, writer: &mut crate::wire::writer::Writer, version: i16) {
                $(if true $(&& ($versions).contains(&version))? {
                    crate::wire::messages::codec::Field::write(&self.$field, writer, version);
                })*
                crate::wire::messages::codec::write_tags(writer, &[$($(
                    crate::wire::messages::codec::tagged($tag, &self.$tagged, version).filter(|_| ($tagged_versions).contains(&version))
                ),+)?]);
            }
        }
    )*};
}

/// For a structure that may be null. A byte says whether it follows.
macro_rules! nullable {
    ($name:ident) => {
        impl crate::wire::messages::codec::Field for Option<$name> {
            fn read(
                decoder: &mut crate::wire::messages::codec::Decoder<'_>,
                name: &'static str,
            ) -> Result<Self, crate::wire::cursor::Fault> {
                (i8::read(decoder, name)? >= 0).then(|| $name::read(decoder, name)).transpose()
            }

            fn write(&self, writer: &mut crate::wire::writer::Writer, version: i16) {
                self.as_ref().map_or(-1_i8, |_| 1).write(writer, version);
                if let Some(value) = self {
                    value.write(writer, version);
                }
            }
        }
    };
}

pub(super) use {nullable, structures};
