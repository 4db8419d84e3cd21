//! The wire and the rules of a session. No I/O, and no clock.

pub mod backoff;
pub mod close;
pub mod messages;
pub mod session;
mod token;

pub use token::Token;
