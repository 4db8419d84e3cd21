use std::process::ExitCode;

use super::{Outcome, exit_code};
use crate::config::Loaded;
use crate::daemon::{Agent, stop_signal};
use crate::observe::logs;
use crate::settings::LogLevel;

pub async fn run(loaded: Loaded) -> Outcome {
    let outcome = run_agent(loaded).await;
    logs::flush(std::time::Duration::from_secs(1));
    outcome
}

async fn run_agent(loaded: Loaded) -> Outcome {
    let stop = stop_signal()?;
    logs::start(&loaded.config.log)?;
    loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let agent = match Agent::start(&loaded.config).await {
        Ok(agent) => agent,
        Err(error) if loaded.config.log.level == LogLevel::Off => return Err(error),
        Err(error) => {
            tracing::error!("{error:#}");
            return Ok(exit_code(&error));
        }
    };
    drop(loaded);
    let code = agent.run(stop).await.map_or(0, |fatal| fatal.exit_code());
    tracing::info!(exit_code = code, "stopped");
    Ok(ExitCode::from(code))
}
