//! How commands learn of the cards and of the running agent.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use hyper::Request;
use tokio::net::TcpStream;

use super::Usage;
use crate::net::request;
use crate::observe::cards::GpuReport;
use crate::observe::snapshot::Report;
use crate::process;
use crate::settings::{Config, Selector};
use crate::state::State;
use crate::store::{Folder, RunningAgent};

const STATUS_DEADLINE: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: usize = 64 << 20;

/// The report of the agent that runs on this state folder, if one does.
pub async fn running_agent(config: &Config) -> anyhow::Result<Option<Report>> {
    match RunningAgent::find(&Folder::at(&config.state_dir)) {
        Ok(None) => Ok(None),
        Ok(Some(RunningAgent { pid, listen, .. })) => {
            let unreachable =
                || format!("the agent (pid {pid}) doesn't answer on {listen}; run this in its network namespace");
            report(listen).await.map(Some).with_context(unreachable)
        }
        // Anyone may ask for the status, so it takes no sudo where the address is the configured one.
        Err(error) => match config.metrics.listen {
            Some(listen) => report(listen).await.map(Some).map_err(|_| error.into()),
            None => Err(error.into()),
        },
    }
}

async fn report(mut address: SocketAddr) -> anyhow::Result<Report> {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let exchange = async {
        let (stream, head) = (Box::new(TcpStream::connect(address).await?), Request::builder().uri("/status"));
        let reply = request(stream, &address.to_string(), head, String::new(), MAX_STATUS_BYTES).await?;
        Ok(serde_json::from_slice(reply.body())?)
    };
    tokio::time::timeout(STATUS_DEADLINE, exchange).await?
}

/// The id of the card that `text` names. It opens no driver where the state or the running agent can tell.
pub async fn card_id(config: &Config, state: &State, text: &str) -> anyhow::Result<String> {
    let selector = Selector::new(text);
    let with_token = state.devices.iter().filter_map(|device| device.owner.gpu());
    let ids = state
        .cards
        .iter()
        .map(|card| card.id.as_str())
        .chain(with_token)
        .chain(state.released.gpus.iter().map(String::as_str));
    if let Some(id) = ids.into_iter().find(|id| selector.index().is_none() && selector.matches(id, None, None)) {
        return Ok(id.to_owned());
    }
    let cards = match running_agent(config).await {
        Ok(Some(report)) => report.gpus,
        _ => {
            let survey = process::survey(config, state).await?;
            GpuReport::all(&survey.inventory, survey.time)
        }
    };
    Ok(pick(&cards, &selector)?.id.clone())
}

pub fn pick<'a>(cards: &'a [GpuReport], selector: &Selector) -> Result<&'a GpuReport, Usage> {
    // An address may have had several cards, and then means the one that is there.
    let named = cards.iter().filter(|card| card.is(selector)).max_by_key(|card| card.backend.is_some());
    named.ok_or_else(|| Usage(format!("no card is {selector}; `meris-agent gpus` lists them")))
}
