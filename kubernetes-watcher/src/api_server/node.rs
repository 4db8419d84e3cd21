//! Watches our node.

use std::ops::ControlFlow;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client, Resource};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{PAUSE_AFTER_FAILURE, describe_failure, follow};
use crate::log::ChangeLog;
use crate::node::NodeState;
use crate::report::Findings;

/// Never returns. `reference` is kept as a Lease would name the node, and is `None` while there is no such node.
pub async fn watch(
    client: Client,
    name: &str,
    findings: &watch::Sender<Findings>,
    reference: &watch::Sender<Option<OwnerReference>>,
) {
    let api = Api::<Node>::all(client);
    let mut log = ChangeLog::default();
    loop {
        let observe = |node: Option<&Node>| {
            let state = NodeState::of(node);
            log.line(state.reason().unwrap_or("the node may lend").to_owned());
            publish(findings, state);
            reference.send_replace(node.and_then(|node| node.owner_ref(&())));
            ControlFlow::Continue(())
        };
        if let Err(error) = follow(&api, name, observe).await {
            let error = describe_failure(&format!("read the node {name}"), &error, "ClusterRole");
            log.line(format!("warning: {error}"));
            let state = NodeState::after_failure(findings.borrow().node.as_ref(), error);
            publish(findings, state);
        }
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

fn publish(findings: &watch::Sender<Findings>, state: NodeState) {
    if findings.borrow().node.as_ref() != Some(&state) {
        findings.send_modify(|findings| findings.node = Some(state));
    }
}
