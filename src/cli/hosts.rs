//! The arguments with which `fleet` and `top` reach other hosts.

use std::io::stdin;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Usage;
use crate::net::bearer::{self, BearerToken};
use crate::net::tls::Trust;
use crate::os::files;
use crate::ui::client::{self, Access, Client};
use crate::ui::targets::{self, MAX_FILE_BYTES, MAX_TARGETS, Scheme, Target};

#[derive(Args)]
pub struct Hosts {
    /// An agent's metrics address, such as rig-07, 10.0.0.7:9477, [fd00::7] or https://rig-07. The default port is 9477
    #[arg(value_name = "HOST[:PORT]")]
    hosts: Vec<Target>,
    /// A list of hosts with # comments, or a Prometheus targets file in JSON; - reads stdin
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
    /// Send the token in this file to every host, for agents that have metrics.token_file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these PEM certificates beside the system's, and use TLS for hosts that have no http:// or https://
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.targets.is_none()
    }

    /// One for each host of the command line, then of the file.
    pub(super) fn clients(&self) -> Result<Vec<Client>, Usage> {
        let mut targets = self.targets()?;
        if self.ca_file.is_some() {
            for target in &mut targets {
                target.scheme.get_or_insert(Scheme::Https);
            }
        }
        let mut access = Access::default();
        if let Some(path) = &self.token_file {
            access.token = Some(read_token(path).map_err(|cause| cannot_use("--token-file", path, cause))?);
        }
        if targets.iter().any(Target::speaks_tls) {
            let path = self.ca_file.as_deref();
            let trust = Trust::of_system_and(path);
            access.trust = Some(trust.map_err(|cause| cannot_use("--ca-file", path.unwrap_or(Path::new("")), cause))?);
        }
        client::prepare_for_many_hosts();
        Ok(targets.into_iter().map(|target| Client::new(target, access.clone())).collect())
    }

    fn targets(&self) -> Result<Vec<Target>, Usage> {
        let mut targets = self.hosts.clone();
        if let Some(path) = &self.targets {
            targets.extend(read_targets(path).map_err(|cause| cannot_use("--targets", path, cause))?);
        }
        match targets.len() {
            0 => Err(Usage("no host is named; write `meris-agent fleet rig-01 rig-02`, or use --targets FILE".into())),
            1..=MAX_TARGETS => Ok(targets),
            count => Err(Usage(format!("{count} hosts are over the limit of {MAX_TARGETS}; ask them in parts"))),
        }
    }
}

fn cannot_use(flag: &str, path: &Path, cause: anyhow::Error) -> Usage {
    Usage(format!("cannot use {flag} {}: {cause}", path.display()))
}

/// It may be a pipe, as from `<(kubectl get secret …)`.
fn read_token(path: &Path) -> anyhow::Result<BearerToken> {
    BearerToken::parse(&files::read_text_file(path, bearer::MAX_FILE_BYTES)?)
}

fn read_targets(path: &Path) -> anyhow::Result<Vec<Target>> {
    let text = if path == Path::new("-") {
        files::read_text(stdin(), MAX_FILE_BYTES)?
    } else {
        files::read_text_file(path, MAX_FILE_BYTES)?
    };
    let targets = targets::parse_file(&text).map_err(anyhow::Error::msg)?;
    anyhow::ensure!(!targets.is_empty(), "it names no host; write one on each line, like rig-07");
    Ok(targets)
}
