//! Watches our node at the API server.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, Config};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::log::ChangeLog;
use crate::node::NodeState;
use crate::report::{Findings, shortened};

const LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// The server ends each watch after this long. A watch that lasts much longer is on a dead connection.
const WATCH_SECONDS: u32 = 60;
const WATCH_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const PAUSE_BETWEEN_WATCHES: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub async fn watch_node(name: &str, findings: &watch::Sender<Findings>) -> anyhow::Result<()> {
    let config =
        Config::incluster().context("cannot watch the node; --node needs a pod with a service account token")?;
    let client = Client::try_from(config).context("cannot set up the client of the API server")?;
    let mut watcher = NodeWatcher {
        api: Api::all(client),
        selector: format!("metadata.name={name}"),
        findings,
        log: ChangeLog::default(),
    };
    loop {
        match watcher.list_and_watch().await {
            Ok(()) => sleep(PAUSE_BETWEEN_WATCHES).await,
            Err(error) => {
                watcher.record_failure(name, &error);
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

struct NodeWatcher<'a> {
    api: Api<Node>,
    selector: String,
    findings: &'a watch::Sender<Findings>,
    log: ChangeLog,
}

impl NodeWatcher<'_> {
    async fn list_and_watch(&mut self) -> anyhow::Result<()> {
        let parameters = ListParams::default().fields(&self.selector);
        let nodes = timeout(LIST_TIMEOUT, self.api.list(&parameters)).await??;
        self.record(nodes.items.first());
        let version = nodes.metadata.resource_version.unwrap_or_default();
        timeout(WATCH_TIMEOUT, self.watch_from(&version)).await?
    }

    async fn watch_from(&mut self, version: &str) -> anyhow::Result<()> {
        let parameters = WatchParams::default().fields(&self.selector).timeout(WATCH_SECONDS);
        let api = self.api.clone();
        let mut events = pin!(api.watch(&parameters, version).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(node) | WatchEvent::Modified(node) => self.record(Some(&node)),
                WatchEvent::Deleted(_) => self.record(None),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) => bail!("{}", status.message),
            }
        }
        Ok(())
    }

    fn record(&mut self, node: Option<&Node>) {
        let state = NodeState::of(node);
        self.log.line(state.reason().unwrap_or("the node may lend").to_owned());
        self.publish(state);
    }

    fn record_failure(&mut self, name: &str, error: &anyhow::Error) {
        let error = format!(
            "cannot read the node {name}: {}; check the ClusterRole, and that the pod can reach the API server",
            shortened(&error.root_cause().to_string())
        );
        self.log.line(format!("warning: {error}"));
        let state = NodeState::after_failure(self.findings.borrow().node.as_ref(), error);
        self.publish(state);
    }

    fn publish(&self, state: NodeState) {
        if self.findings.borrow().node.as_ref() != Some(&state) {
            self.findings.send_modify(|findings| findings.node = Some(state));
        }
    }
}
