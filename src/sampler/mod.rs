//! Keeps the inventory of cards current, with every back end in a child process.
//!
//! `supervisor` decides, from each back end's `schedule`, and `driver` does what it says.

mod alarm;
#[cfg(test)]
pub mod bench;
mod child;
mod choice;
mod driver;
mod duty;
mod identity;
mod inventory;
pub mod launch;
mod schedule;
mod source;
mod supervisor;
#[cfg(test)]
mod tests;
mod tracked;

pub use driver::{Sampler, Survey};
pub use inventory::Inventory;
pub use source::Source;
pub use tracked::Tracked;
