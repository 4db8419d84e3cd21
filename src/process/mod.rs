//! Child processes.

mod alarm;
mod backends;
mod child;
pub mod launch;
mod survey;

pub use alarm::Alarm;
pub use backends::Backends;
pub use survey::{Survey, survey};
