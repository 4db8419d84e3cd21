//! A value of an enum that a newer agent may have added to.

use serde::de::value::{Error, StrDeserializer};
use serde::de::{DeserializeOwned, Deserializer};
use serde::{Deserialize, Serialize};

/// In JSON it is the name alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Named<T> {
    Known(T),
    Unknown(String),
}

impl<T: Copy + Into<&'static str>> Named<T> {
    pub fn known(&self) -> Option<T> {
        match self {
            Self::Known(value) => Some(*value),
            Self::Unknown(_) => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Known(value) => (*value).into(),
            Self::Unknown(name) => name,
        }
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self::Unknown("unknown".into())
    }
}

impl<T> From<T> for Named<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl<T: PartialEq> PartialEq<T> for Named<T> {
    fn eq(&self, other: &T) -> bool {
        matches!(self, Self::Known(value) if value == other)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        match T::deserialize(StrDeserializer::<Error>::new(&name)) {
            Ok(value) => Ok(Self::Known(value)),
            Err(_) => Ok(Self::Unknown(name)),
        }
    }
}
