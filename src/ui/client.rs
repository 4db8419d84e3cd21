//! Asks agents on other hosts for their `/status`. It connects directly: `HTTPS_PROXY` is for the service alone.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use futures_util::future::select_ok;
use hyper::{Request, StatusCode};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::value::RawValue;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::targets::Target;
use crate::net::{NetError, request};
use meris_core::status::Status;

const DEADLINE: Duration = Duration::from_secs(3);
const MAX_STATUS_BYTES: usize = 8 << 20;
const MAX_ADDRESSES: usize = 4;
/// The head start that each of a name's addresses has on the next.
const ADDRESS_STAGGER: Duration = Duration::from_millis(100);

/// A host's deadline starts once it has its turn.
static REQUESTS: Semaphore = Semaphore::const_new(256);
/// Requests start one at a time, between rounds of work on the others. Were all started at once, a slow machine would
/// spend their deadlines on its own backlog, and call live hosts silent.
static STARTING: Mutex<()> = Mutex::const_new(());
/// A stuck lookup can't be cancelled, and keeps its thread after its request has ended.
static LOOKUPS: Semaphore = Semaphore::const_new(1024);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("DNS doesn't resolve {host}: {cause}")]
    Dns { host: String, cause: String },
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: String },
    #[error("no answer from {0} within 3 s")]
    Timeout(String),
    #[error("{address} is no meris-agent, or a broken one: {cause}")]
    BadAnswer { address: String, cause: String },
}

impl Failure {
    pub fn may_be_a_closed_port(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Timeout(_))
    }
}

pub struct Answer {
    /// As the agent sent it.
    pub json: Box<RawValue>,
    pub status: Status,
}

pub struct Client {
    target: Target,
    /// The address that answered last, so that `top` doesn't ask DNS again each second.
    known_address: Option<SocketAddr>,
}

impl Client {
    pub fn new(target: Target) -> Self {
        Self { target, known_address: None }
    }

    pub async fn status(&mut self) -> Result<Answer, Failure> {
        let _turn = REQUESTS.acquire().await;
        let starting = STARTING.lock().await;
        yield_now().await;
        drop(starting);

        let last_address = self.known_address.take();
        let mut is_resolved = false;
        let exchange = async {
            let addresses = match last_address {
                Some(address) => vec![address],
                None => self.resolve().await?,
            };
            is_resolved = true;
            let (stream, address) = self.connect(addresses).await?;
            Ok((self.get_status(stream).await?, address))
        };
        let (body, address) = match timeout(DEADLINE, exchange).await {
            Ok(outcome) => outcome?,
            Err(_) if is_resolved => return Err(Failure::Timeout(self.target.authority())),
            Err(_) => return Err(self.dns_failure("no answer within 3 s")),
        };
        self.known_address = Some(address);
        let status = Status::from_json(&body).map_err(|_| self.bad_answer("/status is not a status"))?;
        let json = serde_json::from_slice(&body).map_err(|_| self.bad_answer("/status is not JSON"))?;
        Ok(Answer { json, status })
    }

    /// Each lookup has a thread of its own, so that a slow name delays no other.
    async fn resolve(&self) -> Result<Vec<SocketAddr>, Failure> {
        let Target { host, port, .. } = self.target.clone();
        if let Ok(address) = host.parse::<IpAddr>() {
            return Ok(vec![SocketAddr::new(address, port)]);
        }
        let turn = LOOKUPS.acquire().await;
        let (sender, receiver) = oneshot::channel();
        let look_up = move || {
            let _ = sender.send((host, port).to_socket_addrs());
            drop(turn);
        };
        if let Err(error) = std::thread::Builder::new().spawn(look_up) {
            return Err(self.dns_failure(&format!("cannot start a thread: {}", cause(&error))));
        }
        match receiver.await {
            Ok(Ok(addresses)) if addresses.len() > 0 => Ok(addresses.take(MAX_ADDRESSES).collect()),
            Ok(Err(error)) => Err(self.dns_failure(&cause(&error))),
            _ => Err(self.dns_failure("it has no address")),
        }
    }

    /// Races the addresses, so that a dead IPv6 route doesn't use up the deadline.
    async fn connect(&self, addresses: Vec<SocketAddr>) -> Result<(TcpStream, SocketAddr), Failure> {
        let attempts = (0..).zip(addresses).map(|(position, address)| {
            Box::pin(async move {
                sleep(ADDRESS_STAGGER * position).await;
                TcpStream::connect(address).await.map(|stream| (stream, address))
            })
        });
        match select_ok(attempts).await {
            Ok((connection, _slower)) => Ok(connection),
            Err(error) => Err(Failure::Connect { address: self.target.authority(), cause: cause(&error) }),
        }
    }

    async fn get_status(&self, stream: TcpStream) -> Result<Vec<u8>, Failure> {
        let head = Request::builder().uri("/status");
        match request(Box::new(stream), &self.target.authority(), head, String::new(), MAX_STATUS_BYTES).await {
            Ok(reply) if reply.status() == StatusCode::OK => Ok(reply.into_body()),
            Ok(reply) => Err(self.bad_answer(&format!("/status gives HTTP {}", reply.status()))),
            Err(NetError::ReplyTooLarge(_)) => Err(self.bad_answer("/status is over the limit of 8 MiB")),
            Err(NetError::Http(cause)) => Err(self.bad_answer(&cause)),
            Err(error) => Err(self.bad_answer(&error.to_string())),
        }
    }

    fn dns_failure(&self, cause: &str) -> Failure {
        Failure::Dns { host: self.target.host.clone(), cause: cause.into() }
    }

    fn bad_answer(&self, cause: &str) -> Failure {
        Failure::BadAnswer { address: self.target.authority(), cause: cause.into() }
    }
}

/// The system's words, without what Rust puts around them.
fn cause(error: &io::Error) -> String {
    let text = error.to_string().to_lowercase();
    let text = text.trim_start_matches("failed to lookup address information: ");
    text.split(" (os error").next().unwrap_or(text).to_owned()
}

/// Hundreds of requests and lookups at once can need more than the usual 1,024 descriptors.
pub fn allow_many_sockets() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
}
