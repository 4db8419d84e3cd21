//! A stream to the server, through DNS, a proxy and TLS. Pairing and sessions share it.

use std::cell::RefCell;
use std::error::Error;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{io, vec};

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tower_service::Service;

use super::error::{NetError, causes, chain};
use super::tls::Trust;
use crate::config::ConfigError;
use crate::settings::{Config, Server};

/// Handshakes take the one thread's time, and more at once would delay the sessions that are up.
static HANDSHAKES: Semaphore = Semaphore::const_new(16);
/// A stuck lookup can't be cancelled, and keeps its thread.
static LOOKUPS: Semaphore = Semaphore::const_new(8);

pub trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}
pub type Stream = Box<dyn Io>;

pub struct Connector {
    server: Server,
    proxy: Option<Intercept>,
    /// `None` for a server without TLS.
    trust: Option<RefCell<Trust>>,
}

impl Connector {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let server = config.server.clone();
        let proxy = Matcher::from_env().intercept(&server.uri()).filter(|_| !server.is_loopback());
        if let Some(proxy) = proxy.as_ref().filter(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(ConfigError(format!(
                "the proxy {} is not supported; set HTTPS_PROXY to an http:// one",
                proxy.uri()
            )));
        }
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

    pub async fn connect(&self) -> Result<Stream, NetError> {
        self.secure(self.reach().await?).await
    }

    /// Looks up the first hop: the proxy if there is one, as it resolves the server's name itself.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, NetError> {
        let host = self.proxy().and_then(Uri::host).map_or(self.server.host(), |host| host.trim_matches(['[', ']']));
        Ok(look_up(host.to_owned()).await?.collect())
    }

    /// Races IPv6 against IPv4, so that a dead address of one kind costs a moment only.
    pub async fn reach(&self) -> Result<TcpStream, NetError> {
        let mut tcp = HttpConnector::new_with_resolver(Resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Shared out among a name's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(std::time::Duration::from_secs(12)));
        let reached: Result<_, Box<dyn Error>> = match &self.proxy {
            None => tcp.call(self.server.uri()).await.map_err(Into::into),
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                let mut tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                tunnel.call(self.server.uri()).await.map_err(Into::into)
            }
        };
        reached.map(|stream| stream.into_inner()).map_err(|error| self.unreachable(&*error))
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> NetError {
        match (chain(error).find_map(|cause| cause.downcast_ref()), self.proxy()) {
            (Some(NetError::Dns { host, cause }), _) => NetError::Dns { host: host.clone(), cause: cause.clone() },
            (_, Some(proxy)) => NetError::Proxy { proxy: proxy.to_string(), cause: causes(error) },
            (_, None) => {
                let cause = causes(chain(error).last().unwrap_or(error));
                NetError::Connect { address: self.server.authority().to_owned(), cause }
            }
        }
    }

    pub async fn secure(&self, tcp: TcpStream) -> Result<Stream, NetError> {
        let Some(trust) = &self.trust else { return Ok(Box::new(tcp)) };
        let tls = trust.borrow().connector();
        let host = self.server.host();
        let handshake = async {
            let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
            let _turn = HANDSHAKES.acquire().await;
            Box::pin(tls.connect(name, tcp)).await
        };
        Ok(Box::new(handshake.await.map_err(|error| NetError::tls(host, &error))?))
    }
}

async fn look_up(host: String) -> Result<vec::IntoIter<SocketAddr>, NetError> {
    let turn = LOOKUPS.acquire().await;
    crate::blocking(move || {
        let _turn = turn;
        (host.as_str(), 0).to_socket_addrs().map_err(|error| NetError::Dns { host, cause: error.to_string() })
    })
    .await
}

#[derive(Clone)]
struct Resolver;

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = NetError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, NetError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NetError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        Box::pin(look_up(name.as_str().to_owned()))
    }
}
