//! The way to the server, one step at a time.

use tokio::time::timeout;

use super::checks::{Checks, Finding};
use crate::net::websocket::Socket;
use crate::net::{Connector, NetError};
use meris_core::protocol::{CONNECT_DEADLINE, close};

const NO_ANSWER: &str = "no answer within 15 s; a firewall may drop it, or the network may need HTTPS_PROXY";

pub async fn check(checks: &mut Checks, connector: &Connector) {
    let failure = match timeout(CONNECT_DEADLINE, walk_to_the_upgrade(checks, connector)).await {
        Ok(Ok(socket)) => {
            // No `hello` is sent, as it would evict the live session.
            socket.close(close::NORMAL).await;
            return checks.add("upgrade", Finding::Ok, "the server takes a WebSocket");
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => NO_ANSWER.into(),
    };
    if let Some(step) = steps(connector).into_iter().find(|step| !checks.has_made(step)) {
        checks.add(step, Finding::Failed, failure);
    }
    skip(checks, connector, "an earlier step failed");
}

/// For the steps that haven't been taken.
pub fn skip(checks: &mut Checks, connector: &Connector, why: &str) {
    for step in steps(connector) {
        if !checks.has_made(step) {
            checks.add(step, Finding::Skipped, why);
        }
    }
}

fn steps(connector: &Connector) -> [&'static str; 4] {
    ["dns", if connector.proxy().is_some() { "proxy" } else { "connect" }, "tls", "upgrade"]
}

async fn walk_to_the_upgrade(checks: &mut Checks, connector: &Connector) -> Result<Socket, NetError> {
    let addresses: Vec<_> = connector.resolve().await?.iter().map(|address| address.ip().to_string()).collect();
    checks.add("dns", Finding::Ok, addresses.join(", "));

    let tcp = connector.reach().await?;
    match connector.proxy() {
        Some(proxy) => checks.add("proxy", Finding::Ok, proxy),
        None => checks.add("connect", Finding::Ok, "directly, with no proxy"),
    }

    let stream = connector.secure(tcp).await?;
    if connector.server().is_secure() {
        checks.add("tls", Finding::Ok, "the certificate is trusted");
    } else {
        checks.add("tls", Finding::Skipped, "the server is plain http://");
    }
    Socket::upgrade(connector.server(), stream).await
}
