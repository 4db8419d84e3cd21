//! `doctor`: walks everything that lending needs, and gives the cause and the remedy of each failure, once.
//!
//! It decides nothing about GPUs or sessions. It reads the status of the running agent, and of one that saves nothing.

mod checks;
mod folder;
mod network;
mod private_names;
mod report;
mod running;
mod settings;
mod survey;

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use self::checks::{Checks, Finding};
use super::args::Format;
use super::{Outcome, lookup, output, socket, success_if};
use crate::config_loader::{ConfigError, Loaded, Location};
use crate::daemon::once;
use crate::net::Connector;
use meris_core::config::Config;
use meris_core::status::{Audience, Status};

const DRY_RUN: &str = "a dry run needs no token, and contacts no server";

#[derive(Args)]
pub struct Arguments {
    /// Print a report to attach to a bug, as JSON. It has no token, code or password, and names no program, user or pod
    #[arg(long)]
    report: bool,
    #[command(flatten)]
    format: Format,
}

/// All that has been found out.
#[derive(Default)]
struct Diagnosis {
    checks: Checks,
    running: Option<Status>,
    survey: Option<Status>,
}

/// `location` is `None` where the configuration is too broken to tell the state folder.
pub async fn run(loaded: Result<Loaded, ConfigError>, location: Option<Location>, arguments: Arguments) -> Outcome {
    let audience = match (arguments.report, &loaded) {
        (false, _) => Audience::Local,
        (true, Ok(_)) => Audience::BugReport,
        // Without the settings, nothing tells which words of the agent's errors are programs' names.
        (true, Err(_)) => Audience::Stranger,
    };
    let mut diagnosis = Diagnosis::default();
    let checks = &mut diagnosis.checks;
    let connector = match &loaded {
        Ok(loaded) => settings::check(checks, loaded).map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    if let Err(error) = &connector {
        checks.add("config", Finding::Failed, error);
    }

    let config = loaded.ok().map(|loaded| loaded.config);
    if let Some(location) = &location {
        let running = socket::running_agent(location).await;
        diagnosis.running = running.as_ref().ok().cloned().flatten().map(|status| status.for_audience(audience));
        if let (Some(config), Ok(connector)) = (&config, &connector) {
            diagnosis.check_the_rig(config, connector, audience).await;
            diagnosis.check_the_agent(running.err(), config);
        }
    }

    if arguments.report {
        output::json(&report::make(diagnosis, config.as_ref(), location.as_ref()).await)?;
        return Ok(ExitCode::SUCCESS);
    }
    let checks = diagnosis.checks;
    output::either(arguments.format.json, &json!({"ok": checks.none_failed(), "checks": checks}), checks.table())?;
    if connector.is_err() { Ok(ExitCode::from(2)) } else { success_if(checks.none_failed()) }
}

impl Diagnosis {
    async fn check_the_rig(&mut self, config: &Config, connector: &Connector, audience: Audience) {
        let checks = &mut self.checks;
        let state = folder::check(checks, &config.state_dir);
        let has_state = state.is_some();
        match once::survey(config, state.unwrap_or_default()).await {
            Ok(survey) => self.survey = Some(survey.status.for_audience(audience)),
            Err(error) => checks.add("gpus", Finding::Failed, format_args!("{error:#}")),
        }
        if let Some(survey) = &self.survey {
            survey::check_gpus(checks, survey);
        }

        // The agent may have been started with `--dry-run`, which the settings don't show.
        if config.lend.dry_run || self.running.as_ref().is_some_and(|agent| agent.dry_run) {
            checks.add("token", Finding::Skipped, DRY_RUN);
            return network::skip(checks, connector, "it is a dry run");
        }
        match &self.survey {
            Some(survey) if has_state => survey::check_tokens(checks, survey),
            _ => checks.add("token", Finding::Skipped, "an earlier step failed"),
        }
        network::check(checks, connector).await;
    }

    fn check_the_agent(&mut self, failure: Option<anyhow::Error>, config: &Config) {
        if let Some(agent) = &self.running {
            running::check(&mut self.checks, agent, self.survey.as_ref().unwrap_or(&Status::default()));
        } else if let Some(error) = failure {
            self.checks.add("agent", Finding::Failed, format_args!("{error:#}"));
        } else {
            let remedy = lookup::how_to_start(&config.state_dir);
            self.checks.add("agent", Finding::Warning, format_args!("none is running; {remedy}"));
        }
    }
}
