//! The fields that we read of the kubelet's `v1.PodResourcesLister` messages.
//!
//! Names and tags are those of `api.proto` in `k8s.io/kubelet`. They are written by hand, so a build needs no `protoc`.

use prost::Message;
use prost::bytes::Bytes;

pub const LIST_PATH: &str = "/v1.PodResourcesLister/List";

#[derive(Clone, Message)]
pub struct ListPodResourcesRequest {}

#[derive(Clone, Message)]
pub struct ListPodResourcesResponse {
    #[prost(message, repeated, tag = "1")]
    pub pod_resources: Vec<PodResources>,
}

#[derive(Clone, Message)]
pub struct PodResources {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(message, repeated, tag = "3")]
    pub containers: Vec<ContainerResources>,
}

#[derive(Clone, Message)]
pub struct ContainerResources {
    /// From device plugins, each an encoded [`ContainerDevices`]. The kubelet sends one for each id, and some plugins
    /// have an id for each MiB. Decoded all at once, they would take several times the answer's size.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub devices: Vec<Bytes>,
    /// From DRA claims.
    #[prost(message, repeated, tag = "5")]
    pub dynamic_resources: Vec<DynamicResource>,
}

#[derive(Clone, Message)]
pub struct ContainerDevices {
    #[prost(string, tag = "1")]
    pub resource_name: String,
    #[prost(string, repeated, tag = "2")]
    pub device_ids: Vec<String>,
}

#[derive(Clone, Message)]
pub struct DynamicResource {
    #[prost(message, repeated, tag = "4")]
    pub claim_resources: Vec<ClaimResource>,
}

#[derive(Clone, Message)]
pub struct ClaimResource {
    #[prost(string, tag = "2")]
    pub driver_name: String,
    #[prost(string, tag = "4")]
    pub device_name: String,
}
