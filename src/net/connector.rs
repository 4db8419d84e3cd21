//! Connects to the server through DNS, a proxy and TLS. Pairing and sessions share it.

use std::cell::RefCell;
use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tower_service::Service;

use super::dns::{self, Resolver};
use super::error::{NetError, causes, chain};
use super::tls::Trust;
use super::{proxy, tcp};
use crate::config_loader::ConfigError;
use meris_core::config::{Config, Server};

const TCP_DEADLINE: Duration = Duration::from_secs(12);

/// TLS handshakes use the loop's thread, and more at once would delay the sessions that are connected.
static HANDSHAKES: Semaphore = Semaphore::const_new(16);

pub trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}
/// A connection, with or without TLS.
pub type Stream = Box<dyn Io>;

pub struct Connector {
    server: Server,
    proxy: Option<Intercept>,
    /// `None` for a server without TLS.
    trust: Option<RefCell<Trust>>,
}

impl Connector {
    /// Reads the certificate files, so it may block.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let server = config.server.clone();
        let proxy = proxy::from_environment(&server)?;
        let mut trust = None;
        if server.is_secure() {
            trust = Some(RefCell::new(Trust::load(config.ca_file.as_deref())?));
        }
        Ok(Self { server, proxy, trust })
    }

    /// Applies to the connections that are made from now on.
    pub fn set_trust(&self, trust: Trust) {
        if let Some(current) = &self.trust {
            current.replace(trust);
        }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The proxy's address, without its credentials.
    pub fn proxy(&self) -> Option<&Uri> {
        self.proxy.as_ref().map(Intercept::uri)
    }

    /// For a pairing. A session's state machine keeps that deadline itself.
    pub async fn connect_within_deadline(&self) -> Result<Stream, NetError> {
        tokio::time::timeout(meris_core::protocol::CONNECT_DEADLINE, self.connect())
            .await
            .unwrap_or(Err(NetError::Timeout))
    }

    /// The caller sets the deadline.
    pub async fn connect(&self) -> Result<Stream, NetError> {
        let tcp = self.reach().await?;
        self.secure(tcp).await
    }

    /// Looks up the first hop. That is the proxy if there is one, as it resolves the server's name itself.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, NetError> {
        let host = match self.proxy().and_then(Uri::host) {
            Some(proxy) => proxy.trim_matches(['[', ']']),
            None => self.server.host(),
        };
        dns::look_up(host).await
    }

    /// Opens a TCP connection to the server, or a tunnel through the proxy.
    pub async fn reach(&self) -> Result<TcpStream, NetError> {
        let mut tcp = tcp::connector(Resolver::System, TCP_DEADLINE);
        let Some(proxy) = &self.proxy else {
            let stream = tcp.call(self.server.uri()).await.map_err(|error| self.explain(&error))?;
            return Ok(stream.into_inner());
        };
        let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        let stream = tunnel.call(self.server.uri()).await.map_err(|error| self.explain(&error))?;
        Ok(stream.into_inner())
    }

    /// Does the TLS handshake, if the server uses TLS.
    pub async fn secure(&self, tcp: TcpStream) -> Result<Stream, NetError> {
        let Some(trust) = &self.trust else { return Ok(Box::new(tcp)) };
        let trust = trust.borrow().clone();
        let _permit = HANDSHAKES.acquire().await;
        trust.secure(self.server.host(), tcp).await
    }

    /// Turns an error of hyper's connector into one that names the step that failed.
    fn explain(&self, error: &(dyn Error + 'static)) -> NetError {
        if let Some(lookup_error) = chain(error).find_map(|cause| cause.downcast_ref::<NetError>()) {
            return lookup_error.clone();
        }
        if let Some(proxy) = self.proxy() {
            return NetError::Proxy { proxy: proxy.to_string(), cause: causes(error) };
        }
        tcp::failed(self.server.authority(), error)
    }
}
