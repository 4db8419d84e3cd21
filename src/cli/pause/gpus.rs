//! Which GPUs the `--gpu` of `pause` and `unpause` names.

use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use crate::cli::client::{accept, ask_the_running_agent, unexpected};
use crate::cli::{Located, Usage};
use crate::daemon::once;
use crate::state_folder::Folder;
use meris_core::agent::requests::{Answer, Request, stored_id};
use meris_core::config::Selector;

/// How long to wait for a running agent, and for the drivers where none runs.
pub struct Patience {
    pub agent: Duration,
    pub drivers: Duration,
}

/// The GPUs' ids. It opens no driver where the state or the running agent can tell.
pub async fn identify(located: &Located, names: &[String], patience: Patience) -> anyhow::Result<Vec<String>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    // A member of the group can't read the state. The agent or the driver then tells.
    let state = Folder::at(&located.location.state_dir).load().unwrap_or_default();
    if let Some(mut ids) = names.iter().map(|name| stored_id(&state, name)).collect::<Option<Vec<_>>>() {
        ids.dedup();
        return Ok(ids);
    }

    let request = Request::Identify(names.to_vec());
    let answer = match (ask_the_running_agent(&located.location, &request, patience.agent).await?, &located.config) {
        (Some(answer), _) => answer,
        (None, Some(config)) => {
            let late = || format!("the GPUs weren't listed within {} s", patience.drivers.as_secs());
            let reply = timeout(patience.drivers, once::look_up(config, state, request)).await.ok();
            accept(reply.with_context(late)??)?
        }
        (None, None) => return names.iter().map(|name| unchecked_id(name)).collect(),
    };
    match answer {
        Answer::Identified(ids) => Ok(ids),
        _ => Err(unexpected()),
    }
}

/// With a broken configuration there is no list of GPUs, so only a UUID or an address is taken as it was typed.
fn unchecked_id(name: &str) -> anyhow::Result<String> {
    let selector = Selector::new(name);
    if !selector.is_uuid_or_address() {
        let advice = format!("the GPUs can't be listed, so {selector} is unknown; give a UUID or a PCI address");
        return Err(Usage(advice).into());
    }
    Ok(name.trim().to_owned())
}
