//! Which GPU a `--gpu` names.

use std::path::Path;
use std::time::Duration;

use super::{Usage, lookup};
use crate::config_loader::Location;
use crate::os::process::{self, Survey};
use meris_core::agent::lending::Lending;
use meris_core::config::{Config, Selector};
use meris_core::state::State;
use meris_core::status::GpuReport;

/// A stuck agent must not keep a command from storing its wish.
const AGENT_PATIENCE: Duration = Duration::from_secs(2);

/// The GPUs' ids. It opens no driver where the state or the running agent can tell.
/// `config` is `None` where the configuration is broken.
pub async fn gpu_ids(
    location: &Location,
    config: Option<&Config>,
    state: &State,
    texts: &[String],
) -> anyhow::Result<Vec<String>> {
    let stored: Vec<_> = texts.iter().map(|text| stored_id(state, text)).collect();
    let mut gpus = None;
    if stored.contains(&None) {
        gpus = list_gpus(location, config, state).await?;
    }

    let mut ids = Vec::new();
    for (text, stored) in texts.iter().zip(stored) {
        let id = match (stored, &gpus) {
            (Some(id), _) => id,
            (None, Some(gpus)) => pick(gpus, text)?.id.clone(),
            (None, None) => unchecked_id(text)?,
        };
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

pub async fn gpu_id(config: &Config, state: &State, text: &str) -> anyhow::Result<String> {
    let mut ids = gpu_ids(&Location::of(config), Some(config), state, &[text.to_owned()]).await?;
    Ok(ids.remove(0))
}

pub fn pick<'a>(gpus: &'a [GpuReport], text: &str) -> Result<&'a GpuReport, Usage> {
    let selector = Selector::new(text);
    let is_named = |gpu: &&GpuReport| gpu.is(&selector) || gpu.device_files.iter().any(|file| file == Path::new(text));
    // An address may have had several GPUs, and then means the one that is there.
    let named = gpus.iter().filter(is_named).max_by_key(|gpu| gpu.backend.is_some());
    named.ok_or_else(|| Usage(format!("no GPU is {selector}; `meris-agent gpus` lists them")))
}

pub fn reports(config: &Config, survey: &Survey) -> Vec<GpuReport> {
    let lending = Lending::of_one_reading(survey.time, config, &survey.inventory);
    GpuReport::all(survey.time, &survey.inventory, &lending)
}

fn stored_id(state: &State, text: &str) -> Option<String> {
    let selector = Selector::new(text);
    if selector.index().is_some() {
        return None;
    }
    let known = state.gpus.iter().map(|gpu| gpu.id.as_str());
    let with_token = state.devices.iter().filter_map(|device| device.owner.gpu());
    let released = state.released.gpus.iter().map(String::as_str);
    known.chain(with_token).chain(released).find(|id| selector.matches(id, None, None)).map(str::to_owned)
}

async fn list_gpus(
    location: &Location,
    config: Option<&Config>,
    state: &State,
) -> anyhow::Result<Option<Vec<GpuReport>>> {
    // An agent that is starting has no GPUs yet.
    if let Ok(Ok(Some(view))) = tokio::time::timeout(AGENT_PATIENCE, lookup::running_agent(location)).await
        && !view.gpus.is_empty()
    {
        return Ok(Some(view.gpus));
    }
    let Some(config) = config else { return Ok(None) };
    Ok(Some(reports(config, &process::survey(config, state).await?)))
}

/// With no list of GPUs, an id or an address is taken as it was typed.
fn unchecked_id(text: &str) -> Result<String, Usage> {
    let selector = Selector::new(text);
    if selector.index().is_some() || text.starts_with('/') {
        return Err(Usage(format!("the GPUs can't be listed, so {selector} is unknown; give an id or a PCI address")));
    }
    Ok(text.trim().to_owned())
}
