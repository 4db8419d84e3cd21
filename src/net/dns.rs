//! Name lookups. The system's resolver blocks, so each runs on a thread of its own.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{thread, vec};

use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::{Semaphore, oneshot};
use tower_service::Service;

use super::NetError;

/// A stuck lookup can't be cancelled, and keeps its thread. This limits how many threads those can be.
static LOOKUPS: Semaphore = Semaphore::const_new(8);

pub fn allow_more_lookups(count: usize) {
    LOOKUPS.add_permits(count);
}

/// The addresses of `host`, with port 0.
pub async fn look_up(host: &str) -> Result<Vec<SocketAddr>, NetError> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(address, 0)]);
    }

    let permit = LOOKUPS.acquire().await;
    let (sender, answer) = oneshot::channel();
    let name = host.to_owned();
    let lookup = move || {
        let _ = sender.send((name.as_str(), 0).to_socket_addrs());
        drop(permit);
    };
    if let Err(error) = thread::Builder::new().name("dns".to_owned()).spawn(lookup) {
        return Err(NetError::NoThread { host: host.to_owned(), cause: error.to_string() });
    }

    match answer.await.expect("the thread always answers") {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) => Err(NetError::Dns { host: host.to_owned(), cause: error.to_string() }),
    }
}

/// Where hyper's connector gets its addresses.
#[derive(Clone)]
pub enum Resolver {
    /// From [`look_up`].
    System,
    Known(Vec<SocketAddr>),
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = NetError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, NetError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NetError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        match self.clone() {
            Self::System => Box::pin(async move { Ok(look_up(name.as_str()).await?.into_iter()) }),
            Self::Known(addresses) => Box::pin(async { Ok(addresses.into_iter()) }),
        }
    }
}
