//! `release` and `resume`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use clap::Args;
use serde_json::json;

use super::args::Target;
use super::client::{Answered, Client, unexpected};
use super::{Outcome, output, success_if};
use crate::os::clock::Clock;
use meris_core::agent::requests::{Answer, Request};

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

pub async fn release(client: Client, target: Target) -> Outcome {
    let clock = Clock::start();
    let Answered { answer, agent_runs } = client.ask(Request::Release { gpu: target.gpu }).await?;
    let Answer::Released { changed, gpu, device_files, backends } = answer else { return Err(unexpected()) };
    while let Some((pid, name)) = backends.iter().find(|(pid, _)| has_open(*pid, &device_files)) {
        if clock.now() > PATIENCE {
            bail!(
                "the release is stored, but process {pid} ({name}) still has the GPU open; release every GPU to stop it"
            );
        }
        tokio::time::sleep(POLL).await;
    }

    let mut text = format!("released {}; `meris-agent resume` undoes that", gpu.as_deref().unwrap_or("every GPU"));
    if !agent_runs {
        let folder = client.config.state_dir.display();
        text += &format!("\nno agent runs on {folder}; the release applies to the next one");
    }
    output::either(target.format.json, &json!({"changed": changed, "gpu": gpu}), text)?;
    success_if(true)
}

pub async fn resume(client: Client, ResumeArguments { target, adopt }: ResumeArguments) -> Outcome {
    let answer = client.ask(Request::Resume { gpu: target.gpu, adopt }).await?.answer;
    let Answer::Resumed { changed, gpu, adopted } = answer else { return Err(unexpected()) };

    let mut text = format!("resumed {}", gpu.as_deref().unwrap_or("every GPU"));
    if let Some(name) = &adopted {
        text += &format!(", and adopted the token of {name} for these GPUs");
    } else if adopt {
        text += "; there is no foreign token to adopt";
    }
    output::either(target.format.json, &json!({"changed": changed, "gpu": gpu, "adopted": adopted.is_some()}), text)?;
    success_if(true)
}

fn has_open(pid: u32, files: &[PathBuf]) -> bool {
    let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else { return false };
    let mut open_files = descriptors.flatten().filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    open_files.any(|file| files.contains(&file))
}
