//! Gives each GPU one id, whichever backend sees it and whatever that one can't read.

use std::collections::{HashMap, HashSet};

use telemetry_types::{Description, PciAddress};

use super::model;
use crate::state::KnownGpu;

/// One backend's view of one GPU.
pub struct ListedGpu<'a> {
    pub backend: &'a str,
    pub key: &'a str,
    pub description: &'a Description,
}

#[derive(Default)]
pub struct Identity {
    pub id: String,
    /// `None` also for a placeholder, and for one that two GPUs share.
    pub uuid: Option<String>,
}

/// The identity of each of `gpus`, in order.
pub fn identify(gpus: &[ListedGpu], known: &[KnownGpu]) -> Vec<Identity> {
    let uuids = usable_uuids(gpus);
    let mut ids = Ids::new(known);
    // GPUs with a UUID go first: they settle which GPU is at each address for the backends that give none.
    // A backend that can read a GPU goes next, as it knows the model.
    let mut order: Vec<_> = (0..gpus.len()).collect();
    order.sort_by_key(|&index| (uuids[index].is_none(), gpus[index].description.unreadable.is_some()));

    let mut identities: Vec<_> = gpus.iter().map(|_| Identity::default()).collect();
    for index in order {
        let gpu = &gpus[index];
        let id = match uuids[index] {
            Some(uuid) => ids.by_uuid(gpu, uuid),
            None => ids.by_address(gpu),
        };
        identities[index] = Identity { id, uuid: uuids[index].map(str::to_owned) };
    }
    identities
}

fn usable_uuids<'a>(gpus: &[ListedGpu<'a>]) -> Vec<Option<&'a str>> {
    let mut given = HashSet::new();
    let mut shared = HashSet::new();
    for gpu in gpus {
        let Some(uuid) = gpu.description.uuid.as_deref() else { continue };
        let is_first = given.insert((gpu.backend, uuid));
        if !is_first {
            shared.insert(uuid);
        }
    }
    let is_usable = |uuid: &&str| !is_placeholder(uuid) && !shared.contains(uuid);
    gpus.iter().map(|gpu| gpu.description.uuid.as_deref().filter(is_usable)).collect()
}

/// All zeros, or all ones.
fn is_placeholder(uuid: &str) -> bool {
    let digits = uuid.strip_prefix("GPU-").unwrap_or(uuid);
    let is_all = |filler: char| digits.chars().all(|c| c == '-' || c.eq_ignore_ascii_case(&filler));
    is_all('0') || is_all('f')
}

/// The GPU at an address, and the backend that says so.
struct Occupant<'a> {
    id: String,
    backend: &'a str,
}

struct Ids<'a> {
    /// By UUID in lower case.
    of_uuid: HashMap<String, String>,
    stored: HashSet<&'a str>,
    /// The latest comes last.
    stored_at: HashMap<PciAddress, Vec<&'a KnownGpu>>,
    now_at: HashMap<PciAddress, Occupant<'a>>,
}

impl<'a> Ids<'a> {
    fn new(known: &'a [KnownGpu]) -> Self {
        let stored = known.iter().map(|gpu| gpu.id.as_str()).collect();
        let mut ids = Self { of_uuid: HashMap::new(), stored, stored_at: HashMap::new(), now_at: HashMap::new() };
        for gpu in known {
            if let Some(uuid) = &gpu.uuid {
                ids.of_uuid.insert(uuid.to_lowercase(), gpu.id.clone());
            }
            if let Some(pci) = gpu.pci {
                ids.stored_at.entry(pci).or_default().push(gpu);
            }
        }
        ids
    }

    /// The latest stored GPU at this address that could be the one described.
    fn stored_like(&self, pci: PciAddress, description: &Description) -> Option<&'a KnownGpu> {
        self.stored_at.get(&pci)?.iter().copied().rfind(|known| model::may_be_same(known, description))
    }

    fn by_uuid(&mut self, gpu: &ListedGpu<'a>, uuid: &str) -> String {
        let Some(pci) = gpu.description.pci else { return self.id_of_uuid(uuid, uuid) };
        let id = match self.now_at.get(&pci) {
            // The first backend's word on an address stands, over a later one's stale or differently spelt UUID.
            Some(occupant) if occupant.backend != gpu.backend => occupant.id.clone(),
            _ => {
                // A GPU that was stored before it gave a UUID keeps its id.
                let latest_here = self.stored_at.get(&pci).and_then(|known| known.last().copied());
                let stored_here =
                    latest_here.filter(|known| known.uuid.is_none() && model::may_be_same(known, gpu.description));
                self.id_of_uuid(uuid, stored_here.map_or(uuid, |known| &known.id))
            }
        };
        self.now_at.insert(pci, Occupant { id: id.clone(), backend: gpu.backend });
        id
    }

    fn id_of_uuid(&mut self, uuid: &str, if_new: &str) -> String {
        self.of_uuid.entry(uuid.to_lowercase()).or_insert_with(|| if_new.to_owned()).clone()
    }

    fn by_address(&mut self, gpu: &ListedGpu<'a>) -> String {
        let Some(pci) = gpu.description.pci else { return format!("{}:{}", gpu.backend, gpu.key) };
        if let Some(occupant) = self.now_at.get(&pci) {
            return occupant.id.clone();
        }
        let has_moved = |known: &&KnownGpu| self.now_at.values().any(|occupant| occupant.id == known.id);
        let id = match self.stored_like(pci, gpu.description).filter(|known| !has_moved(known)) {
            Some(known) => known.id.clone(),
            // The address is the id of the GPU that had this slot, and with it goes that GPU's token.
            None if self.stored.contains(pci.to_string().as_str()) => format!("{pci}/{}", model::slug(gpu.description)),
            None => pci.to_string(),
        };
        self.now_at.insert(pci, Occupant { id: id.clone(), backend: gpu.backend });
        id
    }
}

#[cfg(test)]
mod tests {
    use telemetry_types::Form;

    use super::*;
    use crate::testing::gpu;

    /// Each GPU is its backend, its bus and its UUID; each known one its id, its bus and its UUID.
    fn ids(gpus: &[(&str, u8, &str)], known: &[(&str, u8, &str)]) -> Vec<String> {
        let make = |bus, uuid: &str| {
            let mut gpu = gpu(bus);
            gpu.uuid = (!uuid.is_empty()).then(|| uuid.to_owned());
            gpu
        };
        let remember = |&(id, bus, uuid): &(&str, u8, &str)| {
            let Description { uuid, pci, name, vendor, .. } = make(bus, uuid);
            KnownGpu { id: id.into(), uuid, pci, name, vendor, form: Form::Discrete }
        };
        let gpus: Vec<_> = gpus.iter().map(|&(backend, bus, uuid)| (backend, make(bus, uuid))).collect();
        let seen: Vec<_> =
            gpus.iter().map(|(backend, gpu)| ListedGpu { backend, key: "k", description: gpu }).collect();
        identify(&seen, &Vec::from_iter(known.iter().map(remember))).into_iter().map(|identity| identity.id).collect()
    }

    #[test]
    fn a_gpu_that_two_backends_see_has_one_id() {
        assert_eq!(ids(&[("sysfs", 1, ""), ("nvml", 1, "GPU-a"), ("plugin", 1, "gpu-A")], &[]), ["GPU-a"; 3]);
    }

    #[test]
    fn a_missing_zero_or_shared_uuid_gives_way_to_the_address() {
        let gpus = [("a", 1, ""), ("a", 2, "GPU-00000000-0000"), ("a", 3, "twin"), ("a", 4, "twin"), ("b", 4, "twin")];
        assert_eq!(ids(&gpus, &[]), [1, 2, 3, 4, 4].map(|bus| format!("0000:0{bus}:00.0")));
    }

    #[test]
    fn an_id_outlasts_a_uuid_that_goes_or_comes_and_a_move_to_another_slot() {
        let known = [("GPU-a", 1, "GPU-a"), ("0000:02:00.0", 2, "")];
        assert_eq!(ids(&[("a", 1, ""), ("a", 2, "GPU-b")], &known), ["GPU-a", "0000:02:00.0"]);
        assert_eq!(ids(&[("a", 7, "GPU-a"), ("a", 1, "")], &known), ["GPU-a", "0000:01:00.0"]);
    }

    #[test]
    fn gpus_that_one_backend_tells_apart_at_one_address_stay_apart() {
        assert_eq!(ids(&[("a", 1, "GPU-a"), ("a", 1, "GPU-b")], &[]), ["GPU-a", "GPU-b"]);
    }

    #[test]
    fn a_new_uuid_at_a_known_address_is_a_new_gpu() {
        assert_eq!(ids(&[("nvml", 1, "GPU-b"), ("sysfs", 1, "")], &[("GPU-a", 1, "GPU-a")]), ["GPU-b"; 2]);
    }

    #[test]
    fn a_twin_that_arrives_later_does_not_take_or_change_the_first_ones_id() {
        assert_eq!(ids(&[("a", 1, "twin"), ("a", 2, "twin")], &[("twin", 2, "twin")]), ["0000:01:00.0", "twin"]);
    }
}
