//! `pair`: trades a code for a token, or imports a token.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde_json::json;

use super::args::Format;
use super::{Outcome, Usage, lookup, output, select, success_if};
use crate::config_loader::{Location, check_name};
use crate::net::{self, Connector};
use crate::os::files::read_text;
use crate::os::process::{self, Survey};
use crate::state_folder::{Folder, RunningAgent};
use meris_core::agent::pairing::Attempt;
use meris_core::agent::sessions::plan::{Slot, plan_from_one_reading};
use meris_core::config::{Config, Mode};
use meris_core::protocol::pairing_reply::Outcome as Reply;
use meris_core::protocol::{Code, Token};
use meris_core::state::{Change, Device, Pairing, State};

const MAX_INPUT_BYTES: u64 = 4 << 10;
/// Longer than one pairing can take.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const SAVE_TRIES: u32 = 30;

#[derive(Args)]
pub struct Arguments {
    /// The code, as XXXX-XXXX, or - to read it from stdin. It works once and lives 15 minutes
    #[arg(required_unless_present = "token_file", conflicts_with = "token_file")]
    code: Option<String>,
    /// Import the token in this file, or - for stdin, in place of a code
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// In per-card mode, the GPU: its id, PCI address or index [default: the first unpaired]
    #[arg(long, value_name = "SEL")]
    gpu: Option<String>,
    /// The device's name in the dashboard [default: the host's name, and -gpuN for a GPU]
    #[arg(long, value_parser = check_name)]
    name: Option<String>,
    /// Replace a token that still works
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Format,
}

enum Credential {
    Code(Code),
    Token(Token),
}

pub async fn run(config: Config, arguments: Arguments) -> Outcome {
    let credential = credential(&arguments)?;
    let connector = Connector::new(&config)?;
    let folder = Folder::prepare(&config.state_dir)?;
    let server = config.server.to_string();
    refuse_an_agent_that_differs(&config, &folder)?;

    let survey = process::survey(&config, &folder.load()?).await?;
    let _lock = folder.lock_for_pairing(LOCK_PATIENCE)?;
    folder.update(&[Change::GpusSeen(survey.newly_known.clone())])?;
    let state = folder.load()?;
    let uuids = survey.inventory.hardware_uuids();

    let working_device = |slot: &Slot| {
        let device = state.device(&server, &slot.owner)?;
        Some(device).filter(|device| device.rejected.is_none() && !device.is_foreign(&uuids))
    };
    let slots = plan_from_one_reading(&config, &survey.inventory, survey.time, &state);
    let slot = choose(&config, &arguments, &survey, &slots, |slot| working_device(slot).is_some())?;
    if !arguments.force
        && let Some(device) = working_device(slot)
    {
        let text = format!("{} is already paired, so nothing was spent; --force replaces its token", device.name);
        return report(&arguments, "already_paired", device, text);
    }

    let owner = slot.owner.clone();
    let name = arguments.name.clone().unwrap_or_else(|| slot.name.clone());
    refuse_a_duplicate(&config, &state, slot, &name, &credential)?;
    // Said first, as what follows replaces the record of that try.
    if let Some(earlier) = state.pending(&server, &owner)
        && !matches!(&credential, Credential::Code(code) if *code == earlier.code)
    {
        output::warn(earlier.orphan_warning());
    }

    let (device, spent_code) = match credential {
        Credential::Token(token) => (Device::new(server, owner, name, token, &uuids), None),
        Credential::Code(code) => {
            let hash = code.hash();
            let attempt = Attempt::new(Pairing { server, owner, name, code }, &state, uuids);
            (spend(&attempt, &connector, &folder).await?, Some(hash))
        }
    };
    store(&folder, Change::Paired(device.clone(), spent_code), &device.name).await?;
    lookup::notify(&Location::of(&config)).await;
    let text = format!("paired {}; `meris-agent run`, or the agent that is running, will use it", device.name);
    report(&arguments, "paired", &device, text)
}

fn credential(arguments: &Arguments) -> anyhow::Result<Credential> {
    let read_stdin = || read_text(io::stdin(), MAX_INPUT_BYTES).context("cannot read stdin");
    if let Some(path) = &arguments.token_file {
        let text = if path == "-" { read_stdin()? } else { read_token_file(path)? };
        let token = Token::parse(&text).ok_or(Usage("--token-file must hold one token and nothing else".into()))?;
        return Ok(Credential::Token(token));
    }
    let typed = arguments.code.clone().unwrap_or_default();
    let text = if typed == "-" { read_stdin()? } else { typed };
    let code = text.parse::<Code>().map_err(|problem| Usage(problem.to_string()))?;
    Ok(Credential::Code(code))
}

fn read_token_file(path: &Path) -> anyhow::Result<String> {
    File::open(path).and_then(|file| read_text(file, MAX_INPUT_BYTES)).context("cannot read the --token-file")
}

fn refuse_an_agent_that_differs(config: &Config, folder: &Folder) -> anyhow::Result<()> {
    let Some(agent) = RunningAgent::find(folder)? else { return Ok(()) };
    if agent.mode != config.mode || agent.server != config.server.to_string() {
        let flags = format!("--mode {} --server {}", agent.mode.name(), agent.server);
        bail!(Usage(format!("the agent that runs on this state folder wouldn't use the token; add {flags}")));
    }
    Ok(())
}

fn refuse_a_duplicate(
    config: &Config,
    state: &State,
    slot: &Slot,
    name: &str,
    credential: &Credential,
) -> Result<(), Usage> {
    let server = config.server.to_string();
    let in_use = state.devices.iter().filter(|device| device.server == server && device.owner.mode() == config.mode);
    for other in in_use.filter(|device| device.owner != slot.owner) {
        if other.name == name {
            return Err(Usage(format!("another GPU is already called {name:?}; give a different --name")));
        }
        if matches!(credential, Credential::Token(token) if *token == other.token) {
            let name = &other.name;
            return Err(Usage(format!(
                "{name} already has this token, and two sessions with one token evict each other"
            )));
        }
    }
    Ok(())
}

/// The session that `--gpu` names, or else the first that is unpaired.
fn choose<'a>(
    config: &Config,
    arguments: &Arguments,
    survey: &Survey,
    slots: &'a [Slot],
    is_paired: impl Fn(&Slot) -> bool,
) -> anyhow::Result<&'a Slot> {
    if let Some(text) = &arguments.gpu {
        return named_slot(config, survey, slots, text);
    }
    let can_be_lent = |id: &str| survey.inventory.gpus.get(id).is_some_and(|gpu| gpu.is_lendable());
    let lendable: Vec<_> = slots.iter().filter(|slot| slot.owner.gpu().is_none_or(can_be_lent)).collect();
    if let Some(unpaired) = lendable.iter().find(|slot| !is_paired(slot)) {
        return Ok(unpaired);
    }
    if arguments.force && lendable.len() > 1 {
        bail!(Usage("every GPU is paired; name the one to replace with --gpu".into()));
    }
    lendable.first().copied().ok_or_else(|| anyhow!(survey.inventory.why_nothing_is_lent()))
}

fn named_slot<'a>(config: &Config, survey: &Survey, slots: &'a [Slot], text: &str) -> anyhow::Result<&'a Slot> {
    if config.mode == Mode::PerHost {
        bail!(Usage("--gpu needs mode = \"per-card\"; in per-host mode one token serves every GPU".into()));
    }
    let gpus = select::reports(config, survey);
    let gpu = select::pick(&gpus, text)?;
    let slot = slots.iter().find(|slot| slot.owner.gpu() == Some(&gpu.id));
    slot.ok_or_else(|| anyhow!("{} can't be lent: {}", gpu.id, gpu.not_lent_reason.as_deref().unwrap_or_default()))
}

async fn spend(attempt: &Attempt, connector: &Connector, folder: &Folder) -> anyhow::Result<Device> {
    let reply = send(&attempt.pairing, connector, folder).await;
    if let Some(warning) = attempt.orphan_warning(&reply) {
        output::warn(warning);
    }
    let failure = match &reply {
        Reply::Paired { token, worker_id } => return Ok(attempt.device(token, worker_id)),
        Reply::Refused(reason) => anyhow!("the server refused the code: {reason}; get a new one from the dashboard"),
        Reply::Failed { cause, may_be_spent, .. } => {
            let doubt = if *may_be_spent { ". The code may have been spent, so try the same one again" } else { "" };
            anyhow!("cannot pair with {}: {cause}{doubt}", connector.server())
        }
    };
    if let Err(error) = folder.update(attempt.change(&reply).as_slice()) {
        output::warn(error);
    }
    Err(failure)
}

/// The code is stored before it is sent, so that a crash can't spend it unnoticed.
async fn send(pairing: &Pairing, connector: &Connector, folder: &Folder) -> Reply {
    let stream = match connector.connect_within_deadline().await {
        Ok(stream) => stream,
        Err(error) => return Reply::failed(error, false),
    };
    if let Err(error) = folder.record_pairing(pairing) {
        return Attempt::not_recorded(error);
    }
    net::send_code(stream, connector.server(), &pairing.code, &pairing.name).await
}

/// The token exists only in this process, so the operator gets time to repair the disk.
async fn store(folder: &Folder, change: Change, name: &str) -> anyhow::Result<()> {
    let changes = [change];
    let mut tries = 0;
    while let Err(error) = folder.update(&changes) {
        tries += 1;
        if tries == SAVE_TRIES {
            bail!("{error}. The token is lost, so {name:?} is orphaned: remove it in the dashboard");
        }
        if tries == 1 {
            output::warn(format_args!("{error} (the token is not stored yet; trying for {SAVE_TRIES} s)"));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

fn report(arguments: &Arguments, result: &str, device: &Device, text: String) -> Outcome {
    let json = json!({"result": result, "name": device.name, "worker_id": device.worker_id, "gpu": device.owner.gpu()});
    output::either(arguments.format.json, &json, text)?;
    success_if(true)
}
