//! How a person names a GPU.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use telemetry_types::{Backend, PciAddress};

const MAX_INDEX_DIGITS: usize = 4;
const NVIDIA_UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
const AMD_ID_DIGITS: usize = 16;
/// Fewer hex digits than this are no attempt at a UUID.
const FEWEST_UUID_DIGITS: usize = 8;
/// Device files that stand for no one GPU.
const SHARED_DEVICES: [&str; 6] = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset", "kfd", "dri"];

/// A GPU's id, PCI address or device file, in any letter case and in the spelling of any vendor's tool.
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

    /// Leaves device files to [`Self::is_one_of`].
    pub fn matches(&self, id: &str, uuid: Option<&str>, pci: Option<PciAddress>) -> bool {
        let is_same = |name: &str| significant_part(name).eq_ignore_ascii_case(significant_part(&self.0));
        let is_same_address = pci.is_some() && self.pci_address() == pci;
        is_same(id) || uuid.is_some_and(is_same) || is_same_address
    }

    /// Whether this is the address of a further function of the device at `pci`, such as a GPU's sound.
    pub fn is_a_part_of(&self, pci: PciAddress) -> bool {
        self.pci_address().is_some_and(|address| address != pci && PciAddress { function: 0, ..address } == pci)
    }

    /// Takes a whole path, or a file's name such as `nvidia0`.
    pub fn is_one_of(&self, device_files: &[PathBuf]) -> bool {
        device_files.iter().any(|file| file.ends_with(&self.0))
    }

    /// The vendor whose unique ids look like this.
    pub fn uuid_vendor(&self) -> Option<&'static str> {
        let digits = without_uuid_prefix(&self.0);
        if !digits.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
            return None;
        }
        if digits.split('-').map(str::len).eq(NVIDIA_UUID_GROUPS) {
            return Some("nvidia");
        }
        // rocm-smi leaves out leading zeros.
        let fewest_digits = if strip_prefix(&self.0, "0x").is_some() { AMD_ID_DIGITS - 3 } else { AMD_ID_DIGITS };
        let is_amd = !digits.contains('-') && (fewest_digits..=AMD_ID_DIGITS).contains(&digits.len());
        if is_amd { Some("amd") } else { None }
    }

    /// How the paths of this kind of device file start, if it names one.
    pub fn device_family(&self) -> Option<&'static str> {
        let name = Path::new(&self.0).file_name()?.to_str()?;
        let is_numbered = |stem| name.strip_prefix(stem).is_some_and(|number| number.parse::<u32>().is_ok());
        if is_numbered("nvidia") {
            return Some("/dev/nvidia");
        }
        if is_numbered("card") || is_numbered("renderD") { Some("/dev/dri/") } else { None }
    }

    /// Whether it is a whole UUID or PCI address, and so needs no list of GPUs to be understood.
    pub fn is_uuid_or_address(&self) -> bool {
        self.pci_address().is_some() || self.uuid_vendor().is_some()
    }

    /// Whether a built-in backend could give a GPU this name. Only a plugin makes up others.
    pub fn is_a_built_in_name(&self) -> bool {
        let file = Path::new(&self.0);
        let is_in = |folder: &str| Path::new(folder).join(file.file_name().unwrap_or_default()).ends_with(file);
        let is_a_device_file = match self.device_family() {
            Some("/dev/nvidia") => is_in("/dev"),
            Some(folder) => is_in(folder),
            None => false,
        };
        // The ids `ADDRESS/MODEL` and `BACKEND:KEY`.
        let is_in_a_slot = self.0.split_once('/').is_some_and(|(slot, _)| Self::new(slot).pci_address().is_some());
        let is_a_key = self.0.split_once(':').is_some_and(|(name, _)| Backend::named(&name.to_lowercase()).is_some());
        self.is_uuid_or_address() || is_a_device_file || is_in_a_slot || is_a_key
    }

    fn pci_address(&self) -> Option<PciAddress> {
        if !self.0.contains(':') {
            return None;
        }
        // udev's link, and lshw's spelling.
        let link = self.0.strip_prefix("/dev/dri/by-path/pci-").and_then(|rest| rest.split('-').next());
        link.or(strip_prefix(&self.0, "pci@")).unwrap_or(&self.0).parse().ok()
    }

    /// What is wrong with it, if it plainly names no one GPU. In `gpus.exclude`, such a slip would lend the GPU.
    fn slip(&self) -> Option<&'static str> {
        let text = self.0.to_ascii_lowercase();
        if self.is_uuid_or_address() {
            return None;
        }
        if text.is_empty() {
            return Some("is empty");
        }
        if text.contains(|c: char| c.is_whitespace() || ",;|".contains(c)) {
            return Some("is not one id; give each GPU's id a string of its own");
        }
        if is_index(&text) {
            return Some("is an index, and indexes shift when a GPU fails");
        }
        if text == "all" || text.contains(['*', '?']) {
            return Some("is a pattern; name each GPU");
        }
        if !text.is_ascii() || text.contains(|c: char| c.is_control() || "\"'[]()<>{}".contains(c)) {
            return Some("has a character that no id has");
        }
        if text.starts_with("mig-") {
            return Some("is a MIG slice; name its whole GPU");
        }
        if SHARED_DEVICES.iter().any(|name| Path::new(&text).ends_with(name)) {
            return Some("is a device that all GPUs share");
        }
        if is_broken_address(&text) {
            return Some("is not a whole PCI address such as 0000:03:00.0");
        }
        if is_broken_uuid(&text) {
            return Some("is not a whole UUID; copy it again from `meris-agent gpus`");
        }
        None
    }
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    if start.eq_ignore_ascii_case(prefix) { Some(rest) } else { None }
}

/// NVIDIA's tools and rocminfo write `GPU-` before a unique id, and rocm-smi writes `0x`.
fn without_uuid_prefix(id: &str) -> &str {
    strip_prefix(id, "GPU-").or(strip_prefix(id, "0x")).unwrap_or(id)
}

/// What every spelling of a unique id has in common.
fn significant_part(id: &str) -> &str {
    let digits = without_uuid_prefix(id);
    if digits.len() < FEWEST_UUID_DIGITS { id } else { digits.trim_start_matches('0') }
}

/// `0`, `gpu0` or `cuda:0`.
fn is_index(text: &str) -> bool {
    let number = ["gpu:", "gpu", "cuda:", "#"].iter().find_map(|word| text.strip_prefix(word)).unwrap_or(text);
    Selector::new(number).index().is_some()
}

/// A plugin's GPU may have the id `PLUGIN:KEY`, and a new model in an old slot `ADDRESS/MODEL`.
fn is_broken_address(text: &str) -> bool {
    let starts_like_one = text.starts_with(|c: char| c.is_ascii_digit()) || text.starts_with("pci:");
    let is_all_hex = text.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c));
    text.contains(':') && !text.contains('/') && (starts_like_one || is_all_hex && text.contains('.'))
}

fn is_broken_uuid(text: &str) -> bool {
    let body = without_uuid_prefix(text);
    let digits = body.chars().filter(char::is_ascii_hexdigit).count();
    let others = body.chars().filter(|c| !c.is_ascii_hexdigit() && *c != '-').count();
    if body.len() < text.len() {
        return digits >= FEWEST_UUID_DIGITS;
    }
    // With no prefix it may be a plugin's id, so only one that is about a digit off counts.
    let is_near = |length: usize| (digits + others).abs_diff(length) <= 1 && others <= 1;
    let dashes = body.matches('-').count();
    dashes == 0 && is_near(AMD_ID_DIGITS) || dashes > 0 && is_near(NVIDIA_UUID_GROUPS.iter().sum())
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
        match selector.slip() {
            Some(slip) => Err(format!("{selector} {slip}")),
            None => Ok(selector),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NVIDIA: &str = "GPU-5f3c9a10-7b2e-4c6d-9e8f-00000000000a";
    const AMD: &str = "0a1b2c3d4e5f0004";

    fn parse(text: &str) -> Result<Selector, String> {
        text.to_owned().try_into()
    }

    #[test]
    fn every_tool_s_spelling_names_the_gpu_and_no_other() {
        let spellings = [
            (NVIDIA, "gpu-5F3C9A10-7B2E-4C6D-9E8F-00000000000A"),
            (NVIDIA, "5f3c9a10-7b2e-4c6d-9e8f-00000000000a"),
            (AMD, "GPU-0a1b2c3d4e5f0004"),
            (AMD, "0xa1b2c3d4e5f0004"),
            (AMD, " 03:00.0 "),
            (AMD, "pci@0000:03:00.0"),
            (AMD, "/dev/dri/by-path/pci-0000:03:00.0-render"),
            ("mine:card0", "mine:card0"),
            ("0000:03:00.0/radeon-rx-7600", "0000:03:00.0/radeon-rx-7600"),
        ];
        for (id, text) in spellings {
            let selector = parse(text).unwrap();
            assert!(selector.matches(id, None, "0000:03:00.0".parse().ok()), "{text}");
            assert!(!selector.matches("1a1b2c3d4e5f0004", None, "0000:04:00.0".parse().ok()), "{text}");
        }
    }

    #[test]
    fn a_device_file_is_named_by_its_path_or_its_name() {
        for text in ["/dev/nvidia1", "nvidia1"] {
            assert!(parse(text).unwrap().is_one_of(&["/dev/nvidia1".into()]));
            assert!(!parse(text).unwrap().is_one_of(&["/dev/nvidia11".into()]));
        }
    }

    #[test]
    fn a_slip_is_refused_with_its_cause() {
        let slips = [
            ("", "empty"),
            ("0", "index"),
            ("GPU0", "index"),
            ("cuda:1", "index"),
            ("03:00.0,04:00.0", "one id"),
            (&format!("{NVIDIA} {AMD}"), "one id"),
            ("RTX 4090", "one id"),
            ("GPU-*", "pattern"),
            ("'03:00.0'", "character"),
            (&NVIDIA.replace('-', "\u{2011}"), "character"),
            (&NVIDIA.replace("GPU", "MIG"), "MIG"),
            ("/dev/nvidiactl", "share"),
            ("0000:03:00", "PCI address"),
            ("0000:03:0O.0", "PCI address"),
            ("PCI:3:0:0", "PCI address"),
            (&NVIDIA[..39], "whole UUID"),
            (&NVIDIA[..12], "whole UUID"),
            (&NVIDIA[5..], "whole UUID"),
            (&NVIDIA.replace("10", "1O"), "whole UUID"),
            (&AMD[..15], "whole UUID"),
            (&format!("{AMD}0"), "whole UUID"),
        ];
        for (text, cause) in slips {
            let error = parse(text).expect_err(text);
            assert!(error.contains(cause), "{error}");
        }
    }
}
