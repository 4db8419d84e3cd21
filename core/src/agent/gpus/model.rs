//! Tells a new model in a slot from the old GPU, where no UUID can. Only the vendor and the name are stored.

use telemetry_types::Description;

use crate::state::KnownGpu;

const MAX_SLUG_CHARS: usize = 48;

/// One GPU has a different name from each source, so only names from the same source can be compared.
#[derive(PartialEq)]
enum NameSource {
    /// `NVIDIA GPU`, for a name that couldn't be read.
    Nowhere,
    /// `AMD GPU 1002:744c`.
    PciId,
    /// `AMD Navi 31 [Radeon RX 7900 XT/7900 XTX]`, from the system's `pci.ids`.
    PciDatabase,
    Driver,
}

pub fn may_be_same(known: &KnownGpu, described: &Description) -> bool {
    if known.vendor != described.vendor {
        return false;
    }
    // A backend that can't read a GPU has its own name for it.
    let is_comparable = described.unreadable.is_none() && source(&known.name) == source(&described.name);
    !is_comparable || lasting_words(&known.name) == lasting_words(&described.name)
}

/// The model as a part of an id.
pub fn slug(described: &Description) -> String {
    let words = lasting_words(&described.name);
    format!("{}-{}", described.vendor, words.join("-")).chars().take(MAX_SLUG_CHARS).collect()
}

fn source(name: &str) -> NameSource {
    if name == "NVIDIA GPU" {
        NameSource::Nowhere
    } else if name.contains(" GPU ") && name.contains(':') {
        NameSource::PciId
    } else if name.contains('[') {
        NameSource::PciDatabase
    } else {
        NameSource::Driver
    }
}

/// Updates of `pci.ids` add products between the brackets, and some versions of a driver add the maker.
fn lasting_words(name: &str) -> Vec<String> {
    let chip = name.split('[').next().unwrap_or(name).to_lowercase();
    let words = chip.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !matches!(*word, "" | "nvidia" | "amd")).map(str::to_owned).collect()
}
