//! Child processes.

mod alarm;
mod child;
mod driver;
pub mod launch;

pub use driver::{Sampler, Survey};
