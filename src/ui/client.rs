//! Asks agents on other hosts for their `/status`. It connects directly: `HTTPS_PROXY` is for the service alone.

use std::net::SocketAddr;
use std::time::Duration;

use hyper::header::AUTHORIZATION;
use hyper::{Request, StatusCode};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::yield_now;
use tokio::time::timeout;

use super::targets::Target;
use crate::net::bearer::BearerToken;
use crate::net::tls::Trust;
use crate::net::{NetError, Stream, dns, request, tcp};
use meris_core::status::Status;

const DEADLINE: Duration = Duration::from_secs(3);
const MAX_STATUS_BYTES: usize = 8 << 20;
/// A value of two bytes can take 700 once it is parsed. A GPU and its session have about 120 values.
const MAX_STATUS_VALUES: usize = 150_000;
const MAX_ADDRESSES: usize = 4;
/// More than the requests at once, as a stuck lookup outlasts its request.
const MAX_LOOKUPS: usize = 1024;

/// A host's deadline starts once it has its turn.
static REQUESTS: Semaphore = Semaphore::const_new(256);
/// Requests start one at a time, between rounds of work on the others. Were all started at once, a slow machine would
/// spend their deadlines on its own backlog, and call live hosts silent.
static STARTING: Mutex<()> = Mutex::const_new(());

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("DNS doesn't resolve {host}: {cause}")]
    Dns { host: String, cause: String },
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: String },
    #[error("no answer from {0} within 3 s")]
    Timeout(String),
    #[error("TLS with {address} failed: {cause}; {remedy}")]
    Tls { address: String, cause: String, remedy: &'static str },
    #[error("{0} wants a token; give a copy of its metrics.token_file with --token-file")]
    NeedsToken(String),
    #[error("{0} refuses the token; compare --token-file with its metrics.token_file")]
    WrongToken(String),
    #[error("{address} doesn't answer in HTTP: {cause}; if it has metrics.tls_cert, write https://{address}")]
    NotHttp { address: String, cause: String },
    #[error("{address} is no meris-agent, or a broken one: {cause}")]
    BadAnswer { address: String, cause: String },
}

impl Failure {
    pub fn may_be_a_closed_port(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Timeout(_))
    }
}

/// What gets a client into a closed port.
#[derive(Clone, Default)]
pub struct Access {
    pub token: Option<BearerToken>,
    /// It must be there for a target that speaks TLS.
    pub trust: Option<Trust>,
}

pub struct Answer {
    /// As the agent sent it.
    pub json: Vec<u8>,
    pub status: Status,
}

pub struct Client {
    pub target: Target,
    access: Access,
    /// The address that answered last, so that `top` doesn't ask DNS again each second.
    known_address: Option<SocketAddr>,
}

impl Client {
    pub fn new(target: Target, access: Access) -> Self {
        Self { target, access, known_address: None }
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
                None => dns::look_up(&self.target.host).await?,
            };
            is_resolved = true;
            self.get_status(addresses).await
        };
        // Boxed, so that the thousands of hosts that wait for their turn keep no room for it.
        let (reply, address) = match timeout(DEADLINE, Box::pin(exchange)).await {
            Ok(outcome) => outcome.map_err(|error| self.explain(error))?,
            Err(_) if is_resolved => return Err(Failure::Timeout(self.target.authority())),
            Err(_) => {
                return Err(Failure::Dns { host: self.target.host.clone(), cause: "no answer within 3 s".into() });
            }
        };
        let answer = self.read(reply)?;
        self.known_address = address;
        Ok(answer)
    }

    async fn get_status(&self, mut addresses: Vec<SocketAddr>) -> Result<(Reply, Option<SocketAddr>), NetError> {
        let authority = self.target.authority();
        addresses.truncate(MAX_ADDRESSES);
        let tcp = tcp::connect(addresses, self.target.port, &authority, DEADLINE).await?;
        let address = tcp.peer_addr().ok();
        let stream: Stream = if self.target.speaks_tls() {
            let trust = self.access.trust.as_ref().expect("trust is loaded for every target with TLS");
            trust.secure(&self.target.host, tcp).await?
        } else {
            Box::new(tcp)
        };
        let mut head = Request::get("/status");
        if let Some(token) = &self.access.token {
            head = head.header(AUTHORIZATION, token.header());
        }
        Ok((request(stream, &authority, head, String::new(), MAX_STATUS_BYTES).await?, address))
    }

    fn read(&self, reply: Reply) -> Result<Answer, Failure> {
        match reply.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED if self.access.token.is_some() => {
                return Err(Failure::WrongToken(self.target.authority()));
            }
            StatusCode::UNAUTHORIZED => return Err(Failure::NeedsToken(self.target.authority())),
            code => return Err(self.bad_answer(format!("/status gives HTTP {code}"))),
        }
        let json = reply.into_body();
        // Each value but the outermost follows one of these.
        let values = json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        if values > MAX_STATUS_VALUES {
            return Err(self.bad_answer(format!("/status is over the limit of {MAX_STATUS_VALUES} values")));
        }
        let status = Status::from_json(&json).map_err(|error| self.bad_answer(error.to_string()))?;
        Ok(Answer { json, status })
    }

    /// A `NetError`'s own remedy is for the service, and not for an agent's port.
    fn explain(&self, error: NetError) -> Failure {
        let address = self.target.authority();
        match error {
            NetError::Dns { host, cause } | NetError::NoThread { host, cause } => {
                Failure::Dns { host, cause: systems_words(&cause) }
            }
            NetError::Connect { cause, .. } => Failure::Connect { address, cause: systems_words(&cause) },
            NetError::Tls { cause, fault, .. } => Failure::Tls { address, cause, remedy: fault.remedy_for_an_agent() },
            NetError::ReplyTooLarge(_) => self.bad_answer("/status is over the limit of 8 MiB".into()),
            NetError::Http(cause) if !self.target.speaks_tls() => Failure::NotHttp { address, cause },
            NetError::Http(cause) => self.bad_answer(cause),
            other => self.bad_answer(other.to_string()),
        }
    }

    fn bad_answer(&self, cause: String) -> Failure {
        Failure::BadAnswer { address: self.target.authority(), cause }
    }
}

type Reply = hyper::Response<Vec<u8>>;

/// Without what Rust puts around them.
fn systems_words(error: &str) -> String {
    let text = error.to_lowercase();
    let text = text.trim_start_matches("failed to lookup address information: ");
    text.split(" (os error").next().unwrap_or(text).to_owned()
}

/// Raises the limits that suit an agent, which talks to one server.
pub fn prepare_for_many_hosts() {
    crate::os::host::allow_many_sockets();
    dns::allow_more_lookups(MAX_LOOKUPS);
}
