//! How a person names a card.

use serde::Deserialize;
use telemetry_backends::PciAddress;

/// A card's id or PCI address, in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(String);

impl Selector {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    /// A short number is a place in the list that `gpus` shows. AMD's ids can be all digits too, but have 16.
    pub fn index(&self) -> Option<usize> {
        self.0.parse().ok().filter(|_| self.0.len() <= 4)
    }

    pub fn matches(&self, id: &str, uuid: Option<&str>, pci: Option<PciAddress>) -> bool {
        let spells = |name: &str| name.eq_ignore_ascii_case(&self.0);
        spells(id) || uuid.is_some_and(spells) || (self.0.contains(':') && pci.is_some() && self.0.parse().ok() == pci)
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let selector = Self::new(&text);
        match selector.index() {
            Some(_) => Err(format!("{selector} is an index, and indexes slide when a card dies")),
            None => Ok(selector),
        }
    }
}
