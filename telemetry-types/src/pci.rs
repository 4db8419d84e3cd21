//! PCI addresses, which every tool spells differently.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// The kernel's packed form: the low 16 bits of `location` hold the bus, the device and the function.
    pub fn from_location(domain: u32, location: u32) -> Self {
        let [slot, bus, ..] = location.to_le_bytes();
        Self { domain, bus, device: slot >> 3, function: slot & 7 }
    }
}

impl FromStr for PciAddress {
    type Err = String;

    /// Takes the kernel's `0000:0c:00.0`, NVIDIA's `00000000:0C:00.0` and lspci's `0c:00.0`.
    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).ok_or_else(|| format!("{text:?} is not a PCI address such as 0000:03:00.0"))
    }
}

fn parse(text: &str) -> Option<PciAddress> {
    let (rest, function) = text.trim().rsplit_once('.')?;
    let (rest, device) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    Some(PciAddress {
        domain: u32::from_str_radix(domain, 16).ok()?,
        bus: u8::from_str_radix(bus, 16).ok()?,
        device: u8::from_str_radix(device, 16).ok()?,
        function: u8::from_str_radix(function, 16).ok()?,
    })
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

impl TryFrom<String> for PciAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PciAddress> for String {
    fn from(address: PciAddress) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_the_same_address() {
        for text in ["0000:0c:00.0", "00000000:0C:00.0", "0c:00.0", " 0000:0C:00.0\n"] {
            assert_eq!(text.parse::<PciAddress>().unwrap().to_string(), "0000:0c:00.0");
        }
    }

    #[test]
    fn the_domain_tells_addresses_apart() {
        assert_ne!("0001:00:00.0".parse::<PciAddress>(), "0002:00:00.0".parse());
        assert_eq!("10000:e1:00.0".parse::<PciAddress>().unwrap().to_string(), "10000:e1:00.0");
    }

    #[test]
    fn other_text_is_no_address() {
        for text in ["", "0", "GPU-1234", "0000:0c:00", "0000:100:00.0"] {
            assert!(text.parse::<PciAddress>().is_err(), "{text}");
        }
    }
}
