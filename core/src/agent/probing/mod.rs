//! Which child process reads which GPU, and when.

mod children;
#[cfg(test)]
pub mod fake_backends;
#[cfg(test)]
pub mod harness;
mod lines;
mod messages;
mod prober;
mod readers;
#[cfg(test)]
mod tests;
mod timing;

pub use children::Process;
pub use messages::{GpuRead, ProbeCommand, ProbeEvent, ProbeUpdate};
pub use prober::Prober;

pub use super::gpus::ChildId;
