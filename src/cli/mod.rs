//! The commands, one to a file. This is the only code that prints.

mod args;
mod check;
mod client;
mod demo;
mod doctor;
mod enroll;
mod export;
mod fleet;
mod gpus;
mod history;
mod hosts;
mod lookup;
mod manual;
mod output;
mod pair;
mod pause;
mod release;
mod run;
mod sandbox;
mod socket;
mod status;
mod times;
mod top;
mod unpair;

use std::ffi::OsString;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command, Settings};
use self::client::Client;
use self::lookup::GivenFolder;
use crate::config_loader::{self, ConfigError, Inputs, Loaded, Location};
use crate::os::process::{launch, lock_holder};
use crate::sandbox::simulated;
use meris_core::config::Config;

type Outcome = anyhow::Result<ExitCode>;

/// A command that can't be right as it was typed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let lock_path = || arguments.get(2).map(PathBuf::from).unwrap_or_default();
    // The agent's own helper processes branch off here, so that they touch no page of the rest of the program.
    let helper = match arguments.get(1).and_then(|command| command.to_str()) {
        Some(launch::EXEC_COMMAND) => return launch::exec(&arguments[2..]),
        Some(launch::PROBE_COMMAND) => launch::built_in(&arguments[2..]).map(|mut probe| launch::serve(&mut *probe)),
        Some(simulated::COMMAND) => Some(launch::serve(&mut simulated::SimulatedGpus::default())),
        Some(lock_holder::DETACH_COMMAND) => Some(lock_holder::detach(&lock_path())),
        Some(lock_holder::HOLD_COMMAND) => Some(lock_holder::hold(lock_path())),
        _ => None,
    };
    let outcome = match helper {
        Some(ended) => ended.map(|()| ExitCode::SUCCESS).map_err(Into::into),
        None => dispatch(arguments),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        exit_code(&error)
    })
}

fn exit_code(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(if error.is::<ConfigError>() || error.is::<Usage>() { 2 } else { 1 })
}

fn on_one_thread(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, command)
}

/// Kept out of `main`, whose stack a helper process would otherwise have to make room for.
#[inline(never)]
fn dispatch(arguments: Vec<OsString>) -> Outcome {
    let Cli { command, settings } = Cli::parse_from(arguments);
    let config = || load_and_warn(&settings);
    let client = |given| client(&settings, given);
    // Behind `dyn`, each command's code stays apart, and `run` keeps none of the others' resident.
    let command: Pin<Box<dyn Future<Output = Outcome>>> = match command {
        Command::Run { dry_run } => {
            let mut inputs = inputs(&settings);
            if dry_run {
                inputs.flags.push(("--dry-run", "lend.dry_run".into(), "true".into()));
            }
            Box::pin(run::run(config_loader::load(&inputs)?, inputs))
        }
        Command::Pair(arguments) => Box::pin(pair::run(client(GivenFolder::IsObeyed)?, arguments)),
        Command::Unpair(target) => Box::pin(unpair::run(client(GivenFolder::IsObeyed)?, target)),
        Command::Enroll(arguments) => Box::pin(enroll::run(config()?, arguments)),
        Command::Export(arguments) => Box::pin(export::run(client(GivenFolder::IsObeyed)?, arguments)),
        Command::Gpus(format) => Box::pin(gpus::run(client(GivenFolder::IsDoubted)?.config, format)),
        Command::Status(format) => Box::pin(status::run(locate(&settings)?.location, format)),
        Command::Top(hosts) if hosts.is_empty() => Box::pin(top::this_machine(locate(&settings)?.location)),
        Command::Top(hosts) => Box::pin(top::other_hosts(hosts)),
        Command::History(arguments) => Box::pin(history::run(locate(&settings)?, arguments)),
        Command::Fleet(arguments) => Box::pin(fleet::run(arguments)),
        Command::Check(format) => return check::run(&load(&settings)?, format),
        Command::Doctor(arguments) => {
            let (loaded, location) = load_and_find(&settings);
            Box::pin(doctor::run(loaded, location, arguments))
        }
        Command::Release(target) => {
            let client = client(GivenFolder::IsDoubted)?;
            lookup::warn_of_other_agents(&inputs(&settings), &client.location);
            Box::pin(release::release(client, target))
        }
        Command::Resume(arguments) => Box::pin(release::resume(client(GivenFolder::IsDoubted)?, arguments)),
        Command::Pause(arguments) => {
            let located = locate(&settings)?;
            lookup::warn_of_other_agents(&inputs(&settings), &located.location);
            Box::pin(pause::pause(located, arguments))
        }
        Command::Unpause(arguments) => Box::pin(pause::unpause(locate(&settings)?, arguments)),
        Command::Demo(arguments) => Box::pin(demo::run(config()?, arguments)),
        Command::Sandbox(arguments) => Box::pin(sandbox::run(arguments)),
        Command::Completions { shell } => return manual::completions(shell),
        Command::Man => return manual::man_page(),
    };
    on_one_thread(command)
}

fn inputs(settings: &Settings) -> Inputs {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    Inputs {
        file: settings.config.clone(),
        variables: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
        flags: settings.flags(),
        host_name: crate::os::host::name(),
        is_root: rustix::process::geteuid().is_root(),
    }
}

fn load(settings: &Settings) -> Result<Loaded, ConfigError> {
    config_loader::load(&inputs(settings))
}

fn load_and_warn(settings: &Settings) -> Result<Config, ConfigError> {
    let loaded = load(settings)?;
    for warning in &loaded.warnings {
        output::warn(warning);
    }
    Ok(loaded.config)
}

/// The settings, with the state folder of the agent that the command means. Broken ones may still tell that folder.
fn load_and_find(settings: &Settings) -> (Result<Loaded, ConfigError>, Option<Location>) {
    let inputs = inputs(settings);
    let find = |location| lookup::find(&inputs, location, GivenFolder::IsDoubted);
    match load(settings) {
        Ok(mut loaded) => {
            let location = find(Location::of(&loaded.config));
            loaded.config.state_dir.clone_from(&location.state_dir);
            (Ok(loaded), Some(location))
        }
        Err(error) => (Err(error), config_loader::locate(&inputs).ok().map(find)),
    }
}

fn client(settings: &Settings, given: GivenFolder) -> Result<Client, ConfigError> {
    let mut config = load_and_warn(settings)?;
    let location = lookup::find(&inputs(settings), Location::of(&config), given);
    config.state_dir.clone_from(&location.state_dir);
    Ok(Client { config, location })
}

/// Which agent a command means, and its settings unless they are broken.
struct Located {
    location: Location,
    config: Option<Config>,
}

/// For the commands that a broken configuration must not stop.
fn locate(settings: &Settings) -> Result<Located, ConfigError> {
    let error = match client(settings, GivenFolder::IsDoubted) {
        Ok(Client { config, location }) => return Ok(Located { location, config: Some(config) }),
        Err(error) => error,
    };
    let location = lookup::find(&inputs(settings), config_loader::locate(&inputs(settings))?, GivenFolder::IsDoubted);
    output::warn(format_args!("{error} (going on with the state folder {})", location.state_dir.display()));
    Ok(Located { location, config: None })
}

fn success_if(condition: bool) -> Outcome {
    Ok(if condition { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
