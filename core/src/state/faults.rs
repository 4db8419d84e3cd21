//! What the drivers don't keep track of: XIDs, which NVIDIA's reports only once, and the errors that a reset has mended,
//! which AMD's goes on counting.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FormatError;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    pub xids: Vec<XidFault>,
    /// By the GPU's id.
    pub accepted_errors: BTreeMap<String, AcceptedErrors>,
    /// Why the stored faults can't be read. Any GPU may have one then.
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct XidFault {
    pub gpu: String,
    pub xid: u32,
    /// A reboot resets every GPU, so a fault counts only in the boot that saw it.
    pub boot_id: String,
    pub time: Timestamp,
}

impl XidFault {
    /// The same XID on the same GPU in the same boot, at whatever time.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.gpu == other.gpu && self.xid == other.xid && self.boot_id == other.boot_id
    }
}

/// The uncorrected errors that `resume --gpu` has declared mended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AcceptedErrors {
    /// As many as the next reading counts. A released GPU has no reading at the time of `resume`.
    SoFar,
    UpTo {
        count: u64,
        boot_id: String,
    },
}

impl AcceptedErrors {
    /// What holds once the driver has given this count. `None` if it has started counting again.
    pub fn after_reading(&self, counted: u64, this_boot: &str) -> Option<Self> {
        match self {
            Self::SoFar if counted > 0 => Some(Self::UpTo { count: counted, boot_id: this_boot.to_owned() }),
            Self::UpTo { count, boot_id } if boot_id == this_boot && counted >= *count => Some(self.clone()),
            _ => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u64,
    xids: Vec<XidFault>,
    /// An older agent ignores this, and withholds the GPU.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    accepted_errors: BTreeMap<String, AcceptedErrors>,
}

impl Faults {
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let file: File = serde_json::from_slice(bytes).map_err(|error| FormatError::Damaged(error.line()))?;
        if file.version > VERSION {
            return Err(FormatError::Newer(file.version));
        }
        Ok(Self { xids: file.xids, accepted_errors: file.accepted_errors, unreadable: None })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let accepted_errors = self.accepted_errors.clone();
        super::to_json_file(&File { version: VERSION, xids: self.xids.clone(), accepted_errors })
    }

    pub fn accepted_count(&self, gpu: &str) -> u64 {
        match self.accepted_errors.get(gpu) {
            Some(AcceptedErrors::UpTo { count, .. }) => *count,
            _ => 0,
        }
    }

    pub(super) fn accept(&mut self, gpu: &str, errors: Option<AcceptedErrors>) {
        match errors {
            Some(errors) => self.accepted_errors.insert(gpu.to_owned(), errors),
            None => self.accepted_errors.remove(gpu),
        };
    }

    pub(super) fn add(&mut self, fault: &XidFault) {
        self.xids.retain(|known| known.boot_id == fault.boot_id);
        if !self.xids.iter().any(|known| known.is_same_as(fault)) {
            self.xids.push(fault.clone());
        }
    }

    pub(super) fn clear(&mut self, gpu: &str) {
        self.xids.retain(|known| known.gpu != gpu);
        self.accepted_errors.remove(gpu);
    }
}
