//! `meris-agent-kubernetes`, the program of the chart's second container.
//!
//! Only root may ask the kubelet which devices its pods have, and the agent is not root. So this program asks, and
//! tells the agent over a Unix socket. It can also watch the node, so that the agent needs no API token either.
//!
//! | module | job |
//! | --- | --- |
//! | `allocations`, `node`, `report` | The decisions, with no I/O or clock. |
//! | `pod_resources` | The kubelet's messages. |
//! | `kubelet`, `api_server` | Poll the kubelet; watch the node. |
//! | `agent` | Write the reports to the agent. |

mod agent;
mod allocations;
mod api_server;
mod kubelet;
mod log;
mod node;
mod pod_resources;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Parser};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::allocations::Allocations;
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
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "kubelet_socket")]
    own_pod: Option<String>,
    /// Leave out the DRA claims of this namespace's pods, such as those that only monitor GPUs; may be repeated
    #[arg(long, value_name = "NAMESPACE", requires = "kubelet_socket")]
    ignore_claims_in: Vec<String>,
    /// Watch this node, and lend nothing while it is cordoned or annotated meris-agent/lend=false
    #[arg(long, value_name = "NAME", group = "source")]
    node: Option<String>,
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
    let (sender, receiver) = watch::channel(findings);
    tokio::select! {
        result = poll_kubelet(&arguments, &sender) => result,
        result = watch_node(&arguments, &sender) => result,
        () = agent::keep_informed(&arguments.agent_socket, receiver) => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// Returns only if it can't start.
async fn poll_kubelet(arguments: &Arguments, findings: &watch::Sender<Findings>) -> anyhow::Result<()> {
    let (Some(socket), Some(own_pod)) = (&arguments.kubelet_socket, &arguments.own_pod) else {
        return std::future::pending().await;
    };
    let allocations = Allocations::new(own_pod.clone(), arguments.ignore_claims_in.clone());
    kubelet::poll(socket, allocations, findings).await
}

/// Returns only if it can't start.
async fn watch_node(arguments: &Arguments, findings: &watch::Sender<Findings>) -> anyhow::Result<()> {
    let Some(name) = &arguments.node else {
        return std::future::pending().await;
    };
    api_server::watch_node(name, findings).await
}
