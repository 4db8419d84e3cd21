//! Takes a name from the pool by creating a Lease of that name, which the API server lets only one node do.

use std::ops::ControlFlow;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{PAUSE_AFTER_FAILURE, REQUEST_TIMEOUT, describe_failure, follow};
use crate::agent::Request;
use crate::log::ChangeLog;
use crate::pool::{self, Claim, Pool};
use crate::report::Findings;

/// Returns only if the program is ending.
pub async fn keep_a_name(
    client: Client,
    pool: Pool,
    mut requests: watch::Receiver<Request>,
    mut node: watch::Receiver<Option<OwnerReference>>,
    findings: &watch::Sender<Findings>,
) -> anyhow::Result<()> {
    let mut leases = Leases { api: Api::default_namespaced(client), pool, findings, log: ChangeLog::default() };
    loop {
        let last_name = requests.wait_for(|request| request.wants_name).await?.last_name.clone();
        let Some(node) = node.wait_for(Option::is_some).await?.clone() else { continue };
        match leases.claim(&node, last_name.as_deref()).await {
            Ok(Some(name)) => {
                leases.publish(Claim::Held(name.clone()));
                leases.wait_until_lost(&name, &node).await;
                leases.publish(Claim::Failed(format!("the Lease {name} is no longer this node's")));
            }
            Ok(None) => leases.publish(Claim::Exhausted),
            Err(error) => leases.publish(Claim::Failed(describe_failure("take a Lease", &error, "Role"))),
        }
        // After a loss too: if the node was deleted, that news may be on its way.
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

struct Leases<'a> {
    api: Api<Lease>,
    pool: Pool,
    findings: &'a watch::Sender<Findings>,
    log: ChangeLog,
}

impl Leases<'_> {
    /// The node's name in the pool, or `None` if other nodes have them all.
    async fn claim(&self, node: &OwnerReference, last_name: Option<&str>) -> anyhow::Result<Option<String>> {
        let list = timeout(REQUEST_TIMEOUT, self.api.list_metadata(&ListParams::default())).await??;
        let existing: Vec<_> = list.items.into_iter().map(|lease| lease.metadata).collect();
        if let Some(name) = self.pool.name_held_by(node, &existing) {
            return Ok(Some(name));
        }
        for name in self.pool.free_names(node, &existing, last_name) {
            let lease = pool::lease(&name, node);
            match timeout(REQUEST_TIMEOUT, self.api.create(&PostParams::default(), &lease)).await? {
                Ok(_) => return Ok(Some(name)),
                // Another node was quicker.
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    /// The name is kept while the API server is away, so that an outage of the control plane doesn't stop the fleet.
    async fn wait_until_lost(&mut self, name: &str, node: &OwnerReference) {
        let observe = |lease: Option<&Lease>| {
            let is_ours = lease.is_some_and(|lease| pool::is_held_by(node, &lease.metadata));
            if is_ours { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        while let Err(error) = follow(&self.api, name, observe).await {
            self.log.line(format!("warning: {}", describe_failure(&format!("watch the Lease {name}"), &error, "Role")));
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    fn publish(&mut self, claim: Claim) {
        self.log.line(match &claim {
            Claim::Held(name) => format!("the node has the name {name} from the pool"),
            Claim::Exhausted => "warning: other nodes have every name in the pool".to_owned(),
            Claim::Failed(error) => format!("warning: {error}"),
        });
        self.findings.send_modify(|findings| findings.claim = Some(claim));
    }
}
