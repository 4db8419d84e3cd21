//! Which child process reads which card, and when.

mod children;
#[cfg(test)]
pub mod fake_backends;
#[cfg(test)]
pub mod harness;
mod lines;
mod messages;
mod prober;
mod schedule;
#[cfg(test)]
mod tests;
mod timing;

pub use children::Process;
pub use messages::{CardRead, ProbeCommand, ProbeEvent, ProbeUpdate};
pub use prober::Prober;

pub use super::cards::ChildId;
