use std::fs;
use std::time::Duration;

use anyhow::bail;
use serde_json::json;

use super::args::Target;
use super::{Outcome, lookup, output, success_if};
use crate::clock::Clock;
use crate::observe::snapshot::Report;
use crate::settings::Config;
use crate::state::Change;
use crate::store::Folder;

const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

pub async fn release(config: Config, target: Target) -> Outcome {
    let (folder, id) = prepare(&config, &target).await?;
    let changed = folder.update(&[Change::Released(id.clone())])?;
    let clock = Clock::start();
    loop {
        let obstacle = match lookup::running_agent(&config).await {
            Ok(report) => report.and_then(|report| obstacle(&report, id.as_deref())),
            Err(error) => Some(format!("{error:#}")),
        };
        match obstacle {
            None => break,
            Some(obstacle) if clock.now() > PATIENCE => bail!("the release is stored, but {obstacle}"),
            Some(_) => tokio::time::sleep(POLL).await,
        }
    }
    let text = format!("released {}; `meris-agent resume` undoes that", id.as_deref().unwrap_or("every card"));
    output::either(target.format.json, &json!({"changed": changed, "gpu": id}), text)?;
    success_if(true)
}

pub async fn resume(config: Config, target: Target) -> Outcome {
    let (folder, id) = prepare(&config, &target).await?;
    let mut changes = vec![Change::Resumed(id.clone())];
    let mut text = format!("resumed {}", id.as_deref().unwrap_or("every card"));
    // The token is adopted only once the cards can be seen, so that a drain of a cloned rig doesn't adopt it in passing.
    let state = folder.load()?;
    if let Some(device) =
        state.device(&config.server.to_string(), &crate::state::Owner::Host).filter(|_| !state.released.all)
        && device.is_foreign(&crate::process::survey(&config, &state).await?.inventory.hardware_uuids())
    {
        changes.push(Change::Adopted { server: device.server.clone() });
        text += &format!(", and adopted the token of {} for these cards", device.name);
    }
    output::either(target.format.json, &json!({"changed": folder.update(&changes)?, "gpu": id}), text)?;
    success_if(true)
}

async fn prepare(config: &Config, target: &Target) -> anyhow::Result<(Folder, Option<String>)> {
    let folder = Folder::prepare(&config.state_dir)?;
    let Some(text) = &target.gpu else { return Ok((folder, None)) };
    let id = lookup::card_id(config, &folder.load()?, text).await?;
    Ok((folder, Some(id)))
}

/// What still has the card, or any card.
fn obstacle(report: &Report, id: Option<&str>) -> Option<String> {
    let is_meant = |other: &String| id.is_none_or(|id| id == other);
    let cards = || report.gpus.iter().filter(|gpu| is_meant(&gpu.id));
    if id.is_none() && !report.all_released || cards().any(|gpu| !gpu.released) {
        return Some(format!("the agent (pid {}) hasn't taken it up; see its log", report.pid));
    }
    if let Some(session) = report.sessions.iter().find(|session| session.offered_gpus.iter().any(is_meant)) {
        return Some(format!("the session {} is still open", session.name));
    }
    let device_files: Vec<_> = cards().flat_map(|gpu| &gpu.device_files).collect();
    let holds_card = |pid: &&u32| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        id.is_none()
            || open.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|file| device_files.contains(&&file))
    };
    report.backends.iter().find_map(|backend| {
        let name = &backend.name;
        let stuck = backend
            .dying_pids
            .first()
            .map(|pid| format!("process {pid} ({name}) is stuck in the driver and can't be killed"));
        let open = |pid| format!("process {pid} ({name}) still has the card open; release every card to stop it");
        stuck.or_else(|| backend.pids.iter().find(holds_card).map(open))
    })
}
