//! Which child process reads which card, and when.

mod children;
#[cfg(test)]
pub mod fake_backends;
#[cfg(test)]
pub mod harness;
mod messages;
mod prober;
mod schedule;
#[cfg(test)]
mod tests;

pub use children::Process;
pub use messages::{CardRead, ChildId, ProbeCommand, ProbeEvent, ProbeUpdate};
pub use prober::Prober;
