//! Sockets: out to the server, and in from scrapers.

mod connector;
mod error;
pub mod listener;
mod pairing;
mod request;
pub mod tls;
pub mod websocket;

pub use connector::{Connector, Stream};
pub use error::NetError;
pub use pairing::send_code;
pub use request::request;

const AGENT: &str = concat!("meris-agent/", env!("CARGO_PKG_VERSION"));
