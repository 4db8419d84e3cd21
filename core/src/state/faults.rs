//! XIDs that call for a reset. The driver reports each only once, so they are stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FormatError;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    pub xids: Vec<XidFault>,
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

#[derive(Serialize, Deserialize)]
struct File {
    version: u64,
    xids: Vec<XidFault>,
}

impl Faults {
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let file: File = serde_json::from_slice(bytes).map_err(|error| FormatError::Damaged(error.line()))?;
        if file.version > VERSION {
            return Err(FormatError::Newer(file.version));
        }
        Ok(Self { xids: file.xids, unreadable: None })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        super::to_json_file(&File { version: VERSION, xids: self.xids.clone() })
    }

    pub(super) fn add(&mut self, fault: &XidFault) {
        self.xids.retain(|known| known.boot_id == fault.boot_id);
        if !self.xids.iter().any(|known| known.is_same_as(fault)) {
            self.xids.push(fault.clone());
        }
    }

    pub(super) fn clear(&mut self, gpu: &str) {
        self.xids.retain(|known| known.gpu != gpu);
    }
}
