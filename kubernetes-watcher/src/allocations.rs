//! Decides from the kubelet's answers which devices belong to pods.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::pod_resources::{ContainerResources, PodResources};
use crate::report::{Device, Listing};

/// A kubelet that has restarted adds its pods one by one, so a list can have our pod and still lack a later one.
/// For this long after it answers again, no device counts as free that a pod had before.
const SETTLING_TIME: Duration = Duration::from_secs(5);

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
    pub fn update(&mut self, now: Duration, answer: Result<Vec<PodResources>, String>) -> Listing {
        let listed = match answer.and_then(|pods| self.devices_in(&pods)) {
            Ok(listed) => listed,
            Err(error) => {
                self.last_failure = Some(now);
                return Listing::Error(error);
            }
        };
        let is_settling = self.last_failure.is_some_and(|failure| now < failure + SETTLING_TIME);
        if is_settling {
            self.devices.extend(listed);
        } else {
            self.devices = listed;
        }
        Listing::Devices(self.devices.clone())
    }

    fn devices_in(&self, pods: &[PodResources]) -> Result<BTreeSet<Device>, String> {
        let mut devices = BTreeSet::new();
        let mut has_own_pod = false;
        for pod in pods {
            let name = format!("{}/{}", pod.namespace, pod.name);
            // Under DRA our own pod claims every GPU, only to read it.
            if name == self.own_pod {
                has_own_pod = true;
                continue;
            }
            for container in &pod.containers {
                devices.extend(plugin_devices(container, &name));
                if !self.ignored_claim_namespaces.contains(&pod.namespace) {
                    devices.extend(claimed_devices(container, &name));
                }
            }
        }
        // After a restart the list is empty until the kubelet has heard from the API server.
        if !has_own_pod {
            return Err(format!(
                "the kubelet does not list our own pod {}; it may have restarted and not reached the API server yet",
                self.own_pod
            ));
        }
        Ok(devices)
    }
}

fn plugin_devices(container: &ContainerResources, pod: &str) -> Vec<Device> {
    let mut devices = Vec::new();
    for group in &container.devices {
        for id in &group.device_ids {
            devices.push(Device { resource: group.resource_name.clone(), id: id.clone(), pod: pod.to_owned() });
        }
    }
    devices
}

fn claimed_devices(container: &ContainerResources, pod: &str) -> Vec<Device> {
    container
        .dynamic_resources
        .iter()
        .flat_map(|claim| &claim.claim_resources)
        .map(|device| Device {
            resource: device.driver_name.clone(),
            id: device.device_name.clone(),
            pod: pod.to_owned(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_resources::{ClaimResource, ContainerDevices, DynamicResource};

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

    fn from_plugin(ids: &[&str]) -> ContainerResources {
        let device_ids = ids.iter().map(|id| id.to_string()).collect();
        let devices = vec![ContainerDevices { resource_name: PLUGIN.to_owned(), device_ids }];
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
        assert_eq!(allocations().update(at(0), Ok(pods)), listing(&expected));
    }

    #[test]
    fn a_list_without_our_own_pod_is_no_answer() {
        let namesake = pod("other/agent", vec![from_plugin(&["GPU-a"])]);
        for pods in [Vec::new(), vec![namesake]] {
            let result = allocations().update(at(0), Ok(pods));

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

        assert_eq!(allocations().update(at(0), Ok(pods)), listing(&[(PLUGIN, "GPU-a", "gpu-operator/validator")]));
    }

    #[test]
    fn a_device_is_free_as_soon_as_its_pod_is_gone() {
        let mut allocations = allocations();
        allocations.update(at(0), Ok(vec![own_pod(), pod("lab/train", vec![from_plugin(&["GPU-a"])])]));

        assert_eq!(allocations.update(at(0), Ok(vec![own_pod()])), listing(&[]));
    }

    #[test]
    fn a_kubelet_that_is_still_adding_its_pods_frees_no_device() {
        let mut allocations = allocations();
        allocations.update(at(0), Ok(vec![own_pod(), pod("lab/train", vec![from_plugin(&["GPU-a"])])]));
        assert_eq!(allocations.update(at(1), Err("refused".to_owned())), Listing::Error("refused".to_owned()));
        allocations.update(at(30), Ok(Vec::new()));
        let pods = vec![own_pod(), pod("lab/new", vec![from_plugin(&["GPU-b"])])];

        let settling = allocations.update(at(34), Ok(pods.clone()));
        let settled = allocations.update(at(35), Ok(pods));

        assert_eq!(settling, listing(&[(PLUGIN, "GPU-a", "lab/train"), (PLUGIN, "GPU-b", "lab/new")]));
        assert_eq!(settled, listing(&[(PLUGIN, "GPU-b", "lab/new")]));
    }
}
