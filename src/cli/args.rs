//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::{demo, doctor, enroll, export, fleet, history, pair, pause, release, sandbox};

/// Lends this machine's GPUs to the Meris service.
///
/// To go online, get a code from the dashboard, then run `meris-agent pair CODE` and `meris-agent run`. To look
/// around with no account and no GPU, run `meris-agent demo`.
#[derive(Parser)]
#[command(name = "meris-agent", version, max_term_width = 100, after_long_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub settings: Settings,
}

const EXIT_CODES: &str = "Exit codes: 0 done, or stopped by a signal; 1 failure; 2 bad usage or configuration; 41 the \
                          device was removed; 42 another connection took its token; 43 this version is too old.";

#[derive(Subcommand)]
pub enum Command {
    /// Run the agent. With no GPU or no token, it waits for one. SIGHUP reloads the configuration
    Run {
        /// Apply every rule, but contact no server and lend nothing. It sets lend.dry_run
        #[arg(long)]
        dry_run: bool,
    },
    /// Trade a code from the dashboard for a token, and store it
    Pair(pair::Arguments),
    /// Forget the host's token, or one GPU's
    Unpair(Target),
    /// Trade a fleet's sheet of codes for a sheet of tokens. Needs no GPU and no state folder
    Enroll(enroll::Arguments),
    /// Write this host's tokens to a sheet, so that they outlive a re-image
    Export(export::Arguments),
    /// Show the GPUs, their readings, and why any can't be lent. Needs no agent and no server
    Gpus(Format),
    /// Show what is lent, and why the rest isn't. Exits 0 only if it is ready
    Status(super::status::Arguments),
    /// Watch the GPUs live: load, memory and state, on this machine or on the given hosts
    Top(super::hosts::Hosts),
    /// Show the hours offered, where the rest went, and how each GPU stood at any time
    History(history::Arguments),
    /// Show many hosts in one table. Exits 0 only if all are ready
    Fleet(fleet::Arguments),
    /// Validate the configuration, and show each value with its source
    Check(Format),
    /// Find out why this rig is offline, and what to do. Disturbs no session
    Doctor(doctor::Arguments),
    /// Stop lending and reading GPUs, to free the driver for an upgrade or passthrough. Survives a restart
    Release(Target),
    /// Lend released GPUs again. With --gpu it also clears that GPU's XID fault
    Resume(release::ResumeArguments),
    /// Stop lending for a while, until `unpause`, or while a command runs
    Pause(pause::PauseArguments),
    /// End pauses, and show those that remain
    Unpause(pause::UnpauseArguments),
    /// Watch the real agent work against a built-in server, with no account and no GPU
    Demo(demo::Arguments),
    /// Run a stand-in for the service, to rehearse a rollout
    Sandbox(sandbox::Arguments),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Target {
    /// Only this GPU: its id, PCI address or device file, or the index that `gpus` shows
    #[arg(long, value_name = "SEL")]
    pub gpu: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// The TOML file [default: $MERIS_CONFIG, ~/.config/meris-agent/agent.toml or /etc/meris-agent/agent.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The service's address
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// The folder that holds the tokens
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<String>,
    /// per-host for one session with every GPU, or per-card for one each
    #[arg(long, global = true)]
    mode: Option<String>,
    /// off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,
    /// text or json
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Any key that `check` lists, such as --set busy.window=10s
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

impl Settings {
    /// Each flag, the key that it sets, and its value.
    pub fn flags(&self) -> Vec<(&'static str, String, String)> {
        let named = [
            ("--server", "server", &self.server),
            ("--state-dir", "state_dir", &self.state_dir),
            ("--mode", "mode", &self.mode),
            ("--log-level", "log.level", &self.log_level),
            ("--log-format", "log.format", &self.log_format),
        ];
        let named = named.into_iter().filter_map(|(flag, key, value)| Some((flag, key.to_owned(), value.clone()?)));
        self.set.iter().cloned().map(|(key, value)| ("--set", key, value)).chain(named).collect()
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}
