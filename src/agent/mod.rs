//! Every decision. No socket, file, clock, task or log sink.

pub mod cards;
pub mod pairing;
pub mod probing;
pub mod sessions;
#[cfg(test)]
mod simulation;
