//! How commands find the running agent.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use hyper::{Method, Request};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use crate::config_loader::Location;
use crate::net::{Stream, request};
use crate::state_folder::{Folder, RunningAgent, local_socket};
use meris_core::status::Status;

const STATUS_DEADLINE: Duration = Duration::from_secs(5);
/// For a port on which there may be no agent at all.
const GLANCE_DEADLINE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(20);
const MAX_STATUS_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the running agent (pid {pid}) uses {theirs}, not {}; give its folder with --state-dir", ours.display())]
pub struct AgentElsewhere {
    pid: u32,
    theirs: String,
    ours: PathBuf,
}

/// The `/status` of the agent that runs on this state folder, if one does.
pub async fn local_status(location: &Location) -> anyhow::Result<Option<Vec<u8>>> {
    let folder = Folder::at(&location.state_dir);
    if let Some(stream) = connect_locally(&folder) {
        let answer = timeout(STATUS_DEADLINE, ask(stream, Method::GET, "/status")).await;
        return answer.context("the agent doesn't answer; see its log")?.map(Some);
    }
    // An older agent has no socket, and a user outside the service's group can't open it.
    match RunningAgent::find(&folder) {
        Ok(None) => refuse_an_agent_elsewhere(location).await.map(|()| None),
        Ok(Some(RunningAgent { pid, listen, .. })) => {
            let listen = listen.with_context(|| format!("the agent (pid {pid}) has no socket or port; see its log"))?;
            let unreachable =
                || format!("the agent (pid {pid}) doesn't answer on {listen}; run this in its network namespace");
            status_at(listen, STATUS_DEADLINE).await.map(Some).with_context(unreachable)
        }
        Err(error) => match location.listen {
            Some(listen) => status_at(listen, STATUS_DEADLINE).await.map(Some).map_err(|_| error.into()),
            None => Err(error.into()),
        },
    }
}

pub async fn running_agent(location: &Location) -> anyhow::Result<Option<Status>> {
    let Some(json) = local_status(location).await? else { return Ok(None) };
    Ok(Some(Status::from_json(&json)?))
}

/// Has the agent look at its state folder now, and waits until no connection offers a paused GPU.
/// Says whether an agent runs.
pub async fn refresh(location: &Location, patience: Duration) -> anyhow::Result<bool> {
    let folder = Folder::at(&location.state_dir);
    let confirmed = async {
        loop {
            if let Some(stream) = connect_locally(&folder)
                && ask(stream, Method::POST, "/refresh").await.is_ok()
            {
                return Ok(true);
            }
            if matches!(RunningAgent::find(&folder), Ok(None)) {
                return refuse_an_agent_elsewhere(location).await.map(|()| false);
            }
            // It is starting or stopping.
            sleep(RETRY).await;
        }
    };
    let late = |_| anyhow!("the running agent hasn't confirmed it within {} s; see its log", patience.as_secs());
    timeout(patience, confirmed).await.map_err(late)?
}

/// Has the agent look at its state folder now. It would within a second anyway, so no answer is waited for long.
pub async fn notify(location: &Location) {
    if let Some(stream) = connect_locally(&Folder::at(&location.state_dir)) {
        let _ = timeout(GLANCE_DEADLINE, ask(stream, Method::POST, "/refresh")).await;
    }
}

fn connect_locally(folder: &Folder) -> Option<Stream> {
    let stream = local_socket::connect(folder).and_then(UnixStream::from_std).ok()?;
    Some(Box::new(stream))
}

async fn status_at(mut address: SocketAddr, deadline: Duration) -> anyhow::Result<Vec<u8>> {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let exchange = async { ask(Box::new(TcpStream::connect(address).await?), Method::GET, "/status").await };
    timeout(deadline, exchange).await?
}

async fn ask(stream: Stream, method: Method, path: &str) -> anyhow::Result<Vec<u8>> {
    let head = Request::builder().method(method).uri(path);
    let reply = request(stream, "localhost", head, String::new(), MAX_STATUS_BYTES).await?;
    if !reply.status().is_success() {
        bail!("the agent answered with HTTP {}", reply.status());
    }
    Ok(reply.into_body())
}

/// No agent runs on this folder. If one runs on another, the command is about to miss it, and must say so.
async fn refuse_an_agent_elsewhere(location: &Location) -> anyhow::Result<()> {
    let elsewhere = |pid, theirs| AgentElsewhere { pid, theirs, ours: location.state_dir.clone() }.into();
    let usual = usual_folders();
    if usual.contains(&location.state_dir) {
        for other in usual.iter().filter(|other| **other != location.state_dir) {
            if let Ok(Some(agent)) = RunningAgent::find(&Folder::at(other)) {
                return Err(elsewhere(agent.pid, other.display().to_string()));
            }
        }
    }
    let Some(listen) = location.listen else { return Ok(()) };
    let Ok(json) = status_at(listen, GLANCE_DEADLINE).await else { return Ok(()) };
    let Ok(view) = Status::from_json(&json) else { return Ok(()) };
    let theirs = view.state_dir.as_deref().map_or("another state folder".into(), meris_core::text::printable);
    Err(elsewhere(view.pid, theirs))
}

/// Where an agent keeps its state by default. Up to systemd 252, a user unit's StateDirectory= is under `.config`.
fn usual_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from("/var/lib/meris-agent")];
    for (variable, under_home) in [("XDG_STATE_HOME", ".local/state"), ("XDG_CONFIG_HOME", ".config")] {
        let in_home = || Some(Path::new(&std::env::var_os("HOME")?).join(under_home));
        if let Some(base) = std::env::var_os(variable).map(PathBuf::from).or_else(in_home) {
            folders.push(base.join("meris-agent"));
        }
    }
    folders
}
