//! The commands, one to a file. This is the only code that prints.

mod args;
mod check;
mod demo;
mod doctor;
mod enroll;
mod export;
mod fleet;
mod gpus;
mod lookup;
mod manual;
mod output;
mod pair;
mod release;
mod run;
mod sandbox;
mod status;
mod top;
mod unpair;

use std::ffi::OsString;
use std::pin::Pin;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use self::args::{Cli, Command, Settings};
use crate::config::{self, ConfigError, Inputs, Loaded};
use crate::process::launch;
use crate::sandbox::simulated;

type Outcome = anyhow::Result<ExitCode>;

/// A command that can't be right as it was typed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A back end's child branches off here, so that it touches no page of the rest of the program.
    let probe = match arguments.get(1) {
        Some(command) if command == launch::EXEC_COMMAND => return launch::exec(&arguments[2..]),
        Some(command) if command == launch::PROBE_COMMAND => launch::built_in(&arguments[2..]),
        Some(command) if command == simulated::COMMAND => Some(Box::<simulated::SimulatedCards>::default() as _),
        _ => None,
    };
    let outcome = match probe {
        Some(mut probe) => launch::serve(&mut *probe).map(|()| ExitCode::SUCCESS).map_err(Into::into),
        None => dispatch(Cli::parse_from(arguments)),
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
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(2)).build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, command);
    // An ordinary shutdown would wait for a stuck DNS lookup.
    runtime.shutdown_background();
    outcome
}

fn dispatch(Cli { command, settings }: Cli) -> Outcome {
    let config =
        || load(&settings).inspect(|loaded| loaded.warnings.iter().for_each(output::warn)).map(|loaded| loaded.config);
    // Behind `dyn`, each command's code stays apart, and `run` keeps none of the others' resident.
    let command: Pin<Box<dyn Future<Output = Outcome>>> = match command {
        Command::Run => Box::pin(run::run(load(&settings)?)),
        Command::Pair(arguments) => Box::pin(pair::run(config()?, arguments)),
        Command::Unpair(target) => Box::pin(unpair::run(config()?, target)),
        Command::Enroll(arguments) => Box::pin(enroll::run(config()?, arguments)),
        Command::Export(arguments) => Box::pin(export::run(config()?, arguments)),
        Command::Gpus(format) => Box::pin(gpus::run(config()?, format)),
        Command::Status(format) => Box::pin(status::run(config()?, format)),
        Command::Top(hosts) if hosts.is_empty() => Box::pin(top::this_machine(config()?)),
        Command::Top(hosts) => Box::pin(top::other_hosts(hosts)),
        Command::Fleet(arguments) => Box::pin(fleet::run(arguments)),
        Command::Check => return check::run(&load(&settings)?),
        Command::Doctor(format) => Box::pin(doctor::run(load(&settings), format)),
        Command::Release(target) => Box::pin(release::release(config()?, target)),
        Command::Resume(target) => Box::pin(release::resume(config()?, target)),
        Command::Demo(arguments) => Box::pin(demo::run(config()?, arguments)),
        Command::Sandbox(arguments) => Box::pin(sandbox::run(arguments)),
        Command::Completions { shell } => return manual::completions(shell),
        Command::Man => return manual::man_page(),
    };
    on_one_thread(command)
}

fn load(settings: &Settings) -> Result<Loaded, ConfigError> {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    config::load(&Inputs {
        file: settings.config.clone(),
        variables: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
        flags: settings.flags(),
        host_name: crate::host::name(),
        is_root: rustix::process::geteuid().is_root(),
    })
}

fn success_if(condition: bool) -> Outcome {
    Ok(if condition { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
