//! `meris-agent-kubernetes`, the program of the chart's second container.
//!
//! Only root may ask the kubelet which devices its pods have, and the agent is not root. So this program asks, and
//! tells the agent over a Unix socket. It also does all that needs the API server, so the agent has no API token, and
//! this program no Meris token.
//!
//! | module | job |
//! | --- | --- |
//! | `allocations`, `node`, `pool`, `troubles`, `report` | The decisions, with no I/O or clock. |
//! | `pod_resources`, `kubelet` | The kubelet's messages; poll it. |
//! | `api_server` | Watch the node, keep a Lease, record Events. |
//! | `agent` | Write reports to the agent, and read its requests. |
//! | `health` | Answer the liveness probe. |

mod agent;
mod allocations;
mod api_server;
mod health;
mod kubelet;
mod log;
mod node;
mod pod_resources;
mod pool;
mod report;
mod troubles;

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Parser};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::agent::Request;
use crate::allocations::Allocations;
use crate::pool::Pool;
use crate::report::Findings;

/// Tells meris-agent which devices the kubelet has given to pods, and whether the node may lend.
///
/// The Helm chart runs it beside the agent. See docs/kubernetes.md.
#[derive(Parser)]
#[command(name = "meris-agent-kubernetes", version)]
#[command(group(ArgGroup::new("source").required(true).multiple(true)))]
struct Arguments {
    /// The socket that the agent listens on: its setting kubernetes.socket
    #[arg(long, value_name = "PATH")]
    agent_socket: PathBuf,
    /// Poll this socket, such as /var/lib/kubelet/pod-resources/kubelet.sock. Needs root
    #[arg(long, value_name = "PATH", group = "source", requires = "own_pod")]
    kubelet_socket: Option<String>,
    /// The pod that this program runs in. A list without it is incomplete, and is not passed on
    #[arg(long, value_name = "NAMESPACE/NAME")]
    own_pod: Option<String>,
    /// Leave out the DRA claims of this namespace's pods, such as those that only monitor GPUs; may be repeated
    #[arg(long, value_name = "NAMESPACE", requires = "kubelet_socket")]
    ignore_claims_in: Vec<String>,
    /// Watch this node, and lend nothing while it is cordoned or annotated meris-agent/lend=false
    #[arg(long, value_name = "NAME", group = "source")]
    node: Option<String>,
    /// If the agent asks, take one of the names PREFIX-1 to PREFIX-SIZE for the node
    #[arg(long, value_name = "PREFIX", requires_all = ["node", "pool_size"])]
    pool_prefix: Option<String>,
    /// How many names the pool has
    #[arg(long, value_name = "SIZE", requires = "pool_prefix")]
    pool_size: Option<u16>,
    /// Record the agent's troubles as Events of --own-pod, which has this uid
    #[arg(long, value_name = "UID", requires = "own_pod")]
    events_for: Option<String>,
    /// Answer a liveness probe on port 9478 of this address
    #[arg(long, value_name = "IP")]
    health_address: Option<IpAddr>,
}

pub fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::line(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run(arguments: Arguments) -> anyhow::Result<()> {
    // A container's first process ignores the signals that it doesn't handle.
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;

    let findings = Findings::before_first_answers(arguments.kubelet_socket.is_some(), arguments.node.is_some());
    let findings = watch::Sender::new(findings);
    let requests = watch::Sender::default();
    // Each job ends at once if no argument asks for it, and otherwise only if it can't start.
    let jobs = async {
        tokio::try_join!(
            poll_kubelet(&arguments, &findings),
            watch_node(&arguments, &findings, &requests),
            record_events(&arguments, &requests),
            answer_probes(&arguments),
        )
    };
    tokio::select! {
        Err(error) = jobs => Err(error),
        () = agent::stay_connected(&arguments.agent_socket, findings.subscribe(), &requests) => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn poll_kubelet(arguments: &Arguments, findings: &watch::Sender<Findings>) -> anyhow::Result<()> {
    let (Some(socket), Some(own_pod)) = (&arguments.kubelet_socket, &arguments.own_pod) else { return Ok(()) };
    let allocations = Allocations::new(own_pod.clone(), arguments.ignore_claims_in.clone());
    kubelet::poll(socket, allocations, findings).await
}

/// Also keeps the node's name in the pool, if there is one.
async fn watch_node(
    arguments: &Arguments,
    findings: &watch::Sender<Findings>,
    requests: &watch::Sender<Request>,
) -> anyhow::Result<()> {
    let Some(name) = &arguments.node else { return Ok(()) };
    let client = api_server::client()?;
    let node = watch::Sender::new(None);
    let keep_a_name = async {
        let (Some(prefix), Some(size)) = (arguments.pool_prefix.clone(), arguments.pool_size) else { return Ok(()) };
        let pool = Pool { prefix, size };
        api_server::leases::keep_a_name(client.clone(), pool, requests.subscribe(), node.subscribe(), findings).await
    };
    tokio::select! {
        () = api_server::node::watch(client.clone(), name, findings, &node) => Ok(()),
        Err(error) = keep_a_name => Err(error),
    }
}

async fn record_events(arguments: &Arguments, requests: &watch::Sender<Request>) -> anyhow::Result<()> {
    let (Some(uid), Some(own_pod)) = (&arguments.events_for, &arguments.own_pod) else { return Ok(()) };
    let (_namespace, name) = own_pod.split_once('/').context("--own-pod must be NAMESPACE/NAME")?;
    api_server::events::record(api_server::client()?, name, uid, requests.subscribe()).await;
    Ok(())
}

async fn answer_probes(arguments: &Arguments) -> anyhow::Result<()> {
    let Some(address) = arguments.health_address else { return Ok(()) };
    health::serve(address).await
}
