//! `unpair`: the one way to forget a token.

use serde_json::json;

use super::args::Target;
use super::{Outcome, lookup, output, select, success_if};
use crate::config_loader::Location;
use crate::os::process;
use crate::state_folder::Folder;
use meris_core::config::Config;
use meris_core::state::{Change, Owner, State};

pub async fn run(config: Config, target: Target) -> Outcome {
    let folder = Folder::prepare(&config.state_dir)?;
    let server = config.server.to_string();
    let state = folder.load()?;
    let owner = match &target.gpu {
        Some(text) => Owner::Gpu(select::gpu_id(&config, &state, text).await?),
        None => Owner::Host,
    };
    if let Some(pending) = state.pending(&server, &owner) {
        output::warn(pending.orphan_warning());
    }

    let name = state.device(&server, &owner).map(|device| &device.name);
    let mut text = match (name, &owner) {
        (Some(name), _) => format!("forgot the token of {name}; remove that device in the dashboard too"),
        (None, Owner::Host) => format!("the host has no token for {server}; to forget a GPU's, give --gpu"),
        (None, Owner::Gpu(id)) => format!("{id} has no token of its own for {server}"),
    };
    let mut changes = vec![Change::Unpaired { server, owner: owner.clone() }];
    let mut forgotten_gpu = None;
    if let Owner::Gpu(id) = owner
        && is_gone(&config, &state, &id).await?
    {
        text += &format!("\nforgot the GPU {id}, which is gone");
        changes.push(Change::GpuForgotten(id.clone()));
        forgotten_gpu = Some(id);
    }

    let changed = folder.update(&changes)?;
    lookup::notify(&Location::of(&config)).await;
    output::either(
        target.format.json,
        &json!({"changed": changed, "name": name, "forgotten_gpu": forgotten_gpu}),
        text,
    )?;
    success_if(true)
}

async fn is_gone(config: &Config, state: &State, id: &str) -> std::io::Result<bool> {
    let gpus = process::survey(config, state).await?.inventory.gpus;
    // A released GPU isn't looked for, so its absence says nothing.
    Ok(gpus.get(id).is_some_and(|gpu| gpu.backend.is_none() && !gpu.released))
}
