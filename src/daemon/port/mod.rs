//! The metrics port: TLS, the token, and which audience a client belongs to.

mod files;
mod gzip;

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Response, StatusCode};
use tokio::net::{TcpListener, TcpStream};

pub use self::files::PortFiles;
use self::files::{Gate, GuardReader};
use super::http::{self, TEXT};
use super::inbox::Inbox;
use crate::net::listener::{Client, accept, answer, reply};
use meris_core::status::Audience;

const MAX_CLIENTS: usize = 64;
/// A probe has no token.
const OPEN_ROUTES: [&str; 2] = ["/healthz", "/readyz"];
/// With one of these, a client on loopback is a proxy for somebody who may be anywhere.
const PROXY_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

pub(super) fn start(listener: TcpListener, files: PortFiles, inbox: Inbox) -> anyhow::Result<()> {
    let guard_reader = GuardReader::start(files, inbox.clone())?;
    let serve = move |stream| serve_client(stream, guard_reader.clone(), inbox.clone());
    tokio::task::spawn_local(accept(listener, MAX_CLIENTS, serve));
    Ok(())
}

/// Each client has a task of its own, so a slow handshake holds up no other.
async fn serve_client(stream: TcpStream, guard_reader: GuardReader, inbox: Inbox) {
    let Ok(peer) = stream.peer_addr() else { return };
    let guard = guard_reader.guard().await;
    let client: Client = match guard.tls {
        Some(tls) => match Box::pin(tls.accept(stream)).await {
            Ok(secured) => Box::new(secured),
            Err(_) => return,
        },
        None => Box::new(stream),
    };
    answer(client, |request| {
        let (head, _body) = request.into_parts();
        let audience = audience_of(&guard.gate, peer.ip(), &head);
        respond(inbox.clone(), audience, head)
    })
    .await;
}

async fn respond(inbox: Inbox, audience: Option<Audience>, head: Parts) -> Response<Vec<u8>> {
    let response = match audience {
        Some(audience) => http::route(&inbox, audience, &head).await,
        None => unauthorized(),
    };
    gzip::if_accepted(&head.headers, response).await
}

/// `None` for a request that is refused. No client of the port is ever [`Audience::Local`].
fn audience_of(gate: &Gate, peer: IpAddr, head: &Parts) -> Option<Audience> {
    let has_the_token = match gate {
        Gate::Open if is_on_this_machine(peer, &head.headers) => return Some(Audience::Trusted),
        Gate::Open => return Some(Audience::Stranger),
        Gate::Token(token) => head.headers.get(AUTHORIZATION).is_some_and(|header| token.is_in(header)),
        Gate::Shut => false,
    };
    if has_the_token {
        return Some(Audience::Trusted);
    }
    if OPEN_ROUTES.contains(&head.uri.path()) { Some(Audience::Stranger) } else { None }
}

fn is_on_this_machine(peer: IpAddr, headers: &HeaderMap) -> bool {
    // On `[::]`, an IPv4 client has an address like ::ffff:127.0.0.1.
    peer.to_canonical().is_loopback() && !PROXY_HEADERS.iter().any(|name| headers.contains_key(*name))
}

fn unauthorized() -> Response<String> {
    let advice = "send the token of metrics.token_file as `Authorization: Bearer TOKEN`\n";
    let mut response = reply(StatusCode::UNAUTHORIZED, TEXT, advice);
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

#[cfg(test)]
mod tests {
    use hyper::Request;

    use super::*;
    use crate::net::bearer::BearerToken;

    fn audience(gate: &Gate, peer: &str, path: &str, header: (&str, &str)) -> Option<Audience> {
        let request = Request::get(path).header(header.0, header.1).body(()).unwrap();
        audience_of(gate, peer.parse().unwrap(), &request.into_parts().0)
    }

    const PLAIN: (&str, &str) = ("accept", "*/*");
    const TOKEN: (&str, &str) = ("authorization", "Bearer s3cret");

    #[test]
    fn with_no_token_file_only_this_machine_is_trusted() {
        for peer in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert_eq!(audience(&Gate::Open, peer, "/status", PLAIN), Some(Audience::Trusted));
            assert_eq!(audience(&Gate::Open, peer, "/status", ("X-Forwarded-For", "x")), Some(Audience::Stranger));
        }
        for peer in ["192.0.2.1", "fd00::7", "::ffff:192.0.2.1"] {
            assert_eq!(audience(&Gate::Open, peer, "/status", TOKEN), Some(Audience::Stranger));
        }
    }

    #[test]
    fn with_a_token_file_the_address_counts_for_nothing() {
        let gate = Gate::Token(BearerToken::parse("s3cret").unwrap());
        assert_eq!(audience(&gate, "192.0.2.1", "/status", TOKEN), Some(Audience::Trusted));
        for (gate, header) in [(&gate, PLAIN), (&Gate::Shut, TOKEN)] {
            assert_eq!(audience(gate, "127.0.0.1", "/status", header), None);
            assert_eq!(audience(gate, "127.0.0.1", "/readyz", header), Some(Audience::Stranger));
        }
    }
}
