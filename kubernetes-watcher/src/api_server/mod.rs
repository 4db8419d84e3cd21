//! All that talks to the API server.

pub mod events;
pub mod leases;
pub mod node;

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Client, Config};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::report::shortened;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The server ends each watch after this long. A watch that lasts much longer is on a dead connection.
const WATCH_SECONDS: u32 = 60;
const WATCH_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const PAUSE_BETWEEN_WATCHES: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Its default namespace is the pod's.
pub fn client() -> anyhow::Result<Client> {
    let config = Config::incluster().context("cannot reach the API server without a pod's service account token")?;
    Client::try_from(config).context("cannot set up the client of the API server")
}

/// Shows `observe` the object of this name, now and at each change, until it breaks. `None` means that there is none.
async fn follow<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    mut observe: impl FnMut(Option<&K>) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    let selector = format!("metadata.name={name}");
    loop {
        let list = timeout(REQUEST_TIMEOUT, api.list(&ListParams::default().fields(&selector))).await??;
        if observe(list.items.first()).is_break() {
            return Ok(());
        }
        let version = list.metadata.resource_version.unwrap_or_default();
        if timeout(WATCH_TIMEOUT, watch_from(api, &selector, &version, &mut observe)).await??.is_break() {
            return Ok(());
        }
        sleep(PAUSE_BETWEEN_WATCHES).await;
    }
}

async fn watch_from<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    selector: &str,
    version: &str,
    observe: &mut impl FnMut(Option<&K>) -> ControlFlow<()>,
) -> anyhow::Result<ControlFlow<()>> {
    let parameters = WatchParams::default().fields(selector).timeout(WATCH_SECONDS);
    let mut events = pin!(api.watch(&parameters, version).await?);
    while let Some(event) = events.try_next().await? {
        let next = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => observe(Some(&object)),
            WatchEvent::Deleted(_) => observe(None),
            WatchEvent::Bookmark(_) => continue,
            WatchEvent::Error(status) => bail!("{}", status.message),
        };
        if next.is_break() {
            return Ok(next);
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// `role` is the kind of RBAC object that must allow the `action`.
fn describe_failure(action: &str, error: &anyhow::Error, role: &str) -> String {
    let cause = shortened(&error.root_cause().to_string());
    format!("cannot {action}: {cause}; check the {role}, and that the pod can reach the API server")
}
