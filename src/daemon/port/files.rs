//! The port's token, certificate and key. They are looked at whenever a client comes, so an idle port costs nothing,
//! and a token that is taken back fails at the very next request.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::config_loader::ConfigError;
use crate::daemon::inbox::Inbox;
use crate::daemon::threads;
use crate::net::bearer::{self, BearerToken};
use crate::net::tls;
use crate::os::files::{Stamp, decode, read_plain_file};
use meris_core::agent::event::Event;
use meris_core::config::Metrics;

/// Reading a file on a dead mount never returns. A client then waits this long, and gets what was read before.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

/// What a client must pass to reach a route: TLS, and the token.
#[derive(Clone)]
pub struct Guard {
    pub tls: Option<TlsAcceptor>,
    pub gate: Gate,
}

#[derive(Clone)]
pub enum Gate {
    /// No token file is set.
    Open,
    Token(BearerToken),
    /// The token file has turned bad.
    Shut,
}

pub struct PortFiles {
    token: Option<PathBuf>,
    certificate_and_key: Option<(PathBuf, PathBuf)>,
    guard: Guard,
    /// Of the files that the guard was made from. `None` while one is bad, as the cause may pass with no change to it.
    stamps: Option<Vec<Stamp>>,
}

impl PortFiles {
    /// Reads the files, so it may block. A port that is off needs none.
    pub fn load(metrics: &Metrics) -> Result<Self, ConfigError> {
        let mut files =
            Self { token: None, certificate_and_key: None, guard: Guard { tls: None, gate: Gate::Open }, stamps: None };
        if metrics.listen.is_some() {
            files.token = metrics.token_file.clone();
            files.certificate_and_key = metrics.tls_cert.clone().zip(metrics.tls_key.clone());
        }
        files.stamps = Some(files.stamps_now());
        files.read_token().map_err(ConfigError)?;
        files.read_certificate().map_err(ConfigError)?;
        Ok(files)
    }

    fn stamps_now(&self) -> Vec<Stamp> {
        let of_tls = self.certificate_and_key.iter().flat_map(|(certificate, key)| [certificate, key]);
        self.token.iter().chain(of_tls).map(|path| Stamp::of(path)).collect()
    }

    /// Gives the warning, if a file is bad.
    fn read_if_changed(&mut self) -> Option<String> {
        // Taken before the files are read, so that no change can fall between the two unseen.
        let stamps = Some(self.stamps_now());
        if stamps == self.stamps {
            return None;
        }
        let mut problems = Vec::new();
        if let Err(problem) = self.read_token() {
            problems.push(format!("{problem} (until then, the port answers only /healthz and /readyz)"));
        }
        if let Err(problem) = self.read_certificate() {
            problems.push(format!("{problem} (until then, the certificate read before is used)"));
        }
        self.stamps = stamps.filter(|_| problems.is_empty());
        if problems.is_empty() { None } else { Some(problems.join("; ")) }
    }

    fn read_token(&mut self) -> Result<(), String> {
        let Some(path) = &self.token else { return Ok(()) };
        self.guard.gate = Gate::Shut;
        let token = token_in(path).map_err(|cause| {
            let remedy = "put one token in it, such as the output of `openssl rand -hex 32`, and let the agent read it";
            format!("`metrics.token_file` {}: {cause}; {remedy}", path.display())
        })?;
        self.guard.gate = Gate::Token(token);
        Ok(())
    }

    fn read_certificate(&mut self) -> Result<(), String> {
        let Some((certificate, key)) = &self.certificate_and_key else { return Ok(()) };
        let acceptor = tls::acceptor(certificate, key).map_err(|cause| {
            format!("{cause:#}; set `metrics.tls_cert` and `metrics.tls_key` to PEM files that the agent can read")
        })?;
        self.guard.tls = Some(acceptor);
        Ok(())
    }
}

fn token_in(path: &Path) -> anyhow::Result<BearerToken> {
    BearerToken::parse(&read_plain_file(path, bearer::MAX_FILE_BYTES).and_then(decode)?)
}

/// Reads the files on a thread of their own, as the loop's thread must not block.
#[derive(Clone)]
pub struct GuardReader {
    /// `None` where no file is set. There is no thread then.
    looks: Option<SyncSender<()>>,
    latest: watch::Receiver<Guard>,
}

impl GuardReader {
    pub fn start(mut files: PortFiles, inbox: Inbox) -> anyhow::Result<Self> {
        let (publisher, latest) = watch::channel(files.guard.clone());
        if files.token.is_none() && files.certificate_and_key.is_none() {
            return Ok(Self { looks: None, latest });
        }
        let (looks, requested) = sync_channel(1);
        threads::spawn("port", move || {
            let mut last_warning = None;
            for () in requested {
                let warning = files.read_if_changed();
                publisher.send_replace(files.guard.clone());
                if warning != last_warning {
                    inbox.send_from_thread(Event::PortFilesRead { warning: warning.clone() });
                    last_warning = warning;
                }
            }
        })?;
        Ok(Self { looks: Some(looks), latest })
    }

    /// For a client that has just come.
    pub async fn guard(mut self) -> Guard {
        if let Some(looks) = &self.looks {
            self.latest.mark_unchanged();
            // If the queue is full, the look that waits in it serves this client too.
            let _ = looks.try_send(());
            let _ = tokio::time::timeout(LONGEST_WAIT, self.latest.changed()).await;
        }
        self.latest.borrow().clone()
    }
}
