//! Sockets: out to the server and to other agents, and in from scrapers.

pub mod bearer;
mod connector;
pub mod dns;
mod error;
pub mod listener;
mod pairing;
mod proxy;
mod request;
pub mod tcp;
pub mod tls;
pub mod websocket;

pub use connector::{Connector, Stream};
pub use error::NetError;
pub use pairing::send_code;
pub use request::request;

/// The `User-Agent` of every request.
const AGENT: &str = concat!("meris-agent/", env!("CARGO_PKG_VERSION"));
