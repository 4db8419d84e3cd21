//! What the agent stores: its format here, and the edits in `change`.

mod change;
mod faults;
mod pause;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use telemetry_types::{Form, PciAddress};

pub use self::change::Change;
pub use self::faults::{AcceptedErrors, Faults, XidFault};
pub use self::pause::{Pause, PauseChange, PauseLimit, PauseTotals, Pauses, Scope, Unpause};
use crate::config::Mode;
use crate::protocol::Token;
use crate::protocol::{Code, CodeHash};

/// Any new field raises it: fields are strict, so that an older agent never drops what a newer one stored.
const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u64,
    pub devices: Vec<Device>,
    /// Codes that may have reached the server, with no answer stored yet.
    pub pending: Vec<Pairing>,
    pub spent_codes: BTreeSet<CodeHash>,
    /// The unspent codes that this host had when the server removed one of its devices, oldest first.
    pub spare_codes: Vec<CodeHash>,
    #[serde(rename = "cards")]
    pub gpus: Vec<KnownGpu>,
    pub released: Released,
    /// Stored in a file of its own, so that an older agent can still read the tokens.
    #[serde(skip)]
    pub faults: Faults,
}

/// Whose session a token opens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Host,
    Gpu(String),
}

impl Owner {
    pub fn mode(&self) -> Mode {
        if *self == Self::Host { Mode::PerHost } else { Mode::PerCard }
    }

    pub fn gpu(&self) -> Option<&str> {
        match self {
            Self::Host => None,
            Self::Gpu(id) => Some(id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub server: String,
    pub owner: Owner,
    pub name: String,
    pub worker_id: Option<String>,
    pub token: Token,
    /// The GPUs that this host's token was last welcomed with. A cloned disk finds none of them.
    pub gpu_uuids: Vec<String>,
    /// `Some(n)` once the server has removed the device (close code 4001).
    ///
    /// A code that was lying around by then must not undo the removal, so the first `n` of [`State::spare_codes`]
    /// are never spent on this session. A code that the owner adds later is.
    pub rejected: Option<usize>,
}

impl Device {
    /// A host's GPUs are recorded from the start, so that a disk image made right after pairing is guarded too.
    pub fn new(server: String, owner: Owner, name: String, token: Token, host_uuids: &[String]) -> Self {
        let gpu_uuids = if owner == Owner::Host { host_uuids.to_vec() } else { Vec::new() };
        Self { server, owner, name, worker_id: None, token, gpu_uuids, rejected: None }
    }

    /// Whether this token was made for other hardware than the GPUs with `uuids`.
    pub fn is_foreign(&self, uuids: &[String]) -> bool {
        let can_compare = !self.gpu_uuids.is_empty() && !uuids.is_empty();
        let shares_a_gpu = uuids.iter().any(|uuid| self.gpu_uuids.contains(uuid));
        can_compare && !shares_a_gpu
    }
}

/// A code, and the device that it is to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pairing {
    pub server: String,
    pub owner: Owner,
    pub name: String,
    pub code: Code,
}

impl Pairing {
    pub fn orphan_warning(&self) -> String {
        format!(
            "an earlier try may have spent a code without its token being stored, so the device {:?} may be orphaned \
             in the dashboard; remove it there if it never comes online",
            self.name
        )
    }
}

/// A GPU that has been lent, remembered so that its id never changes and its absence shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownGpu {
    pub id: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    pub name: String,
    pub vendor: String,
    pub form: Form,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Released {
    /// Every GPU, also one that appears later.
    pub all: bool,
    pub gpus: BTreeSet<String>,
}

impl Released {
    pub fn covers(&self, id: &str) -> bool {
        self.all || self.gpus.contains(id)
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: VERSION,
            devices: Vec::new(),
            pending: Vec::new(),
            spent_codes: BTreeSet::new(),
            spare_codes: Vec::new(),
            gpus: Vec::new(),
            released: Released::default(),
            faults: Faults::default(),
        }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this agent reads {VERSION}; install the newer meris-agent that wrote it")]
    Newer(u64),
    // Serde's own message is left out, as it may quote a token.
    #[error("it is damaged at line {0}; repair it or restore a backup, or move it away and pair again")]
    Damaged(usize),
}

impl State {
    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let damaged = |error: serde_json::Error| FormatError::Damaged(error.line());
        match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(bytes).map_err(damaged),
            0 => Err(FormatError::Damaged(1)),
            newer => Err(FormatError::Newer(newer)),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_json_file(self)
    }

    pub fn device(&self, server: &str, owner: &Owner) -> Option<&Device> {
        self.devices.iter().find(|device| device.server == server && device.owner == *owner)
    }

    /// The devices that an agent with this server and mode would use.
    pub fn devices_for(&self, server: &str, mode: Mode) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter(move |device| device.server == server && device.owner.mode() == mode)
    }

    pub fn pending(&self, server: &str, owner: &Owner) -> Option<&Pairing> {
        self.pending.iter().find(|pairing| pairing.server == server && pairing.owner == *owner)
    }
}

fn to_json_file(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("what is stored has only string keys");
    bytes.push(b'\n');
    bytes
}
