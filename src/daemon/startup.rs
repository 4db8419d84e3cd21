//! Everything that is read or claimed once, before the loop starts.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, anyhow};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::port::PortFiles;
use super::threads::folder::Claimed;
use super::threads::sheets::WatchedFile;
use crate::net::{Connector, listener};
use crate::os::clock::wall_time;
use crate::os::host;
use crate::os::power;
use crate::state_folder::pauses::KeptPauses;
use crate::state_folder::{Folder, RunLock, local_socket, pauses};
use meris_core::agent::Facts;
use meris_core::config::Config;
use meris_core::power::Power;
use meris_core::state::State;

pub struct Startup {
    pub facts: Facts,
    pub state: State,
    pub folder: Claimed,
    pub power: Power,
    pub connector: Connector,
    pub ca_file: Option<WatchedFile>,
    pub metrics_listener: Option<TcpListener>,
    pub port_files: PortFiles,
    /// Missing where it can't be made, as on a full disk. The folder's watcher keeps trying, and warns.
    pub local_listener: Option<UnixListener>,
    pub kubernetes_listener: Option<UnixListener>,
}

impl Startup {
    /// Works on another thread, so that a signal still ends an agent whose files are on a dead mount.
    pub async fn run(config: &Config) -> anyhow::Result<Self> {
        let config = config.clone();
        let runtime = tokio::runtime::Handle::current();
        let (result, finished) = oneshot::channel();
        super::threads::spawn("start", move || {
            let _runtime_for_the_listener = runtime.enter();
            let _ = result.send(Self::gather(&config));
        })?;
        finished.await?
    }

    fn gather(config: &Config) -> anyhow::Result<Self> {
        let folder = Folder::prepare(&config.state_dir)?;
        let mut lock =
            RunLock::take(&folder).context("only one `run` can use a state folder, as two would evict each other")?;
        let state = folder.load()?;
        let ca_file = config.ca_file.clone().filter(|_| config.server.is_secure()).map(WatchedFile::as_of_now);
        let connector = Connector::new(config)?;

        let port_files = PortFiles::load(&config.metrics)?;
        let metrics_listener = config.metrics.listen.map(listen).transpose()?;
        let kubernetes_listener = config.kubernetes.socket.as_deref().map(listen_for_kubernetes).transpose()?;
        let local_listener = local_socket::bind(&folder).ok();
        let _ = pauses::prepare(&folder);

        let facts = facts();
        lock.sign(facts.pid, metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?)?;
        let mut pauses = KeptPauses::read(&folder, wall_time(), &facts.boot_id);
        for pause in lock.noted_pauses() {
            // Only the limit on all pauses together can refuse one, and that must not keep the agent from starting.
            let _ = pauses.hold(pause.clone(), None);
        }
        Ok(Self {
            facts,
            state,
            folder: Claimed { folder, lock, pauses },
            power: power::read_power(&config.telemetry.sysfs_root),
            connector,
            ca_file,
            metrics_listener,
            port_files,
            local_listener,
            kubernetes_listener,
        })
    }
}

pub fn facts() -> Facts {
    Facts {
        host: host::describe(),
        memory_bytes: host::memory_bytes(),
        boot_id: host::boot_id(),
        pid: std::process::id(),
    }
}

fn listen_for_kubernetes(path: &Path) -> anyhow::Result<UnixListener> {
    let bind = || -> std::io::Result<UnixListener> {
        if fs::symlink_metadata(path).is_ok_and(|entry| entry.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        // The second container is another user, with no capability. Only the pod can reach the folder.
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().map_err(|error| anyhow!("cannot listen on {}: {error}; change kubernetes.socket", path.display()))
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    listener::bind(address).map_err(|error| anyhow!("cannot listen on {address}: {error}; change metrics.listen"))
}
