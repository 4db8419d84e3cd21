//! How a person names a GPU.

use serde::{Deserialize, Serialize};
use telemetry_types::PciAddress;

const MAX_INDEX_DIGITS: usize = 4;

/// A GPU's id or PCI address, in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Selector(String);

impl Selector {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    /// A short number is a position in the list that `gpus` shows. AMD's ids can be all digits too, but have 16.
    pub fn index(&self) -> Option<usize> {
        if self.0.len() > MAX_INDEX_DIGITS {
            return None;
        }
        self.0.parse().ok()
    }

    pub fn matches(&self, id: &str, uuid: Option<&str>, pci: Option<PciAddress>) -> bool {
        let is_same = |name: &str| name.eq_ignore_ascii_case(&self.0);
        let is_same_address = pci.is_some() && self.pci_address() == pci;
        is_same(id) || uuid.is_some_and(is_same) || is_same_address
    }

    fn pci_address(&self) -> Option<PciAddress> {
        if !self.0.contains(':') {
            return None;
        }
        self.0.parse().ok()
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
            Some(_) => Err(format!("{selector} is an index, and indexes shift when a GPU fails")),
            None => Ok(selector),
        }
    }
}
