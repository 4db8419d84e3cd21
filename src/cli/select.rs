//! Which card a `--gpu` names.

use std::path::Path;
use std::time::Duration;

use super::{Usage, lookup};
use crate::agent::lending::Lending;
use crate::agent::view::GpuReport;
use crate::config::Location;
use crate::process::{self, Survey};
use crate::settings::{Config, Selector};
use crate::state::State;

/// A stuck agent must not keep a command from storing its wish.
const AGENT_PATIENCE: Duration = Duration::from_secs(2);

/// The cards' ids. It opens no driver where the state or the running agent can tell.
/// `config` is `None` where the configuration is broken.
pub async fn card_ids(
    location: &Location,
    config: Option<&Config>,
    state: &State,
    texts: &[String],
) -> anyhow::Result<Vec<String>> {
    let stored: Vec<_> = texts.iter().map(|text| stored_id(state, text)).collect();
    let mut cards = None;
    if stored.contains(&None) {
        cards = list_cards(location, config, state).await?;
    }

    let mut ids = Vec::new();
    for (text, stored) in texts.iter().zip(stored) {
        let id = match (stored, &cards) {
            (Some(id), _) => id,
            (None, Some(cards)) => pick(cards, text)?.id.clone(),
            (None, None) => unchecked_id(text)?,
        };
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

pub async fn card_id(config: &Config, state: &State, text: &str) -> anyhow::Result<String> {
    let mut ids = card_ids(&Location::of(config), Some(config), state, &[text.to_owned()]).await?;
    Ok(ids.remove(0))
}

pub fn pick<'a>(cards: &'a [GpuReport], text: &str) -> Result<&'a GpuReport, Usage> {
    let selector = Selector::new(text);
    let is_named =
        |card: &&GpuReport| card.is(&selector) || card.device_files.iter().any(|file| file == Path::new(text));
    // An address may have had several cards, and then means the one that is there.
    let named = cards.iter().filter(is_named).max_by_key(|card| card.backend.is_some());
    named.ok_or_else(|| Usage(format!("no card is {selector}; `meris-agent gpus` lists them")))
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
    let known = state.cards.iter().map(|card| card.id.as_str());
    let with_token = state.devices.iter().filter_map(|device| device.owner.gpu());
    let released = state.released.gpus.iter().map(String::as_str);
    known.chain(with_token).chain(released).find(|id| selector.matches(id, None, None)).map(str::to_owned)
}

async fn list_cards(
    location: &Location,
    config: Option<&Config>,
    state: &State,
) -> anyhow::Result<Option<Vec<GpuReport>>> {
    // An agent that is starting has no cards yet.
    if let Ok(Ok(Some(view))) = tokio::time::timeout(AGENT_PATIENCE, lookup::running_agent(location)).await
        && !view.gpus.is_empty()
    {
        return Ok(Some(view.gpus));
    }
    let Some(config) = config else { return Ok(None) };
    Ok(Some(reports(config, &process::survey(config, state).await?)))
}

/// With no list of cards, an id or an address is taken as it was typed.
fn unchecked_id(text: &str) -> Result<String, Usage> {
    let selector = Selector::new(text);
    if selector.index().is_some() || text.starts_with('/') {
        return Err(Usage(format!("the cards can't be listed, so {selector} is unknown; give an id or a PCI address")));
    }
    Ok(text.trim().to_owned())
}
