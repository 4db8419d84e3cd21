//! `release` and `resume`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use serde_json::json;

use super::args::Target;
use super::{Outcome, lookup, output, select, success_if};
use crate::config_loader::Location;
use crate::os::clock::Clock;
use crate::os::process;
use crate::state_folder::Folder;
use meris_core::config::Config;
use meris_core::state::{Change, Device, Owner, Released, State};
use meris_core::status::{BackendReport, Status};

const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct ResumeArguments {
    #[command(flatten)]
    target: Target,
    /// Also take over a `foreign` token, after a GPU swap. On a cloned disk this would evict the original
    #[arg(long)]
    adopt: bool,
}

pub async fn release(config: Config, target: Target) -> Outcome {
    let location = Location::of(&config);
    let folder = Folder::prepare(&config.state_dir)?;
    let id = target_id(&config, &folder.load()?, &target).await?;
    let changed = folder.update(&[Change::Released(id.clone())])?;
    lookup::notify(&location).await;

    let clock = Clock::start();
    let agent_runs = loop {
        let obstacle = match lookup::running_agent(&location).await {
            Ok(None) => break false,
            Ok(Some(view)) => match obstacle(&view, id.as_deref()) {
                Some(obstacle) => obstacle,
                None => break true,
            },
            Err(error) if error.is::<lookup::AgentElsewhere>() => bail!("the release has no effect: {error}"),
            Err(error) => format!("{error:#}"),
        };
        if clock.now() > PATIENCE {
            bail!("the release is stored, but {obstacle}");
        }
        tokio::time::sleep(POLL).await;
    };

    let mut text = format!("released {}; `meris-agent resume` undoes that", id.as_deref().unwrap_or("every GPU"));
    if !agent_runs {
        text += &format!("\nno agent runs on {}; the release applies to the next one", config.state_dir.display());
    }
    output::either(target.format.json, &json!({"changed": changed, "gpu": id}), text)?;
    success_if(true)
}

pub async fn resume(config: Config, ResumeArguments { target, adopt }: ResumeArguments) -> Outcome {
    let folder = Folder::prepare(&config.state_dir)?;
    let mut state = folder.load()?;
    let id = target_id(&config, &state, &target).await?;
    // Undoing a release never adopts by itself, or a drain of a cloned rig would evict the original in passing.
    let has_nothing_to_resume = id.is_none() && state.released == Released::default();

    let mut changes = vec![Change::Resumed(id.clone())];
    let mut text = format!("resumed {}", id.as_deref().unwrap_or("every GPU"));
    let mut adopted = false;
    if adopt || has_nothing_to_resume {
        // Released GPUs aren't looked at, and they tell whether the token is foreign.
        state.apply(&changes[0]);
        if let Some(device) = foreign_device(&config, &state).await? {
            changes.push(Change::Adopted { server: device.server.clone() });
            text += &format!(", and adopted the token of {} for these GPUs", device.name);
            adopted = true;
        } else if adopt {
            text += "; there is no foreign token to adopt";
        }
    }
    let changed = folder.update(&changes)?;
    lookup::notify(&Location::of(&config)).await;
    output::either(target.format.json, &json!({"changed": changed, "gpu": id, "adopted": adopted}), text)?;
    success_if(true)
}

async fn target_id(config: &Config, state: &State, target: &Target) -> anyhow::Result<Option<String>> {
    match &target.gpu {
        Some(text) => Ok(Some(select::gpu_id(config, state, text).await?)),
        None => Ok(None),
    }
}

async fn foreign_device<'a>(config: &Config, state: &'a State) -> anyhow::Result<Option<&'a Device>> {
    let Some(device) = state.device(&config.server.to_string(), &Owner::Host) else { return Ok(None) };
    let uuids = process::survey(config, state).await?.inventory.hardware_uuids();
    Ok(Some(device).filter(|device| device.is_foreign(&uuids)))
}

/// What still has the GPU with this id, or any GPU.
fn obstacle(view: &Status, id: Option<&str>) -> Option<String> {
    let is_meant = |other: &String| id.is_none_or(|id| id == other);
    let gpus: Vec<_> = view.gpus.iter().filter(|gpu| is_meant(&gpu.id)).collect();
    let is_taken_up = gpus.iter().all(|gpu| gpu.released) && (id.is_some() || view.all_released);
    if !is_taken_up {
        return Some(format!("the agent (pid {}) hasn't taken it up; see its log", view.pid));
    }
    if let Some(session) = view.sessions.iter().find(|session| session.offered_gpus.iter().any(is_meant)) {
        return Some(format!("the session {} is still open", session.name));
    }
    let device_files: Vec<_> = gpus.iter().flat_map(|gpu| &gpu.device_files).collect();
    let holds_a_gpu = |pid| id.is_none() || has_open(pid, &device_files);
    view.backends.iter().find_map(|backend| process_in_the_way(backend, holds_a_gpu))
}

fn process_in_the_way(backend: &BackendReport, holds_a_gpu: impl Fn(u32) -> bool) -> Option<String> {
    let name = &backend.name;
    if let Some(pid) = backend.dying_pids.first() {
        return Some(format!("process {pid} ({name}) is stuck in the driver and can't be killed"));
    }
    let pid = backend.pids.iter().find(|pid| holds_a_gpu(**pid))?;
    Some(format!("process {pid} ({name}) still has the GPU open; release every GPU to stop it"))
}

fn has_open(pid: u32, files: &[&PathBuf]) -> bool {
    let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else { return false };
    let mut open_files = descriptors.flatten().filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    open_files.any(|file| files.contains(&&file))
}
