//! Talks to the running agent over the socket in its state folder. Each call gives `None` where no agent runs.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use hyper::{Method, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use super::lookup::agent_runs_on;
use crate::config_loader::Location;
use crate::net::{NetError, Stream, request};
use crate::state_folder::{Folder, local_socket};
use meris_core::status::Status;
use meris_core::text::printable;

pub const RETRY: Duration = Duration::from_millis(20);
const GET_PATIENCE: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the running agent hasn't answered within {}; see its log", humantime::format_duration(*.0))]
pub struct Silence(Duration);

/// One request over HTTP.
pub struct Call {
    method: Method,
    path: &'static str,
    body: String,
    patience: Duration,
    may_repeat: bool,
}

impl Call {
    pub fn get(path: &'static str) -> Self {
        Self { method: Method::GET, path, body: String::new(), patience: GET_PATIENCE, may_repeat: true }
    }

    pub fn post(path: &'static str, body: &impl Serialize, patience: Duration) -> anyhow::Result<Self> {
        Ok(Self { method: Method::POST, path, body: serde_json::to_string(body)?, patience, may_repeat: true })
    }

    /// For a call that must not be made again after a connection has broken, as it may have been carried out.
    pub fn only_once(self) -> Self {
        Self { may_repeat: false, ..self }
    }

    pub async fn json<T: DeserializeOwned>(&self, location: &Location) -> anyhow::Result<Option<T>> {
        let Some(body) = self.send(location).await? else { return Ok(None) };
        // Serde's own message is left out, as it may quote a token.
        let reply = serde_json::from_slice(&body).ok();
        Ok(Some(reply.context("the running agent's reply can't be read; restart it if it is another version")?))
    }

    pub async fn send(&self, location: &Location) -> anyhow::Result<Option<Vec<u8>>> {
        if let Some(doubt) = &location.doubt {
            bail!("{doubt}");
        }
        timeout(self.patience, self.send_until_answered(location)).await.map_err(|_| Silence(self.patience))?
    }

    /// An agent that is starting or stopping has no socket for a moment.
    async fn send_until_answered(&self, location: &Location) -> anyhow::Result<Option<Vec<u8>>> {
        loop {
            match local_socket::connect(&Folder::at(&location.state_dir)) {
                Ok(stream) => match self.exchange(Box::new(UnixStream::from_std(stream)?)).await {
                    Ok(reply) if reply.status() == StatusCode::SERVICE_UNAVAILABLE => {}
                    Ok(reply) => return body_of(reply).map(Some),
                    Err(_) if self.may_repeat => {}
                    Err(error) => {
                        bail!("the running agent broke off: {error}; `meris-agent status` shows how it stands")
                    }
                },
                Err(_) if !agent_runs_on(&location.state_dir)? => return Ok(None),
                Err(error) if error.is(ErrorKind::PermissionDenied) => return Err(error.into()),
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    async fn exchange(&self, stream: Stream) -> Result<Response<Vec<u8>>, NetError> {
        let head = Request::builder().method(&self.method).uri(self.path);
        request(stream, "localhost", head, self.body.clone(), MAX_REPLY_BYTES).await
    }
}

fn body_of(reply: Response<Vec<u8>>) -> anyhow::Result<Vec<u8>> {
    match reply.status() {
        StatusCode::OK => Ok(reply.into_body()),
        StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            bail!("the running agent is another version, and doesn't know this request; restart it")
        }
        status => {
            let text = printable(String::from_utf8_lossy(reply.body()).trim());
            bail!("the running agent answered with HTTP {status}: {text}")
        }
    }
}

/// The agent's `/status`, as it came.
pub async fn local_status(location: &Location) -> anyhow::Result<Option<Vec<u8>>> {
    let call = Call::get("/status");
    let error = match call.send(location).await {
        Err(error) if error.is::<crate::state_folder::StateError>() => error,
        answered => return answered,
    };
    // A user outside the service's group can't open the socket, and may still read what the port shows to all.
    match location.listen {
        Some(listen) => Ok(Some(on_the_port(&call, listen).await.ok_or(error)?)),
        None => Err(error),
    }
}

async fn on_the_port(call: &Call, mut address: SocketAddr) -> Option<Vec<u8>> {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    let exchange = async { call.exchange(Box::new(TcpStream::connect(address).await.ok()?)).await.ok() };
    body_of(timeout(GET_PATIENCE, exchange).await.ok()??).ok()
}

pub async fn running_agent(location: &Location) -> anyhow::Result<Option<Status>> {
    let Some(json) = local_status(location).await? else { return Ok(None) };
    Ok(Some(Status::from_json(&json)?))
}
