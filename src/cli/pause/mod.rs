//! `pause` and `unpause`.

mod end;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use jiff::tz::TimeZone;
use serde_json::json;
use tokio::time::timeout;

use self::end::End;
use super::args::Format;
use super::{Located, Outcome, lookup, output, select, success_if};
use crate::os::clock::wall_time;
use crate::os::host;
use crate::os::process::lock_holder;
use crate::state_folder::pauses::{self, Added};
use crate::state_folder::{Folder, StateError};
use meris_core::config::parse_duration;
use meris_core::state::{Pause, Scope, Unpause};
use meris_core::text::printable;

const CONFIRM_PATIENCE: Duration = Duration::from_secs(2);
const LIST_PATIENCE: Duration = Duration::from_secs(3);
const MAX_TEXT_BYTES: usize = 4096;

#[derive(Args)]
#[command(after_help = "Examples:
  meris-agent pause --for 2h --reason gaming
  meris-agent pause --gpu 0 --id job-4711
  meris-agent pause --gpu 0 -- python train.py")]
pub struct PauseArguments {
    /// Only this GPU: its id, PCI address, device file or index. May be repeated [default: every GPU]
    #[arg(long, value_name = "SEL")]
    gpu: Vec<String>,
    /// End after this long, such as 90m or 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with_all = ["until", "command"])]
    duration: Option<Duration>,
    /// End at the next HH:MM, at a date and time, or at `reboot`
    #[arg(long, value_name = "TIME", conflicts_with = "command")]
    until: Option<String>,
    /// A name for the pause, for `unpause --id`
    #[arg(long, value_parser = limited_text, allow_hyphen_values = true)]
    id: Option<String>,
    /// Why, as `status` and the log will show it
    #[arg(long, value_name = "TEXT", value_parser = limited_text, allow_hyphen_values = true)]
    reason: Option<String>,
    #[command(flatten)]
    format: Format,
    /// Run this command, and pause for as long as it runs
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
pub struct UnpauseArguments {
    /// End the pauses with this id [default: those without an id]
    #[arg(long, conflicts_with = "all", allow_hyphen_values = true)]
    id: Option<String>,
    /// End every pause, a running command's too
    #[arg(long)]
    all: bool,
    /// Take only this GPU out of those pauses. May be repeated
    #[arg(long, value_name = "SEL")]
    gpu: Vec<String>,
    #[command(flatten)]
    format: Format,
}

fn limited_text(text: &str) -> Result<String, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("it is over the limit of {MAX_TEXT_BYTES} bytes"));
    }
    Ok(text.to_owned())
}

pub async fn pause(located: Located, arguments: PauseArguments) -> Outcome {
    let folder = Folder::at(&located.location.state_dir);
    let pause = describe_pause(&located, &arguments).await?;
    let added = pauses::add(&folder, &pause).map_err(explain);

    if let Some((program, program_arguments)) = arguments.command.split_first() {
        // The owner's command matters more than the pause, so it starts whatever goes wrong here.
        match hold_and_confirm(&located, added).await {
            Ok(agent_runs) if arguments.format.json => output::json(&pause_json(&pause, agent_runs, true))?,
            Ok(_) => {}
            Err(error) => output::warn(format_args!("the GPUs may still be offered: {error:#}")),
        }
        return Ok(become_command(program, program_arguments));
    }

    match confirm_and_sync(&located, added?).await {
        Ok(agent_runs) if arguments.format.json => output::json(&pause_json(&pause, agent_runs, true))?,
        Ok(agent_runs) => {
            let mut text = format!("paused {}", summary(&pause, &located));
            if !agent_runs {
                // An agent may be running on another state folder. With its metrics port off, nothing here can
                // detect that, so name the folder for the user to check.
                let path = folder.path().display();
                text += &format!("\nno agent is running on {path}; the pause applies to the next one");
            }
            output::say(text)?;
        }
        Err(error) => {
            if arguments.format.json {
                output::json(&pause_json(&pause, true, false))?;
            }
            bail!("the pause is stored, but {error:#}");
        }
    }
    success_if(true)
}

async fn describe_pause(located: &Located, arguments: &PauseArguments) -> anyhow::Result<Pause> {
    let mut pause = Pause::starting(wall_time());
    pause.id.clone_from(&arguments.id);
    pause.reason.clone_from(&arguments.reason);
    pause.command = arguments.command.first().map(|program| printable(&program.to_string_lossy()));

    let end = match (arguments.duration, &arguments.until) {
        (Some(span), _) => Some(end::after(span, pause.since)?),
        (None, Some(text)) => Some(end::until(text, pause.since, &zone(located))?),
        (None, None) => None,
    };
    match end {
        Some(End::At(time)) => pause.until = Some(time),
        Some(End::Reboot) => pause.boot_id = Some(host::boot_id()),
        None => {}
    }
    if !arguments.gpu.is_empty() {
        pause.gpus = gpus_to_pause(located, arguments).await?;
    }
    Ok(pause)
}

/// `None` is every GPU. A command doesn't wait long for a hung driver to say which GPUs are meant.
async fn gpus_to_pause(located: &Located, arguments: &PauseArguments) -> anyhow::Result<Option<Vec<String>>> {
    let patience = if arguments.command.is_empty() { Duration::MAX } else { LIST_PATIENCE };
    let Ok(ids) = timeout(patience, gpu_ids(located, &arguments.gpu)).await else {
        output::warn(format_args!("the GPUs weren't listed within {} s, so all are paused", patience.as_secs()));
        return Ok(None);
    };
    Ok(Some(ids?))
}

/// Says whether an agent runs.
async fn hold_and_confirm(located: &Located, added: anyhow::Result<Added>) -> anyhow::Result<bool> {
    let mut added = added?;
    if let Some(lock) = added.lock.take() {
        lock_holder::start(lock).map_err(|error| anyhow!("cannot start the process that holds the pause: {error}"))?;
    }
    confirm_and_sync(located, added).await
}

/// In this order, so that a busy disk doesn't keep the GPUs offered. Says whether an agent runs.
async fn confirm_and_sync(located: &Located, added: Added) -> anyhow::Result<bool> {
    let agent_runs = lookup::refresh(&located.location, CONFIRM_PATIENCE).await;
    added.sync()?;
    agent_runs
}

/// The command takes this process's place, so its terminal, signals and exit code are its own. Returns only if it can't.
fn become_command(program: &OsString, arguments: &[OsString]) -> ExitCode {
    let error = Command::new(program).args(arguments).exec();
    output::complain(format_args!("cannot run {}: {error}", printable(&program.to_string_lossy())));
    // As a shell reports it.
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

pub async fn unpause(located: Located, arguments: UnpauseArguments) -> Outcome {
    let scope = match arguments.id {
        Some(id) => Scope::Id(id),
        None if arguments.all => Scope::All,
        None => Scope::WithoutId,
    };
    let request = Unpause { scope, gpus: gpu_ids(&located, &arguments.gpu).await? };
    let folder = Folder::at(&located.location.state_dir);
    let changed = pauses::end(&folder, &request).map_err(explain)?;
    let remaining = pauses::read(&folder, wall_time(), &host::boot_id());
    lookup::notify(&located.location).await;

    let mut lines = vec![match changed {
        0 => "there was no such pause to end".into(),
        1 => "ended 1 pause".into(),
        count => format!("ended {count} pauses"),
    }];
    if changed > 0 && !request.gpus.is_empty() {
        lines[0] += &format!(" for {}", printable(&request.gpus.join(", ")));
    }
    for pause in &remaining.list {
        lines.push(format!("still paused: {}", summary(pause, &located)));
    }
    if let Some(problem) = &remaining.unreadable {
        lines.push(format!("still paused: every GPU: {problem}"));
    }
    let json = json!({"changed": changed > 0, "remaining": remaining.list, "unreadable": remaining.unreadable});
    output::either(arguments.format.json, &json, lines.join("\n"))?;
    success_if(true)
}

async fn gpu_ids(located: &Located, texts: &[String]) -> anyhow::Result<Vec<String>> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    // A member of the group can't read the state. The agent or the driver then tells.
    let state = Folder::at(&located.location.state_dir).load().unwrap_or_default();
    select::gpu_ids(&located.location, located.config.as_ref(), &state, texts).await
}

fn explain(error: StateError) -> anyhow::Error {
    if error.is(ErrorKind::PermissionDenied) {
        return anyhow!("{error}, or join its group: `sudo usermod -aG meris-agent $USER`, then log in again");
    }
    error.into()
}

fn zone(located: &Located) -> TimeZone {
    host::local_zone(located.config.as_ref())
}

fn pause_json(pause: &Pause, agent_runs: bool, confirmed: bool) -> serde_json::Value {
    json!({"pause": pause, "agent_running": agent_runs, "confirmed": confirmed})
}

/// Which GPUs, until when, and why.
fn summary(pause: &Pause, located: &Located) -> String {
    let gpus = match &pause.gpus {
        Some(gpus) => gpus.join(", "),
        None if pause.except_gpus.is_empty() => "every GPU".into(),
        None => format!("every GPU but {}", pause.except_gpus.join(", ")),
    };
    let end = if let Some(time) = pause.until {
        time.to_zoned_datetime(zone(located)).strftime("%a %F %H:%M:%S %Z").to_string()
    } else if pause.boot_id.is_some() {
        "the next reboot".into()
    } else if pause.command.is_some() {
        "its command ends".into()
    } else if pause.id.is_some() {
        "`meris-agent unpause --id`".into()
    } else {
        "`meris-agent unpause`".into()
    };
    format!("{} until {end}: {}", printable(&gpus), pause.describe())
}
