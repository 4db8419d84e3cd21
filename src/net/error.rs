//! Each way of failing to reach the server, with its remedy.

use std::error::Error;
use std::time::Duration;

use hyper::StatusCode;
use rustls::CertificateError;

use meris_core::text::printable;

#[derive(Clone, Debug, thiserror::Error)]
pub enum NetError {
    #[error("DNS doesn't resolve {host}: {cause}; check the name and this machine's resolver")]
    Dns { host: String, cause: String },
    #[error(
        "cannot start a thread to look up {host}: {cause}; raise the task limit (TasksMax, or the pod's PID limit)"
    )]
    NoThread { host: String, cause: String },
    #[error("cannot connect to {address}: {cause}; check the network and firewall, and whether HTTPS_PROXY is needed")]
    Connect { address: String, cause: String },
    #[error(
        "cannot get through the proxy {proxy}: {cause}; check HTTPS_PROXY, its credentials (percent-encoded) and NO_PROXY"
    )]
    Proxy { proxy: String, cause: String },
    #[error("TLS with {host} failed: {cause}; {}", fault.remedy_for_the_server())]
    Tls { host: String, cause: String, fault: TlsFault },
    #[error("the WebSocket upgrade was answered with HTTP {status}; {remedy}", remedy = upgrade_remedy(*.status))]
    Upgrade { status: StatusCode, retry_after: Option<Duration> },
    #[error("the HTTP exchange failed: {0}; check `server`, and any proxy on the way")]
    Http(String),
    #[error("the reply is over the limit of {} KiB; check `server`", .0 >> 10)]
    ReplyTooLarge(usize),
    #[error("no connection within 15 s; run `meris-agent doctor` to see which step stalls")]
    Timeout,
}

impl NetError {
    /// The wait that the server asked for when it refused the upgrade. It can be any length, so cap it before use.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Upgrade { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub(super) fn tls(host: &str, error: &std::io::Error) -> Self {
        Self::Tls { host: host.to_owned(), cause: causes(error), fault: TlsFault::of(error) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum TlsFault {
    Dates,
    OtherName,
    MarkedAsCa,
    Untrusted,
    /// It didn't get as far as the certificate.
    Handshake,
}

impl TlsFault {
    fn of(error: &std::io::Error) -> Self {
        use CertificateError::*;
        let Some(rustls::Error::InvalidCertificate(fault)) = error.get_ref().and_then(|inner| inner.downcast_ref())
        else {
            return Self::Handshake;
        };
        match fault {
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => Self::Dates,
            NotValidForName | NotValidForNameContext { .. } => Self::OtherName,
            Other(_) => Self::MarkedAsCa,
            _ => Self::Untrusted,
        }
    }

    fn remedy_for_the_server(self) -> &'static str {
        match self {
            Self::Dates => "check this machine's clock, and if it is right, the certificate's dates",
            Self::OtherName => {
                "the certificate is for another name, so check `server`, or sign in to the network's portal"
            }
            Self::MarkedAsCa => {
                "a self-signed certificate must not be marked CA:TRUE; reissue it, and name it or its CA in ca_file"
            }
            Self::Untrusted => {
                "the certificate is self-signed or its issuer isn't trusted; install ca-certificates, or set ca_file"
            }
            Self::Handshake => "check that `server` has the right scheme and port",
        }
    }

    /// For `fleet` and `top`.
    pub fn remedy_for_an_agent(self) -> &'static str {
        match self {
            Self::Dates => self.remedy_for_the_server(),
            Self::OtherName => "write the host as its certificate names it",
            Self::MarkedAsCa => "a self-signed certificate must not be marked CA:TRUE, so reissue it",
            Self::Untrusted => "give its issuer's certificate with --ca-file",
            Self::Handshake => "if it has no metrics.tls_cert, write it with http://",
        }
    }
}

fn upgrade_remedy(status: StatusCode) -> &'static str {
    match status.as_u16() {
        429 | 500.. => "the server is down or busy",
        300..400 => "redirects aren't followed, so check `server`, or sign in to the network's portal",
        _ => "check `server`; a reverse proxy must use HTTP/1.1 and pass the Upgrade and Connection headers on",
    }
}

/// An error, its source, the source of that, and so on.
pub(super) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// An error and its sources, on one line.
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    let messages: Vec<String> = chain(error).map(ToString::to_string).collect();
    printable(&messages.join(": "))
}
