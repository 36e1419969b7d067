//! Row values and log records, in bincode's standard form: little-endian, with variable-length
//! integers.
//!
//! Decoding never allocates by a stored length. Text and bytes are borrowed from the input before
//! they are copied, and a sequence grows one decoded item at a time.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::de::BorrowDecoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Encode};
use zerocopy::transmute;

use super::keys::PlaceKey;
use crate::{
    Class, EdgeEffect, Effect, FieldDef, Fields, FieldsRef, Head, Object, Place, Record, Result,
    TypeDef, fail,
};

/// Far above the largest record: a full commit group, plus one transaction of the largest size.
const DECODE_LIMIT_BYTES: usize = 1 << 30;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODE_LIMIT_BYTES>> =
    bincode::config::standard().with_limit();

/// Appends the stored form of `value` to `out`.
pub fn append(value: &impl Encode, out: &mut Vec<u8>) {
    bincode::encode_into_std_write(value, out, CONFIG).expect("writing to memory cannot fail");
}

/// The stored form of `value`.
pub fn encode(value: &impl Encode) -> Vec<u8> {
    let mut out = Vec::new();
    append(value, &mut out);
    out
}

/// Decodes a value from the front of `bytes`, and advances past it.
#[inline]
pub fn take<'a, T: BorrowDecode<'a, ()>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, used) = bincode::borrow_decode_from_slice(bytes, CONFIG)
        .map_err(|cause| Class::Storage.error(format!("a stored value is malformed: {cause}")))?;
    *bytes = &bytes[used..];
    Ok(value)
}

/// Decodes a value that takes all of `bytes`.
pub fn decode<'a, T: BorrowDecode<'a, ()>>(mut bytes: &'a [u8]) -> Result<T> {
    let value = take(&mut bytes)?;
    if !bytes.is_empty() {
        fail!(Storage, "a stored value has {} bytes too many", bytes.len());
    }
    Ok(value)
}

fn any<'a, T: BorrowDecode<'a, D::Context>, D: BorrowDecoder<'a>>(
    decoder: &mut D,
) -> Result<T, DecodeError> {
    T::borrow_decode(decoder)
}

fn text<'a, D: BorrowDecoder<'a>>(decoder: &mut D) -> Result<String, DecodeError> {
    any(decoder).map(str::to_owned)
}

fn sequence<'a, T, D: BorrowDecoder<'a>>(
    decoder: &mut D,
    item: fn(&mut D) -> Result<T, DecodeError>,
) -> Result<Vec<T>, DecodeError> {
    let mut items = Vec::new();
    for _ in 0..any::<u64, D>(decoder)? {
        items.push(item(decoder)?);
    }
    Ok(items)
}

fn many<'a, T: BorrowDecode<'a, D::Context>, D: BorrowDecoder<'a>>(
    decoder: &mut D,
) -> Result<Vec<T>, DecodeError> {
    sequence(decoder, any)
}

fn changes<'a, D: BorrowDecoder<'a>>(decoder: &mut D) -> Result<Vec<Vec<Effect>>, DecodeError> {
    sequence(decoder, many)
}

/// States a type's stored form: `$encode` gives what is written, and `$decode` reads it back.
macro_rules! stored {
    ($type:ty, |$value:ident, $encoder:ident| $encode:expr, |$decoder:ident| $decode:expr) => {
        impl Encode for $type {
            fn encode<E: Encoder>(&self, $encoder: &mut E) -> Result<(), EncodeError> {
                let $value = self;
                $encode
            }
        }

        impl<'a, C> BorrowDecode<'a, C> for $type {
            fn borrow_decode<D: BorrowDecoder<'a, Context = C>>(
                $decoder: &mut D,
            ) -> Result<Self, DecodeError> {
                $decode
            }
        }
    };
    // A struct is its fields in the order given, each with the function that decodes it.
    ($type:ident { $($field:ident: $read:ident),* }) => {
        stored!(
            $type,
            |value, encoder| ($(&value.$field,)*).encode(encoder),
            |decoder| Ok(Self { $($field: $read(decoder)?),* })
        );
    };
}

stored!(Head { count: any, newest: any, oldest: any });
stored!(Object { otype: any, version: any, fields: any });
stored!(FieldDef { name: text, kind: any });
stored!(TypeDef { number: any, name: text, role: any, fields: many, defaults: any });
stored!(EdgeEffect { list: any, id2: any, old: any, new: any, count: any });
stored!(Record { after: any, epoch: any, time: any, offset_bytes: any, changes: changes });

// In its key form, so that block compression finds the same bytes in the edge beside it.
stored!(
    Place,
    |place, encoder| <[u8; 16]>::encode(&transmute!(PlaceKey::new(*place)), encoder),
    |decoder| Ok(PlaceKey::get(transmute!(any::<[u8; 16], D>(decoder)?)))
);

stored!(Fields, |fields, encoder| fields.as_bytes().encode(encoder), |decoder| {
    let fields = FieldsRef::parse(any(decoder)?);
    fields.map(|fields| fields.to_owned()).map_err(|_| DecodeError::Other("malformed fields"))
});

stored!(
    Effect,
    |effect, encoder| match effect {
        Effect::Edge(edge) => (0u8, edge).encode(encoder),
        Effect::Object(id, object) => (1u8, id, object).encode(encoder),
        Effect::Type(def) => (2u8, def).encode(encoder),
    },
    |decoder| match any(decoder)? {
        0u8 => Ok(Self::Edge(any(decoder)?)),
        1 => Ok(Self::Object(any(decoder)?, any(decoder)?)),
        2 => Ok(Self::Type(any(decoder)?)),
        _ => Err(DecodeError::Other("unknown effect")),
    }
);
