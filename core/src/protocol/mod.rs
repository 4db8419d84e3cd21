//! The protocol's messages and the rules of a session. No I/O, and no clock.

pub mod backoff;
pub mod close;
mod code;
mod json;
pub mod messages;
pub mod pairing_reply;
mod retry_after;
mod token;

use std::time::Duration;

pub use code::{Code, CodeHash};
pub use retry_after::retry_after;
pub use token::Token;

pub const STATUS_INTERVAL: Duration = Duration::from_secs(5);
/// For DNS, the proxy, TLS and the upgrade together. The protocol names none, so this is ours.
pub const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
