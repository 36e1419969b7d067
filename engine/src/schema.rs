//! The declared types. A [`Schema`] only grows: numbers, kinds, defaults and inverses never change,
//! so a row stays readable under every later schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::{BorrowDecode, Encode};
use foldhash::HashMap;

use crate::{
    AssocType, Class, Error, Fields, FieldsRef, Kind, ObjectType, Result, Value, Values, fail,
    limits, quoted,
};

/// Every declared type. Object and association types share one space of names and numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// Type number `n` is at index `n - 1`.
    types: Vec<Arc<TypeDef>>,
    numbers: HashMap<Box<[u8]>, u16>,
}

/// One declared type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeDef {
    /// What rows store in place of the name. The first type is 1.
    pub number: u16,
    /// The declared name.
    pub name: String,
    /// Whether its rows are objects or edges.
    pub role: Role,
    /// A field's number is its index here.
    pub fields: Vec<FieldDef>,
    /// What unset fields read as.
    pub defaults: Fields,
}

/// What a type's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum Role {
    /// Objects.
    Object,
    /// Edges.
    Assoc {
        /// The type of the edge that mirrors each of these; the type itself if it is symmetric.
        inverse: Option<AssocType>,
        /// How many edges one query may ask for.
        limit: u32,
    },
}

/// One declared field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldDef {
    /// The declared name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
}

impl Schema {
    /// Every type, in order of declaration.
    pub fn types(&self) -> impl ExactSizeIterator<Item = &TypeDef> {
        self.types.iter().map(Arc::as_ref)
    }

    /// Adds the next type, or replaces the definition of a known one.
    pub fn define(&mut self, def: TypeDef) -> Result<()> {
        let next = self.types.len() + 1;
        match usize::from(def.number) {
            number if number == next => {
                self.numbers.insert(def.name.as_bytes().into(), def.number);
                self.types.push(Arc::new(def));
            }
            number if (1..next).contains(&number) => self.types[number - 1] = Arc::new(def),
            number => fail!(Storage, "the schema has type {number} but not type {next}"),
        }
        Ok(())
    }

    /// The type called `name`, of either role.
    #[inline]
    pub fn named(&self, name: impl AsRef<[u8]>) -> Option<&TypeDef> {
        self.numbered(*self.numbers.get(name.as_ref())?)
    }

    #[inline]
    fn numbered(&self, number: u16) -> Option<&TypeDef> {
        self.types.get(usize::from(number).checked_sub(1)?).map(Arc::as_ref)
    }

    /// The association type called `name`.
    #[inline]
    pub fn assoc_named(&self, name: impl AsRef<[u8]>) -> Result<AssocType> {
        match self.named(&name) {
            Some(def) if def.role != Role::Object => Ok(AssocType(def.number)),
            other => Err(no_type(name.as_ref(), other, "TYPE.ASSOC")),
        }
    }

    /// The object type called `name`.
    pub fn object_named(&self, name: impl AsRef<[u8]>) -> Result<ObjectType> {
        match self.named(&name) {
            Some(def) if def.role == Role::Object => Ok(ObjectType(def.number)),
            other => Err(no_type(name.as_ref(), other, "TYPE.OBJECT")),
        }
    }

    /// The definition of an association type.
    #[inline]
    pub fn assoc(&self, atype: AssocType) -> Result<&TypeDef> {
        match self.numbered(atype.0) {
            Some(def) if def.role != Role::Object => Ok(def),
            _ => fail!(NoType, "no association type has the number {atype}"),
        }
    }

    /// The definition of an object type.
    pub fn object(&self, otype: ObjectType) -> Result<&TypeDef> {
        match self.numbered(otype.0) {
            Some(def) if def.role == Role::Object => Ok(def),
            _ => fail!(NoType, "no object type has the number {otype}"),
        }
    }
}

fn no_type(name: &[u8], other_role: Option<&TypeDef>, command: &str) -> Error {
    let name = quoted(name);
    let declare = format!("{command} {}", name.trim_matches('\''));
    Class::NoType.error(match other_role {
        None => format!("type {name} is not declared; declare it with {declare}"),
        Some(def) => {
            format!("{name} is {}; this command needs one declared with {command}", def.role.noun())
        }
    })
}

impl Role {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Object => "an object type",
            Self::Assoc { .. } => "an association type",
        }
    }
}

impl TypeDef {
    /// The type that mirrors this one, if any.
    pub fn inverse(&self) -> Option<AssocType> {
        match self.role {
            Role::Assoc { inverse, .. } => inverse,
            Role::Object => None,
        }
    }

    /// A row's fields as readers see them: named, in declared order, with defaults filled in.
    #[inline]
    pub fn read<'a>(
        &'a self,
        fields: FieldsRef<'a>,
    ) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        let mut set = fields.iter().peekable();
        let mut defaults = self.defaults.as_ref().iter().peekable();
        self.fields.iter().zip(0..).filter_map(move |(field, number)| {
            let default = defaults.next_if(|(n, _)| *n == number);
            let (_, value) = set.next_if(|(n, _)| *n == number).or(default)?;
            Some((field.name.as_str(), value))
        })
    }

    /// One field of a row, or its default.
    pub fn value<'a>(&'a self, fields: &'a Fields, name: &str) -> Option<Value<'a>> {
        self.read(fields.as_ref()).find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    /// The number and kind of the field called `name`.
    pub fn field(&self, name: &str) -> Result<(u16, Kind)> {
        match self.fields.iter().zip(0..).find(|(field, _)| field.name == name) {
            Some((field, number)) => Ok((number, field.kind)),
            None => fail!(
                Invalid,
                "type '{}' has no field {}; add it by repeating the declaration with FIELD",
                self.name,
                quoted(name)
            ),
        }
    }

    /// The stored form of `base`, less the fields in `unset`, with `values` laid over it.
    pub fn encode(&self, base: FieldsRef, unset: &[String], values: &Values) -> Result<Fields> {
        let mut row = BTreeMap::new();
        for (name, text) in values.iter() {
            let (number, kind) = self.field(name)?;
            if row.insert(number, kind.parse(name, text)?).is_some() {
                fail!(Invalid, "field '{name}' is given twice");
            }
        }
        let mut kept: BTreeMap<_, _> = base.iter().collect();
        for name in unset {
            let (number, _) = self.field(name)?;
            if row.contains_key(&number) {
                fail!(Invalid, "field '{name}' is both set and unset");
            }
            kept.remove(&number);
        }
        kept.append(&mut row);
        let size: usize = kept.values().map(|value| value.size_bytes()).sum();
        let (limit, row) = match self.role {
            Role::Object => (limits::OBJECT_BYTES, "an object"),
            Role::Assoc { .. } => (limits::EDGE_BYTES, "an edge"),
        };
        if size > limit {
            fail!(TooBig, "{size} bytes of field values are past the limit of {limit} for {row}");
        }
        Ok(Fields::from_sorted(kept))
    }

    /// Whether each field that is set is declared, with that kind.
    pub(crate) fn holds(&self, fields: &Fields) -> bool {
        let kind = |number: u16| self.fields.get(usize::from(number)).map(|field| field.kind);
        fields.as_ref().iter().all(|(number, value)| kind(number) == Some(value.kind()))
    }

    /// Renumbers a row of type `from` for this type, which must have each field that is set.
    pub(crate) fn adopt(&self, from: &Self, fields: FieldsRef) -> Result<Fields> {
        let mut row = BTreeMap::new();
        for (number, value) in fields.iter() {
            let Some(FieldDef { name, kind }) = from.fields.get(usize::from(number)) else {
                fail!(Storage, "a row of type '{}' holds an undeclared field", from.name);
            };
            match self.field(name) {
                Ok((number, own_kind)) if own_kind == *kind => row.insert(number, value),
                _ => fail!(
                    Invalid,
                    "type '{}' has no {kind} field '{name}' to hold this edge's value",
                    self.name
                ),
            };
        }
        Ok(Fields::from_sorted(row))
    }
}
