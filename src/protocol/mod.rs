//! The protocol's messages and the rules of a session. No I/O, and no clock.

pub mod backoff;
pub mod close;
mod code;
mod json;
pub mod messages;
pub mod pairing_reply;
mod retry_after;
pub mod session;
mod token;

pub use code::{Code, CodeHash};
pub use retry_after::retry_after;
pub use token::Token;
