//! Declaring types. A declaration can be repeated at every start of an application: it may add
//! fields or change the limit, what it leaves out stays, and a contradiction is a conflict.

use crate::{
    AssocType, FieldDef, Fields, Kind, Result, Role, Schema, TypeDef, Value, fail, limits, quoted,
};

/// A type as an application states it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declaration {
    /// The type's name.
    pub name: String,
    /// For an association type, the name of its inverse: its own name makes it symmetric.
    pub inverse: Option<String>,
    /// For an association type, how many edges one query may ask for.
    pub limit: Option<u64>,
    /// Its fields, which an inverse shares.
    pub fields: Vec<FieldDeclaration>,
}

/// A field as an application states it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldDeclaration {
    /// The field's name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// The text form of what it reads as while unset.
    pub default: Option<Vec<u8>>,
}

impl Declaration {
    /// A type with no fields.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// With an inverse.
    #[must_use]
    pub fn inverse(self, name: impl Into<String>) -> Self {
        Self { inverse: Some(name.into()), ..self }
    }

    /// With a limit on the edges that one query may ask for.
    #[must_use]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// With one more field.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Kind) -> Self {
        self.fields.push(FieldDeclaration { name: name.into(), kind, default: None });
        self
    }

    /// With one more field, which has the kind of `default` and reads as it while unset.
    #[must_use]
    pub fn field_or<'a>(mut self, name: impl Into<String>, default: impl Into<Value<'a>>) -> Self {
        let value = default.into();
        let default = Some(value.with_text(<[u8]>::to_vec));
        self.fields.push(FieldDeclaration { name: name.into(), kind: value.kind(), default });
        self
    }

    /// The definition of this object type once it is declared on `schema`.
    pub(crate) fn object(&self, schema: &Schema) -> Result<TypeDef> {
        if self.inverse.is_some() || self.limit.is_some() {
            fail!(Invalid, "an object type has no inverse and no limit");
        }
        let mut def = match schema.named(&self.name) {
            Some(stored) if stored.role == Role::Object => stored.clone(),
            Some(stored) => fail!(Conflict, "'{}' is {}", self.name, stored.role.noun()),
            None => fresh(&self.name, schema.types().len() + 1, Role::Object)?,
        };
        self.add_fields(&mut def)?;
        Ok(def)
    }

    /// The definition of this association type once it is declared on `schema`, and that of its
    /// inverse if that is another type.
    pub fn assoc(&self, schema: &Schema) -> Result<(TypeDef, Option<TypeDef>)> {
        let (mut def, mut mirror) = match schema.named(&self.name) {
            Some(stored) => self.stored_pair(schema, stored)?,
            None => self.fresh_pair(schema)?,
        };
        for def in [Some(&mut def), mirror.as_mut()].into_iter().flatten() {
            self.add_fields(def)?;
            if let (Some(wanted), Role::Assoc { limit, .. }) = (self.limit, &mut def.role) {
                *limit = check_limit(wanted)?;
            }
        }
        Ok((def, mirror))
    }

    fn stored_pair(&self, schema: &Schema, def: &TypeDef) -> Result<(TypeDef, Option<TypeDef>)> {
        let name = &self.name;
        if def.role == Role::Object {
            fail!(Conflict, "'{name}' is {}", def.role.noun());
        }
        let mirror = def.inverse().map(|inverse| schema.assoc(inverse)).transpose()?;
        match (&self.inverse, mirror) {
            (Some(_), None) => {
                fail!(Conflict, "'{name}' was declared without an inverse, and cannot gain one")
            }
            (Some(wanted), Some(stored)) if *wanted != stored.name => {
                fail!(Conflict, "the inverse of '{name}' is already '{}'", stored.name)
            }
            _ => Ok((def.clone(), mirror.filter(|mirror| mirror.number != def.number).cloned())),
        }
    }

    fn fresh_pair(&self, schema: &Schema) -> Result<(TypeDef, Option<TypeDef>)> {
        let number = schema.types().len() + 1;
        let role = |inverse: Option<usize>| Role::Assoc {
            inverse: inverse.map(|number| AssocType(number as u16)),
            limit: limits::DEFAULT_LIMIT,
        };
        Ok(match &self.inverse {
            None => (fresh(&self.name, number, role(None))?, None),
            Some(own) if *own == self.name => (fresh(own, number, role(Some(number)))?, None),
            Some(taken) if schema.named(taken).is_some() => {
                fail!(Conflict, "'{taken}' is already declared, so it cannot become an inverse")
            }
            Some(inverse) => (
                fresh(&self.name, number, role(Some(number + 1)))?,
                Some(fresh(inverse, number + 1, role(Some(number)))?),
            ),
        })
    }

    fn add_fields(&self, def: &mut TypeDef) -> Result<()> {
        let stored = std::mem::take(&mut def.defaults);
        let mut defaults: Vec<_> = stored.as_ref().iter().collect();
        for (index, FieldDeclaration { name, kind, default }) in self.fields.iter().enumerate() {
            check_name(name)?;
            if self.fields[..index].iter().any(|earlier| earlier.name == *name) {
                fail!(Invalid, "field '{name}' is declared twice");
            }
            let default = default.as_deref().map(|text| kind.parse(name, text)).transpose()?;
            match def.field(name) {
                Ok((_, stored)) if stored != *kind => {
                    fail!(Conflict, "field '{name}' of '{}' is already of kind {stored}", def.name)
                }
                Ok((number, _)) if default.is_some_and(|v| !defaults.contains(&(number, v))) => {
                    fail!(Conflict, "the default of '{name}' in '{}' cannot change", def.name)
                }
                Ok(_) => {}
                Err(_) if def.fields.len() == limits::FIELDS => {
                    fail!(TooBig, "a type holds at most {} fields", limits::FIELDS)
                }
                Err(_) => {
                    defaults.extend(default.map(|value| (def.fields.len() as u16, value)));
                    def.fields.push(FieldDef { name: name.clone(), kind: *kind });
                }
            }
        }
        if defaults.iter().map(|(_, v)| v.size_bytes()).sum::<usize>() > limits::DEFAULTS_BYTES {
            fail!(TooBig, "a type's defaults hold at most {} bytes", limits::DEFAULTS_BYTES);
        }
        def.defaults = Fields::from_sorted(defaults);
        Ok(())
    }
}

fn fresh(name: &str, number: usize, role: Role) -> Result<TypeDef> {
    check_name(name)?;
    if number > limits::TYPES {
        fail!(TooBig, "a graph holds at most {} types", limits::TYPES);
    }
    let (number, name) = (number as u16, name.to_owned());
    Ok(TypeDef { number, name, role, fields: Vec::new(), defaults: Fields::default() })
}

fn check_name(name: &str) -> Result<()> {
    if name.len() > limits::NAME_BYTES {
        fail!(
            TooBig,
            "the name {} is past the limit of {} bytes",
            quoted(name),
            limits::NAME_BYTES
        );
    }
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        fail!(Invalid, "{} is not a name; use a letter, then letters, digits or _", quoted(name));
    }
    Ok(())
}

fn check_limit(limit: u64) -> Result<u32> {
    match u32::try_from(limit) {
        Ok(0) => fail!(Invalid, "LIMIT must be at least 1"),
        Ok(limit) if limit <= limits::MAX_LIMIT => Ok(limit),
        _ => fail!(TooBig, "LIMIT is at most {}", limits::MAX_LIMIT),
    }
}
