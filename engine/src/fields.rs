//! A row's fields: by name as a writer gives them ([`Values`]), by number as stored ([`Fields`]).

use crate::format::values;
use crate::{Result, Value, fail};

/// The fields that are set on a row, in their stored form: `(field number, value)` pairs in
/// ascending order. No fields take no bytes. [`crate::TypeDef::read`] adds names and defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields<B = Box<[u8]>>(B);

/// [`Fields`] borrowed from a store or a cache.
pub type FieldsRef<'a> = Fields<&'a [u8]>;

impl Fields {
    /// Encodes pairs that are in ascending order of number.
    pub(crate) fn from_sorted<'a>(pairs: impl IntoIterator<Item = (u16, Value<'a>)>) -> Self {
        let mut bytes = Vec::new();
        for pair in pairs {
            values::append(&pair, &mut bytes);
        }
        Self(bytes.into())
    }
}

impl<B: AsRef<[u8]>> Fields<B> {
    /// The stored form.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    /// The same fields, borrowed.
    #[inline]
    pub fn as_ref(&self) -> FieldsRef<'_> {
        Fields(self.as_bytes())
    }

    /// The same fields, owned.
    pub fn to_owned(&self) -> Fields {
        Fields(self.as_bytes().into())
    }
}

impl<'a> FieldsRef<'a> {
    /// Checks bytes that were read from storage.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (mut rest, mut previous) = (bytes, None);
        while !rest.is_empty() {
            let (number, _) = values::take::<(u16, Value)>(&mut rest)?;
            if previous.replace(number) >= Some(number) {
                fail!(Storage, "a row's fields are out of order");
            }
        }
        Ok(Self(bytes))
    }

    /// Takes back bytes that [`Fields::as_bytes`] gave, without checking them again.
    #[inline]
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Each field's number and value.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (u16, Value<'a>)> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(
            move || if rest.is_empty() { None } else { values::take(&mut rest).ok() },
        )
    }
}

/// Fields to write, by name. They are held in text form until the type's kinds are applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Vec<(String, Vec<u8>)>);

impl Values {
    /// No fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// These fields and one more.
    #[must_use]
    pub fn set<'a>(mut self, name: impl Into<String>, value: impl Into<Value<'a>>) -> Self {
        self.0.push((name.into(), value.into().with_text(<[u8]>::to_vec)));
        self
    }

    /// Each field's name and text form.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, text)| (name.as_str(), text.as_slice()))
    }
}

impl<'a, V: Into<Value<'a>>> FromIterator<(&'a str, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (&'a str, V)>>(fields: I) -> Self {
        fields.into_iter().fold(Self::new(), |values, (name, value)| values.set(name, value))
    }
}
