//! `run`: the agent itself.

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Outcome, exit_code, lookup};
use crate::config_loader::{Inputs, Loaded};
use crate::daemon::announcement::announce;
use crate::daemon::{Daemon, stop_signal};
use crate::observe::logs;
use crate::os::files::Stamp;
use meris_core::config::{Config, LogLevel};

/// How long the last lines may hold up the exit, where nothing reads the log.
const LOG_PATIENCE: Duration = Duration::from_millis(300);

pub async fn run(loaded: Loaded, inputs: Inputs) -> Outcome {
    let mut stop = pin!(stop_signal()?);
    let hangup = signal(SignalKind::hangup())?;
    crate::os::ffi::share_one_heap();
    let file_stamp = loaded.stamp;
    let config = start_logging(loaded)?;
    let logs_are_off = config.log.level == LogLevel::Off;

    let started = tokio::select! {
        started = start(config, hangup, inputs, file_stamp) => started,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };
    let code = match started {
        Ok(daemon) => {
            let code = daemon.run(stop).await.map_or(0, |fatal| fatal.exit_code());
            logs::write(LogLevel::Info, "stopped", "stopped", &[("exit_code", code.to_string())]);
            ExitCode::from(code)
        }
        Err(error) if logs_are_off => return Err(error),
        Err(error) => {
            logs::write(LogLevel::Error, "stopped", &format!("{error:#}"), &[]);
            exit_code(&error)
        }
    };
    logs::flush(LOG_PATIENCE);
    Ok(code)
}

fn start_logging(loaded: Loaded) -> anyhow::Result<Config> {
    logs::start(&loaded.config.log)?;
    for warning in &loaded.warnings {
        logs::write(LogLevel::Warn, "setting", warning, &[]);
    }
    Ok(loaded.config)
}

async fn start(config: Config, hangup: Signal, inputs: Inputs, file_stamp: Stamp) -> anyhow::Result<Daemon> {
    if let Err(error) = announce(&lookup::setup(&inputs, &config.state_dir), &config.state_dir) {
        let message =
            format!("cannot announce the agent: {error}; a command that uses another state folder won't see it");
        logs::write(LogLevel::Warn, "announcement", &message, &[]);
    }
    let mut daemon = Daemon::start(config).await?;
    daemon.reload_on(hangup, inputs, file_stamp)?;
    daemon.notify_systemd();
    Ok(daemon)
}
