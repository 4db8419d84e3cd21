use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use serde_json::json;

use super::args::Format;
use super::{Outcome, Usage, lookup, output, success_if};
use crate::agent::sessions::plan::{Planner, Slot, TokenUse};
use crate::config::check_name;
use crate::daemon::exchange::Attempt;
use crate::files::read_text;
use crate::net::Connector;
use crate::observe::cards::GpuReport;
use crate::process::{self, Survey};
use crate::protocol::Token;
use crate::protocol::{Code, pairing_reply as reply};
use crate::settings::{Config, Mode, Selector};
use crate::state::{Change, Device, Pairing};
use crate::store::{Folder, RunningAgent};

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
    /// In per-card mode, the card: its id, PCI address or index [default: the first unpaired]
    #[arg(long, value_name = "SEL")]
    gpu: Option<String>,
    /// The device's name in the dashboard [default: the host's name, and -gpuN for a card]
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
    let (credential, connector) = (credential(&arguments)?, Connector::new(&config)?);
    let (folder, planner) = (Folder::prepare(&config.state_dir)?, Planner::new(&config));
    if let Some(agent) =
        RunningAgent::find(&folder)?.filter(|agent| (agent.mode, &agent.server) != (config.mode, &planner.server))
    {
        let (mode, server) = (agent.mode.name(), agent.server);
        bail!(Usage(format!(
            "the agent that runs on this state folder wouldn't use the token; add --mode {mode} --server {server}"
        )));
    }
    let mut survey = process::survey(&config, &folder.load()?).await?;
    let _lock = folder.lock_for_pairing(LOCK_PATIENCE)?;
    folder.update(&[Change::CardsSeen(std::mem::take(&mut survey.newly_known))])?;
    let (state, uuids) = (folder.load()?, survey.inventory.hardware_uuids());

    let working = |slot: &Slot| {
        state
            .device(&planner.server, &slot.owner)
            .filter(|device| device.rejected.is_none() && !device.is_foreign(&uuids))
    };
    let slots = planner.plan(&survey.inventory, &state, &TokenUse::default());
    let slot = choose(&config, &arguments, &survey, &slots, |slot| working(slot).is_some())?;
    if let Some(device) = working(slot).filter(|_| !arguments.force) {
        let text = format!("{} is already paired, so nothing was spent; --force replaces its token", device.name);
        return report(&arguments, "already_paired", device, text);
    }
    let (server, owner) = (planner.server, slot.owner.clone());
    let name = arguments.name.clone().unwrap_or_else(|| slot.name.clone());
    let others = || {
        state
            .devices
            .iter()
            .filter(|other| other.server == server && other.owner != owner && other.owner.mode() == config.mode)
    };
    if others().any(|other| other.name == name) {
        bail!(Usage(format!("another card is already called {name:?}; give a different --name")));
    }
    // Said first, as what follows replaces the record of that try.
    let is_retried = |earlier: &&Pairing| matches!(&credential, Credential::Code(code) if *code == earlier.code);
    state
        .pending(&server, &owner)
        .filter(|earlier| !is_retried(earlier))
        .map(Pairing::orphan_warning)
        .iter()
        .for_each(output::warn);
    let (device, code) = match credential {
        Credential::Token(token) => {
            if let Some(other) = others().find(|other| other.token == token) {
                bail!(Usage(format!(
                    "{} already has this token, and two sessions with one token evict each other",
                    other.name
                )));
            }
            (Device::new(server, owner, name, token, &uuids), None)
        }
        Credential::Code(code) => {
            let (hash, attempt) = (code.hash(), Attempt::new(Pairing { server, owner, name, code }, &state, uuids));
            (spend(attempt, &connector, &folder).await?, Some(hash))
        }
    };
    store(&folder, &Change::Paired(device.clone(), code), &device.name).await?;
    report(
        &arguments,
        "paired",
        &device,
        format!("paired {}; `meris-agent run`, or the agent that is running, will use it", device.name),
    )
}

fn credential(arguments: &Arguments) -> anyhow::Result<Credential> {
    let read = |path: &Path| match path == "-" {
        true => read_text(io::stdin(), MAX_INPUT_BYTES).context("cannot read stdin"),
        false => {
            File::open(path).and_then(|file| read_text(file, MAX_INPUT_BYTES)).context("cannot read the --token-file")
        }
    };
    if let Some(path) = &arguments.token_file {
        let token =
            Token::parse(&read(path)?).ok_or(Usage("--token-file must hold one token and nothing else".into()))?;
        return Ok(Credential::Token(token));
    }
    let text = arguments.code.clone().unwrap_or_default();
    let text = if text == "-" { read(Path::new("-"))? } else { text };
    Ok(Credential::Code(text.parse().map_err(|problem: &str| Usage(problem.into()))?))
}

fn choose<'a>(
    config: &Config,
    arguments: &Arguments,
    survey: &Survey,
    slots: &'a [Slot],
    is_paired: impl Fn(&Slot) -> bool,
) -> anyhow::Result<&'a Slot> {
    let can_be_lent = |slot: &&Slot| {
        slot.owner.gpu().is_none_or(|id| survey.inventory.cards.get(id).is_some_and(|t| t.is_lendable()))
    };
    let lendable: Vec<_> = slots.iter().filter(can_be_lent).collect();
    match (&arguments.gpu, config.mode) {
        (Some(_), Mode::PerHost) => {
            bail!(Usage("--gpu needs mode = \"per-card\"; in per-host mode one token serves every card".into()))
        }
        (Some(text), Mode::PerCard) => {
            let cards = GpuReport::all(&survey.inventory, survey.time);
            let card = lookup::pick(&cards, &Selector::new(text))?;
            let slot = slots.iter().find(|slot| slot.owner.gpu() == Some(&card.id));
            slot.ok_or_else(|| {
                anyhow!("{} can't be lent: {}", card.id, card.not_lent_reason.as_deref().unwrap_or_default())
            })
        }
        (None, _) => match (lendable.iter().find(|slot| !is_paired(slot)), &lendable[..]) {
            (Some(slot), _) => Ok(slot),
            (None, [_, _, ..]) if arguments.force => {
                bail!(Usage("every card is paired; name the one to replace with --gpu".into()))
            }
            (None, [first, ..]) => Ok(first),
            (None, []) => Err(anyhow!(survey.inventory.why_nothing_is_lent())),
        },
    }
}

async fn spend(attempt: Attempt, connector: &Connector, folder: &Folder) -> anyhow::Result<Device> {
    let outcome = attempt.send(connector, folder).await;
    attempt.orphan_warning(&outcome).into_iter().for_each(output::warn);
    let failure = match &outcome {
        reply::Outcome::Paired { token, worker_id } => return Ok(attempt.device(token, worker_id)),
        reply::Outcome::Refused(reason) => {
            anyhow!("the server refused the code: {reason}; get a new one from the dashboard")
        }
        reply::Outcome::Failed { cause, may_be_spent, .. } => {
            let doubt = if *may_be_spent { ". The code may have been spent, so try the same one again" } else { "" };
            anyhow!("cannot pair with {}: {cause}{doubt}", connector.server())
        }
    };
    folder.update(attempt.change(&outcome).as_slice()).err().into_iter().for_each(output::warn);
    Err(failure)
}

/// The token exists only here, so the operator gets time to mend the disk.
async fn store(folder: &Folder, change: &Change, name: &str) -> anyhow::Result<()> {
    for tries in 1.. {
        match folder.update(std::slice::from_ref(change)) {
            Ok(_) => break,
            Err(error) if tries == SAVE_TRIES => {
                bail!("{error}. The token is lost, so {name:?} is orphaned: remove it in the dashboard")
            }
            Err(error) if tries == 1 => {
                output::warn(format_args!("{error} (the token is not stored yet; trying for {SAVE_TRIES} s)"))
            }
            Err(_) => {}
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
