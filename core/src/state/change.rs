//! Every edit of the state.

use std::collections::HashSet;

use super::{AcceptedErrors, Device, KnownGpu, Owner, Pairing, Released, State, XidFault};
use crate::protocol::{CodeHash, Token};

#[derive(Clone, Debug)]
pub enum Change {
    /// The code is about to be sent.
    Sending(Pairing),
    /// The code won't be tried again.
    Abandoned(Pairing),
    /// A token was issued for the code with this hash, or was imported.
    Paired(Device, Option<CodeHash>),
    /// The server accepted the token, on a host with these GPUs.
    Welcomed {
        token: Token,
        gpu_uuids: Vec<String>,
    },
    /// The server doesn't know the token. The codes that the host has now may not replace it.
    Rejected {
        token: Token,
        codes_at_hand: Vec<CodeHash>,
    },
    Unpaired {
        server: String,
        owner: Owner,
    },
    GpusSeen(Vec<KnownGpu>),
    GpuForgotten(String),
    XidSeen(XidFault),
    ErrorsAccepted {
        gpu: String,
        errors: Option<AcceptedErrors>,
    },
    /// One GPU, or all.
    Released(Option<String>),
    /// One GPU, or all. Naming a GPU also clears its XID faults, and accepts an AMD GPU's errors so far.
    Resumed(Option<String>),
    /// The host's token is this hardware's from now on.
    Adopted {
        server: String,
    },
}

impl State {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Sending(pairing) => {
                self.drop_pending(&pairing.server, &pairing.owner);
                self.pending.push(pairing.clone());
            }
            Change::Abandoned(pairing) => self.pending.retain(|pending| pending != pairing),
            Change::Paired(device, code) => self.pair(device, code.as_ref()),
            Change::Welcomed { token, gpu_uuids } => self.welcome(token, gpu_uuids),
            Change::Rejected { token, codes_at_hand } => self.reject(token, codes_at_hand),
            Change::Unpaired { server, owner } => self.unpair(server, owner),
            Change::GpusSeen(gpus) => self.remember_gpus(gpus),
            Change::GpuForgotten(id) => self.forget_gpu(id),
            Change::XidSeen(fault) => self.faults.add(fault),
            Change::ErrorsAccepted { gpu, errors } => self.faults.accept(gpu, errors.clone()),
            Change::Released(None) => self.released.all = true,
            Change::Released(Some(id)) => self.release_gpu(id),
            Change::Resumed(None) => self.released = Released::default(),
            Change::Resumed(Some(id)) => self.resume_gpu(id),
            Change::Adopted { server } => self.adopt(server),
        }
        if self.devices.iter().all(|device| device.rejected.is_none()) {
            self.spare_codes.clear();
        }
    }

    fn pair(&mut self, device: &Device, code: Option<&CodeHash>) {
        self.unpair(&device.server, &device.owner);
        self.devices.push(device.clone());
        if let Some(code) = code {
            self.spent_codes.insert(code.clone());
        }
    }

    fn welcome(&mut self, token: &Token, gpu_uuids: &[String]) {
        for device in self.devices.iter_mut().filter(|device| device.token == *token) {
            device.rejected = None;
            if !gpu_uuids.is_empty() {
                device.gpu_uuids = gpu_uuids.to_vec();
            }
        }
    }

    fn reject(&mut self, token: &Token, codes_at_hand: &[CodeHash]) {
        // A second rejection keeps the first one's mark. A new mark would rule out a code that was added since.
        let is_unmarked = |device: &&mut Device| device.token == *token && device.rejected.is_none();
        let Some(device) = self.devices.iter_mut().find(is_unmarked) else { return };
        let listed: HashSet<_> = self.spare_codes.iter().cloned().collect();
        for code in codes_at_hand {
            if !listed.contains(code) && !self.spent_codes.contains(code) {
                self.spare_codes.push(code.clone());
            }
        }
        device.rejected = Some(self.spare_codes.len());
    }

    fn unpair(&mut self, server: &str, owner: &Owner) {
        self.devices.retain(|device| device.server != server || device.owner != *owner);
        self.drop_pending(server, owner);
    }

    fn drop_pending(&mut self, server: &str, owner: &Owner) {
        self.pending.retain(|pairing| pairing.server != server || pairing.owner != *owner);
    }

    fn remember_gpus(&mut self, gpus: &[KnownGpu]) {
        for gpu in gpus {
            // The newest GPU goes last. Where several have had one address, a look-up by address takes the last.
            self.gpus.retain(|known| known.id != gpu.id);
            self.gpus.push(gpu.clone());
        }
    }

    fn forget_gpu(&mut self, id: &str) {
        self.gpus.retain(|gpu| gpu.id != id);
        self.released.gpus.remove(id);
        self.faults.clear(id);
    }

    fn release_gpu(&mut self, id: &str) {
        if !self.released.all {
            self.released.gpus.insert(id.to_owned());
        }
    }

    fn resume_gpu(&mut self, id: &str) {
        // "All but this one" is stored as a list of the others.
        if self.released.all {
            self.released.all = false;
            self.released.gpus.extend(self.gpus.iter().map(|gpu| gpu.id.clone()));
        }
        self.released.gpus.remove(id);
        self.faults.clear(id);
        // A reset clears NVIDIA's count, so one that stays is a GPU that wasn't reset.
        if self.gpus.iter().any(|gpu| gpu.id == id && gpu.vendor == "amd") {
            self.faults.accept(id, Some(AcceptedErrors::SoFar));
        }
    }

    fn adopt(&mut self, server: &str) {
        for device in self.devices.iter_mut().filter(|device| device.server == server) {
            device.gpu_uuids.clear();
        }
    }
}
