//! Polls the kubelet's `PodResourcesLister`, which has no watch.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tonic::Request;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use crate::allocations::Allocations;
use crate::log::ChangeLog;
use crate::pod_resources::{LIST_PATH, ListPodResourcesRequest, ListPodResourcesResponse, PodResources};
use crate::report::{Findings, Listing, shortened};

/// A device is listed about 0.45 s before its container starts. The kubelet allows its clients 100 calls a second.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: usize = 4 << 20;

pub async fn poll(
    socket: &str,
    mut allocations: Allocations,
    findings: &watch::Sender<Findings>,
) -> anyhow::Result<()> {
    let endpoint = Endpoint::from_shared(format!("unix://{socket}"))
        .with_context(|| format!("cannot use {socket} as the kubelet's socket; check --kubelet-socket"))?;
    // The channel connects again by itself, as after a restart of the kubelet.
    let mut client = Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_RESPONSE_BYTES);
    let mut ticks = interval(POLL_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let start = Instant::now();
    let mut log = ChangeLog::default();
    loop {
        ticks.tick().await;
        let answer = match timeout(TIMEOUT, list(&mut client)).await {
            Ok(answer) => answer,
            Err(_) => Err(anyhow!("no answer within {} s", TIMEOUT.as_secs())),
        };
        let answer = answer.map_err(|error| describe_error(socket, &error));
        let listing = allocations.update(start.elapsed(), answer);
        if findings.borrow().listing.as_ref() != Some(&listing) {
            log.line(describe_listing(&listing));
            findings.send_modify(|findings| findings.listing = Some(listing));
        }
    }
}

async fn list(client: &mut Grpc<Channel>) -> anyhow::Result<Vec<PodResources>> {
    client.ready().await?;
    let codec = ProstCodec::<ListPodResourcesRequest, ListPodResourcesResponse>::default();
    let response = client.unary(Request::new(ListPodResourcesRequest {}), LIST_PATH.parse()?, codec).await?;
    Ok(response.into_inner().pod_resources)
}

fn describe_error(socket: &str, error: &anyhow::Error) -> String {
    format!(
        "cannot ask the kubelet on {socket}: {}; if this lasts, check the kubelet and watcher.kubeletRootDir",
        error.root_cause()
    )
}

fn describe_listing(listing: &Listing) -> String {
    match listing {
        Listing::Devices(devices) => format!("devices that the kubelet has given to pods: {}", devices.len()),
        Listing::Error(error) => format!("warning: {}", shortened(error)),
    }
}
