//! Decides from the kubelet's answers which devices belong to pods.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prost::{DecodeError, Message};

use crate::pod_resources::{ContainerDevices, PodResources};
use crate::report::{Device, Listing};

/// A kubelet that has restarted adds its pods one by one, so a list can have our pod and still lack a later one.
/// For this long after it answers again, no device counts as free that a pod had before.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// More ids than this, of one resource in one pod, are units such as MiB rather than devices.
const MAX_IDS: usize = 64;

/// The result of one poll.
pub enum Answer {
    Pods(Vec<PodResources>),
    /// Holds the error.
    Missing(String),
    /// Holds the error.
    TooLarge(String),
}

pub struct Allocations {
    /// As `namespace/name`.
    own_pod: String,
    ignored_claim_namespaces: Vec<String>,
    devices: BTreeSet<Device>,
    last_failure: Option<Duration>,
}

impl Allocations {
    pub fn new(own_pod: String, ignored_claim_namespaces: Vec<String>) -> Self {
        Self { own_pod, ignored_claim_namespaces, devices: BTreeSet::new(), last_failure: None }
    }

    /// Takes the result of one poll, and gives what to tell the agent. `now` is monotonic time.
    pub fn update(&mut self, now: Duration, answer: Answer) -> Listing {
        let listing = match answer {
            Answer::Pods(pods) => self.listing_of(&pods),
            Answer::Missing(error) => Listing::Error(error),
            Answer::TooLarge(error) => Listing::Unreadable(error),
        };
        let Listing::Devices(listed) = listing else {
            self.last_failure = Some(now);
            return listing;
        };
        let is_settling = self.last_failure.is_some_and(|failure| now < failure + SETTLING_TIME);
        if is_settling {
            self.devices.extend(listed);
        } else {
            self.devices = listed;
        }
        Listing::Devices(self.devices.clone())
    }

    fn listing_of(&self, pods: &[PodResources]) -> Listing {
        let mut devices = BTreeSet::new();
        let mut has_own_pod = false;
        for pod in pods {
            let name = format!("{}/{}", pod.namespace, pod.name);
            // Under DRA our own pod claims every GPU, only to read it.
            if name == self.own_pod {
                has_own_pod = true;
                continue;
            }
            match self.ids_of(pod) {
                Ok(ids) => devices.extend(ids.into_devices(&name)),
                Err(error) => return Listing::Unreadable(format!("the kubelet's answer is malformed: {error}")),
            }
        }
        // After a restart the list is empty until the kubelet has heard from the API server.
        if !has_own_pod {
            return Listing::Error(format!(
                "the kubelet does not list our own pod {}; it may have restarted and not reached the API server yet",
                self.own_pod
            ));
        }
        Listing::Devices(devices)
    }

    fn ids_of(&self, pod: &PodResources) -> Result<PodIds, DecodeError> {
        let mut ids = PodIds::default();
        for container in &pod.containers {
            for encoded in &container.devices {
                let group = ContainerDevices::decode(&encoded[..])?;
                ids.add(group.resource_name, &group.device_ids);
            }
            if self.ignored_claim_namespaces.contains(&pod.namespace) {
                continue;
            }
            for device in container.dynamic_resources.iter().flat_map(|claim| &claim.claim_resources) {
                ids.add(device.driver_name.clone(), std::slice::from_ref(&device.device_name));
            }
        }
        Ok(ids)
    }
}

/// One pod's ids, by resource.
#[derive(Default)]
struct PodIds(BTreeMap<String, Ids>);

enum Ids {
    Few(BTreeSet<String>),
    /// Only the lowest is kept, as the kubelet gives them in another order each time.
    Many {
        lowest: String,
    },
}

impl PodIds {
    fn add(&mut self, resource: String, new_ids: &[String]) {
        let ids = self.0.entry(resource).or_insert(Ids::Few(BTreeSet::new()));
        for id in new_ids {
            // A shared GPU's replicas are `GPU-uuid::N`.
            let whole_gpu = id.split_once("::").map_or(id.as_str(), |(gpu, _replica)| gpu);
            ids.add(whole_gpu);
        }
    }

    fn into_devices(self, pod: &str) -> Vec<Device> {
        let mut devices = Vec::new();
        for (resource, ids) in self.0 {
            match ids {
                Ids::Few(ids) => devices.extend(ids.iter().map(|id| Device::new(&resource, id, pod))),
                Ids::Many { lowest } => devices.push(Device { and_more: true, ..Device::new(&resource, &lowest, pod) }),
            }
        }
        devices
    }
}

impl Ids {
    fn add(&mut self, id: &str) {
        match self {
            Self::Few(ids) => {
                ids.insert(id.to_owned());
                if ids.len() > MAX_IDS {
                    *self = Self::Many { lowest: ids.pop_first().unwrap_or_default() };
                }
            }
            Self::Many { lowest } if id < lowest.as_str() => id.clone_into(lowest),
            Self::Many { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_resources::{ClaimResource, ContainerResources, DynamicResource};

    const PLUGIN: &str = "nvidia.com/gpu";
    const DRIVER: &str = "gpu.nvidia.com";

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn allocations() -> Allocations {
        Allocations::new("meris/agent".to_owned(), vec!["gpu-operator".to_owned()])
    }

    fn pod(name: &str, containers: Vec<ContainerResources>) -> PodResources {
        let (namespace, name) = name.split_once('/').unwrap();
        PodResources { name: name.to_owned(), namespace: namespace.to_owned(), containers }
    }

    fn own_pod() -> PodResources {
        pod("meris/agent", Vec::new())
    }

    fn from_plugin(ids: &[impl AsRef<str>]) -> ContainerResources {
        let group = |id: &str| ContainerDevices { resource_name: PLUGIN.to_owned(), device_ids: vec![id.to_owned()] };
        let devices = ids.iter().map(|id| group(id.as_ref()).encode_to_vec().into()).collect();
        ContainerResources { devices, dynamic_resources: Vec::new() }
    }

    fn from_claim(name: &str) -> ContainerResources {
        let claim_resources = vec![ClaimResource { driver_name: DRIVER.to_owned(), device_name: name.to_owned() }];
        ContainerResources { devices: Vec::new(), dynamic_resources: vec![DynamicResource { claim_resources }] }
    }

    fn listing(devices: &[(&str, &str, &str)]) -> Listing {
        Listing::Devices(devices.iter().map(|(resource, id, pod)| Device::new(resource, id, pod)).collect())
    }

    #[test]
    fn lists_each_device_of_plugins_and_claims_once_with_its_pod() {
        let pods = vec![
            pod("lab/train", vec![from_plugin(&["GPU-b", "GPU-a"]), from_plugin(&["GPU-a"])]),
            own_pod(),
            pod("lab/serve", vec![from_claim("gpu-2")]),
        ];

        let expected = [(PLUGIN, "GPU-a", "lab/train"), (PLUGIN, "GPU-b", "lab/train"), (DRIVER, "gpu-2", "lab/serve")];
        assert_eq!(allocations().update(at(0), Answer::Pods(pods)), listing(&expected));
    }

    fn listing_for(ids: &[String]) -> Listing {
        allocations().update(at(0), Answer::Pods(vec![own_pod(), pod("lab/train", vec![from_plugin(ids)])]))
    }

    #[test]
    fn an_id_for_each_mib_is_one_device_in_whatever_order_they_come() {
        let mut ids: Vec<_> = (0..60_000).map(|n| format!("GPU-a-memory-{n}")).collect();
        let device = Device { and_more: true, ..Device::new(PLUGIN, "GPU-a-memory-0", "lab/train") };
        let expected = Listing::Devices(BTreeSet::from([device]));

        assert_eq!(listing_for(&ids), expected);
        ids.reverse();
        assert_eq!(listing_for(&ids), expected);
    }

    #[test]
    fn any_number_of_replicas_are_their_gpu() {
        let ids: Vec<_> = (0..1000).map(|n| format!("GPU-{}::{n}", n % 2)).collect();

        assert_eq!(listing_for(&ids), listing(&[(PLUGIN, "GPU-0", "lab/train"), (PLUGIN, "GPU-1", "lab/train")]));
    }

    #[test]
    fn an_answer_that_came_and_cannot_be_read_is_not_taken_for_a_kubelet_that_is_away() {
        let garbled = ContainerResources { devices: vec![vec![0xff].into()], dynamic_resources: Vec::new() };
        let answers = [Answer::TooLarge("too large".to_owned()), Answer::Pods(vec![pod("lab/train", vec![garbled])])];

        for answer in answers {
            assert!(matches!(allocations().update(at(0), answer), Listing::Unreadable(_)));
        }
    }

    #[test]
    fn a_list_without_our_own_pod_is_no_answer() {
        let namesake = pod("other/agent", vec![from_plugin(&["GPU-a"])]);
        for pods in [Vec::new(), vec![namesake]] {
            let result = allocations().update(at(0), Answer::Pods(pods));

            assert!(matches!(&result, Listing::Error(error) if error.contains("meris/agent")), "{result:?}");
        }
    }

    #[test]
    fn claims_that_only_monitor_take_no_device() {
        let pods = vec![
            pod("meris/agent", vec![from_claim("gpu-0")]),
            pod("gpu-operator/exporter", vec![from_claim("gpu-0")]),
            pod("gpu-operator/validator", vec![from_plugin(&["GPU-a"])]),
        ];

        assert_eq!(
            allocations().update(at(0), Answer::Pods(pods)),
            listing(&[(PLUGIN, "GPU-a", "gpu-operator/validator")])
        );
    }

    #[test]
    fn a_device_is_free_as_soon_as_its_pod_is_gone() {
        let mut allocations = allocations();
        allocations.update(at(0), Answer::Pods(vec![own_pod(), pod("lab/train", vec![from_plugin(&["GPU-a"])])]));

        assert_eq!(allocations.update(at(0), Answer::Pods(vec![own_pod()])), listing(&[]));
    }

    #[test]
    fn a_kubelet_that_is_still_adding_its_pods_frees_no_device() {
        let mut allocations = allocations();
        allocations.update(at(0), Answer::Pods(vec![own_pod(), pod("lab/train", vec![from_plugin(&["GPU-a"])])]));
        assert_eq!(
            allocations.update(at(1), Answer::Missing("refused".to_owned())),
            Listing::Error("refused".to_owned())
        );
        allocations.update(at(30), Answer::Pods(Vec::new()));
        let pods = vec![own_pod(), pod("lab/new", vec![from_plugin(&["GPU-b"])])];

        let settling = allocations.update(at(34), Answer::Pods(pods.clone()));
        let settled = allocations.update(at(35), Answer::Pods(pods));

        assert_eq!(settling, listing(&[(PLUGIN, "GPU-a", "lab/train"), (PLUGIN, "GPU-b", "lab/new")]));
        assert_eq!(settled, listing(&[(PLUGIN, "GPU-b", "lab/new")]));
    }
}
