//! `pause` and `unpause`.

mod end;
mod gpus;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use jiff::tz::TimeZone;
use serde_json::json;

use self::end::End;
use self::gpus::Patience;
use super::args::Format;
use super::socket::{Call, Silence};
use super::{Located, Outcome, Usage, lookup, output, success_if};
use crate::daemon::control::{END_PATH, HOLD_PATH, REFRESH_PATH, Unstored};
use crate::os::clock::wall_time;
use crate::os::ffi::account;
use crate::os::host;
use crate::os::process::lock_holder;
use crate::state_folder::pauses;
use crate::state_folder::{Folder, StateError};
use meris_core::config::parse_duration;
use meris_core::state::{Pause, Scope, Unpause};
use meris_core::text::printable;

const AGENT_PATIENCE: Duration = Duration::from_secs(2);
/// For an agent that has let one question go unanswered already.
const STUCK_AGENT_PATIENCE: Duration = Duration::from_millis(100);
/// A pause doesn't wait long for a hung driver to say which GPUs are meant. Ending one can.
const PAUSE_PATIENCE: Patience = Patience { agent: AGENT_PATIENCE, drivers: Duration::from_secs(3) };
const UNPAUSE_PATIENCE: Patience = Patience { agent: Duration::from_secs(35), drivers: Duration::from_secs(60) };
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
    /// End the pauses with this id [default: yours that have no id, or as root everybody's]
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

/// How a pause that is in force has fared with the agent.
enum Confirmation {
    Given,
    NoAgent,
    Missing(anyhow::Error),
}

pub async fn pause(located: Located, arguments: PauseArguments) -> Outcome {
    let mut pause = describe_pause(&located, &arguments)?;
    let taken = match &located.location.doubt {
        Some(doubt) => Err(anyhow!("nothing is paused: {doubt}")),
        None => {
            let patience = choose_gpus(&located, &arguments.gpu, &mut pause).await?;
            take_back(&located, &pause, patience).await
        }
    };
    if let Ok(confirmation) = &taken
        && arguments.format.json
    {
        let agent_running = !matches!(confirmation, Confirmation::NoAgent);
        let confirmed = !matches!(confirmation, Confirmation::Missing(_));
        output::json(&json!({"pause": pause, "agent_running": agent_running, "confirmed": confirmed}))?;
    }

    if let Some((program, program_arguments)) = arguments.command.split_first() {
        // The owner's command matters more than the pause, so it starts whatever has gone wrong.
        if let Err(error) | Ok(Confirmation::Missing(error)) = taken {
            output::warn(format_args!("the GPUs may still be offered: {error:#}"));
        }
        return Ok(become_command(program, program_arguments));
    }

    let mut text = format!("paused {}", summary(&pause, &located));
    match taken? {
        Confirmation::Given => {}
        Confirmation::NoAgent => {
            let folder = located.location.state_dir.display();
            text += &format!("\nno agent is running on {folder}; the pause applies to the next one");
        }
        Confirmation::Missing(error) => bail!("the pause is stored, but {error:#}"),
    }
    if !arguments.format.json {
        output::say(text)?;
    }
    success_if(true)
}

fn describe_pause(located: &Located, arguments: &PauseArguments) -> anyhow::Result<Pause> {
    let mut pause = Pause::starting(wall_time());
    pause.id.clone_from(&arguments.id);
    pause.reason.clone_from(&arguments.reason);
    pause.uid = Some(lookup::caller_uid());
    pause.user = account(lookup::caller_uid()).map(|account| account.name);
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
    Ok(pause)
}

/// Where nobody can say which GPUs are meant, the pause stays one of every GPU. Gives the time left for the agent.
async fn choose_gpus(located: &Located, names: &[String], pause: &mut Pause) -> anyhow::Result<Duration> {
    match gpus::identify(located, names, PAUSE_PATIENCE).await {
        Ok(ids) if ids.is_empty() => {}
        Ok(ids) => pause.gpus = Some(ids),
        Err(error) if error.is::<Usage>() => return Err(error),
        Err(error) => {
            output::warn(format_args!("cannot tell which GPUs are meant, so all are paused: {error:#}"));
            if error.is::<Silence>() {
                return Ok(STUCK_AGENT_PATIENCE);
            }
        }
    }
    Ok(AGENT_PATIENCE)
}

async fn take_back(located: &Located, pause: &Pause, patience: Duration) -> anyhow::Result<Confirmation> {
    let mut added = match pauses::add(&Folder::at(&located.location.state_dir), pause) {
        Ok(added) => added,
        Err(error) => {
            leave_with_the_agent(located, pause, error, patience).await?;
            return Ok(confirm(located, patience).await);
        }
    };
    if let Some(lock) = added.lock.take() {
        lock_holder::start(lock, &added.lock_path()).context("cannot start the process that holds the pause")?;
    }
    // In this order, so that a busy disk doesn't keep the GPUs offered.
    let confirmation = confirm(located, patience).await;
    added.sync()?;
    Ok(confirmation)
}

/// For a pause that the disk can't take.
async fn leave_with_the_agent(
    located: &Located,
    pause: &Pause,
    error: StateError,
    patience: Duration,
) -> anyhow::Result<()> {
    let call = Call::post(HOLD_PATH, pause, patience)?.only_once();
    match call.json::<Result<(), String>>(&located.location).await {
        Ok(Some(Ok(()))) => {
            output::warn(format_args!(
                "{error} (the running agent holds the pause in memory, and saves it once it can)"
            ));
            Ok(())
        }
        Ok(Some(Err(refusal))) if refusal != error.to_string() => {
            bail!("{error}. Nor can the running agent hold the pause: {refusal}")
        }
        _ => Err(explain(error)),
    }
}

async fn confirm(located: &Located, patience: Duration) -> Confirmation {
    let refresh = async { Call::post(REFRESH_PATH, &(), patience)?.send(&located.location).await };
    match refresh.await {
        Ok(Some(_)) => Confirmation::Given,
        Ok(None) => Confirmation::NoAgent,
        Err(error) if error.is::<Silence>() => {
            Confirmation::Missing(anyhow!("the running agent hasn't confirmed it; see its log"))
        }
        Err(error) => Confirmation::Missing(error),
    }
}

/// The command takes this process's place, so its terminal, signals and exit code are its own. Returns only if it can't.
fn become_command(program: &OsString, arguments: &[OsString]) -> ExitCode {
    let error = Command::new(program).args(arguments).exec();
    output::complain(format_args!("cannot run {}: {error}", printable(&program.to_string_lossy())));
    // As a shell reports it.
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

pub async fn unpause(located: Located, arguments: UnpauseArguments) -> Outcome {
    if let Some(doubt) = &located.location.doubt {
        bail!("no pause is ended: {doubt}");
    }
    let scope = match arguments.id {
        Some(id) => Scope::Id(id),
        None if arguments.all => Scope::All,
        None => Scope::WithoutId { uid: rustix::process::geteuid().as_raw() },
    };
    let request = Unpause { scope, gpus: gpus::identify(&located, &arguments.gpu, UNPAUSE_PATIENCE).await? };

    // The agent's come first, as it may give one a file at any moment. A stuck agent must not keep the files from
    // being ended.
    let asked = Call::post(END_PATH, &request, AGENT_PATIENCE)?.json::<Unstored>(&located.location).await;
    let agent_has_answered = matches!(asked, Ok(Some(_)));
    let unstored = asked.ok().flatten().unwrap_or_default();
    let folder = Folder::at(&located.location.state_dir);
    let changed = unstored.changed + pauses::end(&folder, &request).map_err(explain)?;
    let mut remaining = pauses::read(&folder, wall_time(), &host::boot_id());
    remaining.list.extend(unstored.remaining);
    if agent_has_answered {
        // It would see the change a moment later anyway.
        confirm(&located, AGENT_PATIENCE).await;
    }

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

fn explain(error: StateError) -> anyhow::Error {
    if error.is(ErrorKind::PermissionDenied) {
        return anyhow!("{error}, or join its group: `sudo usermod -aG meris-agent $USER`, then log in again");
    }
    error.into()
}

fn zone(located: &Located) -> TimeZone {
    host::local_zone(located.config.as_ref())
}

/// Which GPUs, until when, why, and who asked.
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
    let maker = pause.maker().map(|maker| format!(" [{maker}]")).unwrap_or_default();
    format!("{} until {end}: {}{maker}", printable(&gpus), pause.describe())
}
