//! What a table row says about an option, and how values cross from C and back.

use std::fmt;

use super::{Family, SocketType};
use crate::error;
use crate::error::Result;

/// An option's value on its way to the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Int(i32),
    I64(i64),
    U64(u64),
    /// C reads it with a closing NUL.
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    ReadWrite,
    ReadOnly,
    WriteOnly,
}

pub(super) struct Name {
    pub family: Family,
    pub name: &'static str,
    pub number: u32,
}

pub(super) struct Row {
    /// ROUTER and DEALER twins have a name each.
    pub names: &'static [Name],
    pub is_int: bool,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub access: Access,
    pub supported_on: Option<&'static [SocketType]>,
}

impl Row {
    pub const fn of<T: Stored>() -> Self {
        Self {
            names: &[],
            is_int: T::IS_INT,
            min: None,
            max: None,
            access: Access::ReadWrite,
            supported_on: None,
        }
    }

    pub fn is_named(&self, family: Family, number: u32) -> bool {
        self.names.iter().any(|name| name.family == family && name.number == number)
    }

    pub fn check_readable(&self) -> Result<()> {
        match self.access {
            Access::WriteOnly => Err(error!(EINVAL, "{self} can be set but not read")),
            _ => Ok(()),
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        match self.access {
            Access::ReadOnly => Err(error!(EINVAL, "{self} can be read but not set")),
            _ => Ok(()),
        }
    }

    /// The value that `bytes` hold, if this option may be set to it.
    pub fn parse<T: Stored>(&self, bytes: &[u8]) -> Result<T> {
        self.check_writable()?;
        T::parse(self, bytes)
    }

    fn sized<const N: usize>(&self, bytes: &[u8]) -> Result<[u8; N]> {
        let given = bytes.len();
        bytes.try_into().map_err(|_| error!(EINVAL, "{self} takes {N} bytes, not {given}"))
    }

    fn check_range(&self, what: &str, given: i64) -> Result<()> {
        match (self.min, self.max) {
            (Some(min), _) if given < min => {
                Err(error!(EINVAL, "the {what} of {self} must be at least {min}, not {given}"))
            }
            (_, Some(max)) if given > max => {
                Err(error!(EINVAL, "the {what} of {self} must be at most {max}, not {given}"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Name { family, name, .. }) in self.names.iter().enumerate() {
            write!(f, "{}{}{name}", if index == 0 { "" } else { " / " }, family.c_prefix())?;
        }
        Ok(())
    }
}

/// A type that a table row may have.
pub(super) trait Stored: Sized {
    /// Whether C passes it as an `int`.
    const IS_INT: bool = false;
    fn parse(row: &Row, bytes: &[u8]) -> Result<Self>;
    fn to_value(&self) -> Value;
}

impl Stored for i32 {
    const IS_INT: bool = true;

    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        let value = Self::from_ne_bytes(row.sized(bytes)?);
        row.check_range("value", value.into()).map(|()| value)
    }

    fn to_value(&self) -> Value {
        Value::Int(*self)
    }
}

impl Stored for bool {
    const IS_INT: bool = true;

    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        match i32::parse(row, bytes)? {
            value @ ..0 => Err(error!(EINVAL, "{row} takes 0 for off or 1 for on, not {value}")),
            value => Ok(value > 0),
        }
    }

    fn to_value(&self) -> Value {
        Value::Int((*self).into())
    }
}

impl Stored for i64 {
    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        let value = Self::from_ne_bytes(row.sized(bytes)?);
        row.check_range("value", value).map(|()| value)
    }

    fn to_value(&self) -> Value {
        Value::I64(*self)
    }
}

impl Stored for u64 {
    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        let value = Self::from_ne_bytes(row.sized(bytes)?);
        row.check_range("value", value.try_into().unwrap_or(i64::MAX)).map(|()| value)
    }

    fn to_value(&self) -> Value {
        Value::U64(*self)
    }
}

impl Stored for Vec<u8> {
    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        row.check_range("length", bytes.len() as i64)?;
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len())
            .map_err(|_| error!(ENOMEM, "no memory for the option"))?;
        copy.extend_from_slice(bytes);
        Ok(copy)
    }

    fn to_value(&self) -> Value {
        Value::Bytes(self.clone())
    }
}

impl Stored for String {
    fn parse(row: &Row, bytes: &[u8]) -> Result<Self> {
        // A length that counts the NUL, as the getter's does, means the same string.
        let bytes = bytes.strip_suffix(&[0]).unwrap_or(bytes);
        Self::from_utf8(Vec::parse(row, bytes)?)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| error!(EINVAL, "{row} takes UTF-8 text with no NUL inside"))
    }

    fn to_value(&self) -> Value {
        Value::Text(self.clone())
    }
}
