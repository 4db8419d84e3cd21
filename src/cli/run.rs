use std::process::ExitCode;

use super::Outcome;
use crate::agent::{Agent, stop_signal};
use crate::config::Loaded;
use crate::observe::logs;

pub async fn run(loaded: Loaded) -> Outcome {
    let stop = stop_signal()?;
    logs::start(&loaded.config.log);
    loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let agent = Agent::start(&loaded.config)?;
    drop(loaded);
    let code = agent.run(stop).await.map_or(0, |fatal| fatal.exit_code());
    tracing::info!(exit_code = code, "stopped");
    Ok(ExitCode::from(code))
}
