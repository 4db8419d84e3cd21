//! Opens TCP connections. hyper tries IPv6 and IPv4 side by side, so a dead address of one kind costs only a moment.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::net::TcpStream;
use tower_service::Service;

use super::NetError;
use super::dns::Resolver;
use super::error::{causes, chain};

/// `deadline` is divided among a name's addresses, so that a dead one leaves time for the next.
pub(super) fn connector(resolver: Resolver, deadline: Duration) -> HttpConnector<Resolver> {
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(deadline));
    connector
}

/// Connects to `port` at one of `addresses`. An error names them as `authority`.
pub async fn connect(
    addresses: Vec<SocketAddr>,
    port: u16,
    authority: &str,
    deadline: Duration,
) -> Result<TcpStream, NetError> {
    // The resolver ignores the name. The real one may be no URI's, like `fe80::7%eth0`.
    let uri: Uri = format!("http://host:{port}").parse().expect("any port makes a URI");
    match connector(Resolver::Known(addresses), deadline).call(uri).await {
        Ok(stream) => Ok(stream.into_inner()),
        Err(error) => Err(failed(authority, &error)),
    }
}

pub(super) fn failed(authority: &str, error: &(dyn Error + 'static)) -> NetError {
    let root_cause = chain(error).last().unwrap_or(error);
    NetError::Connect { address: authority.to_owned(), cause: causes(root_cause) }
}
